//! The commands. Their comments are the help text.

mod cluster_flags;
mod clusterctl;
mod daemon;
mod describe;
mod doctor;
mod down;
mod generate;
mod get;
mod host_flags;
mod image;
mod in_cluster;
mod logs;
mod machine;
mod moving;
mod plan;
mod power;
mod prune;
mod rollout;
mod setup;
mod snapshot;
mod up;
mod with;

use anyhow::Result;
use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;

use super::Cli;
use super::console::Console;
use super::terminal::prose;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Create a cluster, or scale or upgrade one, and wait until it is usable
    Up(up::Up),
    /// Delete clusters and their kubectl contexts, and wait until they are gone
    Down(down::Down),
    /// Stop a cluster's containers, and keep its machines and their data
    Stop(power::Switch),
    /// Start a stopped cluster, and wait until it is usable
    Start(power::Switch),
    /// Save a whole cluster, or take it back to a saved point
    #[command(subcommand)]
    Snapshot(snapshot::Snapshot),
    /// Run a command against a throw-away cluster, and exit with its code
    With(with::With),
    /// Kill, freeze, cut off or heal a machine
    Fault(machine::Fault),
    /// Open a shell, or run a command, in a machine
    Shell(machine::Shell),
    /// List clusters, machines or Services, or print a kubeconfig
    #[command(subcommand)]
    Get(get::Get),
    /// Show a cluster's objects, and what it is waiting for
    #[command(visible_alias = "status")]
    Describe(describe::Describe),
    /// Follow, restart, pause or resume the replacement of machines
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// Show what applying files would create, change and delete, and which machines it would replace
    Plan(plan::Plan),
    /// Move clusters to another management cluster, or to and from a directory, with their machines running
    Move(moving::Move),
    /// Print the manifests of a cluster, a template, the CRDs or capdock itself
    #[command(subcommand)]
    Generate(generate::Generate),
    /// Load images into a cluster, or build or list those that capdock uses
    #[command(subcommand)]
    Image(image::Image),
    /// Check that this machine can run clusters, and say how to fix what is wrong
    Doctor(doctor::Doctor),
    /// Install Cluster API and start the daemon; `up` does this by itself
    Init(setup::Init),
    /// Do what `init` does, and run the daemon in the foreground
    Run(setup::Init),
    /// Inspect, start or stop the background daemon
    #[command(subcommand)]
    Daemon(daemon::Daemon),
    /// Undo `init`: remove the daemon and all that capdock installed, but keep the images
    Uninstall(setup::Uninstall),
    /// Save a cluster's objects, events and logs in a folder, without secrets
    Logs(logs::Logs),
    /// List the containers, volumes and networks whose owner is gone, and remove them
    Prune(prune::Prune),
    /// Print the script that completes capdock's commands in a shell
    Completion {
        /// The shell that is to read the script
        shell: Shell,
    },
    /// Print capdock's version
    Version,
}

impl Command {
    /// Returns what is to be printed.
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        match self {
            Self::Up(up) => up.run(console).await,
            Self::Down(down) => down.run(console).await.map(prose),
            Self::Stop(switch) => switch.stop(console).await.map(prose),
            Self::Start(switch) => switch.start(console).await.map(prose),
            Self::Snapshot(snapshot) => snapshot.run(console).await,
            Self::With(with) => with.run(console).await,
            Self::Fault(fault) => fault.run(console).await,
            Self::Shell(shell) => shell.run(console).await,
            Self::Doctor(doctor) => doctor.run(console).await,
            Self::Get(get) => get.run(console).await,
            Self::Describe(describe) => describe.run(console).await,
            Self::Rollout(rollout) => rollout.run(console).await.map(prose),
            Self::Plan(plan) => plan.run(console).await,
            Self::Move(moving) => moving.run(console).await,
            Self::Generate(generate) => generate.run(console).await,
            Self::Image(image) => image.run(console).await,
            Self::Init(init) => init.in_background(console).await.map(prose),
            Self::Run(init) => init.in_foreground(console).await,
            Self::Daemon(daemon) => daemon.run(console).await,
            Self::Uninstall(uninstall) => uninstall.run(console).await.map(prose),
            Self::Logs(logs) => logs.run(console).await.map(prose),
            Self::Prune(prune) => prune.run(console).await,
            Self::Completion { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "capdock", &mut script);
                Ok(String::from_utf8(script)?)
            }
            Self::Version => Ok(Cli::command().render_version()),
        }
    }

    pub(super) fn is_daemon(&self) -> bool {
        matches!(
            self,
            Self::Run(_) | Self::Daemon(daemon::Daemon::Serve | daemon::Daemon::Forward | daemon::Daemon::Pod(_))
        )
    }

    /// What a signal means is up to that.
    pub(super) fn runs_a_command(&self) -> bool {
        matches!(self, Self::With(_) | Self::Daemon(daemon::Daemon::Launch(_)))
    }

    /// What to add to the word that the command was interrupted. `None` if that is how it ends.
    pub(super) fn after_interruption(&self) -> Option<&'static str> {
        Some(match self {
            Self::Get(get) if get.is_watch() => return None,
            Self::Up(up) => up.after_interruption(),
            Self::Down(_) | Self::Move(_) | Self::Stop(_) | Self::Start(_) | Self::Init(_) | Self::Uninstall(_) => {
                "\nThe same command picks up from here."
            }
            Self::Snapshot(snapshot) => snapshot.after_interruption(),
            _ => "",
        })
    }
}

pub(super) const DEFAULT_NAME: &str = cluster_flags::DEFAULT_NAME;

const VERSION_HELP: &str =
    "The Kubernetes version, such as 1.34 or v1.34.3 [default: the newest that this machine can get and run]";
