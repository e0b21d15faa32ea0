//! DockerMachine and DevMachine.
//!
//! The provider ID divides a machine's life. Before it is stored the backend may create and replace what it likes,
//! and runs no bootstrap. Afterwards it bootstraps once, and creates nothing.

mod certificates;
mod deletion;
mod node;
mod observe;
mod status;

use std::marker::PhantomData;

use self::certificates::Policy;
use self::observe::{Family, Wait};
use super::kinds::{InfraMachine, On};
use super::members::{self, NO_WEIGHT, WEIGHT};
use super::pool::order::Order;
use super::{Context, ask, node_options};
use crate::api::condition::types;
use crate::api::keys::{finalizer, label};
use crate::api::power::Power;
use crate::backend::{Backend, Bootstrap, Host, MachineSpec, MachineState, Role};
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
        let family = Family::read(pass, object).await?;
        if object.is_deleting() {
            match deletion::hold(pass, object, &family).await? {
                Some(why) => object.status_mut().conditions.set(why),
                None => return deletion::remove(context, object, pass, &family).await,
            }
        }
        match object.settings() {
            On::Docker(settings) => {
                Reconciliation { context, pass, family, backend: &*context.docker, settings }.run(object).await?
            }
            On::InMemory(settings) => {
                Reconciliation { context, pass, family, backend: &*context.memory, settings }.run(object).await?
            }
        }
        Ok(Outcome::Idle)
    }

    fn is_routine(_: &K, after: &K) -> bool {
        after.provider_id().is_none()
    }
}

/// One pass over a machine that is to stay, for now.
struct Reconciliation<'a, B: Backend> {
    context: &'a Context,
    pass: &'a Pass,
    family: Family,
    backend: &'a B,
    settings: B::MachineSettings,
}

impl<B: Backend> Reconciliation<'_, B> {
    async fn run(&self, object: &mut impl InfraMachine) -> Result<()> {
        let Some(machine) = &self.family.machine else { return Ok(()) };
        let role = observe::role(machine);
        object.set_label(label::CLUSTER_NAME, &machine.spec.cluster_name);
        // The role must be known when the Machine no longer is.
        if let Some(value) = machine.label(label::CONTROL_PLANE) {
            object.set_label(label::CONTROL_PLANE, value);
        }
        if role == Role::ControlPlane && object.settings().is_docker() && machine.is_deleting() {
            object.set_annotation(WEIGHT, NO_WEIGHT);
        } else {
            object.remove_annotation(WEIGHT);
        }
        Order::drop_if_fulfilled(object, machine);

        let spec = self.family.spec(object);
        if let Some(spec) = spec.as_ref().filter(|_| object.status().initialization.provisioned == Some(true))
            && object.provider_id().is_none()
        {
            // A PUT has dropped it. Without it, a machine that is lost would be made and bootstrapped again.
            object.set_provider_id(B::provider_id(spec));
        }
        if object.provider_id().is_some() {
            let Some(spec) = spec else { return Ok(()) };
            return self.follow(object, &spec).await;
        }
        match (self.family.wait(object), spec) {
            (None, Some(spec)) => self.provision(object, spec).await,
            (wait, spec) => {
                if let (Some(Wait::ControlPlane | Wait::BootstrapData), Some(spec)) = (&wait, spec) {
                    self.prepare(object, spec).await?;
                }
                status::wait(object.status_mut(), B::steps(role), &wait.unwrap_or(Wait::Infrastructure));
                Ok(())
            }
        }
    }

    /// Boots a container ahead of its bootstrap data. Nothing shows of it, so the machine reads as upstream's would.
    async fn prepare(&self, object: &mut impl InfraMachine, mut spec: MachineSpec) -> Result<()> {
        if object.settings().is_docker() && !self.would_hinder(&spec).await? && self.may_create(object, &spec).await? {
            self.add_node_options(object, &mut spec).await?;
            ask(self.pass, "create the machine", self.backend.prepare_machine(self.pass, &spec, &self.settings))
                .await?;
        }
        Ok(())
    }

    /// Everything waits for the control plane's boot, and `kubeadm init` leaves time enough for a worker's.
    async fn would_hinder(&self, spec: &MachineSpec) -> Result<bool> {
        if spec.role == Role::ControlPlane {
            return Ok(false);
        }
        let control_plane = self.pass.ignoring_status().only([contract::CONTROL_PLANE]);
        Ok(members::infra_machines(&control_plane, &spec.id.cluster).await?.iter().any(|other| !other.has_booted))
    }

    async fn add_node_options(&self, object: &mut impl InfraMachine, spec: &mut MachineSpec) -> Result<()> {
        let Some(cluster) = &self.family.cluster else { return Ok(()) };
        spec.node_options = node_options::read(self.pass, cluster).await.inspect_err(|error| {
            status::wait(object.status_mut(), B::steps(spec.role), &Wait::Error(error.to_string()));
        })?;
        Ok(())
    }

    async fn may_create(&self, object: &mut impl InfraMachine, spec: &MachineSpec) -> Result<bool> {
        // Deletion finds the container by the label, so that is stored first.
        self.pass.save(object).await?;
        // A stale read could miss the provider ID too, and replace a container that has been bootstrapped.
        contract::may_grow(self.pass, object, &spec.id.cluster).await
    }

    async fn provision(&self, object: &mut impl InfraMachine, mut spec: MachineSpec) -> Result<()> {
        let (pass, steps) = (self.pass, B::steps(spec.role));
        if !self.may_create(object, &spec).await? {
            return Ok(());
        }
        if let Some(cluster) = self.family.cluster.as_ref().filter(|_| object.settings().is_docker()) {
            let Some(images) = observe::addon_images(self.context, pass, cluster).await? else { return Ok(()) };
            spec.addon_images = images;
            self.add_node_options(object, &mut spec).await?;
        }

        let provision = self.backend.provision_machine(pass, &spec, &self.settings);
        let state = ask(pass, "create the machine", provision).await.inspect_err(|error| {
            status::wait(object.status_mut(), steps, &Wait::Error(error.to_string()));
        })?;
        let looked_lost = object.status().conditions.is_false(types::CONTAINER_PROVISIONED);
        self.report(object, &spec, &state);
        if state.host == Host::Up {
            // The spec is written before the status, and an ID beside a false condition means a lost container.
            if looked_lost {
                pass.save(object).await?;
            }
            object.set_provider_id(B::provider_id(&spec));
            object.status_mut().initialization.provisioned = Some(true);
        }
        Ok(())
    }

    async fn follow(&self, object: &mut impl InfraMachine, spec: &MachineSpec) -> Result<()> {
        let (pass, backend) = (self.pass, self.backend);
        object.status_mut().initialization.provisioned = Some(true);
        let mut state = ask(pass, "look at the machine", backend.observe_machine(pass, spec, &self.settings)).await?;

        let is_due = state.host == Host::Up && state.bootstrap == Bootstrap::NotStarted;
        if is_due
            && !object.is_deleting()
            && let Some(data) = self.family.bootstrap_data(pass).await?
        {
            let certificate_days = Policy::read(pass, &self.family, spec.role).await?.days();
            let spec = &MachineSpec { certificate_days, ..spec.clone() };
            state =
                ask(pass, "start the bootstrap", backend.bootstrap_machine(pass, spec, &self.settings, &data)).await?;
        }
        let power = self.family.cluster.as_ref().map_or(Power::On, |cluster| Power::of(&cluster.metadata));
        if power == Power::Stopped && !object.settings().is_docker() {
            // A simulated machine has nothing to stop but its cluster's API.
            state.host = Host::Lost("the machine is stopped".to_owned());
        }
        self.report(object, spec, &state);
        if power != Power::On && matches!(state.host, Host::Lost(_)) && !state.is_gone {
            status::stopped(object.status_mut(), B::steps(spec.role));
        }

        if state.host != Host::Up || state.bootstrap != Bootstrap::Completed {
            return Ok(());
        }

        // An in-memory machine registers its Node complete.
        let mut initialised = Ok(());
        if object.settings().is_docker() {
            // Others wait for this verdict, and should not wait for the workload cluster too.
            pass.save(object).await?;
            initialised = node::initialise(self.context, pass, &self.family, &B::provider_id(spec), &state).await;
        }
        // Whatever came of that: the cluster may fail to answer because of them.
        if power != Power::Stopped {
            let conditions = &mut object.status_mut().conditions;
            certificates::keep(backend, pass, &self.family, spec, conditions).await?;
            status::summarise(conditions, B::steps(spec.role));
        }
        initialised
    }

    fn report(&self, object: &mut impl InfraMachine, spec: &MachineSpec, state: &MachineState) {
        let has_node = self.family.machine.as_ref().is_some_and(|machine| machine.node_name().is_some());
        let status = object.status_mut();
        status.failure_domain.clone_from(&spec.failure_domain);
        status::report(status, B::steps(spec.role), state, has_node);
    }
}
