//! Machines and load balancers: containers, or simulations of them.
//!
//! A backend is told what should exist and reports what does. It never reads the management API.

mod capabilities;
mod certificates;
mod cluster;
mod machine;
mod node_options;
mod services;

mod cloud_config;
pub(crate) mod docker;
pub(crate) mod memory;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use ipnet::IpNet;

pub(crate) use self::capabilities::*;
pub(crate) use self::certificates::*;
pub(crate) use self::cluster::*;
pub(crate) use self::machine::*;
pub(crate) use self::node_options::*;
pub(crate) use self::services::*;
use crate::api::fault::Outage;
use crate::api::host::RegistryChoice;
use crate::api::identity::ClusterRef;
use crate::docker::Removal;
use crate::docker::registry::Registry;
use crate::runtime::Pass;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Docker(#[from] crate::docker::Error),
    #[error(transparent)]
    Memory(#[from] memory::Error),
    #[error("this backend's nodes run no pods")]
    NoPods,
}

/// The backends of one daemon.
#[derive(Clone)]
pub(crate) struct Backends {
    pub(crate) docker: Arc<docker::Docker>,
    pub(crate) memory: Arc<memory::Memory>,
}

impl Backends {
    pub(crate) fn get(&self, name: BackendName) -> &dyn Backend {
        match name {
            BackendName::Docker => &*self.docker,
            BackendName::InMemory => &*self.memory,
        }
    }

    /// Whether any backend has something of the cluster. Docker is asked last, since it may be slow.
    pub(crate) async fn have(&self, cluster: &ClusterRef) -> Result<bool> {
        Ok(self.memory.has(cluster)? || self.docker.has(cluster).await?)
    }
}

/// Where a cluster's machines run.
///
/// Every method is safe to repeat, also after the daemon was killed in the middle of it, and none waits: long work
/// runs as a task. A backend uses the [`Pass`] only to have its object woken when the answer would change, and to
/// record events. Callers run these methods under `Pass::outside`.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    /// The steps that a machine goes through, in order. The first is the one that makes the machine exist.
    fn steps(&self, role: Role) -> &'static [Step];

    /// The provider ID of the machine, and of its Node.
    fn provider_id(&self, machine: &MachineSpec) -> String;

    /// Makes the cluster's endpoint exist and send to `balancer.members`.
    async fn ensure_balancer(&self, pass: &Pass, balancer: &BalancerSpec) -> Result<BalancerState>;

    /// Does the daemon's part of stopping a cluster. [`Self::ensure_balancer`] undoes it.
    fn stop_balancer(&self, _: &ClusterRef) -> Result<()> {
        Ok(())
    }

    /// What still runs of a cluster that is being stopped.
    async fn observe_stop(&self, pass: &Pass, cluster: &ClusterRef) -> Result<Activity>;

    /// Removes the load balancer, and whatever else is left of the cluster.
    async fn remove_cluster(&self, pass: &Pass, cluster: &ClusterRef) -> Result<Removal>;

    /// Does the part of [`Self::provision_machine`] that needs no running cluster. It reports no obstacle.
    async fn boot_machine(&self, _: &Pass, _: &MachineSpec, _: &NodeOptions) -> Result<()> {
        Ok(())
    }

    /// Creates the machine if need be, and takes it towards [`Host::Up`].
    ///
    /// Called until the provider ID is recorded, and never afterwards, so a machine that is lost stays lost.
    async fn provision_machine(
        &self,
        pass: &Pass,
        machine: &MachineSpec,
        options: &NodeOptions,
    ) -> Result<MachineState>;

    /// Reports on a machine whose provider ID is recorded. It never creates one.
    async fn observe_machine(&self, pass: &Pass, machine: &MachineSpec) -> Result<MachineState>;

    /// Starts the bootstrap of a machine that was seen [`Host::Up`] and [`Bootstrap::NotStarted`]. `certificate_days`
    /// is how long kubeadm's certificates are to last, if the user has left that open.
    ///
    /// However often this is called, a machine is bootstrapped once.
    async fn bootstrap_machine(
        &self,
        pass: &Pass,
        machine: &MachineSpec,
        data: &BootstrapData,
        certificate_days: Option<u32>,
    ) -> Result<MachineState>;

    /// Brings about an outage of a machine whose provider ID is recorded, and keeps it up. Says what is in the way.
    async fn begin_outage(&self, pass: &Pass, machine: &MachineSpec, outage: Outage) -> Result<Option<String>>;

    /// Undoes [`Self::begin_outage`], however far that came. A machine that is lost stays lost.
    async fn end_outage(&self, pass: &Pass, machine: &MachineSpec, outage: Outage) -> Result<()>;

    /// The certificates of a machine whose bootstrap has completed. `None` while they cannot be read.
    async fn read_certificates(&self, pass: &Pass, machine: &MachineSpec) -> Result<Option<Vec<CertificateFile>>>;

    /// Writes the files, and sees that the machine's programs use them.
    async fn renew_certificates(&self, pass: &Pass, machine: &MachineSpec, renewals: &[Renewal]) -> Result<()>;

    /// Ends the machine's tasks and removes it. A machine, or a cluster, that does not exist is [`Removal::Gone`].
    async fn remove_machine(&self, pass: &Pass, machine: &MachineRef, retention: LogRetention) -> Result<Removal>;

    /// Connects the running nodes that have pod ranges, which are given by host name. With access to the API, they
    /// enforce its NetworkPolicies. Says what keeps a node from being connected, if anything does. It needs
    /// [`Capabilities::runs_pods`], as do the three that follow.
    async fn connect_pods(
        &self,
        _: &Pass,
        _: &ClusterRef,
        _: &Ranges,
        _pod_ranges: &BTreeMap<String, Vec<IpNet>>,
        _: Option<&ApiAccess>,
    ) -> Result<Option<String>> {
        Err(Error::NoPods)
    }

    /// Makes and removes the folders of PersistentVolumes. It is not done while a node could not reach them.
    async fn change_volumes(&self, _: &Pass, _: &ClusterRef, _: &VolumeChanges) -> Result<Progress> {
        Err(Error::NoPods)
    }

    /// Gives these Services, and no others, a load balancer that sends to the first of the hosts that is healthy.
    async fn balance_services(
        &self,
        _: &Pass,
        _: &ClusterRef,
        _: &[ServiceSpec],
        _hosts: &[String],
    ) -> Result<Vec<ServiceState>> {
        Err(Error::NoPods)
    }

    /// Makes the registry exist, and the hosts of these names pull from it. Otherwise says why not.
    async fn serve_registry(
        &self,
        _: &Pass,
        _: &ClusterRef,
        _: &RegistryChoice,
        _hosts: &[String],
    ) -> Result<Result<Registry, String>> {
        Err(Error::NoPods)
    }

    /// Keeps what the machines of these names have of their host. It needs [`Capabilities::runs_pods`].
    async fn keep_host(&self, _: &Pass, _: &ClusterRef, _: &NodeOptions, _machines: &[String]) -> Result<HostReport> {
        Err(Error::NoPods)
    }

    /// What one machine offers to pods.
    fn capacity(&self) -> Capacity;
}
