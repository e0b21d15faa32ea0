//! `down`.

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};

use crate::cli::arguments::{Namespace, Timeout};
use crate::cli::console::Console;
use crate::management::clusters::{Session, down};
use crate::management::{self, ClusterName, Home, Progress};

const NOTHING_TO_DO: &str = "There are no clusters.\n";

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true))]
pub(crate) struct Down {
    /// The cluster to delete
    #[arg(group = "which")]
    name: Option<String>,
    /// Delete every cluster: in all namespaces, unless one is given
    #[arg(long, group = "which")]
    all: bool,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    timeout: Timeout,
}

impl Down {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let home = Home::locate()?;
        if self.all && home.settings()?.is_none() {
            return Ok(NOTHING_TO_DO.to_owned());
        }
        let client = management::connect(&home, console).await?.client;
        let session = Session { home: &home, client: &client, observer: console, timeout: self.timeout.timeout };
        let deleted = |cluster: &ClusterName| format!("Cluster {cluster} is deleted.\n");

        if let Some(name) = &self.name {
            let cluster = self.namespace.cluster(name);
            down::one(&session, &cluster).await?;
            return Ok(deleted(&cluster));
        }
        let outcomes = down::all(&session, self.namespace.given()).await?;
        let failed = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().err());
        let failures: String = failed.clone().map(|error| format!("\n{error}")).collect();
        let report: String =
            outcomes.iter().filter(|(_, it)| it.is_ok()).map(|(cluster, _)| deleted(cluster)).collect();
        if !failures.is_empty() {
            report.lines().for_each(|line| console.note(line));
            bail!("could not delete {} of {} clusters{failures}", failed.count(), outcomes.len());
        }
        Ok(if report.is_empty() { NOTHING_TO_DO.to_owned() } else { report })
    }
}
