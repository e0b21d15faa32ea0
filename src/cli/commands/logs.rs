//! `logs`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;

use crate::cli::arguments::{ManagementCluster, Namespace};
use crate::cli::console::Console;
use crate::cli::naming::{self, NameFlag};
use crate::commands::logs::{self, Saved};
use crate::home::{Home, Reading};
use crate::host::Progress;

#[derive(Args)]
#[command(after_help = "A broken cluster is no error: whatever cannot be collected is listed, and the rest is saved.")]
pub(crate) struct Logs {
    #[arg(help = naming::HELP)]
    name: Option<String>,
    /// The folder to write to, which is created if need be. Without a name, write it as a path, such as ./out
    /// [default: NAME-logs]
    #[arg(value_name = "DIR", conflicts_with = naming::FLAG)]
    folder: Option<PathBuf>,
    #[command(flatten)]
    flag: NameFlag,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    api: ManagementCluster,
}

impl Logs {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let (name, folder) = match (self.flag.before(self.name.as_deref()), self.folder) {
            ((Some(path), None), None) if path.contains('/') || path.starts_with('.') => (None, Some(path.into())),
            ((name, first), second) => (name, first.map(PathBuf::from).or(second)),
        };
        let (home, named) = (Home::locate()?, self.api.named().await.transpose());
        // With a name, a management API that does not answer is only a gap.
        let cluster = match (&named, name) {
            (Some(Ok(api)), name) => self.namespace.or_that_of(api).to_read(name, &api.client).await?,
            (_, Some(name)) => self.namespace.cluster(name),
            (None, None) => self.namespace.to_read(None, &Reading::of_home(&home).await?.client).await?,
            (Some(Err(error)), None) => bail!("{error}\nName the cluster, to save what can be had without that."),
        };
        let folder = folder.unwrap_or_else(|| format!("{}-logs", cluster.name).into());
        let Saved { files, gaps } = logs::save(&home, named, &cluster, &folder, console).await?;
        gaps.iter().for_each(|gap| console.note(&format!("Missing: {gap}")));
        Ok(format!("Saved {files} files of cluster {cluster} in {}. Start with summary.txt.\n", folder.display()))
    }
}
