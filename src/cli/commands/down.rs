//! `down`.

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};

use crate::cli::arguments::{Namespace, Timeout};
use crate::cli::console::Console;
use crate::client::{ClusterName, Session};
use crate::commands::down;
use crate::home::{Home, Management};
use crate::host::Progress;
use crate::setup;

const NOTHING_TO_DO: &str = "There are no clusters.\n";

#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true))]
pub(crate) struct Down {
    /// The cluster to delete
    #[arg(group = "which")]
    name: Option<String>,
    /// Delete every cluster on this home's infrastructure: in all namespaces, unless one is given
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
        let Management { client, settings, .. } = setup::connect(&home, console).await?;
        let session = Session { home: &home, client: &client, observer: console, timeout: self.timeout.limit() };
        let deleted = |cluster: &ClusterName| format!("Cluster {cluster} is deleted.\n");

        if let Some(name) = &self.name {
            let cluster = self.namespace.cluster(name);
            down::one(&session, &cluster).await?;
            return Ok(deleted(&cluster));
        }
        let outcome = down::all(&session, self.namespace.given(), &settings.daemon).await?;
        let left = outcome.left.iter().map(|(cluster, why)| {
            format!("Cluster {cluster} stays: {why}. `capdock down {}` deletes it.\n", cluster.arguments())
        });
        let report: String = outcome.deleted.iter().map(deleted).chain(left).collect();
        if !outcome.failures.is_empty() {
            report.lines().for_each(|line| console.note(line));
            let (failed, tried) = (outcome.failures.len(), outcome.failures.len() + outcome.deleted.len());
            let causes: String = outcome.failures.iter().map(|error| format!("\n{error}")).collect();
            bail!("could not delete {failed} of {tried} clusters{causes}");
        }
        Ok(if report.is_empty() { NOTHING_TO_DO.to_owned() } else { report })
    }
}
