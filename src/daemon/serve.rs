//! The life of a home's daemon, from taking the lock to SIGTERM.

use futures::channel::mpsc::{UnboundedSender, unbounded};
use tokio::io::DuplexStream;

use super::ca_injection::Destination;
use super::certificate::Certificate;
use super::configuration::Configuration;
use super::controllers::{BackendOptions, Controllers};
use super::diagnostics;
use super::leadership::Leadership;
use super::lock::{self, DaemonLock};
use super::log::Log;
use super::process::{Process, Servers, StopSignals};
use super::record::Record;
use crate::api::provider::Provider;
use crate::backend::docker::DockerOptions;
use crate::backend::memory::Memory;
use crate::docker::engine::Engine;
use crate::docker::relay::{Link, Relay};
use crate::home::{Entry, Home, Management, Result, connection, embedded, external};
use crate::host::VERSION;
use crate::install;
use crate::workload::Workloads;

/// Is the daemon of a home that `init` has prepared, until SIGTERM or SIGINT. Installs nothing.
pub(crate) async fn serve(home: &Home) -> Result<()> {
    detach(home)?;
    Daemon::start(home).await?.run(home).await
}

/// Sends this process's log to the home's.
pub(super) fn detach(home: &Home) -> Result<()> {
    let settings = home.require_settings()?;
    let log = Log::open(home)?;
    if log.is_standard_error() {
        // Started in the background, it must outlive the terminal. This fails only if it leads a group already.
        let _ = rustix::process::setsid();
    }
    log.install(settings.daemon.log_format.unwrap_or_default());
    Ok(())
}

/// A daemon that answers webhooks, and has yet to lead.
pub(crate) struct Daemon {
    process: Process,
    stop: StopSignals,
    engine: Engine,
    home_id: String,
    lock: DaemonLock,
    relay: Relay,
    link: Link,
    /// Leads to the server of the webhooks.
    calls: UnboundedSender<DuplexStream>,
}

impl Daemon {
    pub(crate) async fn start(home: &Home) -> Result<Self> {
        let lock = lock::acquire(home)?;
        home.remove(Entry::DaemonRecord)?;
        let settings = home.require_settings()?;
        let kubeconfig = super::chosen_kubeconfig().unwrap_or_else(|| home.kubeconfig_path());
        let (engine, client) = (Engine::connect().await?, connection::from_file(&kubeconfig).await?);
        let management = Management { engine, client, settings };
        let configuration = Configuration::read(home, &management).await?;
        let route = &configuration.route;

        let (relay, (calls, incoming)) = (route.relay.clone(), unbounded());
        let link = relay.link().await?;
        let mut process = assemble(home, &management, &configuration)?;
        process.serve_webhooks(incoming);
        if let Some(address) = management.settings.daemon.diagnostics() {
            process.servers.serve_diagnostics(diagnostics::listen(address).await?);
        }

        let stop = StopSignals::listen()?;
        home.store(Entry::DaemonRecord, &Record::of_this_process(&configuration))?;
        tracing::info!(pid = std::process::id(), "capdock {VERSION} serves webhooks at {}", route.url());
        Ok(Self { process, stop, engine: management.engine, home_id: management.settings.id, lock, relay, link, calls })
    }

    pub(crate) async fn run(mut self, home: &Home) -> Result<()> {
        let mut is_last = false;
        let take_call = |call| drop(self.calls.unbounded_send(call));
        let end = async {
            tokio::select! {
                () = self.stop.received() => {}
                () = external::cluster_deleted(home, &self.engine) => {
                    tracing::info!("the management cluster has been deleted");
                    is_last = true;
                }
                removed = self.lock.removed() => return Err(removed),
                never = self.relay.carry(self.link, futures::stream::pending(), take_call) => match never {},
            }
            Ok(())
        };
        let ended = self.process.run_until(end).await;
        // Nothing else may ever come for it.
        if is_last || self.lock.is_deleted() {
            self.relay.remove().await?;
        }
        if self.lock.is_deleted() {
            embedded::stop_if_wiped(home, &self.engine, &self.home_id).await?;
        }
        ended?;
        tracing::info!("stopped");
        Ok(())
    }
}

fn assemble(home: &Home, management: &Management, configuration: &Configuration) -> Result<Process> {
    let Management { client, settings, .. } = management;
    let Configuration { route, webhook_authority, webhook_token, .. } = configuration;
    let providers = settings.providers();
    let backends = providers.contains(Provider::Docker).then(|| backends(home, management)).transpose()?;
    // The lock proves that this home's last daemon is dead, so a lease in the home's name is ours at once.
    let leadership = Leadership::new(client, &settings.id, providers, backends.as_ref().map(BackendOptions::owner));
    let controllers = Controllers::new(client.clone(), Workloads::default(), settings.daemon.clone(), backends);
    let destination = Destination::Url { url: route.url(), host: route.host.clone() };
    let (issuer, token) = (webhook_authority.clone(), webhook_token.clone());
    let certificate =
        Certificate::new(controllers.reader(), providers, install::NAMESPACE, destination, issuer, token)?;
    Ok(Process { controllers, leadership, certificate, servers: Servers::default() })
}

fn backends(home: &Home, Management { engine, settings, .. }: &Management) -> Result<BackendOptions> {
    let docker = DockerOptions {
        home_id: settings.id.clone(),
        network: settings.network.clone(),
        failures_dir: home.directory(Entry::Failures)?,
        image_cache_dir: home.entry(Entry::ImageCache),
    };
    Ok(BackendOptions { engine: engine.clone(), docker, memory: Memory::open(home.directory(Entry::Memory)?) })
}
