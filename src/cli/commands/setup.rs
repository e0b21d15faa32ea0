//! `init`, `run` and `uninstall`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use super::clusterctl;
use crate::cli::console::Console;
use crate::client::kubeconfig::Contexts;
use crate::commands::uninstall::uninstall;
use crate::home::{Home, ManagementApi};
use crate::host::Progress;
use crate::render::shell;
use crate::setup::in_cluster::Placement;
use crate::setup::{self, ApiChoice, InitOptions};

#[derive(Args)]
#[command(after_help = "These choices are remembered in CAPDOCK_HOME. Without any, the embedded API is used. \
                        Naming a provider chooses the current context, as it does for clusterctl.")]
pub(crate) struct Init {
    /// Run the management API in containers of capdock's own
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    embedded: bool,
    /// Install into the cluster of this kubeconfig
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Install into the cluster of this context
    #[arg(long, value_name = "NAME", alias = "kubeconfig-context")]
    context: Option<String>,
    /// The Docker network for the clusters' containers [default: the management cluster's, or a new one]
    #[arg(long, value_name = "NAME")]
    network: Option<String>,
    #[command(flatten)]
    placement: super::in_cluster::Whereabouts,
    #[command(flatten)]
    daemon: super::daemon::Flags,
    #[command(flatten)]
    clusterctl: clusterctl::InitFlags,
}

impl Init {
    fn options(self) -> (InitOptions, clusterctl::InitFlags) {
        let Self { embedded, kubeconfig, context, network, placement, daemon, clusterctl } = self;
        let (providers, placement) = (clusterctl.providers(), placement.placement());
        let api = match (kubeconfig, context) {
            (None, None) if embedded => Some(ApiChoice::Embedded),
            (None, None) if matches!(placement, Some(Placement::InCluster(_))) => {
                providers.api().or(Some(ApiChoice::RememberedOrCurrent))
            }
            (None, None) => providers.api(),
            (kubeconfig, context) => Some(ApiChoice::External { kubeconfig, context }),
        };
        let start_timeout = clusterctl.timeout();
        (InitOptions { api, network, daemon: daemon.options(), placement, providers, start_timeout }, clusterctl)
    }

    pub(super) async fn in_background(self, console: &Console) -> Result<String> {
        let (home, (options, clusterctl)) = (Home::locate()?, self.options());
        clusterctl.explain(console);
        let api = setup::init(&home, &options, console).await?.settings.api;
        let kubeconfig = home.kubeconfig_path();
        let next = match clusterctl.command_for_the_rest(&kubeconfig) {
            Some(command) => other_providers(&command, &api),
            None => first_steps(&kubeconfig),
        };
        Ok(format!("Cluster API is ready in {api}.\n\n{next}"))
    }

    pub(super) async fn in_foreground(self, console: &Console) -> Result<String> {
        let (home, (options, clusterctl)) = (Home::locate()?, self.options());
        ensure!(
            options.start_timeout.is_none(),
            "--wait-provider-timeout is for `init`: `run` has nothing to wait for"
        );
        ensure!(
            !matches!(options.placement, Some(Placement::InCluster(_))),
            "--in-cluster is for `init`: `run` is the daemon, on this machine"
        );
        clusterctl.explain(console);
        if let Some(command) = clusterctl.command_for_the_rest(&home.kubeconfig_path()) {
            console.note(&format!("Once the daemon runs, add the other providers with: {command}"));
        }
        setup::run(&home, &options, console).await?;
        Ok(String::new())
    }
}

fn first_steps(kubeconfig: &Path) -> String {
    let kubeconfig = shell::quote(&kubeconfig.to_string_lossy());
    format!("  capdock up\n  kubectl --kubeconfig {kubeconfig} apply -f cluster.yaml\n")
}

fn other_providers(command: &str, api: &ManagementApi) -> String {
    let caveat = match api {
        ManagementApi::Embedded { .. } => "\nThat takes a cluster such as kind's: the embedded API runs no pods.\n",
        ManagementApi::External { .. } => "",
    };
    format!("capdock does not install other providers. Add them with:\n\n  {command}\n{caveat}")
}

#[derive(Args)]
pub(crate) struct Uninstall {
    /// Also delete the clusters and snapshots that still exist
    #[arg(long)]
    force: bool,
}

impl Uninstall {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let home = Home::locate()?;
        let contexts = Contexts::locate(&home);
        let deleted = uninstall(&home, self.force, console).await?;
        contexts.remove_all().await?;
        let clusters: String = deleted.iter().map(|cluster| format!("Cluster {cluster} is deleted.\n")).collect();
        Ok(format!("{clusters}capdock is uninstalled from {}. Its images stay in Docker.\n", home.path().display()))
    }
}
