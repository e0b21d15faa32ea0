//! Carries requests to the engine, and counts them.

use std::time::Instant;

use bollard::errors::Error as DockerError;
use bollard::{API_DEFAULT_VERSION, BollardRequest, Docker};
use http::Method;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::rt::TokioExecutor;
use hyperlocal::UnixConnector;

use crate::host::METRICS;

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

pub(super) fn over_socket(path: &str) -> Result<Docker, DockerError> {
    over(UnixConnector, format!("unix://{}", hex::encode(path)))
}

pub(super) fn over_tcp(address: &str) -> Result<Docker, DockerError> {
    over(HttpConnector::new(), address.replacen("tcp://", "http://", 1))
}

fn over(connector: impl Connect + Clone + Send + Sync + 'static, address: String) -> Result<Docker, DockerError> {
    // A connection that was kept would fail its next request after the engine has restarted.
    let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector);
    let send = move |request: BollardRequest| {
        let (operation, started) = (operation(request.method(), request.uri().path()), Instant::now());
        let response = client.request(request);
        async move {
            let response = response.await;
            let code = response.as_ref().map_or(0, |response| response.status().as_u16());
            METRICS.count_docker_call(operation, code, started.elapsed());
            response.map_err(DockerError::from)
        }
    };
    Docker::connect_with_custom_transport(send, Some(address), RESPONSE_DEADLINE_SECONDS, API_DEFAULT_VERSION)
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
