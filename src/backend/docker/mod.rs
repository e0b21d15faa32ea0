//! Machines as containers.
//!
//! All that matters is recorded in Docker and inside the containers. What this module keeps in memory only saves
//! asking again.

pub(crate) mod evidence;

mod balancer;
mod bootstrap;
mod claims;
mod events;
mod jobs;
mod launch;
mod node;
mod pod_network;
mod registries;
pub(crate) mod restarts;
mod upkeep;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

pub(crate) use self::balancer::has_fixed_ports;
use self::events::Topic;
use self::evidence::Evidence;
pub(crate) use self::evidence::is_failure_log;
use self::jobs::Jobs;
use super::{
    Backend, BalancerSpec, BalancerState, Bootstrap, BootstrapData, Capacity, CertificateFile, LogRetention,
    MachineRef, MachineSpec, MachineState, Renewal, Role, Step,
};
use crate::api::identity::ClusterRef;
use crate::api::infrastructure::{DockerLoadBalancer, DockerMachineBackendSpec};
use crate::docker::containers::Containers;
use crate::docker::engine::Engine;
use crate::docker::error::Result;
use crate::docker::image::{Chosen, Images};
use crate::docker::{Error, Removal, ownership};
use crate::runtime::{Pass, Tasks, Wakers};

#[derive(Clone)]
pub(crate) struct DockerOptions {
    /// Who claims the clusters.
    pub(crate) home_id: String,
    /// The name of the network that containers join.
    pub(crate) network: String,
    /// Where the output of failed machines is kept.
    pub(crate) failures_dir: PathBuf,
}

pub(crate) struct Docker {
    engine: Engine,
    containers: Containers,
    images: Images,
    home_id: String,
    network: String,
    evidence: Evidence,
    wakers: Wakers<Topic>,
    /// By machine or cluster.
    image_choices: Jobs<Chosen>,
    /// By container name.
    registry_starts: Jobs<()>,
    /// This and the following are by container ID.
    boots: Jobs<()>,
    image_loads: Jobs<node::Stocked>,
    bootstrap_ends: Tasks<String, ()>,
    known: Mutex<HashMap<String, Known>>,
    privileged_refused: AtomicBool,
}

/// What has been learnt about a container, or done to it, since the daemon started.
#[derive(Default)]
struct Known {
    /// A bootstrap's final state.
    verdict: Option<Bootstrap>,
    certificates: Option<node::certificates::Reading>,
    /// Its restart policy has been seen to.
    is_kept: bool,
    /// By what each is for.
    setups: HashMap<&'static str, upkeep::Setup>,
    /// Locked while a load balancer is being configured.
    balancer_config: Arc<tokio::sync::Mutex<Option<balancer::Offered>>>,
}

impl Docker {
    /// Changes wake nothing until [`Self::follow_events`] runs.
    pub(crate) fn new(engine: Engine, options: DockerOptions) -> Arc<Self> {
        Arc::new(Self {
            containers: Containers::new(&engine),
            images: Images::new(engine.clone()),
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

impl Backend for Docker {
    type ClusterSettings = DockerLoadBalancer;
    type MachineSettings = DockerMachineBackendSpec;
    type Error = Error;

    fn steps(_: Role) -> &'static [Step] {
        &[Step::Container, Step::CGroups, Step::PreLoadedImages]
    }

    fn provider_id(machine: &MachineSpec) -> String {
        format!("docker:////{}", node::name(machine))
    }

    async fn ensure_balancer(
        &self,
        pass: &Pass,
        balancer: &BalancerSpec,
        settings: &DockerLoadBalancer,
    ) -> Result<BalancerState> {
        balancer::ensure(self, pass, balancer, settings).await
    }

    async fn remove_cluster(&self, pass: &Pass, cluster: &ClusterRef) -> Result<Removal> {
        self.wakers.subscribe(Topic::Cluster(cluster.name.clone()), pass.waker());
        self.image_choices.forget(cluster.id.as_str());
        ownership::remove_cluster(&self.containers, &self.home_id, cluster).await
    }

    async fn prepare_machine(
        &self,
        pass: &Pass,
        machine: &MachineSpec,
        settings: &DockerMachineBackendSpec,
    ) -> Result<()> {
        node::prepare(self, pass, machine, settings).await
    }

    async fn provision_machine(
        &self,
        pass: &Pass,
        machine: &MachineSpec,
        settings: &DockerMachineBackendSpec,
    ) -> Result<MachineState> {
        node::provision(self, pass, machine, settings).await
    }

    async fn observe_machine(
        &self,
        pass: &Pass,
        machine: &MachineSpec,
        _: &DockerMachineBackendSpec,
    ) -> Result<MachineState> {
        node::observe(self, pass, machine).await
    }

    async fn bootstrap_machine(
        &self,
        pass: &Pass,
        machine: &MachineSpec,
        settings: &DockerMachineBackendSpec,
        data: &BootstrapData,
    ) -> Result<MachineState> {
        node::bootstrap(self, pass, machine, settings, data).await
    }

    async fn read_certificates(&self, pass: &Pass, machine: &MachineSpec) -> Result<Option<Vec<CertificateFile>>> {
        node::certificates::read(self, pass, machine).await
    }

    async fn renew_certificates(&self, pass: &Pass, machine: &MachineSpec, renewals: &[Renewal]) -> Result<()> {
        node::certificates::renew(self, pass, machine, renewals).await
    }

    async fn remove_machine(&self, pass: &Pass, machine: &MachineRef, retention: LogRetention) -> Result<Removal> {
        node::remove(self, pass, machine, retention).await
    }

    async fn capacity(&self) -> Result<Capacity> {
        let facts = self.engine.facts();
        Ok(Capacity { cpus: facts.cpus, memory_bytes: facts.memory_bytes })
    }
}
