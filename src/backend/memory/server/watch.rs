//! Watches. Each reads on from its own revision, so a slow one holds up nobody.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::{StatusCode, header};
use serde_json::{Value, json};

use super::objects::Call;
use super::presentation::Presentation;
use super::until_serving;
use crate::backend::memory::cluster::Cluster;
use crate::backend::memory::store::{Change, Json, Kind, Object, Selector, StatusError};

/// For a client that names no timeout.
const DEFAULT_TIMEOUT_SECONDS: u64 = 30 * 60;

struct Watch {
    cluster: Arc<Cluster>,
    kind: Kind,
    namespace: String,
    selector: Selector,
    presentation: Presentation,
    /// All changes up to this revision are sent. `None` ends the watch.
    sent: Option<u64>,
}

pub(super) fn open(call: &Call) -> Result<Response, StatusError> {
    let parameters = &call.parameters;
    let streams_list = parameters.send_initial_events == Some(true);
    let (existing, revision) = match parameters.resource_version.as_str() {
        revision if streams_list || matches!(revision, "" | "0") => call.selection()?,
        revision => (Vec::new(), revision.parse().map_err(StatusError::bad_request)?),
    };
    let watch = Watch {
        cluster: call.cluster.clone(),
        kind: call.key.kind,
        namespace: call.key.namespace.clone(),
        selector: call.selector()?,
        presentation: call.presentation,
        sent: Some(revision),
    };
    let mut opening: String = existing.iter().map(|object| watch.event("ADDED", object)).collect();
    if streams_list {
        let annotations = json!({"k8s.io/initial-events-end": "true"});
        let metadata = json!({"resourceVersion": revision.to_string(), "annotations": annotations});
        let bookmark = json!({"apiVersion": watch.kind.api_version(), "kind": watch.kind.name(), "metadata": metadata});
        opening += &match watch.presentation {
            Presentation::Metadata => watch.event("BOOKMARK", &bookmark),
            Presentation::Whole | Presentation::Table => line("BOOKMARK", &bookmark),
        };
    }

    let timeout = parameters.timeout_seconds.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    let events = stream::iter([opening])
        .chain(stream::unfold(watch, |mut watch| async { Some((watch.next().await?, watch)) }))
        .take_until(tokio::time::sleep(Duration::from_secs(timeout)))
        .map(Ok::<_, Infallible>);
    Ok(([(header::CONTENT_TYPE, "application/json")], Body::from_stream(events)).into_response())
}

impl Watch {
    /// The next lines to send.
    async fn next(&mut self) -> Option<String> {
        let mut revisions = self.cluster.revision.subscribe();
        loop {
            let sent = self.sent?;
            revisions.wait_for(|revision| *revision != sent).await.ok()?;
            until_serving(&self.cluster).await;
            let news = self.cluster.read(|world| {
                let changes = world.store.since(sent)?.filter(|change| self.covers(change));
                Some((changes.cloned().collect::<Vec<_>>(), world.store.revision()))
            });
            let Some((changes, revision)) = news.ok()? else {
                self.sent = None;
                let gone =
                    StatusError::new(StatusCode::GONE, "Expired", format_args!("too old resource version: {sent}"));
                return Some(line("ERROR", &gone.status()));
            };
            self.sent = Some(revision);
            let lines: String = changes.iter().filter_map(|change| self.report(change)).collect();
            if !lines.is_empty() {
                return Some(lines);
            }
        }
    }

    fn covers(&self, change: &Change) -> bool {
        change.key.kind == self.kind && (self.namespace.is_empty() || change.key.namespace == self.namespace)
    }

    /// An object that enters or leaves the selection is added or deleted, as far as this watch can tell.
    fn report(&self, change: &Change) -> Option<String> {
        let selected = |object: &Option<Object>| object.clone().filter(|object| self.selector.matches(object));
        match (selected(&change.before), selected(&change.after)) {
            (None, None) => None,
            (None, Some(added)) => Some(self.event("ADDED", &added)),
            (Some(_), Some(modified)) => Some(self.event("MODIFIED", &modified)),
            (Some(deleted), None) => {
                let mut deleted = Value::clone(&deleted);
                deleted.merge(json!({"metadata": {"resourceVersion": change.revision.to_string()}}));
                Some(self.event("DELETED", &deleted))
            }
        }
    }

    fn event(&self, kind: &str, object: &Value) -> String {
        line(kind, &self.presentation.of_one(self.kind, object))
    }
}

fn line(kind: &str, object: &Value) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}
