//! What snapshots there are, and whether their parts still exist.

use jiff::Timestamp;
use serde::Serialize;

use crate::client::snapshots::{Error, Folder, Tag};
use crate::client::{self, ClusterName, Result};
use crate::docker::engine::Engine;
use crate::docker::snapshot::{self, Disks};
use crate::home::Home;

/// What a record that cannot be read would have told is `None`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    pub(crate) namespace: String,
    pub(crate) cluster: String,
    pub(crate) tag: Tag,
    pub(crate) version: Option<String>,
    pub(crate) nodes: Option<usize>,
    pub(crate) size_bytes: Option<u64>,
    pub(crate) created: Option<Timestamp>,
    /// Why it cannot be restored.
    pub(crate) problem: Option<String>,
}

/// The `chosen` snapshots, by cluster and then the oldest first. It needs no management API, and waits for no lock.
pub(crate) async fn list(home: &Home, chosen: impl Fn(&ClusterName, &Tag) -> bool) -> Result<Vec<Summary>> {
    let mut found = Vec::new();
    let folders = Folder::all(home)?;
    for folder in &folders {
        found.extend(folder.tags()?.into_iter().filter(|tag| chosen(&folder.cluster, tag)).map(|tag| (folder, tag)));
    }
    if found.is_empty() {
        return Ok(Vec::new());
    }

    let (engine, home_id) = (Engine::connect().await?, home.require_settings()?.id);
    let mut summaries = Vec::new();
    for (folder, tag) in found {
        summaries.extend(summarise(folder, &folder.disks(&engine, &home_id), tag).await?);
    }
    summaries.sort_by_key(|it| (it.namespace.clone(), it.cluster.clone(), it.created));
    Ok(summaries)
}

/// `None` if it was deleted meanwhile.
async fn summarise(folder: &Folder, disks: &Disks, tag: Tag) -> Result<Option<Summary>> {
    let (record, problem) = match folder.read(&tag) {
        Err(client::Error::Snapshot(Error::NotFound { .. })) => return Ok(None),
        Err(unreadable) => (None, Some(unreadable.to_string())),
        Ok(record) => {
            let problem = match disks.check_complete(&record.saved).await {
                Err(missing @ snapshot::Error::Missing(_)) => Some(missing.to_string()),
                checked => checked.map(|()| folder.check_objects(&record).err().map(|error| error.to_string()))?,
            };
            (Some(record), problem)
        }
    };
    let ClusterName { namespace, name: cluster } = folder.cluster.clone();
    Ok(Some(Summary {
        namespace,
        cluster,
        tag,
        nodes: record.as_ref().map(|record| record.saved.nodes()),
        size_bytes: record.as_ref().map(|record| record.saved.bytes()),
        created: record.as_ref().map(|record| record.created),
        version: record.and_then(|record| record.kubernetes_version),
        problem,
    }))
}
