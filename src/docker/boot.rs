//! Waiting for a node to be fit for commands.

use std::pin::pin;
use std::sync::LazyLock;
use std::time::Duration;

use futures::TryStreamExt;
use regex::Regex;

use super::containers::{Container, Containers};
use super::error::Result;
use super::{Error, inotify};
use crate::host::wait;
use crate::render;

const DEADLINE: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub(crate) enum BootError {
    /// Another look may find it booted.
    #[error(transparent)]
    Engine(Error),
    #[error("{0}")]
    TimedOut(String),
}

pub(crate) async fn wait(containers: Containers, node: Container) -> Result<(), BootError> {
    match wait::unless_stalled(DEADLINE, booted(&containers, &node)).await {
        Some(outcome) => outcome.map_err(BootError::Engine),
        None => Err(BootError::TimedOut(format!(
            "{0} did not boot, and has been silent for {1} s. `docker logs {0}` shows how far it came. A customImage must be a kind \
             node image{2}",
            node.name,
            DEADLINE.as_secs(),
            inotify::advice_for(&containers, &node).await
        ))),
    }
}

async fn booted(containers: &Containers, node: &Container) -> Result<()> {
    static BOOTED: LazyLock<Regex> = LazyLock::new(|| render::regex(r"Reached target .*Multi-User System"));

    // A command that runs before systemd has arranged the cgroups can upset them, so the console comes first.
    let mut console = pin!(containers.follow_console(node));
    let mut line = String::new();
    while let Some(chunk) = console.try_next().await? {
        wait::advance();
        line.push_str(&chunk);
        if BOOTED.is_match(&line) {
            break;
        }
        line.drain(..line.rfind('\n').unwrap_or(0));
    }
    containers.exec(node, "reach containerd", &["ctr", "version"]).run().await.map(drop)
}
