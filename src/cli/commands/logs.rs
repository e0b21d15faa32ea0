//! `logs`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::cli::arguments::{ManagementCluster, Namespace};
use crate::cli::console::Console;
use crate::commands::logs::{self, Saved};
use crate::home::Home;
use crate::host::Progress;

#[derive(Args)]
#[command(after_help = "A broken cluster is no error: whatever cannot be collected is listed, and the rest is saved.")]
pub(crate) struct Logs {
    /// The cluster's name
    name: String,
    /// The folder to write to, which is created if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    api: ManagementCluster,
}

impl Logs {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let named = self.api.named().await.transpose();
        let cluster = match &named {
            Some(Ok(api)) => self.namespace.or_that_of(api).cluster(&self.name),
            Some(Err(_)) | None => self.namespace.cluster(&self.name),
        };
        let Saved { files, gaps } = logs::save(&Home::locate()?, named, &cluster, &self.folder, console).await?;
        gaps.iter().for_each(|gap| console.note(&format!("Missing: {gap}")));
        Ok(format!("Saved {files} files of cluster {cluster} in {}. Start with summary.txt.\n", self.folder.display()))
    }
}
