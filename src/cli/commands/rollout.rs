//! `rollout`.

use anyhow::Result;
use clap::{Args, Subcommand};

use crate::cli::arguments::{Namespace, Timeout};
use crate::cli::console::Console;
use crate::cli::naming::{self, NameFlag};
use crate::client::Session;
use crate::commands::rollout::{Rollout, Target};
use crate::home::Home;
use crate::host::Progress;
use crate::setup;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Wait until every machine is up to date and ready
    Status {
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        timeout: Timeout,
    },
    /// Replace every machine with a new one
    Restart(Subject),
    /// Hold back the replacement of machines
    Pause(Subject),
    /// Let the replacement of machines go on after `pause`
    Resume(Subject),
}

#[derive(Args)]
pub(crate) struct Subject {
    /// machinedeployment/NAME, machinepool/NAME, kubeadmcontrolplane/NAME, or a cluster's name for all of them in it
    /// [default: the only cluster]
    #[arg(conflicts_with = naming::FLAG)]
    target: Option<Target>,
    #[command(flatten)]
    flag: NameFlag,
    #[command(flatten)]
    namespace: Namespace,
}

impl Command {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let (Self::Status { subject, .. } | Self::Restart(subject) | Self::Pause(subject) | Self::Resume(subject)) =
            &self;
        let home = Home::locate()?;
        let client = setup::connect(&home, console).await?.client;
        let rollout = match subject.target.clone() {
            Some(target) => Rollout::find(&client, subject.namespace.or_default(), target).await?,
            None => {
                let cluster = subject.namespace.to_change(subject.flag.name.as_deref(), &client).await?;
                Rollout::find(&client, &cluster.namespace, Target::Cluster(cluster.name)).await?
            }
        };
        let mut owners: Vec<_> = rollout.owners().collect();
        let state = match self {
            Self::Status { timeout, .. } => {
                let timeout = timeout.limit();
                console.step("Waiting for the rollout");
                rollout.finish(&Session { home: &home, client: &client, observer: console, timeout }).await?;
                "rolled out"
            }
            Self::Restart(_) => {
                owners = rollout.restart(&client, console).await?;
                "restarting"
            }
            Self::Pause(_) => rollout.pause(&client).await.map(|()| "paused")?,
            Self::Resume(_) => rollout.resume(&client).await.map(|()| "resumed")?,
        };
        Ok(owners.iter().map(|owner| format!("{owner} is {state}.\n")).collect())
    }
}
