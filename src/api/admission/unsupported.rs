//! What the schemas accept, but no controller honours.

use super::Field;
use crate::api::bootstrap::{Format, IgnitionSpec, KubeadmConfigSpec};
use crate::api::core::ClusterSpec;

pub(super) fn cluster(spec: &ClusterSpec, at: &Field<'_>) {
    at.field("topology").require(
        spec.topology.is_none(),
        "capdock does not support ClusterClass yet; set infrastructureRef and controlPlaneRef instead",
    );
}

pub(super) fn kubeadm(spec: &KubeadmConfigSpec, at: &Field<'_>) {
    const IGNITION: &str = "capdock does not support Ignition yet; use the format cloud-config";
    at.field("format").require(spec.format != Some(Format::Ignition), IGNITION);
    at.field("ignition").require(spec.ignition == IgnitionSpec::default(), IGNITION);
}
