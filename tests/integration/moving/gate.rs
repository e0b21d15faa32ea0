//! Proxies on loopback between a command and management APIs, which break once it has made a number of writes.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header::HOST;
use http::{Method, StatusCode};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::support::{Home, json};

pub struct Gate {
    /// How many writes may still pass. The last of them takes effect, and its answer is lost.
    allowance: watch::Sender<usize>,
}

impl Gate {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { allowance: watch::Sender::new(0) })
    }

    pub fn allow(&self, writes: usize) {
        self.allowance.send_replace(writes);
    }

    pub async fn has_closed(&self) {
        self.allowance.subscribe().wait_for(|allowance| *allowance == 0).await.unwrap();
    }

    /// Gives the path of a kubeconfig that reaches the home's API through this gate.
    pub async fn before(self: &Arc<Self>, home: &Home) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (gate, api) = (self.clone(), home.client().await);
        let router = axum::Router::new().fallback(move |request| gate.clone().pass(api.clone(), request));
        tokio::spawn(axum::serve(listener, router).into_future());

        let kubeconfig = json!({
            "clusters": [{"name": "gate", "cluster": {"server": format!("http://{address}")}}],
            "users": [{"name": "gate", "user": {}}],
            "contexts": [{"name": "gate", "context": {"cluster": "gate", "user": "gate"}}],
            "current-context": "gate",
        });
        let path = home.scratch(&format!("gate-{}.kubeconfig", address.port()));
        std::fs::write(&path, kubeconfig.to_string()).unwrap();
        path.display().to_string()
    }

    async fn pass(self: Arc<Self>, api: kube::Client, request: Request) -> Response {
        // One at a time, so that nothing is on its way when the gate has closed.
        static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

        let (mut parts, body) = request.into_parts();
        parts.headers.remove(HOST);
        let is_write = parts.method != Method::GET;
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
        let _turn = if is_write { Some(TURN.lock().await) } else { None };
        let is_open = || *self.allowance.borrow() > 0;
        if is_open() {
            let answer = api.send(Request::from_parts(parts, body.into())).await.unwrap();
            self.allowance.send_modify(|allowance| *allowance -= usize::from(is_write));
            if is_open() {
                return answer.map(Body::new);
            }
        }
        (StatusCode::INTERNAL_SERVER_ERROR, "the gate has closed").into_response()
    }
}
