//! An HTTPS server.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use futures::{Stream, StreamExt};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// `accept` fails at once, again and again, while the process is out of file descriptors.
const ACCEPT_AGAIN_AFTER: Duration = Duration::from_millis(100);

pub(crate) trait Connection: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Connection for T {}

/// The connections that come to a listener.
pub(crate) fn accepted(listener: TcpListener) -> impl Stream<Item = TcpStream> + Send + Unpin {
    Box::pin(futures::stream::unfold(listener, async |listener| {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    return Some((stream, listener));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_AGAIN_AFTER).await;
                }
            }
        }
    }))
}

/// Serves until it is dropped, which closes every connection. Each new one gets the latest of `tls`.
pub(crate) async fn serve_tls(
    mut incoming: impl Stream<Item: Connection> + Unpin,
    tls: watch::Receiver<Arc<rustls::ServerConfig>>,
    router: Router,
) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(stream) = incoming.next() => {
                connections.spawn(converse(stream, TlsAcceptor::from(tls.borrow().clone()), router.clone()));
            }
            Some(_) = connections.join_next() => {}
            else => return,
        }
    }
}

async fn converse(stream: impl Connection, acceptor: TlsAcceptor, router: Router) {
    let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_DEADLINE, acceptor.accept(stream)).await else { return };
    let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    if let Err(error) = connection.with_upgrades().await {
        tracing::debug!(%error, "a connection ended badly");
    }
}
