//! Laying what the user asks of `init` over what the home remembers.

use std::path::PathBuf;
use std::time::Duration;

use kube::Client;

use super::in_cluster::{self, Placement};
use super::providers::NamedProviders;
use crate::docker::engine::Engine;
use crate::docker::network::{Network, free_port};
use crate::docker::owned_containers;
use crate::home::external::{self, Context};
use crate::home::{self, Error, Home, ManagementApi, Result, Settings, connection, route, settings};
use crate::host::Progress;
use crate::install;

/// What the user asks of `init`. Whatever is left out stays as the home remembers it.
#[derive(Clone, Debug, Default)]
pub(crate) struct InitOptions {
    /// A new home that is given no choice gets the embedded API.
    pub(crate) api: Option<ApiChoice>,
    pub(crate) network: Option<String>,
    pub(crate) daemon: home::DaemonOptions,
    pub(crate) placement: Option<Placement>,
    pub(crate) providers: NamedProviders,
    /// How long the daemon may take to serve. It is not remembered.
    pub(crate) start_timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ApiChoice {
    Embedded,
    /// A context of a kubeconfig, with kubectl's defaults for both.
    External {
        kubeconfig: Option<PathBuf>,
        context: Option<String>,
    },
    /// What the home has. A new one gets the current context.
    RememberedOrCurrent,
}

/// The API that a home is to have.
enum Target {
    Embedded { port: u16 },
    External { context: Box<Context>, client: Client },
}

/// The settings that a home is to have and, for a cluster that the user brings, its kubeconfig. It changes nothing.
pub(crate) async fn choose(
    home: &Home,
    remembered: Option<&Settings>,
    engine: &Engine,
    options: &InitOptions,
    progress: &dyn Progress,
) -> Result<(Settings, Option<String>)> {
    if let Some(installed) = remembered.and_then(Settings::newer_installation) {
        return Err(Error::NewerInstallation { installed: installed.to_owned() });
    }
    if let Some(network) = options.network.as_ref().filter(|network| route::is_built_in(network)) {
        return Err(Error::BuiltInNetwork(network.clone()));
    }
    let id = remembered.map_or_else(settings::random_id, |settings| settings.id.clone());
    // Until a network exists, nothing has been made that another choice would strand.
    let bound = remembered.filter(|settings| settings.webhook_port.is_some());
    if let (Some(bound), Some(network)) = (bound, &options.network)
        && bound.network != *network
    {
        return Err(Error::AlreadyChosen { current: format!("the network {}", bound.network) });
    }

    let target = target(home, remembered, bound.map(|settings| &settings.api), engine, options, progress).await?;
    let is_first_run = match &target {
        Target::Embedded { .. } => bound.is_none(),
        Target::External { client, .. } => bound.is_none() || !install::is_present(client).await?,
    };
    let served = bound.filter(|_| !is_first_run).map(Settings::providers);
    let controllers = options.providers.providers(options.daemon.controllers, served)?;
    let daemon = home::DaemonOptions { controllers, ..options.daemon.clone() }
        .or(remembered.map(|settings| settings.daemon.clone()).unwrap_or_default());

    let in_cluster = match &options.placement {
        Some(Placement::InCluster(options)) => Some(options.clone()),
        Some(Placement::Host) => None,
        None => remembered.and_then(|settings| settings.in_cluster.clone()),
    };

    let (api, api_network, kubeconfig) = match target {
        Target::Embedded { .. } if in_cluster.is_some() => return Err(in_cluster::Error::EmbeddedApi.into()),
        Target::Embedded { port } => (ManagementApi::Embedded { port }, None, None),
        Target::External { context, client } => {
            connection::require_recent(&client).await?;
            install::check_vacant(&client, &id, daemon.providers()).await?;
            if let Some(options) = &in_cluster {
                in_cluster::check(&client, engine, &id, &daemon, options).await?;
            }
            if is_first_run && bound.is_some() {
                report_orphans(engine, &id, progress).await?;
            }
            let (network, kubeconfig) = (context.network(engine).await?, context.to_yaml()?);
            (ManagementApi::External { context: context.name }, network, Some(kubeconfig))
        }
    };
    let network = (bound.map(|settings| settings.network.clone()))
        .or_else(|| options.network.clone())
        .or_else(|| api_network.clone())
        .unwrap_or_else(|| settings::default_network(&id));
    let network_is_borrowed = match remembered.filter(|settings| settings.network == network) {
        Some(settings) => settings.network_is_borrowed,
        None => Network::find(engine, &network).await?.is_some(),
    };
    let settings = Settings {
        api,
        network,
        network_is_borrowed,
        api_network,
        webhook_port: bound.and_then(|settings| settings.webhook_port),
        webhook_address: bound.and_then(|settings| settings.webhook_address),
        components: Some(install::fingerprint(daemon.providers())),
        daemon,
        in_cluster,
        installed: None,
        service_was_offered: remembered.is_some_and(|settings| settings.service_was_offered),
        id,
    };
    Ok((settings, kubeconfig))
}

/// `bound` is the API that the home may have put something into.
async fn target(
    home: &Home,
    remembered: Option<&Settings>,
    bound: Option<&ManagementApi>,
    engine: &Engine,
    options: &InitOptions,
    progress: &dyn Progress,
) -> Result<Target> {
    let context = match (&options.api, bound, remembered.map(|settings| &settings.api)) {
        (Some(ApiChoice::Embedded), Some(current @ ManagementApi::External { .. }), _)
        | (Some(ApiChoice::External { .. }), Some(current @ ManagementApi::Embedded { .. }), _) => {
            return Err(Error::AlreadyChosen { current: current.to_string() });
        }
        (Some(ApiChoice::External { kubeconfig, context }), ..) => {
            Context::read(kubeconfig.as_deref(), context.as_deref())?
        }
        (_, _, Some(&ManagementApi::Embedded { port })) => return Ok(Target::Embedded { port }),
        (Some(ApiChoice::Embedded), ..) | (None, _, None) => {
            return Ok(Target::Embedded { port: free_port(engine).await? });
        }
        (Some(ApiChoice::RememberedOrCurrent), _, None) => Context::read(None, None)?,
        (_, _, Some(ManagementApi::External { context })) => remembered_or_successor(home, context).await?,
    };
    progress.note(&format!("Using the cluster of context \"{}\"", context.name));
    let client = context.connect().await?;

    // A cluster that is gone may be replaced: `kind delete cluster` is a normal end.
    if let Some(current) = bound
        && let Ok(old) = Context::of(home)
        && old.server() != context.server()
        && old.connect().await.is_ok()
    {
        return Err(Error::AlreadyChosen { current: current.to_string() });
    }
    Ok(Target::External { context: context.into(), client })
}

/// The home's context or, if that is silent, the user's of the same name, as after kind has made its cluster anew.
async fn remembered_or_successor(home: &Home, name: &str) -> Result<Context> {
    let Err(silent) = external::connect(home).await else { return Context::of(home) };
    match Context::read(None, Some(name)) {
        Ok(successor) if successor.connect().await.is_ok() => Ok(successor),
        _ => Err(silent),
    }
}

/// They would hold on to their clusters' names.
async fn report_orphans(engine: &Engine, home_id: &str, progress: &dyn Progress) -> Result<()> {
    let orphans = owned_containers(engine, home_id).await?;
    if !orphans.is_empty() {
        let names = orphans.join(", ");
        progress
            .note(&format!("Containers outlived the last management cluster: {names}. `capdock prune` with `--home {home_id}` removes them"));
    }
    Ok(())
}
