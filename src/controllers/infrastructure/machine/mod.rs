//! DockerMachine and DevMachine.
//!
//! The provider ID divides a machine's life. Before it is stored the backend may create and replace what it likes,
//! and runs no bootstrap. Afterwards it bootstraps once, and creates nothing.

mod apply;
mod certificates;
mod deletion;
mod fault;
mod node;
mod observe;
mod plan;
mod status;

use std::marker::PhantomData;

use self::apply::Executor;
use self::observe::Parents;
use super::Context;
use super::kinds::InfraMachine;
use super::members::{NO_WEIGHT, WEIGHT};
use super::pool::order::Order;
use crate::api::core::Machine;
use crate::api::keys::{finalizer, label};
use crate::contract;
use crate::object::Object;
use crate::runtime::{Controller, Outcome, Pass, Result};

pub(super) struct Machines<K>(pub(super) Context, pub(super) PhantomData<K>);

impl<K: InfraMachine> Controller for Machines<K> {
    type Object = K;
    const NAME: &'static str = K::CONTROLLER;
    const FINALIZER: Option<&'static str> = Some(finalizer::INFRA_MACHINE);

    async fn reconcile(&self, object: &mut K, pass: &Pass) -> Result<Outcome> {
        let context = &self.0;
        let parents = Parents::read(pass, object).await?;
        if object.is_deleting() {
            match deletion::hold(pass, object, &parents).await? {
                Some(why) => object.status_mut().conditions.set(why),
                None => return deletion::remove(context, object, pass, &parents).await,
            }
        }
        let Some(machine) = &parents.machine else { return Ok(Outcome::Idle) };
        copy_metadata(object, machine);

        let backend = context.backends.get(object.backend());
        let spec = parents.spec(object);
        // A PUT drops the provider ID, and a move the status. Each comes back from the other, even if Docker is down.
        let has_a_mark = object.provider_id().is_some() || object.status().initialization.provisioned == Some(true);
        if let Some(spec) = spec.as_ref().filter(|_| has_a_mark) {
            apply::record_provisioned(backend, object, spec);
            fault::keep(backend, pass, object, spec).await?;
        }
        let seen = observe::observe(backend, pass, &parents, object, spec.as_ref()).await?;
        let step = plan::plan(&seen);
        Executor { context, backend, pass, parents: &parents, seen: &seen }.apply(object, spec.as_ref(), step).await?;
        Ok(Outcome::Idle)
    }

    fn is_routine(_: &K, after: &K) -> bool {
        after.provider_id().is_none()
    }
}

/// Gives the infrastructure machine what must be known of its Machine when that is gone, or is not read.
fn copy_metadata(object: &mut impl InfraMachine, machine: &Machine) {
    object.set_label(label::CLUSTER_NAME, &machine.spec.cluster_name);
    if let Some(value) = machine.label(label::CONTROL_PLANE) {
        object.set_label(label::CONTROL_PLANE, value);
    }
    let is_balanced = contract::is_control_plane(machine) && object.backend().capabilities().configures_balancer;
    if is_balanced && machine.is_deleting() {
        object.set_annotation(WEIGHT, NO_WEIGHT);
    } else {
        object.remove_annotation(WEIGHT);
    }
    Order::drop_if_fulfilled(object, machine);
}
