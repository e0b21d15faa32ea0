//! Bringing a home from any state to one in which an apply succeeds.
//!
//! Every step checks before it acts, and the settings name each thing before it is created. So a run that is cut
//! short at any instant can be repeated, or undone by `uninstall`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::embedded::EmbeddedApi;
use super::external::Context;
use super::home::{Entry, HomeLock};
use super::route::{self, Route};
use super::{Error, Home, ManagementApi, Progress, Result, Settings, VERSION, client, daemon, install, settings};
use crate::backend::docker::engine::Engine;
use crate::backend::docker::network::{Network, free_port};

/// What the user asks of `init`. Whatever is left out stays as the home remembers it.
#[derive(Clone, Debug, Default)]
pub(crate) struct InitOptions {
    /// A new home that is given no choice gets the embedded API.
    pub(crate) api: Option<ApiChoice>,
    pub(crate) network: Option<String>,
    pub(crate) concurrency: Option<NonZeroUsize>,
}

#[derive(Clone, Debug)]
pub(crate) enum ApiChoice {
    Embedded,
    /// A context of a kubeconfig, with kubectl's defaults for both.
    External {
        kubeconfig: Option<PathBuf>,
        context: Option<String>,
    },
}

/// A management API that answers.
pub(crate) struct Management {
    pub(crate) client: kube::Client,
    pub(crate) engine: Engine,
    pub(crate) settings: Settings,
}

/// Installs or repairs the API, starts the daemon, and returns when an apply would succeed.
pub(crate) async fn init(home: &Home, options: &InitOptions, progress: &dyn Progress) -> Result<Management> {
    let lock = home.lock(progress).await?;
    let management = prepare(home, &lock, options, progress).await?;
    management.serve(home, daemon::Accept::ThisBuild, progress).await
}

/// Like [`connect`], but sets up the embedded API in a new home.
pub(crate) async fn connect_or_init(home: &Home, progress: &dyn Progress) -> Result<Management> {
    let lock = home.lock(progress).await?;
    resume(home, &lock, progress).await?.serve(home, daemon::Accept::ThisVersion, progress).await
}

/// Starts whatever has stopped, and returns when an apply would succeed.
pub(crate) async fn connect(home: &Home, progress: &dyn Progress) -> Result<Management> {
    let lock = lock_initialised(home, progress).await?;
    resume(home, &lock, progress).await?.serve(home, daemon::Accept::ThisVersion, progress).await
}

/// Like [`connect`], but leaves the daemon as it is. Enough for reading.
pub(crate) async fn connect_api(home: &Home, progress: &dyn Progress) -> Result<Management> {
    let lock = lock_initialised(home, progress).await?;
    resume(home, &lock, progress).await
}

async fn lock_initialised(home: &Home, progress: &dyn Progress) -> Result<HomeLock> {
    // Locking would create the home.
    home.require_settings()?;
    let lock = home.lock(progress).await?;
    home.require_settings().map(|_| lock)
}

/// The quick way to the API, for a home whose installation is whole.
async fn resume(home: &Home, lock: &HomeLock, progress: &dyn Progress) -> Result<Management> {
    if let Some(settings) = home.settings()?.filter(Settings::is_installed) {
        let engine = Engine::connect().await?;
        if let Some(client) = reach(home, &engine, &settings, progress).await? {
            return Ok(Management { client, engine, settings });
        }
    }
    prepare(home, lock, &InitOptions::default(), progress).await
}

/// A client of the API, whose containers are started if they have stopped. `None` if one of them is gone.
pub(super) async fn reach(
    home: &Home,
    engine: &Engine,
    settings: &Settings,
    progress: &dyn Progress,
) -> Result<Option<kube::Client>> {
    match &settings.api {
        ManagementApi::Embedded { port } => EmbeddedApi::new(home, engine, &settings.id, *port).wake(progress).await,
        ManagementApi::External { context } => {
            let client = client::from_file(&home.kubeconfig_path()).await?;
            client::ping(&client, context).await.map(|()| Some(client))
        }
    }
}

/// All of `init` but the daemon.
pub(super) async fn prepare(
    home: &Home,
    _lock: &HomeLock,
    options: &InitOptions,
    progress: &dyn Progress,
) -> Result<Management> {
    let engine = Engine::connect().await?;
    let mut settings = choose(home, &engine, options, progress).await?;
    home.store(Entry::Settings, &settings)?;

    let network = Network::ensure(&engine, &settings.network).await?;
    let webhook_port = match settings.webhook_port {
        Some(port) if daemon::status(home)?.running => port,
        remembered => route::usable_port(&engine, route::listen_address(&engine, &network), remembered).await?,
    };
    settings.webhook_port = Some(webhook_port);
    if let ManagementApi::Embedded { port } = &mut settings.api {
        let usable = EmbeddedApi::new(home, &engine, &settings.id, *port).usable_port().await?;
        if usable != *port {
            progress.note(&format!("Port {port} is taken, so the management API and its kubeconfig move to {usable}"));
        }
        *port = usable;
    }
    home.store(Entry::Settings, &settings)?;

    let route = Route::new(&engine, &network, webhook_port);
    let client = match &settings.api {
        ManagementApi::Embedded { port } => {
            let api = EmbeddedApi::new(home, &engine, &settings.id, *port);
            let client = api.start(&network, progress).await?;
            install::install(&client, &route, progress).await?;
            let (started, ()) = tokio::join!(api.start_collector(), install::waive_delay(&client));
            started?;
            client
        }
        ManagementApi::External { context } => {
            let client = client::from_file(&home.kubeconfig_path()).await?;
            client::ping(&client, context).await?;
            install::check_vacant(&client, &settings.id).await?;
            install::install(&client, &route, progress).await?;
            client
        }
    };
    Ok(Management { client, engine, settings })
}

/// Lays `options` over what the home remembers.
async fn choose(home: &Home, engine: &Engine, options: &InitOptions, progress: &dyn Progress) -> Result<Settings> {
    let remembered = home.settings()?;
    if let Some(installed) = remembered.as_ref().and_then(Settings::newer_installation) {
        return Err(Error::NewerInstallation { installed: installed.to_owned() });
    }
    if let Some(network) = options.network.as_ref().filter(|network| route::is_built_in(network)) {
        return Err(Error::BuiltInNetwork(network.clone()));
    }
    let id = remembered.as_ref().map_or_else(settings::random_id, |settings| settings.id.clone());
    // Until a network exists, nothing has been made that another choice would strand.
    let bound = remembered.as_ref().filter(|settings| settings.webhook_port.is_some());
    if let (Some(bound), Some(network)) = (bound, &options.network)
        && bound.network != *network
    {
        return Err(Error::AlreadyChosen { current: format!("the network {}", bound.network) });
    }

    let mut api_network = None;
    let api = match (&options.api, bound.map(|settings| &settings.api)) {
        (Some(ApiChoice::Embedded), Some(current @ ManagementApi::External { .. }))
        | (Some(ApiChoice::External { .. }), Some(current @ ManagementApi::Embedded { .. })) => {
            return Err(Error::AlreadyChosen { current: current.to_string() });
        }
        (Some(ApiChoice::External { kubeconfig, context }), current) => {
            let context = Context::read(kubeconfig.as_deref(), context.as_deref())?;
            progress.note(&format!("Using the cluster of context \"{}\"", context.name));
            api_network = context.network(engine).await?;
            adopt(home, &id, context, current).await?
        }
        (Some(ApiChoice::Embedded), Some(current)) => current.clone(),
        (None, _) if let Some(remembered) = &remembered => remembered.api.clone(),
        (Some(ApiChoice::Embedded) | None, _) => ManagementApi::Embedded { port: free_port(engine).await? },
    };
    let network = (bound.map(|settings| settings.network.clone()))
        .or_else(|| options.network.clone())
        .or(api_network)
        .unwrap_or_else(|| format!("capdock-{id}"));
    Ok(Settings {
        api,
        network,
        webhook_port: bound.and_then(|settings| settings.webhook_port),
        concurrency: options.concurrency.or(remembered.and_then(|settings| settings.concurrency)),
        installed: None,
        id,
    })
}

/// Makes `context` the home's management API, if that abandons no other and intrudes on nobody.
async fn adopt(home: &Home, id: &str, context: Context, current: Option<&ManagementApi>) -> Result<ManagementApi> {
    let client = client::from_kubeconfig(context.kubeconfig.clone()).await?;
    client::ping(&client, &context.name).await?;
    install::check_vacant(&client, id).await?;

    // A cluster that is gone may be replaced: `kind delete cluster` is a normal end.
    if let Some(current) = current
        && let Ok(old) = Context::read(Some(&home.kubeconfig_path()), None)
        && old.server() != context.server()
        && let Ok(old_client) = client::from_kubeconfig(old.kubeconfig).await
        && client::ping(&old_client, &old.name).await.is_ok()
    {
        return Err(Error::AlreadyChosen { current: current.to_string() });
    }
    home.write(Entry::Kubeconfig, context.to_yaml()?.as_bytes())?;
    Ok(ManagementApi::External { context: context.name })
}

impl Management {
    /// Makes sure of the daemon, and of the API server's way to it.
    async fn serve(self, home: &Home, accept: daemon::Accept, progress: &dyn Progress) -> Result<Self> {
        let started = daemon::ensure(home, &self, accept, progress).await?;
        if started || !self.settings.is_installed() { self.prove(home, progress).await } else { Ok(self) }
    }

    /// The last step of an installation, once the daemon listens.
    pub(super) async fn prove(mut self, home: &Home, progress: &dyn Progress) -> Result<Self> {
        progress.step("Checking that the API reaches the daemon");
        install::prove_webhooks(&self.client, &Route::of(home, &self.engine, &self.settings).await?).await?;
        self.settings.installed = Some(VERSION.to_owned());
        home.store(Entry::Settings, &self.settings)?;
        Ok(self)
    }
}
