//! The probes and the metrics.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use tokio::net::TcpListener;

use super::Fault;
use crate::host::{METRICS, Metrics};

/// Whether the API server should call this daemon's webhooks. A daemon need not lead for that.
#[derive(Clone, Default)]
pub(super) struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub(super) fn set(&self, is_ready: bool) {
        self.0.store(is_ready, Relaxed);
    }

    pub(super) fn get(&self) -> bool {
        self.0.load(Relaxed)
    }
}

pub(super) fn router(readiness: Readiness) -> Router {
    let ready = move || async move {
        if readiness.get() { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready") }
    };
    Router::new()
        .route("/healthz", get(async || "ok"))
        .route("/readyz", get(ready))
        .route("/metrics", get(async || ([(CONTENT_TYPE, Metrics::CONTENT_TYPE)], METRICS.as_text())))
}

pub(super) async fn listen(address: SocketAddr) -> Result<TcpListener, Fault> {
    let what = "the probes and metrics (--diagnostics-address)";
    TcpListener::bind(address).await.map_err(|source| Fault::Listen { what, address, source })
}
