//! Machines as containers.
//!
//! All that matters is recorded in Docker and inside the containers. What this module keeps in memory only saves
//! asking again.

pub(crate) mod failure_logs;

mod balancer;
mod bootstrap;
mod claims;
mod events;
mod jobs;
mod launch;
mod node;
mod pod_network;
mod registries;
mod restarts;
mod services;
mod upkeep;
mod volumes;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use async_trait::async_trait;
use ipnet::IpNet;
use k8s_openapi::api::core::v1::Node;
use parking_lot::Mutex;

pub(crate) use self::balancer::has_fixed_ports;
use self::events::Topic;
use self::failure_logs::Evidence;
pub(crate) use self::failure_logs::is_failure_log;
use self::jobs::Jobs;
use super::{
    Activity, ApiAccess, Backend, BalancerSpec, BalancerState, Bootstrap, BootstrapData, Capacity, CertificateFile,
    HostReport, LogRetention, MachineRef, MachineSpec, MachineState, NodeOptions, Progress, Ranges, Renewal, Result,
    Role, ServiceSpec, ServiceState, Step, VolumeChanges,
};
use crate::api::fault::Outage;
use crate::api::host::RegistryChoice;
use crate::api::identity::ClusterRef;
use crate::docker::containers::Containers;
use crate::docker::engine::Engine;
use crate::docker::image::{Chosen, Images};
use crate::docker::image_cache::ImageCache;
use crate::docker::registry::Registry;
use crate::docker::{Removal, ownership};
use crate::object::Object;
use crate::runtime::{Pass, Tasks, Wakers};

const PROVIDER_ID_PREFIX: &str = "docker:////";

/// The [original name](crate::docker::containers::Container::original_name) of a Node's container. The Node may have
/// been given a name of its own.
pub(crate) fn container_of(node: &Node) -> &str {
    let provider_id = node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref());
    provider_id.and_then(|id| id.strip_prefix(PROVIDER_ID_PREFIX)).unwrap_or(node.name())
}

#[derive(Clone)]
pub(crate) struct DockerOptions {
    /// Who claims the clusters.
    pub(crate) home_id: String,
    /// The name of the network that containers join.
    pub(crate) network: String,
    /// Where the output of failed machines is kept.
    pub(crate) failures_dir: PathBuf,
    pub(crate) image_cache_dir: PathBuf,
}

pub(crate) struct Docker {
    engine: Engine,
    containers: Containers,
    images: Images,
    image_cache: ImageCache,
    home_id: String,
    network: String,
    evidence: Evidence,
    wakers: Wakers<Topic>,
    /// The key is a machine or a cluster.
    image_choices: Jobs<Chosen>,
    /// The key is a container's name.
    registry_starts: Jobs<()>,
    /// This and the following are by container ID.
    boots: Jobs<node::host::FirstSetup>,
    image_loads: Jobs<node::Stocked>,
    bootstrap_ends: Tasks<String, ()>,
    known: Mutex<HashMap<String, Known>>,
    privileged_refused: AtomicBool,
}

/// What has been learnt about a container, or done to it, since the daemon started.
#[derive(Default)]
struct Known {
    /// A bootstrap's final state.
    bootstrap_outcome: Option<Bootstrap>,
    certificates: Option<node::certificates::Reading>,
    ties: node::host::Ties,
    /// Its restart policy has been seen to.
    is_kept: bool,
    /// The key says what each is for.
    setups: HashMap<&'static str, upkeep::Setup>,
    /// What a node would need to enforce NetworkPolicy.
    lacking_tool: Option<String>,
    /// The nodes that a Service's load balancer has been told of.
    service_nodes: Option<String>,
    /// Locked while a load balancer is being configured.
    balancer_config: Arc<tokio::sync::Mutex<Option<balancer::Offered>>>,
}

impl Docker {
    /// Changes wake nothing until [`Self::follow_events`] runs.
    pub(crate) fn new(engine: Engine, options: DockerOptions) -> Arc<Self> {
        Arc::new(Self {
            containers: Containers::new(&engine),
            images: Images::new(engine.clone()),
            image_cache: ImageCache::new(Containers::new(&engine), options.image_cache_dir),
            engine,
            home_id: options.home_id,
            network: options.network,
            evidence: Evidence::new(options.failures_dir),
            wakers: Wakers::default(),
            image_choices: Jobs::default(),
            registry_starts: Jobs::default(),
            boots: Jobs::default(),
            image_loads: Jobs::default(),
            bootstrap_ends: Tasks::default(),
            known: Mutex::default(),
            privileged_refused: AtomicBool::new(false),
        })
    }

    fn known<T>(&self, container_id: &str, access: impl FnOnce(&mut Known) -> T) -> T {
        access(self.known.lock().entry(container_id.to_owned()).or_default())
    }

    /// Ends a container's tasks, and drops what is known of it.
    fn forget(&self, container_id: &str) {
        self.boots.forget(container_id);
        self.image_loads.forget(container_id);
        self.bootstrap_ends.cancel(&container_id.to_owned());
        self.known.lock().remove(container_id);
    }
}

#[async_trait]
impl Backend for Docker {
    fn steps(&self, _: Role) -> &'static [Step] {
        &node::STEPS
    }

    fn provider_id(&self, machine: &MachineSpec) -> String {
        format!("{PROVIDER_ID_PREFIX}{}", node::name(machine))
    }

    async fn ensure_balancer(&self, pass: &Pass, balancer: &BalancerSpec) -> Result<BalancerState> {
        Ok(balancer::ensure(self, pass, balancer, &balancer.container).await?)
    }

    async fn observe_stop(&self, pass: &Pass, cluster: &ClusterRef) -> Result<Activity> {
        Ok(self.activity(pass, cluster).await?)
    }

    async fn remove_cluster(&self, pass: &Pass, cluster: &ClusterRef) -> Result<Removal> {
        self.wakers.subscribe(Topic::Cluster(cluster.name.clone()), pass.waker());
        self.image_choices.forget(cluster.id.as_str());
        Ok(ownership::remove_cluster(&self.containers, &self.home_id, cluster).await?)
    }

    async fn boot_machine(&self, pass: &Pass, machine: &MachineSpec, options: &NodeOptions) -> Result<()> {
        Ok(node::boot(self, pass, machine, options).await?)
    }

    async fn provision_machine(
        &self,
        pass: &Pass,
        machine: &MachineSpec,
        options: &NodeOptions,
    ) -> Result<MachineState> {
        Ok(node::provision(self, pass, machine, options).await?)
    }

    async fn observe_machine(&self, pass: &Pass, machine: &MachineSpec) -> Result<MachineState> {
        Ok(node::observe(self, pass, machine).await?)
    }

    async fn bootstrap_machine(
        &self,
        pass: &Pass,
        machine: &MachineSpec,
        data: &BootstrapData,
        certificate_days: Option<u32>,
    ) -> Result<MachineState> {
        Ok(node::bootstrap(self, pass, machine, data, certificate_days).await?)
    }

    async fn begin_outage(&self, pass: &Pass, machine: &MachineSpec, outage: Outage) -> Result<Option<String>> {
        Ok(node::outage::begin(self, pass, machine, outage).await?)
    }

    async fn end_outage(&self, pass: &Pass, machine: &MachineSpec, outage: Outage) -> Result<()> {
        Ok(node::outage::end(self, pass, machine, outage).await?)
    }

    async fn read_certificates(&self, pass: &Pass, machine: &MachineSpec) -> Result<Option<Vec<CertificateFile>>> {
        Ok(node::certificates::read(self, pass, machine).await?)
    }

    async fn renew_certificates(&self, pass: &Pass, machine: &MachineSpec, renewals: &[Renewal]) -> Result<()> {
        Ok(node::certificates::renew(self, pass, machine, renewals).await?)
    }

    async fn remove_machine(&self, pass: &Pass, machine: &MachineRef, retention: LogRetention) -> Result<Removal> {
        Ok(node::remove(self, pass, machine, retention).await?)
    }

    async fn connect_pods(
        &self,
        pass: &Pass,
        cluster: &ClusterRef,
        ranges: &Ranges,
        pod_ranges: &BTreeMap<String, Vec<IpNet>>,
        access: Option<&ApiAccess>,
    ) -> Result<Option<String>> {
        Ok(self.connect_nodes(pass, cluster, ranges, pod_ranges, access).await?)
    }

    async fn change_volumes(&self, pass: &Pass, cluster: &ClusterRef, changes: &VolumeChanges) -> Result<Progress> {
        Ok(self.change_folders(pass, cluster, changes).await?)
    }

    async fn balance_services(
        &self,
        pass: &Pass,
        cluster: &ClusterRef,
        services: &[ServiceSpec],
        hosts: &[String],
    ) -> Result<Vec<ServiceState>> {
        Ok(self.keep_service_balancers(pass, cluster, services, hosts).await?)
    }

    async fn serve_registry(
        &self,
        pass: &Pass,
        cluster: &ClusterRef,
        choice: &RegistryChoice,
        hosts: &[String],
    ) -> Result<Result<Registry, String>> {
        Ok(self.keep_registry(pass, cluster, choice, hosts).await?)
    }

    async fn keep_host(
        &self,
        pass: &Pass,
        cluster: &ClusterRef,
        options: &NodeOptions,
        machines: &[String],
    ) -> Result<HostReport> {
        Ok(node::host::keep(self, pass, cluster, options, machines).await?)
    }

    fn capacity(&self) -> Capacity {
        let facts = self.engine.facts();
        Capacity { cpus: facts.cpus, memory_bytes: facts.memory_bytes }
    }
}
