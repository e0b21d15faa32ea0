//! Bringing a graph to rest, and setting it going again.
//!
//! A pause and the annotation that says whose it is are one write. So whoever is killed leaves nothing that a rerun
//! would take for the user's own pause, and the user's is never lifted.

use std::time::Duration;

use kube::Client;
use serde_json::json;

use super::marks::{BLOCK_MOVE, is_cluster, is_pausable};
use super::objects::{annotate, each, edit, find, take_annotation};
use super::{Error, Graph, Result};
use crate::api::KINDS;
use crate::api::condition::types;
pub(crate) use crate::api::keys::annotation::PAUSED_FOR;
use crate::api::keys::{annotation, label};
use crate::client::view::Object;
use crate::host::Progress;

const POLL: Duration = Duration::from_millis(200);
const ANNOUNCE_AFTER: Duration = Duration::from_secs(3);

impl Graph {
    /// Pauses the graph, waits until no controller is at work on it, and reads it afresh. A timeout of 0 is none.
    pub(crate) async fn freeze(
        &self,
        client: &Client,
        why: &str,
        timeout: Duration,
        progress: &dyn Progress,
    ) -> Result<Self> {
        progress.step("Pausing the controllers");
        each(self.roots(), async |root| edit(client, root, |root| pause(root, why)).await).await?;

        let started = tokio::time::Instant::now();
        let mut announced = String::new();
        loop {
            let graph = self.again(client).await?;
            let restless: Vec<_> = graph.objects().filter(|object| graph.unrest(object).is_some()).collect();
            if restless.is_empty() {
                return Ok(graph);
            }
            // Following the objects one by one spares the API a listing of every kind at each poll.
            for busy in restless {
                while let Some(fresh) = find(client, busy).await?
                    && let Some(awaited) = graph.unrest(&fresh)
                {
                    if !timeout.is_zero() && started.elapsed() > timeout {
                        return Err(Error::TimedOut(awaited));
                    }
                    if started.elapsed() > ANNOUNCE_AFTER && awaited != announced {
                        progress.step(&format!("Waiting for {awaited}"));
                        announced = awaited;
                    }
                    tokio::time::sleep(POLL).await;
                }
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
    fn unrest(&self, object: &Object) -> Option<String> {
        if object.annotation(BLOCK_MOVE).is_some() {
            return Some(format!("{object} to lose the annotation {BLOCK_MOVE}"));
        }
        // A controller says so after its last pass has ended. Other providers have `block-move` for this.
        let resource = &object.resource;
        let is_ours = KINDS.iter().any(|kind| kind.group == resource.group && kind.plural == resource.plural);
        let is_paused = match is_pausable(object) {
            true => holds_still(object),
            false => self.clusters().any(|cluster| {
                cluster.namespace() == object.namespace() && object.label(label::CLUSTER_NAME) == Some(cluster.name())
            }),
        };
        let has_noticed = object.conditions.get(types::PAUSED).is_none() || object.conditions.is_true(types::PAUSED);
        (is_ours && is_paused && !has_noticed).then(|| format!("the controller of {object} to notice the pause"))
    }
}

/// The annotation on a Cluster pauses only the Cluster itself.
pub(crate) fn holds_still(root: &Object) -> bool {
    if is_cluster(root) { root.fields["spec"]["paused"] == true } else { root.annotation(annotation::PAUSED).is_some() }
}

pub(crate) fn pause(root: &mut Object, why: &str) {
    if is_pausable(root) && !holds_still(root) {
        set_paused(root, true);
        annotate(root, PAUSED_FOR, why);
    }
}

pub(crate) fn unpause(root: &mut Object, why: &str) {
    if root.annotation(PAUSED_FOR) == Some(why) {
        take_annotation(root, PAUSED_FOR);
        set_paused(root, false);
    }
}

pub(crate) fn set_paused(root: &mut Object, paused: bool) {
    if is_cluster(root) {
        json_patch::merge(&mut root.fields, &json!({"spec": {"paused": paused.then_some(true)}}));
    } else if paused {
        annotate(root, annotation::PAUSED, "");
    } else {
        take_annotation(root, annotation::PAUSED);
    }
}
