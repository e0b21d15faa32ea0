//! Carries requests to the engine in a version of the API that both know, and counts them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bollard::errors::Error as DockerError;
use bollard::{API_DEFAULT_VERSION, BollardRequest, Docker};
use bytes::Bytes;
use futures::TryFutureExt;
use futures::stream::BoxStream;
use http::{HeaderMap, Method, Uri};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use serde_json::Value;
use tower::util::BoxCloneSyncService;

use super::dialler::{Dialler, Wire};
use crate::host::METRICS;

const KEEP_IDLE: Duration = Duration::from_secs(30);

/// How long any call may wait for its response to begin. Loading a node image answers only at the end.
const RESPONSE_DEADLINE_SECONDS: u64 = 600;

/// The last parts of a path that are no name or ID, of which there would be no end.
const ACTIONS: [&str; 21] = [
    "archive",
    "connect",
    "create",
    "disconnect",
    "get",
    "json",
    "kill",
    "load",
    "logs",
    "pause",
    "rename",
    "restart",
    "start",
    "stats",
    "stop",
    "tag",
    "top",
    "unpause",
    "update",
    "wait",
    "exec",
];

/// What the engine tells of itself in the headers of each answer.
#[derive(Debug, Default)]
pub(super) struct Dialect {
    /// The second part of its newest API version, or 0 before the first answer.
    minor: AtomicUsize,
    is_podman: AtomicBool,
}

impl Dialect {
    pub(super) fn is_podman(&self) -> bool {
        self.is_podman.load(Relaxed)
    }

    fn learn(&self, headers: &HeaderMap) {
        let version = headers.get("api-version").and_then(|version| version.to_str().ok());
        if let Some(minor) = version.and_then(|version| version.strip_prefix("1.")?.parse().ok()) {
            self.minor.store(minor, Relaxed);
            self.is_podman.store(headers.contains_key("libpod-api-version"), Relaxed);
        }
    }

    /// With no version, a newer engine would answer in a form that we do not know. An older one refuses ours.
    fn versioned(&self, uri: &Uri) -> Result<Uri, http::uri::InvalidUri> {
        let asked = uri.path_and_query().map_or("/", |it| it.as_str());
        let bare =
            asked.strip_prefix("/v1.").map_or(asked, |rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()));
        match self.minor.load(Relaxed).min(API_DEFAULT_VERSION.minor_version) {
            0 => format!("{ORIGIN}{bare}").parse(),
            minor => format!("{ORIGIN}/v1.{minor}{bare}").parse(),
        }
    }
}

/// The dialler alone decides where a request goes.
const ORIGIN: &str = "http://docker";

/// The client does not export the type of a request's body.
type BodyType = http_body_util::Either<Full<Bytes>, StreamBody<BoxStream<'static, std::io::Result<Frame<Bytes>>>>>;
type Connector = BoxCloneSyncService<Uri, TokioIo<Box<dyn Wire>>, std::io::Error>;

#[derive(Clone, Debug)]
pub(crate) struct Transport {
    client: Client<Connector, BodyType>,
    pub(super) dialect: Arc<Dialect>,
}

impl Transport {
    pub(super) fn new(dialler: Dialler) -> Self {
        // A connection that was kept may fail its next request after the engine has restarted. A socket's costs nothing.
        let kept = if matches!(dialler, Dialler::Socket(_)) { 0 } else { usize::MAX };
        let connector = tower::service_fn(move |_: Uri| dialler.clone().dial().map_ok(TokioIo::new));
        let client = Client::builder(TokioExecutor::new())
            .pool_max_idle_per_host(kept)
            .pool_idle_timeout(KEEP_IDLE)
            .pool_timer(TokioTimer::new())
            .build(Connector::new(connector));
        Self { client, dialect: Arc::default() }
    }

    pub(super) fn docker(&self) -> Result<Docker, DockerError> {
        let transport = self.clone();
        let send = move |request| transport.clone().send(request);
        Docker::connect_with_custom_transport(send, Some(ORIGIN), RESPONSE_DEADLINE_SECONDS, API_DEFAULT_VERSION)
    }

    /// For an answer that has to be mended before it fits the client's types.
    pub(crate) async fn get(&self, path: &str) -> Result<Value, DockerError> {
        let request = http::Request::get(path).body(bollard::body_full(Bytes::new()))?;
        let deadline = Duration::from_secs(RESPONSE_DEADLINE_SECONDS);
        let response = tokio::time::timeout(deadline, self.clone().send(request)).await;
        let (head, body) = response.map_err(|_| DockerError::RequestTimeoutError)??.into_parts();
        let answer = serde_json::from_slice::<Value>(&body.collect().await?.to_bytes());
        if head.status.is_success() {
            return Ok(answer?);
        }
        let message = answer.unwrap_or_default()["message"].as_str().unwrap_or(head.status.as_str()).to_owned();
        Err(DockerError::DockerResponseServerError { status_code: head.status.as_u16(), message })
    }

    async fn send(self, mut request: BollardRequest) -> Result<http::Response<Incoming>, DockerError> {
        let (operation, started) = (operation(request.method(), request.uri().path()), Instant::now());
        *request.uri_mut() = self.dialect.versioned(request.uri())?;
        let response = self.client.request(request).await;
        let code = response.as_ref().map_or(0, |response| response.status().as_u16());
        METRICS.count_docker_call(operation, code, started.elapsed());
        Ok(response.inspect(|response| self.dialect.learn(response.headers()))?)
    }
}

fn operation(method: &Method, path: &str) -> String {
    let is_name = |part: &&str| !part.is_empty() && !part.starts_with("v1.");
    let mut parts = path.split('/').filter(is_name);
    let resource = parts.next().unwrap_or_default();
    match parts.collect::<Vec<_>>().as_slice() {
        [] => format!("{method} /{resource}"),
        [action] if ACTIONS.contains(action) => format!("{method} /{resource}/{action}"),
        [.., action] if ACTIONS.contains(action) => format!("{method} /{resource}/*/{action}"),
        _ => format!("{method} /{resource}/*"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_names_the_older_of_the_engines_version_and_ours_whatever_the_client_wrote() {
        let ours = format!("/v1.{}/info?a=b", API_DEFAULT_VERSION.minor_version);
        for (engines, expected) in [(None, "/info?a=b"), (Some("1.41"), "/v1.41/info?a=b"), (Some("1.999"), &ours)] {
            let dialect = Dialect::default();
            dialect.learn(&engines.iter().map(|it| ("api-version".parse().unwrap(), it.parse().unwrap())).collect());
            for written in ["/info?a=b", "/v1.53/info?a=b"] {
                assert_eq!(dialect.versioned(&Uri::from_static(written)).unwrap().path_and_query().unwrap(), expected);
            }
        }
    }

    #[test]
    fn an_operation_is_named_without_its_object() {
        let cases = [
            ("/info", "GET /info"),
            ("/v1.47/containers/json", "GET /containers/json"),
            ("/containers/0a1b/json", "GET /containers/*/json"),
            ("/images/kindest/node:v1.34.3/json", "GET /images/*/json"),
            ("/volumes/capdock-cluster-0a1b", "GET /volumes/*"),
        ];
        for (path, expected) in cases {
            assert_eq!(operation(&Method::GET, path), expected);
        }
    }
}
