//! Which part of the API a request is for.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use http::{Method, Request, StatusCode, header};
use serde::Deserialize;

use super::objects::Call;
use super::presentation::Presentation;
use super::{discovery, forward, read_body, watch};
use crate::backend::memory::cluster::Cluster;
use crate::backend::memory::store::{Key, Kind, Part, StatusError};

/// The parameters that are heeded. `limit` is not among them: a server may always send a whole list.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Parameters {
    pub(super) label_selector: String,
    pub(super) field_selector: String,
    pub(super) resource_version: String,
    pub(super) timeout_seconds: Option<u64>,
    pub(super) send_initial_events: Option<bool>,
    pub(super) dry_run: Option<String>,
    pub(super) grace_period_seconds: Option<i64>,
    watch: String,
    ports: String,
}

pub(super) async fn answer(cluster: Arc<Cluster>, request: Request<Body>) -> Result<Response, StatusError> {
    let (head, body) = request.into_parts();
    // Of the characters that names have, clients escape only the colons of RBAC's.
    let path = head.uri.path().replace("%3A", ":");
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let kinds = || cluster.read(|world| world.store.kinds());
    let (group, version, rest) = match segments.as_slice() {
        ["healthz" | "livez" | "readyz"] => return Ok("ok".into_response()),
        ["version"] => {
            return Ok(Json(cluster.read(|world| discovery::version(&world.cluster.version))?).into_response());
        }
        ["api", "v1", rest @ ..] if !rest.is_empty() => ("", "v1", rest),
        ["apis", group, version, rest @ ..] if !rest.is_empty() => (*group, *version, rest),
        other => {
            return discovery::describe(other, &kinds()?)
                .map(|found| Json(found).into_response())
                .ok_or_else(no_such_path);
        }
    };
    let locate = |kinds: &[Kind]| locate(kinds.iter().copied().filter(|kind| kind.is_in(group, version)), rest);
    let (key, subresource) = match locate(&Kind::BUILT_IN) {
        Some(found) => found,
        None => locate(&kinds()?).ok_or_else(no_such_path)?,
    };
    let Query(parameters) = Query::<Parameters>::try_from_uri(&head.uri).map_err(StatusError::bad_request)?;
    if (key.kind, subresource) == (Kind::Pod, "portforward") {
        return forward::open(cluster, &key, &parameters.ports, head).await;
    }

    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let part = match subresource {
        "" => Part::Main,
        "eviction" if key.kind == Kind::Pod => Part::Main,
        "status" if key.kind.resource().has_status => Part::Status,
        _ => return Err(no_such_path()),
    };
    let is_watch = matches!(parameters.watch.as_str(), "true" | "1");
    let call = Call {
        body: read_body(body).await?,
        media_type: header(header::CONTENT_TYPE).split(';').next().unwrap_or_default().trim().to_owned(),
        presentation: Presentation::accepted_by(header(header::ACCEPT)),
        cluster,
        key,
        part,
        parameters,
    };
    match (head.method, call.key.name.as_str(), subresource) {
        (Method::GET, "", _) if is_watch => watch::open(&call),
        (Method::GET, "", _) => call.list(),
        (Method::POST, "", _) => call.create(),
        (Method::DELETE, "", _) => call.delete_all(),
        (Method::POST, _, "eviction") => call.evict(),
        (Method::GET, _, "" | "status") => call.get(),
        (Method::PUT, _, "" | "status") => call.update(),
        (Method::PATCH, _, "" | "status") => call.patch(),
        (Method::DELETE, _, "") => call.delete(),
        _ => {
            Err(StatusError::new(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", "this method is not served here"))
        }
    }
}

/// The object and subresource that a path names after its group and version. A collection's key has no name.
fn locate<'a>(mut kinds: impl Iterator<Item = Kind>, segments: &[&'a str]) -> Option<(Key, &'a str)> {
    let (namespace, rest) = match segments {
        ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status"]) => (*namespace, rest),
        rest => ("", rest),
    };
    let (plural, name, subresource) = match *rest {
        [plural] => (plural, "", ""),
        [plural, name] => (plural, name, ""),
        [plural, name, subresource] => (plural, name, subresource),
        _ => return None,
    };
    let kind = kinds.find(|kind| kind.resource().plural == plural)?;
    (kind.resource().namespaced || namespace.is_empty()).then(|| (kind.at(namespace, name), subresource))
}

fn no_such_path() -> StatusError {
    StatusError::new(StatusCode::NOT_FOUND, "NotFound", "an in-memory cluster does not serve this resource")
}
