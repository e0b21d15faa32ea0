//! What a DockerMachinePool and a DevMachinePool have in common.

use crate::api::condition::Conditions;
use crate::api::infrastructure::*;
use crate::backend::BackendName;
use crate::controllers::infrastructure::kinds::InfraMachine;
use crate::object::Kind;

/// The fields that the controller writes.
pub(in super::super) struct Report<'a> {
    pub(super) provider_id: &'a mut Option<String>,
    pub(super) provider_ids: &'a mut Vec<String>,
    pub(super) conditions: &'a mut Conditions,
    pub(super) ready: &'a mut Option<bool>,
    pub(super) replicas: &'a mut Option<i32>,
    pub(super) machine_kind: &'a mut Option<String>,
}

macro_rules! report_of {
    ($pool:expr) => {
        Report {
            provider_id: &mut $pool.spec.provider_id,
            provider_ids: &mut $pool.spec.provider_id_list,
            conditions: &mut $pool.status.conditions,
            ready: &mut $pool.status.ready,
            replicas: &mut $pool.status.replicas,
            machine_kind: &mut $pool.status.infrastructure_machine_kind,
        }
    };
}

pub(in super::super) trait InfraPool: Kind {
    type Machine: InfraMachine;
    const CONTROLLER: &'static str;
    /// Begins the pool's own provider ID, and the label of its containers.
    const SCHEME: &'static str;
    /// The backends that its machines can name.
    const BACKENDS: &'static [BackendName];

    fn container(&self) -> PoolContainer;
    fn container_of(machine: &Self::Machine) -> PoolContainer;
    fn new_machine(container: PoolContainer, backend: BackendName) -> Self::Machine;
    fn report(&mut self) -> Report<'_>;
}

impl InfraPool for DockerMachinePool {
    type Machine = DockerMachine;
    const CONTROLLER: &'static str = "dockermachinepool";
    const SCHEME: &'static str = "docker";
    const BACKENDS: &'static [BackendName] = &[BackendName::Docker];

    fn container(&self) -> PoolContainer {
        self.spec.template.clone()
    }

    fn container_of(machine: &DockerMachine) -> PoolContainer {
        let DockerMachineSpec { custom_image, pre_load_images, extra_mounts, .. } = machine.spec.clone();
        PoolContainer { custom_image, pre_load_images, extra_mounts }
    }

    fn new_machine(container: PoolContainer, _: BackendName) -> DockerMachine {
        let PoolContainer { custom_image, pre_load_images, extra_mounts } = container;
        let spec = DockerMachineSpec { custom_image, pre_load_images, extra_mounts, ..Default::default() };
        DockerMachine { spec, ..Default::default() }
    }

    fn report(&mut self) -> Report<'_> {
        report_of!(self)
    }
}

impl InfraPool for DevMachinePool {
    type Machine = DevMachine;
    const CONTROLLER: &'static str = "devmachinepool";
    const SCHEME: &'static str = "dev";
    const BACKENDS: &'static [BackendName] = &[BackendName::Docker, BackendName::InMemory];

    fn container(&self) -> PoolContainer {
        self.spec.backend.docker.clone().unwrap_or_default()
    }

    fn container_of(machine: &DevMachine) -> PoolContainer {
        let DockerMachineBackendSpec { custom_image, pre_load_images, extra_mounts, .. } =
            machine.spec.backend.docker.clone().unwrap_or_default();
        PoolContainer { custom_image, pre_load_images, extra_mounts }
    }

    /// A simulated machine carries the container's settings too, so that a change to them replaces it.
    fn new_machine(container: PoolContainer, backend: BackendName) -> DevMachine {
        let PoolContainer { custom_image, pre_load_images, extra_mounts } = container;
        let docker = DockerMachineBackendSpec { custom_image, pre_load_images, extra_mounts, bootstrap_timeout: None };
        let in_memory = (backend == BackendName::InMemory).then(Default::default);
        let backend = DevMachineBackendSpec { docker: Some(docker), in_memory };
        DevMachine { spec: DevMachineSpec { backend, provider_id: None }, ..Default::default() }
    }

    fn report(&mut self) -> Report<'_> {
        report_of!(self)
    }
}
