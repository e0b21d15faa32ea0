//! `init`, `run` and `uninstall`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::cli::console::Console;
use crate::management::clusters::kubeconfig::Contexts;
use crate::management::{self, ApiChoice, Home, InitOptions, daemon};
use crate::render::shell;

#[derive(Args)]
#[command(after_help = "The home remembers these choices. A new home that is given none uses the embedded API.")]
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
    /// How many objects each controller works on at once
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    /// The Docker network for the clusters' containers
    #[arg(long, value_name = "NAME")]
    network: Option<String>,
}

impl Init {
    fn options(self) -> InitOptions {
        let Self { embedded, kubeconfig, context, concurrency, network } = self;
        let api = match (kubeconfig, context) {
            (None, None) => embedded.then_some(ApiChoice::Embedded),
            (kubeconfig, context) => Some(ApiChoice::External { kubeconfig, context }),
        };
        InitOptions { api, network, concurrency }
    }

    pub(super) async fn in_background(self, console: &Console) -> Result<String> {
        let home = Home::locate()?;
        let management = management::init(&home, &self.options(), console).await?;
        let kubeconfig = shell::quote(&home.kubeconfig_path().to_string_lossy());
        Ok(format!(
            "Cluster API is ready in {}.\n\n  capdock up\n  kubectl --kubeconfig {kubeconfig} apply -f cluster.yaml\n",
            management.settings.api
        ))
    }

    pub(super) async fn in_foreground(self, console: &Console) -> Result<String> {
        daemon::run(&Home::locate()?, &self.options(), console).await?;
        Ok(String::new())
    }
}

#[derive(Args)]
pub(crate) struct Uninstall {
    /// Delete the clusters that still exist
    #[arg(long)]
    force: bool,
}

impl Uninstall {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let home = Home::locate()?;
        let contexts = Contexts::locate(&home);
        let deleted = management::uninstall(&home, self.force, console).await?;
        contexts.remove_all().await?;
        let clusters: String = deleted.iter().map(|cluster| format!("Cluster {cluster} is deleted.\n")).collect();
        Ok(format!("{clusters}capdock is uninstalled from {}. Its images stay in Docker.\n", home.path().display()))
    }
}
