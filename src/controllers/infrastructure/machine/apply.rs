//! Carrying out a machine's next step. The order of the writes here is what makes a crash harmless.

use super::certificates::{self, Policy};
use super::observe::{self, Parents};
use super::plan::{self, Observed, Step, Wait};
use super::{node, status};
use crate::api::condition::types;
use crate::api::node_size::NodeSize;
use crate::backend::{self, Backend, Host, MachineSpec, MachineState, NodeOptions};
use crate::contract;
use crate::controllers::infrastructure::kinds::InfraMachine;
use crate::controllers::infrastructure::{Context, ask, node_options};
use crate::object::Object;
use crate::runtime::{Error, Pass, Result};

pub(super) struct Executor<'a> {
    pub(super) context: &'a Context,
    pub(super) backend: &'a dyn Backend,
    pub(super) pass: &'a Pass,
    pub(super) parents: &'a Parents,
    pub(super) seen: &'a Observed,
}

/// Sets both marks of a machine that must never be made again.
pub(super) fn record_provisioned(backend: &dyn Backend, object: &mut impl InfraMachine, spec: &MachineSpec) {
    if object.provider_id().is_none() {
        object.set_provider_id(backend.provider_id(spec));
    }
    object.status_mut().initialization.provisioned = Some(true);
}

/// A pool's machine has no template, and gets the annotations through its Machine.
fn size_of(object: &impl InfraMachine, parents: &Parents) -> Result<NodeSize> {
    NodeSize::asked(|key| object.annotation(key).or_else(|| parents.machine.as_ref()?.annotation(key)))
        .map_err(Error::other)
}

impl Executor<'_> {
    /// A machine whose `spec` is not known yet can only wait.
    pub(super) async fn apply(
        &self,
        object: &mut impl InfraMachine,
        spec: Option<&MachineSpec>,
        step: Step,
    ) -> Result<()> {
        match (step, spec) {
            (Step::Wait(wait), _) => self.report_wait(object, &wait),
            (Step::Idle, _) | (_, None) => {}
            (Step::BootAhead(wait), Some(spec)) => {
                self.boot(object, spec).await?;
                self.report_wait(object, &wait);
            }
            (Step::Provision, Some(spec)) => self.provision(object, spec).await?,
            (Step::Bootstrap(state), Some(spec)) => {
                let state = self.bootstrap(spec).await?.unwrap_or(state);
                self.keep(object, spec, &state).await?;
            }
            (Step::Keep(state), Some(spec)) => self.keep(object, spec, &state).await?,
        }
        Ok(())
    }

    async fn boot(&self, object: &mut impl InfraMachine, spec: &MachineSpec) -> Result<()> {
        if self.may_create(object, spec).await? {
            let options = self
                .node_options(size_of(object, self.parents), Vec::new())
                .await
                .inspect_err(|error| self.report_error(object, error))?;
            ask(self.pass, "create the machine", self.backend.boot_machine(self.pass, spec, &options)).await?;
        }
        Ok(())
    }

    async fn provision(&self, object: &mut impl InfraMachine, spec: &MachineSpec) -> Result<()> {
        if !self.may_create(object, spec).await? {
            return Ok(());
        }
        let Some(addon_images) = self.addon_images().await? else { return Ok(()) };
        let size = size_of(object, self.parents);
        let provisioning = async {
            let options = self.node_options(size, addon_images).await?;
            ask(self.pass, "create the machine", self.backend.provision_machine(self.pass, spec, &options)).await
        };
        let state = provisioning.await.inspect_err(|error| self.report_error(object, error))?;

        let looked_lost = object.status().conditions.is_false(types::CONTAINER_PROVISIONED);
        self.report(object, spec, &state);
        if state.host == Host::Up {
            // The spec is written before the status, and an ID beside a false condition means a lost container.
            if looked_lost {
                self.pass.save(object).await?;
            }
            record_provisioned(self.backend, object, spec);
        }
        Ok(())
    }

    async fn may_create(&self, object: &mut impl InfraMachine, spec: &MachineSpec) -> Result<bool> {
        // Deletion finds the container by the cluster's label, so that is stored first.
        self.pass.save(object).await?;
        // A stale read could miss the provider ID too, and replace a container that has been bootstrapped.
        contract::may_grow(self.pass, object, &spec.id.cluster).await
    }

    /// `None` while it is not yet known whether the cluster answers.
    async fn addon_images(&self) -> Result<Option<Vec<String>>> {
        match self.parents.cluster.as_ref().filter(|_| self.seen.capabilities.runs_pods) {
            Some(cluster) => observe::addon_images(self.context, self.pass, cluster).await,
            None => Ok(Some(Vec::new())),
        }
    }

    async fn node_options(&self, size: Result<NodeSize>, addon_images: Vec<String>) -> Result<NodeOptions> {
        let size = size?;
        match self.parents.cluster.as_ref().filter(|_| self.seen.capabilities.runs_pods) {
            Some(cluster) => {
                let options = node_options::read(self.pass, cluster, addon_images).await?;
                Ok(NodeOptions { size: size.or(options.size), ..options })
            }
            None if size.is_unset() => Ok(NodeOptions::default()),
            None => Err(Error::other("only a container can have a size. Remove capdock/cpus and capdock/memory")),
        }
    }

    /// `None` while there is no bootstrap data.
    async fn bootstrap(&self, spec: &MachineSpec) -> Result<Option<MachineState>> {
        let Some(data) = self.parents.bootstrap_data(self.pass).await? else { return Ok(None) };
        let days = Policy::read(self.pass, self.parents, spec.role).await?.days();
        let starting = self.backend.bootstrap_machine(self.pass, spec, &data, days);
        ask(self.pass, "start the bootstrap", starting).await.map(Some)
    }

    async fn keep(&self, object: &mut impl InfraMachine, spec: &MachineSpec, state: &MachineState) -> Result<()> {
        let upkeep = plan::upkeep(self.seen, state);
        self.report(object, spec, state);
        if upkeep.report_stop {
            status::stopped(object.status_mut(), self.steps());
        }
        let mut initialised = Ok(());
        if upkeep.initialise_node {
            // Others wait to hear that the bootstrap has completed, and should not wait for the workload cluster too.
            self.pass.save(object).await?;
            // That of a copy names the container that was saved.
            let provider_id = object.provider_id().map_or_else(|| self.backend.provider_id(spec), str::to_owned);
            initialised = node::initialise(self.context, self.pass, self.parents, &provider_id, state).await;
        }
        // This follows even an error, since expired certificates may be why the cluster does not answer.
        if upkeep.keep_certificates {
            let conditions = &mut object.status_mut().conditions;
            certificates::keep(self.backend, self.pass, self.parents, spec, conditions).await?;
            status::summarise(conditions, self.steps());
        }
        initialised
    }

    fn report(&self, object: &mut impl InfraMachine, spec: &MachineSpec, state: &MachineState) {
        let has_node = self.parents.machine.as_ref().is_some_and(|machine| machine.node_name().is_some());
        let status = object.status_mut();
        status.failure_domain.clone_from(&spec.failure_domain);
        status::report(status, self.steps(), state, has_node);
    }

    fn report_wait(&self, object: &mut impl InfraMachine, wait: &Wait) {
        status::wait(object.status_mut(), self.steps(), wait);
    }

    fn report_error(&self, object: &mut impl InfraMachine, error: &Error) {
        self.report_wait(object, &Wait::Error(error.to_string()));
    }

    fn steps(&self) -> &'static [backend::Step] {
        self.backend.steps(self.seen.role)
    }
}
