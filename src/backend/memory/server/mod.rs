//! A simulated cluster's endpoint: TLS on a port of its own, and the Kubernetes API behind it.

mod discovery;
mod forward;
mod gateway;
mod objects;
mod presentation;
mod protobuf;
mod route;
mod table;
mod watch;

use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio_rustls::TlsAcceptor;

use super::Error;
use super::cluster::Cluster;
use super::store::StatusError;
use super::world::{Reach, Serving};
use crate::pki::tls;

/// Below the ports that the kernel hands out, so that no client takes one while the daemon is down.
const PORTS: Range<u16> = 20_000..30_000;

/// kube-apiserver's limit.
const MAX_BODY_BYTES: usize = 3 << 20;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(60);

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for S {}

/// Listens on the remembered port. If there is none, or another program has taken it, any free one does.
pub(super) fn listen(address: IpAddr, remembered: u16) -> io::Result<(TcpListener, u16)> {
    let others = std::iter::repeat_with(|| rand::random_range(PORTS)).take(100);
    for port in [remembered].into_iter().filter(|port| *port != 0).chain(others) {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        match socket.bind((address, port).into()).and_then(|()| socket.listen(1024)) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            listening => return Ok((listening?, port)),
        }
    }
    Err(io::ErrorKind::AddrInUse.into())
}

/// Like a load balancer, it accepts every connection, and closes it if there is no server to send it to.
pub(super) async fn accept(cluster: Arc<Cluster>, mut listener: TcpListener) {
    loop {
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        stream.set_nodelay(true).ok();
        if let Ok(Some(serving)) = cluster.read(|world| world.api_server().cloned()) {
            cluster.spawn(serve_api(cluster.clone(), Box::new(stream), serving));
        }
    }
}

/// Boxed because a port-forward to an API server's pod comes back here.
fn serve_api(cluster: Arc<Cluster>, stream: Box<dyn Stream>, serving: Serving) -> BoxFuture<'static, ()> {
    let mut reach = cluster.reach.subscribe();
    let connection = serve_tls(stream, serving, move |request| {
        let cluster = cluster.clone();
        async move {
            until_serving(&cluster).await;
            route::answer(cluster, request).await.into_response()
        }
        .boxed()
    });
    async move {
        tokio::select! {
            biased;
            _ = reach.wait_for(|reach| *reach == Reach::Closed) => {}
            () = connection => {}
        }
    }
    .boxed()
}

async fn until_serving(cluster: &Cluster) {
    cluster.reach.subscribe().wait_for(|reach| *reach == Reach::Serving).await.ok();
}

/// Serves HTTP to a client whose certificate the server's CA signed.
async fn serve_tls(
    stream: Box<dyn Stream>,
    serving: Serving,
    answer: impl Fn(Request<Body>) -> BoxFuture<'static, Response>,
) {
    let served = async {
        let config = tls::server(&serving.identity, Some(&serving.ca)).map_err(io::Error::other)?;
        let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(config).accept(stream)).await??;
        let service =
            service_fn(move |request: Request<Incoming>| answer(request.map(Body::new)).map(Ok::<_, Infallible>));
        let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        connection.with_upgrades().await.map_err(io::Error::other)
    };
    if let Err(error) = served.await {
        tracing::trace!(%error, "a connection to an in-memory cluster broke");
    }
}

async fn read_body(body: Body) -> Result<Bytes, StatusError> {
    axum::body::to_bytes(body, MAX_BODY_BYTES).await.map_err(StatusError::bad_request)
}

impl IntoResponse for StatusError {
    fn into_response(self) -> Response {
        (self.code, Json(self.status())).into_response()
    }
}

impl From<Error> for StatusError {
    fn from(error: Error) -> Self {
        Self::internal(error)
    }
}
