//! Machines and load balancers: containers, or simulations of them.
//!
//! A backend is told what should exist and reports what does. It never reads the management API.

mod certificates;
mod cluster;
mod machine;
mod node_options;

mod cloud_config;
pub(crate) mod docker;
pub(crate) mod memory;

use crate::api::identity::ClusterRef;
use crate::docker::Removal;
use crate::runtime::Pass;
pub(crate) use certificates::*;
pub(crate) use cluster::*;
pub(crate) use machine::*;
pub(crate) use node_options::*;

/// Where a cluster's machines run.
///
/// Every method is safe to repeat, also after the daemon was killed in the middle of it, and none waits: long work
/// runs as a task. A backend uses the [`Pass`] only to have its object woken when the answer would change, and to
/// record events. Callers run these methods under `Pass::outside`.
pub(crate) trait Backend: Send + Sync + 'static {
    /// The backend's part of an infrastructure cluster's spec.
    type ClusterSettings: Send + Sync;
    /// The backend's part of an infrastructure machine's spec.
    type MachineSettings: Send + Sync;
    type Error: std::error::Error + Send + Sync + 'static;

    /// The steps that a machine goes through, in order. The first is the one that makes the machine exist.
    fn steps(role: Role) -> &'static [Step];

    /// The provider ID of the machine, and of its Node.
    fn provider_id(machine: &MachineSpec) -> String;

    /// Makes the cluster's endpoint exist and send to `balancer.members`.
    fn ensure_balancer(
        &self,
        pass: &Pass,
        balancer: &BalancerSpec,
        settings: &Self::ClusterSettings,
    ) -> impl Future<Output = Result<BalancerState, Self::Error>> + Send;

    /// Removes the load balancer, and whatever else is left of the cluster.
    fn remove_cluster(
        &self,
        pass: &Pass,
        cluster: &ClusterRef,
    ) -> impl Future<Output = Result<Removal, Self::Error>> + Send;

    /// Does what of [`Self::provision_machine`] needs no running cluster, and leaves it to that to report any obstacle.
    fn prepare_machine(
        &self,
        _pass: &Pass,
        _machine: &MachineSpec,
        _settings: &Self::MachineSettings,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send {
        async { Ok(()) }
    }

    /// Creates the machine if need be, and takes it towards [`Host::Up`].
    ///
    /// Called until the provider ID is recorded, and never afterwards, so a machine that is lost stays lost.
    fn provision_machine(
        &self,
        pass: &Pass,
        machine: &MachineSpec,
        settings: &Self::MachineSettings,
    ) -> impl Future<Output = Result<MachineState, Self::Error>> + Send;

    /// Reports on a machine whose provider ID is recorded. It never creates one.
    fn observe_machine(
        &self,
        pass: &Pass,
        machine: &MachineSpec,
        settings: &Self::MachineSettings,
    ) -> impl Future<Output = Result<MachineState, Self::Error>> + Send;

    /// Starts the bootstrap of a machine that was seen [`Host::Up`] and [`Bootstrap::NotStarted`].
    ///
    /// However often this is called, a machine is bootstrapped once.
    fn bootstrap_machine(
        &self,
        pass: &Pass,
        machine: &MachineSpec,
        settings: &Self::MachineSettings,
        data: &BootstrapData,
    ) -> impl Future<Output = Result<MachineState, Self::Error>> + Send;

    /// The certificates of a machine whose bootstrap has completed. `None` while they cannot be read.
    fn read_certificates(
        &self,
        pass: &Pass,
        machine: &MachineSpec,
    ) -> impl Future<Output = Result<Option<Vec<CertificateFile>>, Self::Error>> + Send;

    /// Writes the files, and sees that the machine's programs use them.
    fn renew_certificates(
        &self,
        pass: &Pass,
        machine: &MachineSpec,
        renewals: &[Renewal],
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Ends the machine's tasks and removes it. A machine, or a cluster, that does not exist is [`Removal::Gone`].
    fn remove_machine(
        &self,
        pass: &Pass,
        machine: &MachineRef,
        retention: LogRetention,
    ) -> impl Future<Output = Result<Removal, Self::Error>> + Send;

    /// What one machine offers to pods.
    fn capacity(&self) -> impl Future<Output = Result<Capacity, Self::Error>> + Send;
}
