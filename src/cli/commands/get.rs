//! `get`.

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use jiff::Timestamp;
use kube::Client;

use crate::cli::arguments::{ManagementCluster, Namespace, Output};
use crate::cli::console::Console;
use crate::cli::table::{self, age, or_none};
use crate::client::list::{self, ClusterSummary, MachineSummary};
use crate::client::{self, kubeconfig};
use crate::home::{Home, Reading};
use crate::host::Progress;
use crate::setup::{self, placement};

#[derive(Subcommand)]
pub(crate) enum Get {
    /// List clusters
    #[command(alias = "cluster")]
    Clusters(Listing),
    /// List machines
    #[command(alias = "machine")]
    Machines(Listing),
    /// Print the kubeconfig of a cluster, or of the management API
    #[command(group = ArgGroup::new("whose").required(true))]
    Kubeconfig {
        /// The cluster's name
        #[arg(group = "whose")]
        name: Option<String>,
        /// Print the management API's kubeconfig, for kubectl to apply and read Cluster API objects
        #[arg(long, group = "whose", conflicts_with_all = ["namespace", "kubeconfig", "kubeconfig_context"])]
        management: bool,
        #[command(flatten)]
        namespace: Namespace,
        #[command(flatten)]
        api: ManagementCluster,
    },
}

#[derive(Args)]
pub(crate) struct Listing {
    #[command(flatten)]
    namespace: Namespace,
    /// List across all namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    api: ManagementCluster,
}

impl Get {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        match self {
            Self::Clusters(mut listing) => {
                let found = listing.fetch(console, list::clusters).await?;
                listing.output.render(&found, |found| listing.table(console, "clusters", found, cluster_table))
            }
            Self::Machines(mut listing) => {
                let found = listing.fetch(console, list::machines).await?;
                listing.output.render(&found, |found| listing.table(console, "machines", found, machine_table))
            }
            Self::Kubeconfig { name: None, .. } => Ok(Home::locate()?.read_kubeconfig()?),
            Self::Kubeconfig { name: Some(name), namespace, api, .. } => {
                let api = match api.named().await? {
                    Some(api) => api,
                    None => setup::connect_api(&Home::locate()?, console).await?.client.into(),
                };
                Ok(kubeconfig::standalone(&api.client, &namespace.or_that_of(&api).cluster(&name)).await?)
            }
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
    fn scope(&self) -> Option<&str> {
        (!self.all_namespaces).then(|| self.namespace.or_default())
    }

    async fn fetch<T>(
        &mut self,
        console: &Console,
        list: impl AsyncFnOnce(&Client, Option<&str>) -> client::Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        if !self.api.is_named() && Home::locate()?.settings()?.is_none() {
            return Ok(Vec::new());
        }
        let api = api(&self.api, console).await?;
        self.namespace = self.namespace.or_that_of(&api);
        Ok(list(&api.client, self.scope()).await?)
    }

    fn table<T>(
        &self,
        console: &Console,
        what: &str,
        found: &[T],
        table: fn(&[T], bool, Timestamp) -> String,
    ) -> String {
        if !found.is_empty() {
            return table(found, self.all_namespaces, Timestamp::now());
        }
        match self.scope() {
            Some(namespace) => console.say(&format!("There are no {what} in the namespace {namespace}.")),
            None => console.say(&format!("There are no {what}.")),
        }
        String::new()
    }
}

fn cluster_table(clusters: &[ClusterSummary], with_namespace: bool, now: Timestamp) -> String {
    let header = ["NAMESPACE", "NAME", "PHASE", "AVAILABLE", "CONTROL-PLANES", "WORKERS", "VERSION", "AGE", "CLASS"];
    let rows = clusters.iter().map(|cluster| {
        [
            cluster.namespace.clone(),
            cluster.name.clone(),
            format!("{}{}", cluster.phase, if cluster.paused { ",Paused" } else { "" }),
            cluster.available.to_string(),
            cluster.control_planes.to_string(),
            cluster.workers.to_string(),
            or_none(cluster.version.as_deref()),
            age(cluster.created, now),
            or_none(cluster.class.as_deref()),
        ]
    });
    table::render_from(usize::from(!with_namespace), header, rows)
}

fn machine_table(machines: &[MachineSummary], with_namespace: bool, now: Timestamp) -> String {
    let header = ["NAMESPACE", "NAME", "CLUSTER", "ROLE", "PHASE", "READY", "VERSION", "ADDRESS", "AGE"];
    let rows = machines.iter().map(|machine| {
        [
            machine.namespace.clone(),
            machine.name.clone(),
            machine.cluster.clone(),
            machine.role.to_owned(),
            machine.phase.clone(),
            machine.ready.to_string(),
            or_none(machine.version.as_deref()),
            or_none(machine.address.as_deref()),
            age(machine.created, now),
        ]
    });
    table::render_from(usize::from(!with_namespace), header, rows)
}
