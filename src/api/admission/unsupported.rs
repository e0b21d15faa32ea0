//! What the schemas accept, but no controller honours.

use ipnet::Ipv6Net;

use super::Field;
use crate::api::bootstrap::{Format, IgnitionSpec, KubeadmConfigSpec};
use crate::api::core::ClusterSpec;

pub(super) fn cluster(spec: &ClusterSpec, at: &Field<'_>) {
    at.field("topology").require(
        spec.topology.is_none(),
        "capdock does not support ClusterClass yet; set infrastructureRef and controlPlaneRef instead",
    );
    if spec.infrastructure_ref.as_ref().is_some_and(|it| matches!(it.kind.as_str(), "DockerCluster" | "DevCluster")) {
        for (name, ranges) in [("pods", &spec.cluster_network.pods), ("services", &spec.cluster_network.services)] {
            for (block, at) in at.field("clusterNetwork").field(name).each("cidrBlocks", &ranges.cidr_blocks) {
                at.require(block.parse::<Ipv6Net>().is_err(), "capdock does not support IPv6 yet; use an IPv4 range");
            }
        }
    }
}

pub(super) fn kubeadm(spec: &KubeadmConfigSpec, at: &Field<'_>) {
    const IGNITION: &str = "capdock does not support Ignition yet; use the format cloud-config";
    at.field("format").require(spec.format != Some(Format::Ignition), IGNITION);
    at.field("ignition").require(spec.ignition == IgnitionSpec::default(), IGNITION);
}
