//! Bringing a home from any state to one in which an apply succeeds.
//!
//! Every step checks before it acts, and the settings name each thing before it is created. So a run that is cut
//! short at any instant can be repeated, or undone by `uninstall`.

use futures::future::OptionFuture;

use super::choice::choose;
use super::{InitOptions, background, in_cluster, placement};
use crate::docker::engine::Engine;
use crate::docker::network::Network;
use crate::home::embedded::EmbeddedApi;
use crate::home::route::{self, Route};
use crate::home::{Entry, Error, Home, HomeLock, Management, ManagementApi, Result, Settings, external};
use crate::host::wait::TimedOut;
use crate::host::{Progress, VERSION};
use crate::{daemon, install};

/// Installs or repairs the API, starts the daemon, and returns when an apply would succeed.
pub(crate) async fn init(home: &Home, options: &InitOptions, progress: &dyn Progress) -> Result<Management> {
    let lock = home.lock(progress).await?;
    let management = prepare(home, &lock, options, progress).await?;
    let serving = management.serve(home, daemon::Accept::ThisBuild, progress);
    match options.start_timeout {
        Some(limit) => tokio::time::timeout(limit, serving).await.map_err(|_| TimedOut("the daemon".into()))?,
        None => serving.await,
    }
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

/// Like [`connect`], but starts no daemon that is stopped. Enough for reading.
pub(crate) async fn connect_api(home: &Home, progress: &dyn Progress) -> Result<Management> {
    let lock = lock_initialised(home, progress).await?;
    let before = home.require_settings()?.components;
    let management = resume(home, &lock, progress).await?;
    // An earlier build's daemon does not serve the webhooks that have just been installed.
    if management.settings.components != before && placement::report(home).await?.running {
        return management.serve(home, daemon::Accept::ThisVersion, progress).await;
    }
    Ok(management)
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
        home.store_settings(&settings)?;
        let engine = Engine::connect().await?;
        let is_outdated = match settings.api {
            ManagementApi::Embedded { port } => {
                EmbeddedApi::new(home, &engine, &settings.id, port).is_outdated().await?
            }
            ManagementApi::External { .. } => false,
        };
        // A relay that does not start, as when its port has been taken, is made anew.
        let is_routed = async || open_route(home, &engine, &settings, progress).await.is_ok();
        // The embedded API may be reached only through the forwarder. Another comes first, or the relay could take the
        // address of one that has stopped.
        let is_embedded = matches!(settings.api, ManagementApi::Embedded { .. });
        if !is_outdated
            && (!is_embedded || is_routed().await)
            && let Some(client) = reach(home, &engine, &settings, progress).await?
            && (is_embedded || is_routed().await)
        {
            return Ok(Management { client, engine, settings });
        }
    }
    prepare(home, lock, &InitOptions::default(), progress).await
}

/// Starts the relay, and sees to it that the engine's published ports can be dialled here.
pub(crate) async fn open_route(
    home: &Home,
    engine: &Engine,
    settings: &Settings,
    progress: &dyn Progress,
) -> Result<()> {
    let ports_arrive = match Route::of(engine, settings) {
        Some(route) => route.relay.start(&|step| progress.step(step)).await.map(|_| route.ports_arrive())?,
        None => engine.facts().is_here || engine.facts().host.is_none(),
    };
    if ports_arrive { Ok(()) } else { background::ensure_forwarder(home, progress).await }
}

/// A client of the API, whose containers are started if they have stopped. `None` if one of them is gone.
pub(crate) async fn reach(
    home: &Home,
    engine: &Engine,
    settings: &Settings,
    progress: &dyn Progress,
) -> Result<Option<kube::Client>> {
    match &settings.api {
        ManagementApi::Embedded { port } => EmbeddedApi::new(home, engine, &settings.id, *port).wake(progress).await,
        ManagementApi::External { .. } => {
            let lost = |cause: Error| Error::LostKubeconfig { path: home.kubeconfig_path(), source: cause.into() };
            external::Context::of(home).map_err(lost)?;
            external::connect(home).await.map(Some)
        }
    }
}

/// All of `init` but the daemon.
pub(crate) async fn prepare(
    home: &Home,
    _lock: &HomeLock,
    options: &InitOptions,
    progress: &dyn Progress,
) -> Result<Management> {
    let engine = Engine::connect().await?;
    let before = match home.settings() {
        Err(Error::SettingsLost(_)) => {
            progress.note("Found the embedded API again. The daemon's flags are back at their defaults");
            home.recovered_settings().await?
        }
        found => found?,
    };
    home.check_kubeconfig_is_own()?;
    let (mut settings, kubeconfig) = choose(home, before.as_ref(), &engine, options, progress).await?;
    home.store_settings(&settings)?;
    if let Some(kubeconfig) = kubeconfig {
        home.write(Entry::Kubeconfig, kubeconfig.as_bytes())?;
    }

    let network = Network::ensure(&engine, &settings.network).await?;
    let remembered = Route::on_port(&engine, &settings);
    if !OptionFuture::from(remembered.as_ref().map(Route::is_open)).await.transpose()?.unwrap_or(false) {
        // On another host, any program may have taken it.
        let remembered = settings.webhook_port.filter(|_| engine.facts().is_here);
        settings.webhook_port = Some(route::usable_port(&engine, remembered).await?);
        settings.webhook_address = route::usable_address(&engine, &settings, &network).await?;
    }
    if let ManagementApi::Embedded { port } = &mut settings.api {
        let usable = EmbeddedApi::new(home, &engine, &settings.id, *port).usable_port().await?;
        if usable != *port {
            progress.note(&format!("Port {port} is taken, so the management API and its kubeconfig move to {usable}"));
        }
        *port = usable;
    }
    home.store_settings(&settings)?;

    let server = Route::of(&engine, &settings).map_or_else(in_cluster::webhook_server, |it| it.webhook_server());
    let routing = open_route(home, &engine, &settings, progress);
    let client = match &settings.api {
        ManagementApi::Embedded { port } => {
            let api = EmbeddedApi::new(home, &engine, &settings.id, *port);
            let (client, ()) = tokio::try_join!(api.start(&network, progress), routing)?;
            install::install(&client, &settings, server, progress).await?;
            let (started, ()) = tokio::join!(api.start_collector(), install::waive_delay(&client));
            started?;
            client
        }
        ManagementApi::External { .. } => {
            let (client, ()) = tokio::try_join!(external::connect(home), routing)?;
            if settings.in_cluster.is_none() {
                in_cluster::remove(&client, &settings.id, progress).await?;
            }
            install::install(&client, &settings, server, progress).await?;
            client
        }
    };
    if let Some(before) = before {
        install::retire(&client, &settings, before.providers(), progress).await?;
    }
    Ok(Management { client, engine, settings })
}

impl Management {
    /// Makes sure of the daemon, and of the API server's way to it.
    async fn serve(self, home: &Home, accept: daemon::Accept, progress: &dyn Progress) -> Result<Self> {
        let started = placement::ensure(home, &self, accept, progress).await?;
        if started || self.settings.installed.is_none() { self.prove(home, progress).await } else { Ok(self) }
    }

    /// The last step of an installation, once the daemon listens.
    pub(crate) async fn prove(mut self, home: &Home, progress: &dyn Progress) -> Result<Self> {
        progress.step("Checking that the API reaches the daemon");
        let route = Route::of(&self.engine, &self.settings);
        install::prove_webhooks(&self.client, self.settings.providers(), route.as_ref()).await?;
        self.settings.installed = Some(VERSION.to_owned());
        home.store_settings(&self.settings)?;
        Ok(self)
    }
}
