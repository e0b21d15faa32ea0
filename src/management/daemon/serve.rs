//! The daemon's own life, from taking the lock to SIGTERM.

use std::path::PathBuf;

use axum::routing::get;
use kube::Client;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;

use super::configuration::Configuration;
use super::controllers::Controllers;
use super::lock::{self, DaemonLock};
use super::log::Log;
use super::record::Record;
use crate::backend::docker::engine::Engine;
use crate::management::home::Entry;
use crate::management::{Error, Home, InitOptions, Management, Progress, Result, VERSION, client, init, install};
use crate::pki;
use crate::runtime::{Lease, serve_tls};

/// Gives the daemon a way to the management API other than the home's: an identity of its own, or a proxy.
const KUBECONFIG_VARIABLE: &str = "CAPDOCK_DAEMON_KUBECONFIG";

/// The certificate is made afresh at each start, and must outlast any daemon.
const CERTIFICATE_DAYS: u32 = 3650;

/// Does what `init` does, and then is the daemon until SIGTERM or SIGINT.
pub(crate) async fn run(home: &Home, options: &InitOptions, progress: &dyn Progress) -> Result<()> {
    let home_lock = home.lock(progress).await?;
    if lock::holder(home)?.is_some() {
        return Err(Error::DaemonRunning { home: home.path().into() });
    }
    let management = init::prepare(home, &home_lock, options, progress).await?;
    Log::open(home)?.install();
    let serving = Daemon::start(home).await?.run();
    tokio::pin!(serving);
    tokio::select! {
        ended = &mut serving => return ended,
        proven = management.prove(home, progress) => drop(proven?),
    }
    drop(home_lock);
    progress.note("The daemon is running. Ctrl-C stops it");
    serving.await
}

/// Is the daemon of a home that `init` has prepared, until SIGTERM or SIGINT. Installs nothing.
pub(crate) async fn serve(home: &Home) -> Result<()> {
    home.require_settings()?;
    let log = Log::open(home)?;
    if log.is_standard_error() {
        // Started in the background, it must outlive the terminal. This fails only if it leads a group already.
        let _ = rustix::process::setsid();
    }
    log.install();
    Daemon::start(home).await?.run().await
}

/// A daemon that answers webhooks, and has yet to lead.
struct Daemon {
    lock: DaemonLock,
    stop: StopSignals,
    server: JoinSet<()>,
    lease: Lease,
    controllers: Controllers,
}

impl Daemon {
    async fn start(home: &Home) -> Result<Self> {
        let lock = lock::acquire(home)?;
        home.remove(Entry::DaemonRecord)?;
        let settings = home.require_settings()?;
        let management = Management { engine: Engine::connect().await?, client: connect(home).await?, settings };
        let configuration = Configuration::read(home, &management).await?;
        let Configuration { route, webhook_authority, .. } = &configuration;
        let Management { client, engine, settings } = management;
        let controllers = Controllers::new(home, &settings, &settings.daemon, &engine, &client)?;

        let identity = webhook_authority.issue_server("capdock", &[&route.host], CERTIFICATE_DAYS)?;
        let router = controllers.router().route("/healthz", get(async || "ok"));
        let mut server = JoinSet::new();
        server.spawn(serve_tls(route.listen().await?, pki::tls::server(&identity, None)?, router));

        let stop = StopSignals::listen().map_err(|source| Error::Process { doing: "listen for signals", source })?;
        home.store(Entry::DaemonRecord, &Record::of_this_process(&configuration))?;
        tracing::info!(pid = std::process::id(), "capdock {VERSION} serves webhooks on {}", route.listen);

        // The lock proves that this home's last daemon is dead, so a lease in the home's name is ours at once.
        let lease = Lease::new(client, install::NAMESPACE, install::LEASE, &settings.id);
        Ok(Self { lock, stop, server, lease, controllers })
    }

    async fn run(mut self) -> Result<()> {
        let lead = async {
            self.lease.acquire().await;
            tracing::info!("leading");
            tokio::select! {
                lost = self.lease.keep() => lost.into(),
                died = self.controllers.run() => died,
            }
        };
        tokio::select! {
            () = self.stop.received() => {}
            _ = self.server.join_next() => return Err(Error::TaskDied("the webhook server")),
            removed = self.lock.removed() => return Err(removed),
            error = lead => return Err(error),
        }
        // The controllers are dropped by now. They need no time to finish, since they must survive a kill anyway.
        self.lease.release().await;
        tracing::info!("stopped");
        Ok(())
    }
}

async fn connect(home: &Home) -> Result<Client> {
    let chosen = std::env::var_os(KUBECONFIG_VARIABLE).filter(|path| !path.is_empty());
    client::from_file(&chosen.map_or_else(|| home.kubeconfig_path(), PathBuf::from)).await
}

struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    fn listen() -> std::io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn received(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
