//! What a `Docker*` kind and its `Dev*` twin have in common.

use crate::api::common::{ApiEndpoint, FailureDomain};
use crate::api::infrastructure::*;
use crate::object::Kind;

/// A choice of backend, with that backend's settings.
#[derive(Clone, Debug)]
pub(super) enum On<D, M = ()> {
    Docker(D),
    InMemory(M),
}

impl<D, M> On<D, M> {
    pub(super) fn is_docker(&self) -> bool {
        matches!(self, Self::Docker(_))
    }
}

pub(super) type MachineSettings = On<DockerMachineBackendSpec, InMemoryMachineBackendSpec>;

pub(super) trait InfraCluster: Kind {
    const CONTROLLER: &'static str;
    const IDENTITY_CONTROLLER: &'static str;
    const POD_NETWORK_CONTROLLER: &'static str;
    const REGISTRY_CONTROLLER: &'static str;

    fn settings(&self) -> On<DockerLoadBalancer>;
    fn failure_domains(&self) -> &[FailureDomain];
    fn endpoint(&self) -> &ApiEndpoint;
    fn endpoint_mut(&mut self) -> &mut ApiEndpoint;
    fn status(&self) -> &InfraClusterStatus;
    fn status_mut(&mut self) -> &mut InfraClusterStatus;
}

impl InfraCluster for DockerCluster {
    const CONTROLLER: &'static str = "dockercluster";
    const IDENTITY_CONTROLLER: &'static str = "dockercluster-identity";
    const POD_NETWORK_CONTROLLER: &'static str = "dockercluster-pod-network";
    const REGISTRY_CONTROLLER: &'static str = "dockercluster-registry";

    fn settings(&self) -> On<DockerLoadBalancer> {
        On::Docker(self.spec.load_balancer.clone())
    }

    fn failure_domains(&self) -> &[FailureDomain] {
        &self.spec.failure_domains
    }

    fn endpoint(&self) -> &ApiEndpoint {
        &self.spec.control_plane_endpoint
    }

    fn endpoint_mut(&mut self) -> &mut ApiEndpoint {
        &mut self.spec.control_plane_endpoint
    }

    fn status(&self) -> &InfraClusterStatus {
        &self.status
    }

    fn status_mut(&mut self) -> &mut InfraClusterStatus {
        &mut self.status
    }
}

impl InfraCluster for DevCluster {
    const CONTROLLER: &'static str = "devcluster";
    const IDENTITY_CONTROLLER: &'static str = "devcluster-identity";
    const POD_NETWORK_CONTROLLER: &'static str = "devcluster-pod-network";
    const REGISTRY_CONTROLLER: &'static str = "devcluster-registry";

    fn settings(&self) -> On<DockerLoadBalancer> {
        match (&self.spec.backend.in_memory, &self.spec.backend.docker) {
            (Some(_), _) => On::InMemory(()),
            (None, docker) => On::Docker(docker.clone().unwrap_or_default().load_balancer),
        }
    }

    fn failure_domains(&self) -> &[FailureDomain] {
        self.spec.backend.docker.as_ref().map_or(&[], |docker| &docker.failure_domains)
    }

    fn endpoint(&self) -> &ApiEndpoint {
        &self.spec.control_plane_endpoint
    }

    fn endpoint_mut(&mut self) -> &mut ApiEndpoint {
        &mut self.spec.control_plane_endpoint
    }

    fn status(&self) -> &InfraClusterStatus {
        &self.status
    }

    fn status_mut(&mut self) -> &mut InfraClusterStatus {
        &mut self.status
    }
}

pub(super) trait InfraMachine: Kind {
    const CONTROLLER: &'static str;

    fn settings(&self) -> MachineSettings;
    fn provider_id(&self) -> Option<&str>;
    fn set_provider_id(&mut self, provider_id: String);
    fn status(&self) -> &InfraMachineStatus;
    fn status_mut(&mut self) -> &mut InfraMachineStatus;
}

impl InfraMachine for DockerMachine {
    const CONTROLLER: &'static str = "dockermachine";

    fn settings(&self) -> MachineSettings {
        let DockerMachineSpec { provider_id: _, custom_image, pre_load_images, extra_mounts, bootstrap_timeout } =
            self.spec.clone();
        On::Docker(DockerMachineBackendSpec { custom_image, pre_load_images, extra_mounts, bootstrap_timeout })
    }

    fn provider_id(&self) -> Option<&str> {
        self.spec.provider_id.as_deref()
    }

    fn set_provider_id(&mut self, provider_id: String) {
        self.spec.provider_id = Some(provider_id);
    }

    fn status(&self) -> &InfraMachineStatus {
        &self.status
    }

    fn status_mut(&mut self) -> &mut InfraMachineStatus {
        &mut self.status
    }
}

impl InfraMachine for DevMachine {
    const CONTROLLER: &'static str = "devmachine";

    fn settings(&self) -> MachineSettings {
        match self.spec.backend.clone() {
            DevMachineBackendSpec { in_memory: Some(timings), .. } => On::InMemory(timings),
            DevMachineBackendSpec { docker, .. } => On::Docker(docker.unwrap_or_default()),
        }
    }

    fn provider_id(&self) -> Option<&str> {
        self.spec.provider_id.as_deref()
    }

    fn set_provider_id(&mut self, provider_id: String) {
        self.spec.provider_id = Some(provider_id);
    }

    fn status(&self) -> &InfraMachineStatus {
        &self.status
    }

    fn status_mut(&mut self) -> &mut InfraMachineStatus {
        &mut self.status
    }
}

pub(super) trait InfraMachineTemplate: Kind {
    const CONTROLLER: &'static str;

    fn backend(&self) -> On<()>;
    fn status_mut(&mut self) -> &mut InfraMachineTemplateStatus;
}

impl InfraMachineTemplate for DockerMachineTemplate {
    const CONTROLLER: &'static str = "dockermachinetemplate";

    fn backend(&self) -> On<()> {
        On::Docker(())
    }

    fn status_mut(&mut self) -> &mut InfraMachineTemplateStatus {
        &mut self.status
    }
}

impl InfraMachineTemplate for DevMachineTemplate {
    const CONTROLLER: &'static str = "devmachinetemplate";

    fn backend(&self) -> On<()> {
        if self.spec.template.spec.backend.in_memory.is_some() { On::InMemory(()) } else { On::Docker(()) }
    }

    fn status_mut(&mut self) -> &mut InfraMachineTemplateStatus {
        &mut self.status
    }
}
