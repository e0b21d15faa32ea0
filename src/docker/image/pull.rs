//! Pulling an image, with a quick verdict when no registry answers.

use std::{collections::HashMap, pin::pin, time::Duration};

use bollard::{errors::Error as DockerError, models::CreateImageInfo, query_parameters::CreateImageOptions};
use futures::StreamExt;

use super::{OnStep, catalog, offline};
use crate::docker::engine::Engine;

/// A firewall that drops packets would otherwise cost minutes.
const FIRST_ANSWER_DEADLINE: Duration = Duration::from_secs(15);
const STALL_DEADLINE: Duration = Duration::from_secs(300);
const BYTES_PER_REPORT: i64 = 50_000_000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum PullError {
    #[error("capdock's own images are never pulled, since their names on Docker Hub are not capdock's")]
    Own,
    #[error("CAPDOCK_OFFLINE forbids pulling it")]
    Offline,
    #[error("its registry was silent for {} s", .0.as_secs())]
    Silent(Duration),
    #[error("pulling it failed ({0})")]
    Failed(String),
}

pub(super) async fn pull(engine: &Engine, image: &str, progress: OnStep<'_>) -> Result<(), PullError> {
    if catalog::is_own(image) {
        return Err(PullError::Own);
    }
    if offline() {
        return Err(PullError::Offline);
    }
    progress(&format!("Pulling {image}"));
    // Given neither tag nor digest, the engine would pull every tag.
    let tag = (catalog::split(image).1.is_none() && !image.contains('@')).then(|| "latest".to_owned());
    let options = CreateImageOptions { from_image: Some(image.into()), tag, ..CreateImageOptions::default() };
    let mut updates = pin!(engine.docker().create_image(Some(options), None, None));
    let mut download = Download::default();
    let mut deadline = FIRST_ANSWER_DEADLINE;
    while let Some(update) =
        tokio::time::timeout(deadline, updates.next()).await.map_err(|_| PullError::Silent(deadline))?
    {
        if let Some(bytes) = download.advance(update.map_err(refusal)?) {
            progress(&format!("Pulling {image}: {} MB", bytes / 1_000_000));
        }
        deadline = STALL_DEADLINE;
    }
    Ok(())
}

fn refusal(error: DockerError) -> PullError {
    PullError::Failed(match error {
        DockerError::DockerResponseServerError { message, .. } | DockerError::DockerStreamError { error: message } => {
            message
        }
        other => other.to_string(),
    })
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
