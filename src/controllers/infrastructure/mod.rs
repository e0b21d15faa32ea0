//! The infrastructure provider. Each controller serves a `Docker*` kind and its `Dev*` twin, on either backend.
//!
//! None asks which backend it has. Where their work differs, the plan goes by the backend's `Capabilities`.

mod balancer;
mod cluster;
mod clusterctl_move;
mod host;
mod identity;
mod kinds;
mod machine;
mod members;
mod node_options;
mod pod_network;
mod policy_account;
mod pool;
mod registry;
mod services;
mod single_node;
mod storage;
mod template;

use std::marker::PhantomData;

use self::cluster::Clusters;
pub(crate) use self::clusterctl_move::follow_departures;
use self::host::Hosts;
use self::identity::Identities;
use self::kinds::{InfraCluster, InfraMachine, InfraMachineTemplate};
use self::machine::Machines;
use self::pod_network::PodNetworks;
pub(crate) use self::pool::rollout_reasons as pool_rollout_reasons;
use self::pool::{InfraPool, Pools};
use self::registry::LocalRegistries;
use self::services::Services;
use self::single_node::SingleNodes;
use self::storage::Storages;
use self::template::Templates;
use crate::api::condition::Condition;
use crate::api::fault::ANNOTATION as FAULT;
use crate::api::infrastructure::{
    DevCluster, DevMachine, DevMachinePool, DevMachineTemplate, DockerCluster, DockerMachine, DockerMachinePool,
    DockerMachineTemplate,
};
use crate::backend::{self, Backends};
use crate::runtime::{Error, Manager, Outcome, Pass, Result};
use crate::workload::Workloads;

#[derive(Clone)]
struct Context {
    backends: Backends,
    workloads: Workloads,
}

pub(crate) fn register(manager: &mut Manager, workloads: &Workloads, backends: Backends) {
    let context = Context { backends, workloads: workloads.clone() };
    register_kinds::<DockerCluster, DockerMachine, DockerMachineTemplate, DockerMachinePool>(manager, &context);
    register_kinds::<DevCluster, DevMachine, DevMachineTemplate, DevMachinePool>(manager, &context);
}

fn register_kinds<C: InfraCluster, M: InfraMachine, T: InfraMachineTemplate, P: InfraPool>(
    manager: &mut Manager,
    context: &Context,
) {
    manager.add(Identities::<C>(context.clone(), PhantomData));
    manager.add(Clusters::<C>(context.clone(), PhantomData));
    manager.add(PodNetworks::<C>(context.clone(), PhantomData));
    manager.add(LocalRegistries::<C>(context.clone(), PhantomData));
    manager.add(Services::<C>(context.clone(), PhantomData));
    manager.add(SingleNodes::<C>(context.clone(), PhantomData));
    manager.add(Storages::<C>(context.clone(), PhantomData));
    manager.add(Hosts::<C>(context.clone(), PhantomData));
    manager.add(Machines::<M>(context.clone(), PhantomData));
    manager.add(Pools::<P>(PhantomData));
    manager.add(Templates::<T>(context.clone(), PhantomData));
}

/// Calls a backend. If the call hangs, it holds up no other object.
async fn ask<T>(pass: &Pass, action: &str, call: impl Future<Output = backend::Result<T>>) -> Result<T> {
    pass.outside(action, call).await?.map_err(Error::other)
}

/// Ends the pass of a controller that has one condition, which also tells of its errors.
fn report(object: &mut impl InfraCluster, type_: &'static str, served: Result<Condition>) -> Result<Outcome> {
    let failure = |error: &Error| Condition::no(type_, "InternalError").because(error.to_string());
    object.status_mut().conditions.set(served.as_ref().map_or_else(failure, Condition::clone));
    served.map(|_| Outcome::Idle)
}

fn ready_unless(type_: &'static str, hindrance: Option<String>) -> Condition {
    hindrance.map_or_else(|| Condition::yes(type_, "Ready"), |why| Condition::no(type_, "NotReady").because(why))
}
