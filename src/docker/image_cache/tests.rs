//! Pulls from a registry on loopback which, like Docker Hub, wants a token even from strangers.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures::{StreamExt, TryStreamExt};
use http::header::{AUTHORIZATION, HOST, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use tokio::sync::Notify;

use super::*;

const HALVES: [&str; 2] = ["first half, ", "second half"];

#[derive(Default)]
struct Registry {
    downloads: AtomicUsize,
    second_half: Notify,
}

/// Its tag `v1` has moved from the manifest "old" to "new". It sends the same for any layer.
async fn answer(State(registry): State<Arc<Registry>>, Path(path): Path<String>, headers: HeaderMap) -> Response {
    if headers.get(AUTHORIZATION).is_none_or(|it| it != "Bearer anyone") || path.starts_with("private/") {
        let challenge = format!(r#"Bearer realm="http://{}/token""#, headers[HOST].to_str().unwrap());
        return (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, challenge)]).into_response();
    }
    match path.strip_prefix("app/manifests/") {
        Some("v1") => "new".into_response(),
        Some(digest) if digest == Digest::of(b"old").to_string() => "old".into_response(),
        Some(_) => StatusCode::NOT_FOUND.into_response(),
        None => {
            registry.downloads.fetch_add(1, Relaxed);
            let second = async move {
                registry.second_half.notified().await;
                HALVES[1]
            };
            Body::from_stream(stream::iter([HALVES[0]]).chain(stream::once(second)).map(Ok::<_, Refusal>))
                .into_response()
        }
    }
}

async fn start() -> (Arc<Registry>, Arc<Upstream>) {
    let (registry, listener) =
        (Arc::<Registry>::default(), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let mirrors = [("registry.invalid".to_owned(), format!("http://{}", listener.local_addr().unwrap()))].into();
    let routes = Router::new().route("/token", get(r#"{"token": "anyone"}"#)).route("/v2/{*path}", get(answer));
    tokio::spawn(axum::serve(listener, routes.with_state(registry.clone())).into_future());
    (registry, Arc::new(Upstream::new(Access { mirrors, is_offline: true, ..Access::default() })))
}

fn repository(path: &str) -> Repository {
    Repository { registry: "registry.invalid".into(), path: path.into() }
}

#[tokio::test]
async fn a_layer_is_downloaded_once_and_passed_on_as_it_arrives() {
    let ((registry, upstream), folder) = (start().await, tempfile::tempdir().unwrap());
    let (store, downloads) = (Store::new(folder.path().into(), MAX_BYTES), Downloads::default());
    let digest = Digest::of(HALVES.concat().as_bytes());
    let pull = async || downloads.blob(&store, &upstream, &repository("app"), &digest).await.unwrap().1.boxed();

    let (mut first, second) = tokio::join!(pull(), pull());
    assert_eq!(first.try_next().await.unwrap().unwrap(), HALVES[0]);
    drop(first);
    registry.second_half.notify_one();

    assert_eq!(second.try_collect::<Vec<_>>().await.unwrap().concat(), HALVES.concat().as_bytes());
    assert_eq!(pull().await.try_collect::<Vec<_>>().await.unwrap().concat(), HALVES.concat().as_bytes());
    assert_eq!(registry.downloads.load(Relaxed), 1);
}

#[tokio::test]
async fn a_layer_with_other_content_fails_and_is_not_kept() {
    let ((registry, upstream), folder) = (start().await, tempfile::tempdir().unwrap());
    let store = Store::new(folder.path().into(), MAX_BYTES);

    let (_, content) =
        Downloads::default().blob(&store, &upstream, &repository("app"), &Digest::of(b"")).await.unwrap();
    registry.second_half.notify_one();

    assert!(content.try_collect::<Vec<_>>().await.unwrap_err().to_string().contains("other content"));
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn what_a_stranger_cannot_pull_is_left_to_the_node() {
    let (_, upstream) = start().await;
    let elsewhere = Repository { registry: "localhost:5001".into(), ..repository("app") };

    assert_eq!(upstream.resolve(&repository("app"), "v1").await, Ok(Digest::of(b"new")));
    assert!(matches!(upstream.resolve(&repository("app"), "v2").await, Err(Refusal::Missing(_))));
    assert!(matches!(upstream.resolve(&repository("private"), "v1").await, Err(Refusal::Denied(_))));
    assert!(matches!(upstream.resolve(&elsewhere, "v1").await, Err(Refusal::Unanswered(_))));
}

#[tokio::test]
async fn the_engines_image_gives_way_only_if_it_is_an_outdated_copy() {
    let (_, upstream) = start().await;
    let cases = [
        ("an outdated copy", "app", Some("old"), true),
        ("a current copy", "app", Some("new"), false),
        ("built here", "app", None, false),
        ("built here, and given a digest", "app", Some("own"), false),
        ("private", "private", Some("old"), false),
    ];
    for (case, path, manifest, expected) in cases {
        let digests = Vec::from_iter(manifest.map(|manifest| Digest::of(manifest.as_bytes())));
        assert_eq!(upstream.has_moved_on(&repository(path), "v1", &digests).await, expected, "{case}");
    }
}
