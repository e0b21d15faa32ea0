//! What a `Docker*` kind and its `Dev*` twin have in common.

use crate::api::common::{ApiEndpoint, FailureDomain};
use crate::api::infrastructure::*;
use crate::backend::BackendName;
use crate::object::Kind;

/// A `Dev*` object is simulated if it has these settings, whatever else it has.
fn chosen<T>(in_memory: &Option<T>) -> BackendName {
    if in_memory.is_some() { BackendName::InMemory } else { BackendName::Docker }
}

pub(super) trait InfraCluster: Kind {
    const CONTROLLER: &'static str;
    const IDENTITY_CONTROLLER: &'static str;
    const POD_NETWORK_CONTROLLER: &'static str;
    const REGISTRY_CONTROLLER: &'static str;
    const SERVICE_CONTROLLER: &'static str;
    const SINGLE_NODE_CONTROLLER: &'static str;
    const STORAGE_CONTROLLER: &'static str;
    const HOST_CONTROLLER: &'static str;

    fn backend(&self) -> BackendName;
    fn load_balancer(&self) -> DockerLoadBalancer;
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
    const SERVICE_CONTROLLER: &'static str = "dockercluster-services";
    const SINGLE_NODE_CONTROLLER: &'static str = "dockercluster-single-node";
    const STORAGE_CONTROLLER: &'static str = "dockercluster-storage";
    const HOST_CONTROLLER: &'static str = "dockercluster-host";

    fn backend(&self) -> BackendName {
        BackendName::Docker
    }

    fn load_balancer(&self) -> DockerLoadBalancer {
        self.spec.load_balancer.clone()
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
    const SERVICE_CONTROLLER: &'static str = "devcluster-services";
    const SINGLE_NODE_CONTROLLER: &'static str = "devcluster-single-node";
    const STORAGE_CONTROLLER: &'static str = "devcluster-storage";
    const HOST_CONTROLLER: &'static str = "devcluster-host";

    fn backend(&self) -> BackendName {
        chosen(&self.spec.backend.in_memory)
    }

    fn load_balancer(&self) -> DockerLoadBalancer {
        self.spec.backend.docker.clone().unwrap_or_default().load_balancer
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

    fn backend(&self) -> BackendName;
    fn settings(&self) -> DevMachineBackendSpec;
    fn provider_id(&self) -> Option<&str>;
    fn set_provider_id(&mut self, provider_id: String);
    fn status(&self) -> &InfraMachineStatus;
    fn status_mut(&mut self) -> &mut InfraMachineStatus;
}

impl InfraMachine for DockerMachine {
    const CONTROLLER: &'static str = "dockermachine";

    fn backend(&self) -> BackendName {
        BackendName::Docker
    }

    fn settings(&self) -> DevMachineBackendSpec {
        let DockerMachineSpec { provider_id: _, custom_image, pre_load_images, extra_mounts, bootstrap_timeout } =
            self.spec.clone();
        let docker = DockerMachineBackendSpec { custom_image, pre_load_images, extra_mounts, bootstrap_timeout };
        DevMachineBackendSpec { docker: Some(docker), in_memory: None }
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

    fn backend(&self) -> BackendName {
        chosen(&self.spec.backend.in_memory)
    }

    fn settings(&self) -> DevMachineBackendSpec {
        self.spec.backend.clone()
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

    fn backend(&self) -> BackendName;
    fn status_mut(&mut self) -> &mut InfraMachineTemplateStatus;
}

impl InfraMachineTemplate for DockerMachineTemplate {
    const CONTROLLER: &'static str = "dockermachinetemplate";

    fn backend(&self) -> BackendName {
        BackendName::Docker
    }

    fn status_mut(&mut self) -> &mut InfraMachineTemplateStatus {
        &mut self.status
    }
}

impl InfraMachineTemplate for DevMachineTemplate {
    const CONTROLLER: &'static str = "devmachinetemplate";

    fn backend(&self) -> BackendName {
        chosen(&self.spec.template.spec.backend.in_memory)
    }

    fn status_mut(&mut self) -> &mut InfraMachineTemplateStatus {
        &mut self.status
    }
}
