//! The part of a bundle that comes from Docker, and needs neither API.

use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};

use super::bundle::Bundle;
use crate::client::ClusterName;
use crate::docker::engine::Engine;
use crate::docker::inventory::{self, Item, Kind, Title};
use crate::docker::label;
use crate::docker::records::Records;

/// The logs of a node's pods pass through memory.
const CONTAINERS_AT_ONCE: usize = 4;

/// Which containers are wanted.
pub(super) struct Whose<'a> {
    pub(super) cluster: &'a ClusterName,
    /// Unknown without the management API.
    pub(super) cluster_id: Option<&'a str>,
    /// `None` where the management API is no home's.
    pub(super) home_id: Option<&'a str>,
}

impl Whose<'_> {
    fn includes(&self, item: &Item, inventory: &[Item]) -> bool {
        let Some(member) = item.membership() else { return false };
        let is_owned = match (self.cluster_id, self.home_id, item.title(inventory)) {
            (Some(id), ..) => member.cluster_id == id,
            (None, Some(home), Title::ClaimedBy(owner) | Title::CreatedBy(owner)) => owner == home,
            (None, ..) => true,
        };
        is_owned && member.namespace == self.cluster.namespace && member.cluster == self.cluster.name
    }
}

/// Counts the cluster's containers.
pub(super) async fn collect(bundle: &Bundle, whose: &Whose<'_>) -> usize {
    const WHAT: &str = "all that is in Docker";
    let Some(engine) = bundle.attempt(WHAT, Engine::connect()).await else { return 0 };
    let Some(inventory) = bundle.attempt(WHAT, inventory::take(&engine)).await else { return 0 };
    let containers = || inventory.iter().filter(|item| item.kind == Kind::Container);

    let members: Vec<_> = containers().filter(|item| whose.includes(item, &inventory)).collect();
    let api = containers().filter(|item| whose.home_id.is_some() && item.label(label::API_HOME) == whose.home_id);
    let wanted = members.iter().map(|item| ("containers", *item)).chain(api.map(|item| ("management", item)));
    let reads = wanted.map(|(folder, item)| read(bundle, &engine, item, Path::new(folder).join(&item.name)));
    stream::iter(reads).buffer_unordered(CONTAINERS_AT_ONCE).count().await;
    members.len()
}

async fn read(bundle: &Bundle, engine: &Engine, container: &Item, folder: PathBuf) {
    let records = Records::of(engine, container);
    let state = async {
        let path = folder.join("state.yaml");
        if let Some(state) = bundle.attempt(&path.to_string_lossy(), records.state()).await {
            bundle.add_object(path, state);
        }
    };
    let inside = async {
        if container.membership().is_some_and(|member| member.machine.is_some()) {
            read_node(bundle, &records, container.is_running, &folder).await;
        }
    };
    tokio::join!(state, bundle.log(folder.join("console.log"), records.console()), inside);
}

async fn read_node(bundle: &Bundle, records: &Records, is_running: bool, folder: &Path) {
    let journal = async {
        let path = folder.join("journal.log");
        match is_running {
            true => bundle.log(path, records.journal()).await,
            false => bundle.lacks(&path.to_string_lossy(), "the node is not running"),
        }
    };
    let pods = async {
        let folder = folder.join("pods");
        for (path, text) in bundle.attempt(&folder.to_string_lossy(), records.pod_logs()).await.unwrap_or_default() {
            bundle.add_log(folder.join(path), &text);
        }
    };
    tokio::join!(bundle.log(folder.join("bootstrap.log"), records.bootstrap()), journal, pods);
}
