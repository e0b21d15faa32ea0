//! Saving all that may explain a cluster's failure.
//!
//! The cluster may be broken in any way, so each source is asked by itself and has a deadline, nothing is started,
//! and what cannot be had is noted. Nothing is written before the last Secret is known.

mod bundle;
mod containers;
mod folder;
mod kubernetes;
mod names;

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use self::bundle::Bundle;
use self::names::Names;
use crate::backend::docker::failure_logs;
use crate::client::status::{self, Readiness};
use crate::client::view::View;
use crate::client::{ClusterName, Error, Result};
use crate::home::{Entry, Home, Reading};
use crate::host::Progress;

/// What became of a bundle.
pub(crate) struct Saved {
    pub(crate) files: usize,
    /// A line for each thing that could not be had.
    pub(crate) gaps: Vec<String>,
}

/// `named` is the management API if it is not the home's, or else why that does not answer.
pub(crate) async fn save(
    home: &Home,
    named: Option<crate::home::Result<Reading>>,
    cluster: &ClusterName,
    folder: &Path,
    progress: &dyn Progress,
) -> Result<Saved> {
    let (api, home_id) = match named {
        Some(api) => (api, None),
        None => (Reading::of_home(home).await, Some(home.require_settings()?.id)),
    };
    progress.step(&format!("Collecting the logs of cluster {cluster}"));
    let bundle = Bundle::default();
    let client = bundle.attempt("all that is in the management API", async { api }).await.map(|api| api.client);
    let found = match &client {
        Some(client) => bundle.attempt("the cluster's state", View::find(client, cluster)).await,
        None => None,
    };
    let view = found.as_ref().and_then(Option::as_ref);
    let cluster_id = view.and_then(View::cluster_id);
    let cluster_id = cluster_id.as_ref().map(|id| id.as_str());

    let of_apis = async {
        let Some(client) = &client else { return Names::of(&cluster.name) };
        let of_workload = async {
            if view.is_some() {
                kubernetes::workload(&bundle, client, cluster).await
            }
        };
        tokio::join!(kubernetes::management(&bundle, client, cluster, view.is_some()), of_workload).0
    };
    let whose = containers::Whose { cluster, cluster_id, home_id: home_id.as_deref() };
    let (names, containers) = tokio::join!(of_apis, containers::collect(&bundle, &whose));
    let failures = if home_id.is_some() { of_home(&bundle, home, cluster, &names).await } else { 0 };

    // What a deleted cluster has left is still worth saving. With nothing at all, the name is probably misspelt.
    if let (Some(client), Some(None), 0) = (&client, &found, containers + failures) {
        return Err(View::load(client, cluster).await.err().unwrap_or_else(|| Error::Vanished(cluster.clone())));
    }
    let state = match found.map(|view| view.map(|view| status::outlook(&view, Timestamp::now()))) {
        Some(Some(Readiness::Settled)) => "It is waiting for nothing.".to_owned(),
        Some(Some(Readiness::Awaiting(awaited))) => format!("Waiting for {awaited}"),
        Some(Some(Readiness::Failed(failure))) => format!("Stuck: {failure}"),
        Some(None) => "The management API has no such Cluster.".to_owned(),
        None => "Its state is unknown.".to_owned(),
    };
    progress.step("Removing secrets, and writing the files");
    Ok(bundle.write(folder, &format!("Cluster {cluster}\n{state}"))?)
}

/// Adds the daemon's log and the saved failures, and counts those.
async fn of_home(bundle: &Bundle, home: &Home, cluster: &ClusterName, names: &Names) -> usize {
    let read = async |file: &Path| tokio::fs::read(file).await.map(|it| String::from_utf8_lossy(&it).into_owned());
    for file in [Entry::OlderLog, Entry::Log].map(|entry| home.entry(entry)).iter().filter(|file| file.exists()) {
        bundle.log(Path::new("management").join(file.file_name().unwrap_or_default()), read(file)).await;
    }

    let mut count = 0;
    for entry in std::fs::read_dir(home.entry(Entry::Failures)).into_iter().flatten().flatten() {
        let (file, path) = (entry.file_name(), PathBuf::from("failures").join(entry.file_name()));
        let Some(node) = node_of(file.to_str().unwrap_or_default(), &cluster.namespace) else { continue };
        let Some(text) = bundle.attempt(&path.to_string_lossy(), read(&entry.path())).await else { continue };
        match failure_logs::cluster_of(&text) {
            Some(name) if name != cluster.name => {}
            None if names.is_doubtful(node) => {
                bundle.lacks("a file of the home's failures/", "it may be another cluster's")
            }
            None if !names.includes(node) => {}
            _ => {
                bundle.add_log(path, &text);
                count += 1;
            }
        }
    }
    count
}

/// A failure is saved as `<namespace>.<node>.<ID>.log`.
fn node_of<'a>(file: &'a str, namespace: &str) -> Option<&'a str> {
    Some(file.strip_prefix(namespace)?.strip_prefix('.')?.strip_suffix(".log")?.rsplit_once('.')?.0)
}
