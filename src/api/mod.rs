//! The kinds as Rust types, with their schemas, defaults and rules. No I/O.

#[macro_use]
mod schema;

pub(crate) mod addons;
pub(crate) mod admission;
pub(crate) mod bootstrap;
pub(crate) mod common;
pub(crate) mod condition;
pub(crate) mod control_plane;
pub(crate) mod conversion;
pub(crate) mod core;
pub(crate) mod countdown;
mod deprecated_status;
pub(crate) mod extension;
pub(crate) mod fault;
pub(crate) mod feature;
pub(crate) mod host;
pub(crate) mod identity;
pub(crate) mod infrastructure;
pub(crate) mod init_record;
pub(crate) mod ipam;
pub(crate) mod keys;
pub(crate) mod loaded_images;
pub(crate) mod naming;
pub(crate) mod node_setup;
pub(crate) mod node_size;
pub(crate) mod power;
pub(crate) mod provider;
pub(crate) mod record;
pub(crate) mod registry_mirror;
pub(crate) mod selector;
pub(crate) mod v1beta1_status;
pub(crate) mod variables;
pub(crate) mod version;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;

use self::admission::{Admit, FieldError, Lookup, Related, Write};
use self::schema::Kind;
pub(crate) use self::schema::VERSION;
pub(crate) use crate::render::duration;

/// Every kind that capdock serves.
pub(crate) const KINDS: &[Served] = &[
    Served::of::<core::Cluster>(),
    Served::of::<core::ClusterClass>(),
    Served::of::<core::Machine>(),
    Served::of::<core::MachineSet>(),
    Served::of::<core::MachineDeployment>(),
    Served::of::<core::MachinePool>(),
    Served::of::<core::MachineDrainRule>(),
    Served::of::<core::MachineHealthCheck>(),
    Served::of::<bootstrap::KubeadmConfig>(),
    Served::of::<bootstrap::KubeadmConfigTemplate>(),
    Served::of::<control_plane::KubeadmControlPlane>(),
    Served::of::<control_plane::KubeadmControlPlaneTemplate>(),
    Served::of::<infrastructure::DockerCluster>(),
    Served::of::<infrastructure::DockerClusterTemplate>(),
    Served::of::<infrastructure::DockerMachine>(),
    Served::of::<infrastructure::DockerMachineTemplate>(),
    Served::of::<infrastructure::DockerMachinePool>(),
    Served::of::<infrastructure::DockerMachinePoolTemplate>(),
    Served::of::<infrastructure::DevCluster>(),
    Served::of::<infrastructure::DevClusterTemplate>(),
    Served::of::<infrastructure::DevMachine>(),
    Served::of::<infrastructure::DevMachineTemplate>(),
    Served::of::<infrastructure::DevMachinePool>(),
    Served::of::<infrastructure::DevMachinePoolTemplate>(),
    Served::of::<addons::ClusterResourceSet>(),
    Served::of::<addons::ClusterResourceSetBinding>(),
    Served::of::<ipam::IPAddressClaim>(),
    Served::of::<ipam::IPAddress>(),
    Served::of::<extension::ExtensionConfig>(),
];

/// A kind, for code that treats all of them alike.
pub(crate) struct Served {
    pub(crate) group: &'static str,
    pub(crate) version: &'static str,
    pub(crate) plural: &'static str,
    crd: fn() -> CustomResourceDefinition,
    /// The other objects that the next three need.
    pub(crate) lookups: fn(&Write<'_>) -> Vec<Lookup>,
    /// The written object with its defaults.
    pub(crate) defaulted: fn(&Write<'_>, &Related) -> Value,
    /// What is wrong with a write that the schema has accepted.
    pub(crate) refusals: fn(&Write<'_>, &Related) -> Vec<FieldError>,
    /// What the writer should know about a write that is accepted.
    pub(crate) warning: fn(&Write<'_>, &Related) -> Option<String>,
}

impl Served {
    const fn of<K: Kind + Admit>() -> Self {
        Self {
            group: K::GROUP,
            version: K::VERSION,
            plural: K::URL_PATH_SEGMENT,
            crd: K::crd,
            lookups: K::lookups,
            defaulted: admission::defaulted::<K>,
            refusals: admission::refusals::<K>,
            warning: K::warning,
        }
    }
}

pub(crate) fn crds() -> Vec<CustomResourceDefinition> {
    KINDS.iter().map(|kind| conversion::with_older_versions((kind.crd)())).collect()
}

/// The same with only the stored version, as the older ones would be served unconverted where no daemon runs.
pub(crate) fn crds_without_webhook() -> Vec<CustomResourceDefinition> {
    let mut crds = crds();
    crds.iter_mut().for_each(|crd| crd.spec.versions.retain(|version| version.storage));
    crds
}

#[cfg(test)]
mod tests;
