//! The kinds as Rust types, with their schemas, defaults and rules. No I/O.

#[macro_use]
mod schema;

pub(crate) mod bootstrap;
pub(crate) mod common;
pub(crate) mod condition;
pub(crate) mod control_plane;
pub(crate) mod core;
mod deprecated;
pub(crate) mod duration;
pub(crate) mod infrastructure;
pub(crate) mod init_record;
pub(crate) mod keys;
pub(crate) mod selector;
pub(crate) mod version;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use self::schema::Kind;

/// The definition of every kind that capdock serves.
pub(crate) fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        core::Cluster::crd(),
        core::Machine::crd(),
        core::MachineSet::crd(),
        core::MachineDeployment::crd(),
        core::MachineDrainRule::crd(),
        core::MachineHealthCheck::crd(),
        bootstrap::KubeadmConfig::crd(),
        bootstrap::KubeadmConfigTemplate::crd(),
        control_plane::KubeadmControlPlane::crd(),
        control_plane::KubeadmControlPlaneTemplate::crd(),
        infrastructure::DockerCluster::crd(),
        infrastructure::DockerClusterTemplate::crd(),
        infrastructure::DockerMachine::crd(),
        infrastructure::DockerMachineTemplate::crd(),
        infrastructure::DevCluster::crd(),
        infrastructure::DevClusterTemplate::crd(),
        infrastructure::DevMachine::crd(),
        infrastructure::DevMachineTemplate::crd(),
    ]
}
