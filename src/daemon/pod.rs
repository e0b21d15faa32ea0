//! The daemon as a Deployment's container. It has no home, and no `init` need have run.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use tokio::net::TcpListener;

use super::ca_injection::Destination;
use super::certificate::Certificate;
use super::controllers::{BackendOptions, Controllers};
use super::leadership::Leadership;
use super::process::{Process, Servers, StopSignals};
use super::{Fault, diagnostics, log};
use crate::api::provider::Provider;
use crate::backend::docker::DockerOptions;
use crate::backend::memory::{Exposure, Memory};
use crate::docker::containers::Containers;
use crate::docker::engine::Engine;
use crate::home::error::Doing;
use crate::home::{DaemonOptions, Error, Result, connection, route};
use crate::host::VERSION;
use crate::install::manifests::deployment::{DIAGNOSTICS_PORT, MEMORY_FOLDER, METRICS_PORT, WEBHOOK_PORT};
use crate::install::{self, Owner, authority, token};
use crate::workload::Workloads;

/// The Service sends calls to a pod for a moment after it was told to stop.
const DRAIN: Duration = Duration::from_secs(5);

const NO_MEMORY: &str = "the daemon's pod was started without --in-memory-host, so nothing could reach an \
    in-memory cluster. Apply the manifests of this release's `capdock generate provider`";

pub(crate) struct Pod {
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) node: Option<String>,
    /// The Service that leads to its webhooks, in its namespace.
    pub(crate) service: String,
    /// Every address, at [`WEBHOOK_PORT`], unless given.
    pub(crate) webhook_address: Option<SocketAddr>,
    pub(crate) owner_id: Option<String>,
    pub(crate) network: Option<String>,
    /// The name by which other pods reach in-memory clusters.
    pub(crate) in_memory_host: Option<String>,
    pub(crate) options: DaemonOptions,
}

impl Pod {
    /// Is the daemon until SIGTERM or SIGINT.
    pub(crate) async fn run(self) -> Result<()> {
        log::to_standard_error(self.options.log_format.unwrap_or_default());
        // A container's first process ignores the signals that it does not handle.
        let mut stop = StopSignals::listen()?;
        let mut process = tokio::select! {
            () = stop.received() => return Ok(()),
            process = self.start() => process?,
        };
        let end = async {
            stop.received().await;
            Ok(())
        };
        process.run_until(end).await?;
        let _ = tokio::time::timeout(DRAIN, stop.received()).await;
        tracing::info!("stopped");
        Ok(())
    }

    async fn start(&self) -> Result<Process> {
        let client = connect().await?;
        crate::extension::dial_services_directly();
        let mut servers = Servers::default();
        match self.options.diagnostics() {
            Some(address) => servers.serve_diagnostics(diagnostics::listen(address).await?),
            None => {
                for port in [DIAGNOSTICS_PORT, METRICS_PORT] {
                    servers.serve_diagnostics(listen(None, port, "the probes and metrics").await?);
                }
            }
        }
        ensure_lease_namespace(&client).await?;

        let providers = self.options.providers();
        let backends = if providers.contains(Provider::Docker) { Some(self.backends(&client).await?) } else { None };
        // A container starts only once the last one of its pod is dead, so a lease in the pod's name is ours at once.
        let identity = self.owner_id.as_ref().map_or_else(|| self.name.clone(), |id| format!("{id}_{}", self.name));
        let leadership = Leadership::new(&client, &identity, providers, backends.as_ref().map(BackendOptions::owner));
        let issuer = authority::ensure(&client, &self.namespace).await?;
        let token = token::ensure(&client, &self.namespace).await?;
        let controllers = Controllers::new(client, Workloads::in_pod(), self.options.clone(), backends);
        let destination = Destination::Service { namespace: self.namespace.clone(), name: self.service.clone() };
        let certificate =
            Certificate::new(controllers.reader(), providers, &self.namespace, destination, issuer, token)?;

        let mut process = Process { controllers, leadership, certificate, servers };
        process.serve_webhooks(crate::runtime::accepted(listen(self.webhook_address, WEBHOOK_PORT, "webhooks").await?));
        tracing::info!("capdock {VERSION} serves the webhooks of {providers} as {identity}");
        Ok(process)
    }

    async fn backends(&self, client: &Client) -> Result<BackendOptions> {
        let engine = Engine::connect().await?;
        let network = match &self.network {
            Some(network) => network.clone(),
            None => network_of_node(&engine, self.node.as_deref()).await?,
        };
        if route::is_built_in(&network) {
            return Err(Error::BuiltInNetwork(network));
        }
        let home_id = match &self.owner_id {
            Some(id) => id.clone(),
            None => inherited_owner_id(client).await?,
        };
        tracing::info!("clusters are claimed as {home_id}, and join the Docker network {network}");
        let scratch = std::env::temp_dir();
        let docker = DockerOptions {
            home_id,
            network,
            failures_dir: scratch.join("capdock-failures"),
            image_cache_dir: scratch.join("capdock-image-cache"),
        };
        let exposure = match &self.in_memory_host {
            Some(host) => Exposure::Pod { address: address_behind(host), host: host.clone() },
            None => Exposure::Nowhere(NO_MEMORY),
        };
        Ok(BackendOptions { engine, docker, memory: Memory::new(scratch.join(MEMORY_FOLDER), exposure) })
    }
}

async fn connect() -> Result<Client> {
    match super::chosen_kubeconfig() {
        Some(path) => connection::from_file(&path).await,
        None => Client::try_from(kube::Config::incluster().map_err(Fault::NotInPod)?).map_err(connection::unusable),
    }
}

async fn listen(chosen: Option<SocketAddr>, port: u16, what: &'static str) -> Result<TcpListener, Fault> {
    // One IPv6 socket serves both families, where the kernel has IPv6 at all.
    if chosen.is_none()
        && let Ok(listener) = TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await
    {
        return Ok(listener);
    }
    let address = chosen.unwrap_or((Ipv4Addr::UNSPECIFIED, port).into());
    TcpListener::bind(address).await.map_err(|source| Fault::Listen { what, address, source })
}

/// A name stands for every address: other pods dial the pod's own, and a port-forward dials its loopback.
fn address_behind(host: &str) -> IpAddr {
    let has_ipv6 = || std::net::TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0)).is_ok();
    host.parse()
        .unwrap_or_else(|_| if has_ipv6() { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() })
}

/// A provider's manifests may hold only its own namespace, so they cannot bring this one.
async fn ensure_lease_namespace(client: &Client) -> Result<()> {
    let (namespaces, name) = (Api::<Namespace>::all(client.clone()), install::NAMESPACE);
    if namespaces.get_opt(name).await.doing(format!("read the namespace {name}"))?.is_none() {
        let namespace =
            Namespace { metadata: ObjectMeta { name: Some(name.into()), ..Default::default() }, ..Default::default() };
        // An apply, because RBAC can limit that by name.
        let applied = namespaces.patch(name, &PatchParams::apply("capdock"), &Patch::Apply(namespace)).await;
        applied.doing(format!("create the namespace {name}"))?;
    }
    Ok(())
}

/// The ID of the daemon that served this API before, so that its clusters stay ours. Failing that, the cluster's own.
async fn inherited_owner_id(client: &Client) -> Result<String> {
    if let Some(Owner { id, .. }) = crate::install::owner(client).await? {
        return Ok(id);
    }
    let system = Api::<Namespace>::all(client.clone()).get("kube-system").await;
    Ok(system.doing("read the namespace kube-system")?.uid().unwrap_or_default())
}

/// kind and capdock both name a Node after its container.
async fn network_of_node(engine: &Engine, node: Option<&str>) -> Result<String> {
    let node = node.ok_or_else(|| Fault::UnknownNetwork("NODE_NAME is not set".to_owned()))?;
    let network = Containers::new(engine).named(node).await?.and_then(|container| container.network);
    Ok(network.ok_or_else(|| Fault::UnknownNetwork(format!("the node {node} is no container of this engine")))?)
}
