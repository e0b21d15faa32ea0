//! Pulling an image, and telling a registry that cannot be had from one that is only having a bad moment.

use std::{collections::HashMap, pin::pin, time::Duration};

use bollard::query_parameters::{CreateImageOptions, TagImageOptions};
use bollard::{errors::Error as DockerError, models::CreateImageInfo};
use futures::StreamExt;

use super::{OnStep, catalog, offline};
use crate::docker::engine::{Engine, explain};

/// The engine gives up on a registry that it cannot reach long before this.
const STALL_DEADLINE: Duration = Duration::from_secs(300);
const BYTES_PER_REPORT: i64 = 50_000_000;

/// How engines word the answer of a registry that is overloaded, slow or out of order. They give no code for it.
const PASSING: [&str; 10] = [
    "eof",
    "read tcp",
    "request canceled (client.timeout",
    "toomanyrequests",
    "too many requests",
    "tls handshake timeout",
    "internal server error",
    "bad gateway",
    "service unavailable",
    "gateway time",
];
const ABSENT: [&str; 2] = ["manifest unknown", "not found"];

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum PullError {
    #[error("capdock's own images are never pulled, since their names on Docker Hub are not capdock's")]
    Own,
    #[error("CAPDOCK_OFFLINE forbids pulling it")]
    Offline,
    #[error("its registry does not have it")]
    Absent,
    #[error("pulling it failed ({0})")]
    Unreachable(String),
    /// Another try may well succeed, so nothing is to stand in for the image.
    #[error("pulling it failed for now ({0})")]
    Interrupted(String),
}

pub(super) async fn pull(engine: &Engine, image: &str, progress: OnStep<'_>) -> Result<(), PullError> {
    if catalog::is_own(image) {
        return Err(PullError::Own);
    }
    if offline() {
        return Err(PullError::Offline);
    }
    progress(&format!("Pulling {image}"));
    let (repository, tag) = catalog::split(image);
    let pinned = catalog::pinned_digest(image).map(|digest| format!("{repository}@{digest}"));
    let options = CreateImageOptions {
        from_image: Some(pinned.as_deref().unwrap_or(image).into()),
        // Given neither tag nor digest, the engine would pull every tag.
        tag: (tag.is_none() && !image.contains('@')).then(|| "latest".to_owned()),
        ..CreateImageOptions::default()
    };
    let mut updates = pin!(engine.docker().create_image(Some(options), None, None));
    let (mut download, mut has_begun) = (Download::default(), false);
    let silent = |_| PullError::Interrupted(format!("its registry was silent for {} s", STALL_DEADLINE.as_secs()));
    while let Some(update) = tokio::time::timeout(STALL_DEADLINE, updates.next()).await.map_err(silent)? {
        let update = update.map_err(|error| refusal(&error, has_begun))?;
        has_begun |= update.status.as_deref() == Some("Pulling fs layer");
        if let Some(bytes) = download.advance(update) {
            progress(&format!("Pulling {image}: {} MB", bytes / 1_000_000));
        }
    }
    // A pull by digest leaves the image without a tag.
    let Some(pinned) = pinned else { return Ok(()) };
    let name = TagImageOptions { repo: Some(repository.into()), tag: tag.map(Into::into) };
    engine.docker().tag_image(&pinned, Some(name)).await.map_err(|error| refusal(&error, true))
}

fn refusal(error: &DockerError, has_begun: bool) -> PullError {
    let (said, is_the_engines) = match error {
        DockerError::DockerStreamError { error } => (error.clone(), true),
        other => (explain(other), matches!(other, DockerError::DockerResponseServerError { .. })),
    };
    let says = |words: &[&str]| words.iter().any(|word| said.to_lowercase().contains(word));
    if has_begun || !is_the_engines || says(&PASSING) {
        PullError::Interrupted(said)
    } else if says(&ABSENT) {
        PullError::Absent
    } else {
        PullError::Unreachable(said)
    }
}

/// Sums the engine's stream of updates, several a second for each layer, into a few milestones.
#[derive(Default)]
struct Download {
    bytes_by_layer: HashMap<String, i64>,
    reported: i64,
}

impl Download {
    /// The bytes so far, if this update passes a milestone.
    fn advance(&mut self, update: CreateImageInfo) -> Option<i64> {
        update.status.filter(|status| status == "Downloading")?;
        self.bytes_by_layer.insert(update.id?, update.progress_detail?.current?);
        let total: i64 = self.bytes_by_layer.values().sum();
        (total - self.reported >= BYTES_PER_REPORT).then(|| {
            self.reported = total;
            total
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_registry_that_has_answered_or_only_stumbles_is_not_given_up() {
        let judged = |said: &str, has_begun| refusal(&DockerError::DockerStreamError { error: said.into() }, has_begun);
        let passing =
            ["toomanyrequests: rate limit", "net/http: TLS handshake timeout", "status: 503 Service Unavailable"];
        let lasting = ["dial tcp: lookup a: no such host", "dial tcp: i/o timeout", "proxyconnect: Forbidden"];

        for said in passing {
            assert_eq!(judged(said, false), PullError::Interrupted(said.into()));
        }
        for said in lasting {
            assert_eq!(judged(said, false), PullError::Unreachable(said.into()));
            assert_eq!(judged(said, true), PullError::Interrupted(said.into()));
        }
        assert_eq!(judged("manifest for kindest/node:v1.34.5 not found: manifest unknown", false), PullError::Absent);
    }

    #[test]
    fn progress_is_the_sum_of_all_layers_and_is_reported_seldom() {
        let mut download = Download::default();
        let mut advance = |status: &str, layer: &str, megabytes: i64| {
            let update = json!({"status": status, "id": layer, "progressDetail": {"current": megabytes * 1_000_000}});
            download.advance(serde_json::from_value(update).unwrap())
        };
        assert_eq!(advance("Downloading", "a", 30), None);
        assert_eq!(advance("Downloading", "b", 30), Some(60_000_000));
        assert_eq!(advance("Downloading", "a", 40), None);
        assert_eq!(advance("Extracting", "a", 500), None);
    }
}
