//! TLS to a pod, through the API server's port-forward: the one route that works from every host.

use std::io;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, Portforwarder};
use rustls::ClientConfig;
use tokio::io::DuplexStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::object::explain;
use crate::pki::Certificate;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot forward a port of pod {pod}: {cause}")]
    Forward { pod: String, cause: String },
    #[error("cannot set up TLS with pod {pod}: {cause}")]
    Tls { pod: String, cause: io::Error },
    #[error("pod {pod} presented no readable certificate")]
    Certificate { pod: String },
}

/// Carries a stream's bytes until it is dropped.
pub(crate) struct Forward(Portforwarder);

impl Drop for Forward {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Connects to a port of a pod, whose certificate must name `host`.
pub(crate) async fn open(
    cluster: &kube::Client,
    namespace: &str,
    pod: &str,
    port: u16,
    tls: Arc<ClientConfig>,
    host: &str,
) -> Result<(TlsStream<DuplexStream>, Forward), Error> {
    let refused = |cause: String| Error::Forward { pod: pod.to_owned(), cause };
    let insecure = |cause: io::Error| Error::Tls { pod: pod.to_owned(), cause };

    let pods = Api::<Pod>::namespaced(cluster.clone(), namespace);
    let mut forward = Forward(pods.portforward(pod, &[port]).await.map_err(|error| refused(explain(&error)))?);
    let (stream, failure) = forward
        .0
        .take_stream(port)
        .zip(forward.0.take_error(port))
        .ok_or_else(|| refused("it has no stream".into()))?;
    let host = host.to_owned().try_into().map_err(|error| insecure(io::Error::other(error)))?;

    // A closed port is reported on the side, and the stream itself may just stay silent.
    tokio::select! {
        biased;
        Some(cause) = failure => Err(refused(cause)),
        stream = TlsConnector::from(tls).connect(host, stream) => Ok((stream.map_err(insecure)?, forward)),
    }
}

/// The certificate that the API server on one Node serves.
pub(crate) async fn api_server_certificate(
    cluster: &kube::Client,
    node: &str,
    port: u16,
    tls: Arc<ClientConfig>,
) -> Result<Certificate, Error> {
    let pod = format!("kube-apiserver-{node}");
    let (stream, _forward) = open(cluster, "kube-system", &pod, port, tls, "kubernetes").await?;
    let served = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    served.and_then(|der| Certificate::from_der(der).ok()).ok_or(Error::Certificate { pod })
}
