//! `with`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use super::cluster_flags::{FromSnapshot, Wanted};
use super::host_flags::Host;
use crate::cli::Exit;
use crate::cli::arguments::{Namespace, Timeout};
use crate::cli::console::Console;
use crate::client::kubeconfig::Contexts;
use crate::client::only::throwaway_name;
use crate::client::snapshots::Source;
use crate::client::throwaway::Ticket;
use crate::client::view::View;
use crate::client::{ClusterName, Session};
use crate::commands::up::{self, HostFlags, Request};
use crate::commands::with::{self, Loan, Signals};
use crate::commands::{self};
use crate::home::{Home, Management};
use crate::host::Progress;
use crate::setup;

#[derive(Args)]
#[command(after_help = "The command finds the cluster through KUBECONFIG, and its name in CAPDOCK_CLUSTER.")]
pub(crate) struct With {
    #[command(flatten)]
    from: FromSnapshot,
    /// Have so many further copies started for the next commands. Unused ones go after 10 minutes
    #[arg(long, value_name = "N", requires = "from", value_parser = clap::value_parser!(u8).range(..=32))]
    spares: Option<u8>,
    /// If the command fails, or the cluster does not come up, save the cluster's logs in this folder
    #[arg(long, value_name = "DIR")]
    logs: Option<PathBuf>,
    /// Do not delete the cluster
    #[arg(long, value_name = "WHEN", num_args = 0..=1, require_equals = true, default_missing_value = "always")]
    keep: Option<Keep>,
    #[command(flatten)]
    wanted: Wanted,
    #[command(flatten)]
    host: Host,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    timeout: Timeout,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Keep {
    Always,
    Failure,
}

/// Where the cluster comes from.
enum Origin {
    Snapshot(Source),
    New(Box<(Request, HostFlags)>),
}

impl With {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let Self { from, spares, logs, keep, wanted, host, namespace, timeout, command } = self;
        let (home, mut signals) = (&Home::locate()?, Signals::listen().context("cannot listen for signals")?);
        let preparing = async {
            anyhow::Ok(match from.source(&namespace) {
                Some(source) => {
                    (source.folder(home).map(|_| Origin::Snapshot(source))?, setup::connect(home, console).await?)
                }
                None => {
                    let (mut request, flags) = wanted.request(None, &namespace, host.flags()).await?;
                    if let Request::Shaped { cluster, .. } | Request::Kind { cluster, .. } = &mut request {
                        cluster.name = throwaway_name();
                    }
                    (Origin::New(Box::new((request, flags))), setup::connect_or_init(home, console).await?)
                }
            })
        };
        let (origin, management) = tokio::select! {
            prepared = Box::pin(preparing) => prepared?,
            code = signals.exit_code() => return Exit::with(code),
        };
        let session = &Session { home, client: &management.client, observer: console, timeout: timeout.limit() };
        let loan = match &origin {
            Origin::Snapshot(source) => Loan::of_copy(session, source).await?,
            Origin::New(new) => Loan::of_new(session, &new.0.cluster()).await?,
        };

        let outcome = tokio::select! {
            variables = Box::pin(provide(session, &management, &loan, origin, spares.unwrap_or(0))) => match variables {
                Ok(variables) => {
                    console.close(true);
                    with::run(&loan, &command, variables, &mut signals).await
                }
                Err(error) => Err(error),
            },
            code = signals.exit_code() => Ok(code),
        };
        let has_failed = !matches!(outcome, Ok(0)) && !signals.any_came;
        let ending = async {
            if let Some(folder) = logs.filter(|_| has_failed) {
                match commands::logs::save(home, None, loan.cluster(), &folder, console).await {
                    Ok(_) => console.say(&format!("The cluster's logs are in {}.", folder.display())),
                    Err(error) => console.say(&format!("Could not save the cluster's logs: {error}")),
                }
            }
            let is_kept = keep == Some(Keep::Always) || keep == Some(Keep::Failure) && has_failed;
            if is_kept && let Some(view) = View::find(session.client, loan.cluster()).await? {
                loan.keep()?;
                return hand_over(session, &view, console).await;
            }
            // With spares, the next command is not to wait for this one's cluster to go.
            if spares.is_none_or(|spares| spares == 0) {
                console.step(&format!("Deleting cluster {}", loan.cluster()));
                loan.end(home).await?;
            }
            Ok(())
        };
        tokio::select! {
            // The command's own failure is what a script must see.
            ended = Box::pin(ending) => match (ended, &outcome) {
                (Ok(()), _) => {}
                (Err(error), Ok(0)) => return Err(error),
                (Err(error), _) => console.say(&format!("error: {error}")),
            },
            _ = signals.exit_code() => {}
        }
        Exit::with(outcome?)
    }
}

#[derive(Args)]
pub(crate) struct Launch {
    ticket: PathBuf,
    parent: u32,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Launch {
    /// Exits as a shell does if it cannot run the command.
    pub(super) fn run(self, console: &Console) -> Result<String> {
        let ticket = Ticket::at(self.ticket).context("that is no ticket")?;
        let (program, arguments) = self.command.split_first().context("no command is given")?;
        let error = with::launch(&ticket, self.parent, program, arguments);
        console.say(&format!("error: cannot run {}: {error}", program.display()));
        Exit::with(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 })
    }
}

/// Makes the cluster usable, and gives the command's variables.
async fn provide(
    session: &Session<'_>,
    management: &Management,
    loan: &Loan,
    origin: Origin,
    spares: u8,
) -> crate::client::Result<Vec<(String, PathBuf)>> {
    let Session { home, timeout, observer, client } = *session;
    match origin {
        Origin::Snapshot(_) => loan.until_usable(session, management, spares.into()).await?,
        Origin::New(new) => drop(up::run(home, new.0, &new.1, Contexts::none(home), timeout, observer).await?),
    }
    loan.variables(client).await
}

async fn hand_over(session: &Session<'_>, view: &View, console: &Console) -> Result<()> {
    let cluster: ClusterName = view.name();
    console.say(&format!("Cluster {cluster} is kept. `capdock down {}` deletes it.", cluster.arguments()));
    if view.came_up() {
        let added = Contexts::locate(session.home).keeping_current(true).adopt(session.client, view).await?;
        added.inspect(|added| console.say(&added.to_string()));
    }
    Ok(())
}
