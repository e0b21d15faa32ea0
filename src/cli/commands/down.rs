//! `down`.

use anyhow::{Result, bail};
use clap::Args;

use crate::cli::arguments::{Namespace, Timeout};
use crate::cli::console::Console;
use crate::cli::naming::{self, Name};
use crate::client::deletion::Deleter;
use crate::client::kubeconfig::Contexts;
use crate::client::only::Unnamed;
use crate::client::{ClusterName, Error, Session};
use crate::commands::down;
use crate::home::{Home, Management};
use crate::host::Progress;
use crate::setup;

const NOTHING_TO_DO: &str = "There are no clusters.\n";

#[derive(Args)]
pub(crate) struct Down {
    #[command(flatten)]
    name: Name,
    /// Delete every cluster on this home's infrastructure: in all namespaces, unless one is given
    #[arg(long, conflicts_with_all = ["name", naming::FLAG])]
    all: bool,
    /// Succeed if there is no such cluster
    #[arg(long)]
    ignore_not_found: bool,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    timeout: Timeout,
}

impl Down {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let home = Home::locate()?;
        if (self.all || self.ignore_not_found) && home.settings()?.is_none() {
            return Ok(NOTHING_TO_DO.to_owned());
        }
        let contexts = Contexts::locate(&home);
        let before = contexts.current().await;
        let report = self.delete(&home, &contexts, console).await?;
        // The next kubectl may now reach a cluster that matters.
        let restored = contexts.current().await.filter(|current| Some(current) != before.as_ref());
        Ok(report + &restored.map(|name| format!("kubectl's current context is {name} again.\n")).unwrap_or_default())
    }

    async fn delete(self, home: &Home, contexts: &Contexts, console: &Console) -> Result<String> {
        let management = &setup::connect(home, console).await?;
        let Management { client, settings, .. } = management;
        let session = Session { home, client, observer: console, timeout: self.timeout.limit() };
        let deleter = Deleter { session: &session, management, contexts };
        let deleted = |cluster: &ClusterName| format!("Cluster {cluster} is deleted.\n");

        if !self.all {
            let chosen = match self.name.given() {
                Some(name) => Ok(self.namespace.cluster(name)),
                None => down::only(&session, self.namespace.given(), &settings.daemon).await,
            };
            let cluster = match chosen {
                Err(Error::Unnamed(Unnamed::None)) if self.ignore_not_found => return Ok(NOTHING_TO_DO.to_owned()),
                chosen => chosen?,
            };
            return match deleter.delete(&cluster).await {
                Err(Error::NotFound { what, .. }) if self.ignore_not_found => Ok(format!("There is no {what}.\n")),
                outcome => Ok(outcome.map(|()| deleted(&cluster))?),
            };
        }
        let outcome = down::all(&deleter, self.namespace.given()).await?;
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
