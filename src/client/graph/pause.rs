//! Bringing a graph to rest, and setting it going again.
//!
//! A pause and the annotation that says whose it is are one write. So whoever is killed leaves nothing that a rerun
//! would take for the user's own pause, and the user's is never lifted.

use std::time::Duration;

use kube::Client;
use serde_json::json;

use super::marks::{BLOCK_MOVE, is_cluster, is_pausable};
use super::objects::{each, edit};
use super::{Error, Graph, Result};
use crate::api::condition::{Status, types};
pub(crate) use crate::api::keys::annotation::PAUSED_FOR;
use crate::api::keys::{annotation, label};
use crate::client::request::Requests;
use crate::host::wait::Limit;
use crate::host::{Progress, wait};
use crate::object::{Dynamic, Object};

const POLL: Duration = Duration::from_millis(200);
const ANNOUNCE_AFTER: Duration = Duration::from_secs(3);

impl Graph {
    /// Pauses the graph, waits until no controller is at work on it, and reads it afresh.
    pub(crate) async fn freeze(
        &self,
        client: &Client,
        why: &str,
        timeout: Limit,
        progress: &dyn Progress,
    ) -> Result<Self> {
        progress.step("Pausing the controllers");
        each(self.roots(), async |root| edit(client, root, |root| pause(root, why)).await).await?;

        let started = tokio::time::Instant::now();
        let mut announced = String::new();
        loop {
            let graph = wait::poll(POLL, async || self.again(client).await.map(Some)).await?;
            let restless: Vec<_> = graph.objects().filter(|object| graph.unrest(object).is_some()).collect();
            if restless.is_empty() {
                return Ok(graph);
            }
            // Following the objects one by one spares the API a listing of every kind at each poll.
            for busy in restless {
                let left = match timeout {
                    Limit::InAll(limit) => limit.saturating_sub(started.elapsed()),
                    Limit::WithoutProgress(limit) => limit,
                    Limit::None => Duration::MAX,
                };
                let since = tokio::time::Instant::now();
                let has_come_to_rest = async || {
                    let unrest = busy.find_in(client).await?.and_then(|fresh| graph.unrest(&fresh));
                    let Some(awaited) = unrest else { return Result::<_>::Ok(Some(())) };
                    if since.elapsed() > left {
                        return Err(Error::TimedOut(awaited).into());
                    }
                    if started.elapsed() > ANNOUNCE_AFTER && awaited != announced {
                        progress.step(&format!("Waiting for {awaited}"));
                        announced = awaited;
                    }
                    Ok(None)
                };
                wait::poll(POLL, has_come_to_rest).await?;
                wait::advance();
            }
        }
    }

    /// Lifts the pauses that were made for `why`. Clusters come last, so that they find their classes at work.
    pub(crate) async fn resume(&self, client: &Client, why: &str) -> Result<()> {
        let mut graph = self.clone();
        graph.items.sort_by_key(|item| is_cluster(&item.object));
        for root in graph.objects().filter(|object| is_pausable(object)) {
            edit(client, root, |root| unpause(root, why)).await?;
        }
        Ok(())
    }

    /// What keeps the object from being at rest. It completes "waiting for ...".
    fn unrest(&self, object: &Dynamic) -> Option<String> {
        if object.annotation(BLOCK_MOVE).is_some() {
            return Some(format!("{object} to lose the annotation {BLOCK_MOVE}"));
        }
        // A controller says so after its last pass has ended. Other providers have `block-move` for this.

        let is_ours = object.served().is_some();
        let is_paused = match is_pausable(object) {
            true => holds_still(object),
            false => self.clusters().any(|cluster| {
                cluster.namespace() == object.namespace() && object.label(label::CLUSTER_NAME) == Some(cluster.name())
            }),
        };
        let has_noticed = object.condition(types::PAUSED).is_none_or(|paused| paused.status == Status::True);
        (is_ours && is_paused && !has_noticed).then(|| format!("the controller of {object} to notice the pause"))
    }
}

/// The annotation on a Cluster pauses only the Cluster itself.
pub(crate) fn holds_still(root: &Dynamic) -> bool {
    if is_cluster(root) { root.body["spec"]["paused"] == true } else { root.annotation(annotation::PAUSED).is_some() }
}

pub(crate) fn pause(root: &mut Dynamic, why: &str) {
    if is_pausable(root) && !holds_still(root) {
        set_paused(root, true);
        root.set_annotation(PAUSED_FOR, why);
    }
}

pub(crate) fn unpause(root: &mut Dynamic, why: &str) {
    if root.annotation(PAUSED_FOR) == Some(why) {
        root.remove_annotation(PAUSED_FOR);
        set_paused(root, false);
    }
}

pub(crate) fn set_paused(root: &mut Dynamic, paused: bool) {
    if is_cluster(root) {
        json_patch::merge(&mut root.body, &json!({"spec": {"paused": paused.then_some(true)}}));
    } else if paused {
        root.set_annotation(annotation::PAUSED, "");
    } else {
        root.remove_annotation(annotation::PAUSED);
    }
}
