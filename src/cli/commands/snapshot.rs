//! `snapshot`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use indicatif::DecimalBytes;
use jiff::Timestamp;

use crate::cli::arguments::{Namespace, Output, Timeout};
use crate::cli::console::Console;
use crate::cli::naming::{self, NameFlag};
use crate::cli::table::{self, age, or_none};
use crate::cli::terminal::prose;
use crate::client::ClusterName;
use crate::client::only::Candidates;
use crate::client::snapshots::{Folder, Source, Tag};
use crate::commands::snapshot::{self, IfAnother, IfExists, Request, Summary};
use crate::home::Home;
use crate::host::Progress;
use crate::setup;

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
    /// Write a snapshot to one file, which holds the cluster's keys and Secrets
    Export {
        #[command(flatten)]
        which: Which,
        /// The file to write. Only you can read it
        #[arg(short, long)]
        file: PathBuf,
        /// Replace that file, once the new one is whole
        #[arg(long)]
        force: bool,
    },
    /// Take in an exported snapshot, for `up --from` and `with --from`
    Import {
        /// A file that `snapshot export` wrote
        file: PathBuf,
        /// The tag that it gets here [default: the one that it had]
        #[arg(long)]
        tag: Option<Tag>,
        /// Replace a snapshot that has this tag, once the new one is whole
        #[arg(long)]
        force: bool,
    },
    /// List snapshots
    List(List),
    /// Delete a snapshot
    Delete {
        #[command(flatten)]
        which: Which,
        /// Delete every snapshot of the cluster
        #[arg(long, conflicts_with_all = ["tag", "tag_flag"])]
        all: bool,
    },
}

#[derive(Args)]
pub(crate) struct Which {
    #[arg(help = naming::HELP)]
    name: Option<String>,
    /// The snapshot's tag [default: latest]
    #[arg(conflicts_with_all = [naming::FLAG, "tag_flag"])]
    tag: Option<Tag>,
    #[command(flatten)]
    flag: NameFlag,
    /// The snapshot's tag, as a flag
    #[arg(long = "tag", value_name = "TAG")]
    tag_flag: Option<Tag>,
    #[command(flatten)]
    namespace: Namespace,
}

impl Which {
    /// The name and the tag, as far as they are given.
    fn given(&self) -> Result<(Option<&str>, Option<Tag>)> {
        let (name, after_flag) = self.flag.before(self.name.as_deref());
        let after_flag = after_flag.map(str::parse).transpose().map_err(anyhow::Error::msg)?;
        ensure!(after_flag.is_none() || self.tag_flag.is_none(), "the tag is given twice");
        Ok((name, after_flag.or(self.tag.clone()).or(self.tag_flag.clone())))
    }

    /// A cluster that only a snapshot is left of counts too, or a restore could hit another than the user means.
    async fn cluster(&self, home: &Home, console: &Console) -> Result<ClusterName> {
        if let (Some(name), _) = self.given()? {
            return Ok(self.namespace.cluster(name));
        }
        let scope = self.namespace.given();
        let mut candidates = Candidates::find(&setup::connect_api(home, console).await?.client, scope).await?;
        let saved = Folder::all(home)?.into_iter().filter(|folder| folder.tags().is_ok_and(|tags| !tags.is_empty()));
        saved
            .filter(|it| scope.is_none_or(|scope| it.cluster.namespace == scope))
            .for_each(|it| candidates.add(it.cluster));
        Ok(candidates.only_ours()?)
    }

    fn tag(&self) -> Result<Tag> {
        self.given()?.1.map_or_else(|| Tag::DEFAULT.parse().map_err(anyhow::Error::msg), Ok)
    }
}

#[derive(Args)]
#[command(mut_arg("name", |name| name.help("List only this cluster's snapshots")))]
#[command(mut_arg("tag", |tag| tag.help("List only the snapshot with this tag")))]
pub(crate) struct List {
    #[command(flatten)]
    which: Which,
    /// List across all namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
}

impl Snapshot {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let home = &Home::locate()?;
        let said = match self {
            Self::Save { which, force, timeout } => {
                let timeout = timeout.limit();
                let (cluster, tag) = (&which.cluster(home, console).await?, &which.tag()?);
                let if_exists = if_exists(force);
                snapshot::save(&Request { home, cluster, tag, timeout, observer: console }, if_exists).await?;
                let arguments = cluster.scoped(&format!("{} {tag}", cluster.name));
                Ok(format!("Snapshot {tag} of cluster {cluster} is saved.\n\n  capdock snapshot restore {arguments}\n"))
            }
            Self::Restore { which, force, timeout } => {
                let timeout = timeout.limit();
                let (cluster, tag) = (&which.cluster(home, console).await?, &which.tag()?);
                let if_another = if force { IfAnother::Destroy } else { IfAnother::Refuse };
                let file =
                    snapshot::restore(&Request { home, cluster, tag, timeout, observer: console }, if_another).await?;
                let context = file.map(|added| format!("{added}\n"));
                Ok(format!("Cluster {cluster} is back at snapshot {tag}.\n{}", context.unwrap_or_default()))
            }
            Self::Export { which, file, force } => {
                let source = Source { cluster: which.cluster(home, console).await?, tag: which.tag()? };
                let size = DecimalBytes(snapshot::export(home, &source, (&file, if_exists(force)), console).await?);
                Ok(format!(
                    "Snapshot {source} is in {} ({size}).\nWhoever has that file has the keys of the cluster and of its copies.\n",
                    file.display()
                ))
            }
            Self::Import { file, tag, force } => {
                let source = snapshot::import(home, &file, (tag, if_exists(force)), console).await?;
                let from = source.cluster.scoped(&format!("--from {source}"));
                Ok(format!(
                    "Snapshot {source} is imported.\n\n  capdock up NAME {from}\n  capdock with {from} -- COMMAND\n"
                ))
            }
            Self::List(list) => return list.run(home, console).await,
            Self::Delete { which, all } => {
                ensure!(!all || which.given()?.1.is_none(), "--all takes no tag");
                let (cluster, tag) = (which.cluster(home, console).await?, which.tag()?);
                let deleted = snapshot::delete(home, &cluster, (!all).then_some(&tag), console).await?;
                if deleted.is_empty() {
                    return Ok(format!("Cluster {cluster} has no snapshots.\n"));
                }
                Ok(deleted.iter().map(|tag| format!("Snapshot {tag} of cluster {cluster} is deleted.\n")).collect())
            }
        };
        said.map(prose)
    }

    pub(super) fn after_interruption(&self) -> &'static str {
        match self {
            Self::Save { .. } => "\nThe cluster runs on. `capdock snapshot list` shows whether the snapshot was saved.",
            Self::Restore { .. } => "\nThe cluster may be half restored, and paused. The same command starts over.",
            Self::Export { .. } | Self::Import { .. } | Self::List(_) | Self::Delete { .. } => "",
        }
    }
}

fn if_exists(force: bool) -> IfExists {
    if force { IfExists::Replace } else { IfExists::Refuse }
}

impl List {
    async fn run(self, home: &Home, console: &Console) -> Result<String> {
        let (name, wanted) = self.which.given()?;
        let chosen = |cluster: &ClusterName, tag: &Tag| {
            (self.all_namespaces || cluster.namespace == self.which.namespace.or_default())
                && name.is_none_or(|name| name == cluster.name)
                && wanted.as_ref().is_none_or(|wanted| wanted == tag)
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
