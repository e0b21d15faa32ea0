//! `move`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};

use crate::api::condition::name_some;
use crate::cli::arguments::{Namespace, Timeout};
use crate::cli::console::Console;
use crate::cli::table;
use crate::cli::terminal::prose;
use crate::client::kubeconfig::Contexts;
use crate::client::{DEFAULT_NAMESPACE, leftovers};
use crate::commands::moving::{self, Report, Restoration};
use crate::home::{Home, Reading};
use crate::setup;

const TARGET: [&str; 2] = ["to_kubeconfig", "to_kubeconfig_context"];

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).multiple(true))]
#[command(group = ArgGroup::new("directory").args(["to_directory", "from_directory"]))]
#[command(override_usage = "capdock move <OPTIONS>")]
#[command(after_help = "Give --to-kubeconfig, --to-kubeconfig-context, --to-directory, --from-directory or --dry-run.")]
pub(crate) struct Move {
    /// Move from the management cluster of this kubeconfig, in place of the one that `init` set up
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Move from the management cluster of this context, in place of the one that `init` set up
    #[arg(long, value_name = "NAME", visible_alias = "context")]
    kubeconfig_context: Option<String>,
    /// Move to the management cluster of this kubeconfig
    #[arg(long, value_name = "FILE", group = "what")]
    to_kubeconfig: Option<PathBuf>,
    /// Move to the management cluster of this context
    #[arg(long, value_name = "NAME", group = "what")]
    to_kubeconfig_context: Option<String>,
    /// Write the objects, with their Secrets, to this directory, and leave the source as it is
    #[arg(long, value_name = "DIR", group = "what", conflicts_with_all = TARGET)]
    to_directory: Option<PathBuf>,
    /// Create the objects of this directory in the target, or else in the management cluster that `init` set up
    #[arg(long, value_name = "DIR", group = "what")]
    #[arg(conflicts_with_all = ["to_directory", "kubeconfig", "kubeconfig_context"])]
    from_directory: Option<PathBuf>,
    /// Take restored clusters' containers from the installation that owns them, or save over other clusters' files
    #[arg(long, requires = "directory")]
    force: bool,
    /// Check, list the objects, and change nothing
    #[arg(long, group = "what")]
    dry_run: bool,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    timeout: Timeout,
}

impl Move {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let home = Home::locate()?;
        let _no_pruning = leftovers::postpone(&home).await?;
        let (contexts, timeout) = (&Contexts::locate(&home), self.timeout.limit());
        let mover = moving::Move { progress: console, contexts, timeout, dry_run: self.dry_run };
        let target = named(self.to_kubeconfig.as_ref(), self.to_kubeconfig_context.as_ref()).await?;

        if let Some(directory) = &self.from_directory {
            let (target, home) = match target {
                Some(target) => (target.client, None),
                None => (self.of_home(&home, console).await?, Some(&home)),
            };
            let into = Restoration { target: &target, home, namespace: self.namespace.given(), force: self.force };
            return Ok(self.tell("Restored", &mover.restore(directory, &into).await?));
        }

        let source = match named(self.kubeconfig.as_ref(), self.kubeconfig_context.as_ref()).await? {
            Some(source) => source,
            None => Reading { client: self.of_home(&home, console).await?, namespace: None },
        };
        let namespace = self.namespace.given().or(source.namespace.as_deref()).unwrap_or(DEFAULT_NAMESPACE);
        Ok(match (&self.to_directory, target) {
            (Some(directory), _) => {
                self.tell("Saved", &mover.save(&source.client, namespace, directory, self.force).await?)
            }
            (None, Some(to)) => self.tell("Moved", &mover.between(&source.client, namespace, &to.client).await?),
            (None, None) => listing(&moving::Move::survey(&source.client, namespace).await?),
        })
    }

    /// Only a write needs the daemon.
    async fn of_home(&self, home: &Home, console: &Console) -> Result<kube::Client> {
        Ok(match self.dry_run {
            true => setup::connect_api(home, console).await?.client,
            false => setup::connect(home, console).await?.client,
        })
    }

    fn tell(&self, verb: &str, report: &Report) -> String {
        if self.dry_run {
            return listing(report);
        }
        // After an interruption, all that was left to move may have been a class.
        let clusters = match report.clusters.as_slice() {
            [] => "the rest".to_owned(),
            clusters => name_some("cluster", clusters.iter().map(ToString::to_string)),
        };
        prose(format!("{verb} {clusters}: {} objects.\n", report.objects.len()))
    }
}

async fn named(file: Option<&PathBuf>, context: Option<&String>) -> Result<Option<Reading>> {
    if file.is_none() && context.is_none() {
        return Ok(None);
    }
    Ok(Some(Reading::of_context(file.map(PathBuf::as_path), context.map(String::as_str)).await?))
}

fn listing(report: &Report) -> String {
    let rows = report.objects.iter().map(|it| {
        [it.kind.clone(), it.namespace.clone(), it.name.clone(), if it.stays { "yes" } else { "no" }.to_owned()]
    });
    table::render(["KIND", "NAMESPACE", "NAME", "SHARED"], rows)
}
