//! The part of the OCI distribution API by which containerd pulls from a mirror.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::StatusCode;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use hyper::ext::ReasonPhrase;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::DuplexStream;

use super::store::Digest;
use super::{Refusal, Repository, Session};
use crate::docker::load::in_full;

pub(super) const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub(super) const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub(super) const DIGEST_HEADER: &str = "docker-content-digest";

/// containerd tells a mirror which registry the image's name has.
#[derive(Deserialize)]
struct Namespace {
    ns: String,
}

pub(super) fn router(session: Session) -> Router {
    Router::new().route("/v2/{*path}", get(pull)).with_state(Arc::new(session))
}

pub(super) async fn converse(connection: DuplexStream, router: Router) {
    let service = TowerToHyperService::new(router);
    if let Err(error) = http1::Builder::new().serve_connection(TokioIo::new(connection), service).await {
        tracing::debug!(%error, "a pull ended badly");
    }
}

#[derive(Debug, PartialEq)]
enum Wanted {
    Tag(String),
    Manifest(Digest),
    Blob(Digest),
}

fn parse(registry: String, path: &str) -> Option<(Repository, Wanted)> {
    let (rest, reference) = path.rsplit_once('/')?;
    let (path, kind) = rest.rsplit_once('/')?;
    let (wanted, separator) = match (kind, Digest::parse(reference)) {
        ("manifests", None) => (Wanted::Tag(reference.to_owned()), ':'),
        ("manifests", Some(digest)) => (Wanted::Manifest(digest), '@'),
        ("blobs", Some(digest)) => (Wanted::Blob(digest), '@'),
        _ => return None,
    };
    let name = format!("{registry}/{path}{separator}{reference}");
    let is_name = in_full(&name) == Some(name) && !registry.contains(['/', '@']);
    is_name.then(|| (Repository { registry, path: path.to_owned() }, wanted))
}

async fn pull(
    State(session): State<Arc<Session>>,
    Path(path): Path<String>,
    Query(Namespace { ns }): Query<Namespace>,
) -> Result<Response, Refusal> {
    let Some((repository, wanted)) = parse(ns, &path) else { return Ok(StatusCode::NOT_FOUND.into_response()) };
    let digest = match wanted {
        Wanted::Tag(tag) => session.resolve(&repository, &tag).await?,
        Wanted::Manifest(digest) => digest,
        Wanted::Blob(digest) => {
            let Session { cache, upstream } = &*session;
            let (size, content) = cache.downloads.blob(&cache.store, upstream, &repository, &digest).await?;
            return Ok((size.map(|size| [(CONTENT_LENGTH, size)]), Body::from_stream(content)).into_response());
        }
    };
    let manifest = session.manifest(&repository, &digest).await?;
    Ok(([(CONTENT_TYPE, media_type(&manifest))], [(DIGEST_HEADER, digest.to_string())], manifest).into_response())
}

/// Only the OCI's documents may leave it out.
fn media_type(manifest: &[u8]) -> String {
    let manifest: Value = serde_json::from_slice(manifest).unwrap_or_default();
    let by_shape = if manifest["manifests"].is_array() { INDEX } else { MANIFEST };
    manifest["mediaType"].as_str().unwrap_or(by_shape).to_owned()
}

impl IntoResponse for Refusal {
    /// The status line is all of an answer that reaches the pod's events.
    fn into_response(self) -> Response {
        let status = match self {
            Self::Missing(_) => StatusCode::NOT_FOUND,
            Self::Denied(_) => StatusCode::FORBIDDEN,
            Self::Unanswered(_) => StatusCode::BAD_GATEWAY,
        };
        let reason = format!("capdock has no such image from Docker, and {self}. The node's own pull failed too");
        let reason = ReasonPhrase::try_from(reason.replace(|it: char| it.is_control(), " ")).ok();
        (status, reason.map(axum::Extension), ()).into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_names_an_image_or_is_not_served() {
        let digest = Digest::of(b"");
        let cases = [
            ("docker.io", "library/app/manifests/v1".into(), Some(("library/app", Wanted::Tag("v1".into())))),
            ("a.test:5000", format!("blobs/manifests/{digest}"), Some(("blobs", Wanted::Manifest(digest.clone())))),
            ("localhost", format!("a/b/blobs/{digest}"), Some(("a/b", Wanted::Blob(digest.clone())))),
            ("a.test", "app/blobs/v1".into(), None),
            ("a.test", "app/tags/list".into(), None),
            ("a.test", "../app/manifests/v1".into(), None),
            ("a.test", "app/manifests/v1?a".into(), None),
            ("a.test/b", "app/manifests/v1".into(), None),
        ];
        for (registry, path, expected) in cases {
            let in_registry =
                |(path, wanted): (&str, _)| (Repository { registry: registry.into(), path: path.into() }, wanted);
            assert_eq!(parse(registry.into(), &path), expected.map(in_registry), "{path}");
        }
    }
}
