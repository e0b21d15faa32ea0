//! One request to an extension over HTTPS, and its reply.

use std::error::Error as StdError;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http::header::{CONTENT_TYPE, HOST};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls_platform_verifier::ConfigVerifierExt;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;
use url::{Position, Url};

use super::hooks::API_VERSION;
use super::{client_certificate, service};
use crate::api::extension::{ClientConfig, DEFAULT_SERVICE_PORT};
use crate::pki;
use crate::workload::tunnel;

const MAX_REPLY_MIB: usize = 8;

/// Why there is no reply. The failure policy `Ignore` forgives all of these.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("its address is no URL: {0}")]
    Address(#[from] url::ParseError),
    #[error("its caBundle is unusable: {0}")]
    Bundle(#[from] pki::Error),
    #[error("it has no caBundle, and this host's certificates are unusable: {0}")]
    HostTrust(rustls::Error),
    #[error(transparent)]
    ClientCertificate(#[from] client_certificate::Unreadable),
    #[error("the client certificate for extensions is unusable: {0}")]
    ClientIdentity(pki::Error),
    #[error("the Service {service} {fault}")]
    Service { service: String, fault: String },
    #[error(transparent)]
    Tunnel(#[from] tunnel::Error),
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: io::Error },
    #[error("the connection failed: {0}")]
    Broken(Box<dyn StdError + Send + Sync>),
    #[error("no answer within {} s", .0.as_secs())]
    Timeout(Duration),
    #[error("it answered with the HTTP status {0}")]
    Status(StatusCode),
    #[error("its answer is larger than {MAX_REPLY_MIB} MiB")]
    TooLarge,
    #[error("its answer is unreadable: {0}")]
    Unreadable(#[from] serde_json::Error),
}

/// What the replies of all hooks have, and the rest.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reply {
    pub(super) status: Status,
    #[serde(default)]
    pub(super) message: String,
    #[serde(default)]
    pub(super) retry_after_seconds: i32,
    #[serde(flatten)]
    pub(super) rest: Map<String, Value>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
pub(super) enum Status {
    #[default]
    Success,
    Failure,
}

static SERVICES_ARE_ROUTED: AtomicBool = AtomicBool::new(false);

/// For a process in a pod of the management cluster, which then needs no right to forward other pods' ports.
pub(crate) fn dial_services_directly() {
    SERVICES_ARE_ROUTED.store(true, Relaxed);
}

/// Sends `request` to `path` among the extension's hooks. `management` leads to an extension behind a Service.
pub(super) async fn post(
    management: &kube::Client,
    config: &ClientConfig,
    path: &str,
    request: &Value,
    timeout: Duration,
) -> Result<Reply, Error> {
    let (url, tls) = (url_of(config, path, timeout)?, tls_for(config).await?);
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let call = async {
        let Some(service) = config.service.as_ref().filter(|_| !SERVICES_ARE_ROUTED.load(Relaxed)) else {
            let address = url[Position::BeforeHost..Position::AfterPort].to_owned();
            let stream = dial(host, url.port().unwrap_or(443), tls).await;
            return exchange(stream.map_err(|cause| Error::Connect { address, cause })?, &url, request).await;
        };
        let unusable = |fault| Error::Service { service: format!("{}/{}", service.namespace, service.name), fault };
        let (pod, port) = service::locate(management, service).await.map_err(unusable)?;
        let (stream, _forward) = tunnel::open(management, &service.namespace, &pod, port, tls, host).await?;
        exchange(stream, &url, request).await
    };
    decode(&tokio::time::timeout(timeout, call).await.map_err(|_| Error::Timeout(timeout))??)
}

fn url_of(config: &ClientConfig, path: &str, timeout: Duration) -> Result<Url, Error> {
    let mut url = Url::parse(&match &config.service {
        Some(service) => {
            let (port, path) = (service.port.unwrap_or(DEFAULT_SERVICE_PORT), service.path.as_deref());
            format!("https://{}.{}.svc:{port}{}", service.name, service.namespace, path.unwrap_or_default())
        }
        None => config.url.clone().unwrap_or_default(),
    })?;
    let path = format!("{}/{API_VERSION}/{path}", url.path().trim_end_matches('/'));
    url.set_path(&path);
    url.query_pairs_mut().append_pair("timeout", &format!("{}s", timeout.as_secs()));
    Ok(url)
}

async fn tls_for(config: &ClientConfig) -> Result<Arc<rustls::ClientConfig>, Error> {
    let anonymous = trust(config)?;
    match client_certificate::read().await? {
        Some(identity) => pki::tls::presenting(anonymous, &identity).map_err(Error::ClientIdentity),
        None => Ok(anonymous),
    }
}

fn trust(config: &ClientConfig) -> Result<Arc<rustls::ClientConfig>, Error> {
    match &config.ca_bundle {
        Some(bundle) => Ok(pki::trust::client(&String::from_utf8_lossy(&bundle.0))?),
        None => rustls::ClientConfig::with_platform_verifier().map(Arc::new).map_err(Error::HostTrust),
    }
}

async fn dial(
    host: &str,
    port: u16,
    tls: Arc<rustls::ClientConfig>,
) -> io::Result<tokio_rustls::client::TlsStream<TcpStream>> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    TlsConnector::from(tls).connect(name, stream).await
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    url: &Url,
    body: &Value,
) -> Result<Bytes, Error> {
    let request = http::Request::post(&url[Position::BeforePath..Position::AfterQuery])
        .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
        .header(CONTENT_TYPE, "application/json")
        .body(Full::<Bytes>::from(body.to_string()))
        .map_err(broken)?;
    let (mut requests, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(broken)?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let response = requests.send_request(request).await.map_err(broken)?;
    if response.status() != StatusCode::OK {
        return Err(Error::Status(response.status()));
    }
    match Limited::new(response.into_body(), MAX_REPLY_MIB << 20).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(cause) if cause.is::<LengthLimitError>() => Err(Error::TooLarge),
        Err(cause) => Err(Error::Broken(cause)),
    }
}

fn broken(cause: impl StdError + Send + Sync + 'static) -> Error {
    Error::Broken(cause.into())
}

fn decode(body: &[u8]) -> Result<Reply, Error> {
    let mut fields: Map<String, Value> = serde_json::from_slice(body)?;
    // Go writes null for a list that was never filled.
    fields.retain(|_, value| !value.is_null());
    Ok(Reply::deserialize(Value::Object(fields))?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_hook_lies_below_the_path_of_the_url_or_service() {
        let cases = [
            (json!({"url": "https://a.test"}), "https://a.test/HOOKS/x/y?timeout=7s"),
            (
                json!({"url": "https://[::1]:9443/my hooks/?k=v"}),
                "https://[::1]:9443/my%20hooks/HOOKS/x/y?k=v&timeout=7s",
            ),
            (json!({"service": {"namespace": "n", "name": "s"}}), "https://s.n.svc/HOOKS/x/y?timeout=7s"),
            (
                json!({"service": {"namespace": "n", "name": "s", "port": 8443, "path": "/p"}}),
                "https://s.n.svc:8443/p/HOOKS/x/y?timeout=7s",
            ),
        ];
        for (config, expected) in cases {
            let url = url_of(&serde_json::from_value(config).unwrap(), "x/y", Duration::from_secs(7)).unwrap();
            assert_eq!(url.as_str(), expected.replace("HOOKS", API_VERSION));
        }
    }

    #[test]
    fn a_reply_needs_a_status_and_may_have_nulls() {
        let reply = decode(br#"{"status":"Success","message":null,"items":null,"retryAfterSeconds":5}"#).unwrap();
        assert_eq!((reply.retry_after_seconds, reply.rest.len()), (5, 0));
        for body in ["{}", r#"{"status":""}"#, "[]", "<html>"] {
            assert!(decode(body.as_bytes()).is_err(), "{body}");
        }
    }
}
