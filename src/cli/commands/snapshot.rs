//! `snapshot`.

use anyhow::Result;
use clap::{Args, Subcommand};
use indicatif::DecimalBytes;
use jiff::Timestamp;

use crate::cli::arguments::{Namespace, Output, Timeout};
use crate::cli::console::Console;
use crate::cli::table::{self, age, or_none};
use crate::client::ClusterName;
use crate::client::snapshots::Tag;
use crate::commands::snapshot::{self, IfAnother, IfExists, Request, Summary};
use crate::home::Home;
use crate::host::Progress;

#[derive(Subcommand)]
pub(crate) enum Snapshot {
    /// Save a cluster's nodes, load balancer and objects as they are now
    Save {
        #[command(flatten)]
        which: Which,
        /// Replace a snapshot that has this tag, once the new one is whole
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        timeout: Timeout,
    },
    /// Take a cluster back to a snapshot, even after `down`, and discard all that has happened since
    Restore {
        #[command(flatten)]
        which: Which,
        /// Destroy another cluster that has taken the name since the snapshot
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        timeout: Timeout,
    },
    /// List snapshots
    List(List),
    /// Delete a snapshot
    Delete {
        #[command(flatten)]
        which: Which,
        /// Delete every snapshot of the cluster
        #[arg(long, conflicts_with = "tag")]
        all: bool,
    },
}

#[derive(Args)]
pub(crate) struct Which {
    /// The cluster's name
    name: String,
    /// The snapshot's tag
    #[arg(default_value = Tag::DEFAULT)]
    tag: Tag,
    #[command(flatten)]
    namespace: Namespace,
}

#[derive(Args)]
pub(crate) struct List {
    /// List only this cluster's snapshots
    name: Option<String>,
    /// List only the snapshot with this tag
    tag: Option<Tag>,
    #[command(flatten)]
    namespace: Namespace,
    /// List across all namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
}

impl Snapshot {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let home = &Home::locate()?;
        match self {
            Self::Save { which: Which { name, tag, namespace }, force, timeout } => {
                let timeout = timeout.limit();
                let (cluster, tag) = (&namespace.cluster(&name), &tag);
                let if_exists = if force { IfExists::Replace } else { IfExists::Refuse };
                snapshot::save(&Request { home, cluster, tag, timeout, observer: console }, if_exists).await?;
                let arguments = cluster.scoped(&format!("{name} {tag}"));
                Ok(format!("Snapshot {tag} of cluster {cluster} is saved.\n\n  capdock snapshot restore {arguments}\n"))
            }
            Self::Restore { which: Which { name, tag, namespace }, force, timeout } => {
                let timeout = timeout.limit();
                let (cluster, tag) = (&namespace.cluster(&name), &tag);
                let if_another = if force { IfAnother::Destroy } else { IfAnother::Refuse };
                let file =
                    snapshot::restore(&Request { home, cluster, tag, timeout, observer: console }, if_another).await?;
                let context = file.map(|added| format!("{added}\n"));
                Ok(format!("Cluster {cluster} is back at snapshot {tag}.\n{}", context.unwrap_or_default()))
            }
            Self::List(list) => list.run(home, console).await,
            Self::Delete { which: Which { name, tag, namespace }, all } => {
                let cluster = namespace.cluster(&name);
                let deleted = snapshot::delete(home, &cluster, (!all).then_some(&tag), console).await?;
                if deleted.is_empty() {
                    return Ok(format!("Cluster {cluster} has no snapshots.\n"));
                }
                Ok(deleted.iter().map(|tag| format!("Snapshot {tag} of cluster {cluster} is deleted.\n")).collect())
            }
        }
    }

    pub(super) fn after_interruption(&self) -> &'static str {
        match self {
            Self::Save { .. } => "\nThe cluster runs on. `capdock snapshot list` shows whether the snapshot was saved.",
            Self::Restore { .. } => "\nThe cluster may be half restored, and paused. The same command starts over.",
            Self::List(_) | Self::Delete { .. } => "",
        }
    }
}

impl List {
    async fn run(self, home: &Home, console: &Console) -> Result<String> {
        let chosen = |cluster: &ClusterName, tag: &Tag| {
            (self.all_namespaces || cluster.namespace == self.namespace.or_default())
                && self.name.as_ref().is_none_or(|name| *name == cluster.name)
                && self.tag.as_ref().is_none_or(|wanted| wanted == tag)
        };
        self.output.render(&snapshot::list(home, chosen).await?, |found| {
            if found.is_empty() {
                console.say("There are no snapshots.");
                return String::new();
            }
            for Summary { cluster, tag, problem, .. } in found {
                if let Some(problem) = problem {
                    console.note(&format!("Snapshot {tag} of cluster {cluster} cannot be restored: {problem}"));
                }
            }
            snapshot_table(found, self.all_namespaces, Timestamp::now())
        })
    }
}

fn snapshot_table(snapshots: &[Summary], with_namespace: bool, now: Timestamp) -> String {
    let header = ["NAMESPACE", "CLUSTER", "TAG", "STATUS", "NODES", "VERSION", "SIZE", "AGE"];
    let rows = snapshots.iter().map(|snapshot| {
        [
            snapshot.namespace.clone(),
            snapshot.cluster.clone(),
            snapshot.tag.to_string(),
            if snapshot.problem.is_some() { "Unusable" } else { "Ready" }.to_owned(),
            or_none(snapshot.nodes.map(|nodes| nodes.to_string()).as_deref()),
            or_none(snapshot.version.as_deref()),
            or_none(snapshot.size_bytes.map(|bytes| DecimalBytes(bytes).to_string().replace(' ', "")).as_deref()),
            age(snapshot.created, now),
        ]
    });
    table::render_from(usize::from(!with_namespace), header, rows)
}
