//! `get`.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use k8s_openapi::api::core::v1::Service;
use kube::Client;
use kube::api::ApiResource;

use crate::api::core::{Cluster, Machine};
use crate::cli::arguments::{ManagementCluster, Namespace};
use crate::cli::console::Console;
use crate::cli::listing::{Listed, Presentation};
use crate::cli::naming::{self, Name};
use crate::cli::terminal::prose;
use crate::client::changes::Changes;
use crate::client::kubeconfig::Contexts;
use crate::client::view::View;
use crate::client::{self, kubeconfig, list, only, services};
use crate::home::{Home, Reading};
use crate::host::Progress;
use crate::object::Kind;
use crate::setup::{self, placement};

const NO_FILE: &str = "KUBECONFIG names no file that a context could be added to";

#[derive(Subcommand)]
pub(crate) enum Get {
    /// List clusters, and say whether each is healthy
    #[command(alias = "cluster")]
    Clusters(Listing),
    /// List machines
    #[command(alias = "machine")]
    Machines(Listing),
    /// List a cluster's LoadBalancer Services, and where this host reaches them
    #[command(aliases = ["service", "svc"])]
    Services(Services),
    /// Print the kubeconfig of a cluster, or of the management API
    Kubeconfig(Kubeconfig),
}

#[derive(Args)]
#[command(mut_arg("name", |name| name.help("List only those of the cluster with this name")))]
pub(crate) struct Listing {
    #[command(flatten)]
    name: Name,
    #[command(flatten)]
    namespace: Namespace,
    /// List across all namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    api: ManagementCluster,
}

#[derive(Args)]
pub(crate) struct Services {
    #[command(flatten)]
    name: Name,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    api: ManagementCluster,
}

#[derive(Args)]
pub(crate) struct Kubeconfig {
    #[command(flatten)]
    name: Name,
    /// Print the management API's kubeconfig, for kubectl to apply and read Cluster API objects
    #[arg(long, conflicts_with_all = ["name", naming::FLAG, "namespace", "kubeconfig", "kubeconfig_context"])]
    management: bool,
    /// Add its context to your kubeconfig, as `up` does, in place of printing it
    #[arg(long, conflicts_with_all = ["kubeconfig", "kubeconfig_context"])]
    merge: bool,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    api: ManagementCluster,
}

impl Get {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        match self {
            Self::Clusters(listing) => listing.run(console, list::clusters, |cluster| &cluster.name).await,
            Self::Machines(listing) => listing.run(console, list::machines, |machine| &machine.cluster).await,
            Self::Services(services) => services.run(console).await,
            Self::Kubeconfig(kubeconfig) => kubeconfig.run(console).await,
        }
    }

    pub(super) fn is_watch(&self) -> bool {
        match self {
            Self::Clusters(listing) | Self::Machines(listing) => listing.presentation.watch,
            Self::Services(services) => services.presentation.watch,
            Self::Kubeconfig(_) => false,
        }
    }
}

/// The management API that flags name, or else this home's.
pub(super) async fn api(flags: &ManagementCluster, console: &Console) -> Result<Reading> {
    match flags.named().await? {
        Some(api) => Ok(api),
        None => Ok(reader(&Home::locate()?, console).await?.into()),
    }
}

/// For a command that only reads. It leaves a stopped daemon stopped, and warns of what that means.
pub(super) async fn reader(home: &Home, console: &Console) -> Result<Client> {
    let client = setup::connect_api(home, console).await?.client;
    if !placement::report(home).await?.running {
        console.note("The daemon is not running, so this may be out of date. `capdock daemon start` starts it");
    }
    Ok(client)
}

impl Listing {
    async fn run<T: Listed>(
        self,
        console: &Console,
        list: impl AsyncFn(&Client, Option<&str>) -> client::Result<Vec<T>>,
        cluster_of: fn(&T) -> &String,
    ) -> Result<String> {
        let Self { name, namespace, all_namespaces, presentation, api: flags } = self;
        let is_open = name.given().is_none() && !all_namespaces && !flags.is_named();
        let ambient = only::of_environment(namespace.given()).filter(|_| is_open);
        let (name, watches) = (name.given().or(ambient.as_ref().map(|it| it.name.as_str())), presentation.watch);
        if name.is_none() && !watches && !flags.is_named() && Home::locate()?.settings()?.is_none() {
            return presentation.printer(None).first::<T>(&[], console);
        }
        let api = api(&flags, console).await?;
        let (client, namespace) = (&api.client, namespace.or_that_of(&api));
        let scope = (!all_namespaces).then(|| ambient.as_ref().map_or(namespace.or_default(), |it| &it.namespace));
        let chosen = async || {
            let mut items = list(client, scope).await?;
            items.retain(|item| name.is_none_or(|name| cluster_of(item) == name));
            // A watch may be waiting for the cluster to be created.
            if let Some(name) = name.filter(|_| items.is_empty() && !watches && !all_namespaces) {
                View::load(client, &ambient.clone().unwrap_or(namespace.cluster(name))).await?;
            }
            Ok(items)
        };
        let changes = || Changes::of(client, scope, &[Cluster::api_resource(), Machine::api_resource()]);
        presentation.printer(scope).run(chosen, changes, console).await
    }
}

impl Services {
    async fn run(self, console: &Console) -> Result<String> {
        let api = api(&self.api, console).await?;
        let cluster = self.namespace.or_that_of(&api).to_read(self.name.given(), &api.client).await?;
        let workload = services::connect(&api.client, &cluster).await?;
        let list = async || Ok(services::load_balancers(&workload, &cluster).await?);
        let changes = || Changes::of(&workload, None, &[ApiResource::erase::<Service>(&())]);
        self.presentation.printer(None).run(list, changes, console).await
    }
}

impl Kubeconfig {
    async fn run(self, console: &Console) -> Result<String> {
        if self.management {
            let home = Home::locate()?;
            if !self.merge {
                return Ok(home.read_kubeconfig()?);
            }
            let context = Contexts::locate(&home).adopt_management(&home).await?.context(NO_FILE)?;
            return Ok(format!("The management API has the context {context}.\n"));
        }
        let api = match self.api.named().await? {
            Some(api) => api,
            None => setup::connect_api(&Home::locate()?, console).await?.client.into(),
        };
        let cluster = self.namespace.or_that_of(&api).to_read(self.name.given(), &api.client).await?;
        if !self.merge {
            return Ok(kubeconfig::standalone(&api.client, &cluster).await?);
        }
        let view = View::load(&api.client, &cluster).await?;
        let added = Contexts::locate(&Home::locate()?).adopt(&api.client, &view).await?.context(NO_FILE)?;
        Ok(prose(format!("{added}\n")))
    }
}
