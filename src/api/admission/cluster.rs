use std::net::IpAddr;

use ipnet::IpNet;

use super::{Admit, Field, metadata};
use crate::api::core::Cluster;
use crate::api::naming::MAX_DOCKER_CLUSTER_NAME_LENGTH;

impl Admit for Cluster {
    fn validate(&self, at: &Field<'_>) {
        metadata::validate_name(&self.metadata, at);
        let on_docker = self.spec.infrastructure_ref.as_ref().is_some_and(|it| it.kind == "DockerCluster");
        if on_docker && metadata::name(&self.metadata).len() > MAX_DOCKER_CLUSTER_NAME_LENGTH {
            at.field("metadata.name").refuse(format!(
                "is too long for the host names of containers: use at most {MAX_DOCKER_CLUSTER_NAME_LENGTH} characters"
            ));
        }

        let (spec, at) = (&self.spec, at.field("spec"));
        for (name, reference) in
            [("infrastructureRef", &spec.infrastructure_ref), ("controlPlaneRef", &spec.control_plane_ref)]
        {
            reference.iter().for_each(|reference| metadata::validate_reference(reference, &at.field(name)));
        }
        at.require(
            spec.infrastructure_ref.is_some() || spec.control_plane_ref.is_some() || spec.topology.is_some(),
            "needs an infrastructureRef, a controlPlaneRef or both",
        );
        for (name, ranges) in [("pods", &spec.cluster_network.pods), ("services", &spec.cluster_network.services)] {
            for (block, at) in at.field("clusterNetwork").field(name).each("cidrBlocks", &ranges.cidr_blocks) {
                if !is_cidr(block) {
                    at.refuse(format!("{block:?} is not one range such as 192.168.0.0/16"));
                }
            }
        }
    }

    fn warning(&self) -> Option<&'static str> {
        self.spec
            .topology
            .as_ref()
            .map(|_| "capdock does not support ClusterClass yet, so nothing is made from spec.topology")
    }

    fn validate_change(&self, old: &Self, at: &Field<'_>) {
        for (name, new, old) in [
            ("spec.infrastructureRef", &self.spec.infrastructure_ref, &old.spec.infrastructure_ref),
            ("spec.controlPlaneRef", &self.spec.control_plane_ref, &old.spec.control_plane_ref),
        ] {
            at.field(name).require(new.is_some() || old.is_none(), "cannot be removed");
        }
    }
}

/// `IpNet` alone would take octets with leading zeros, which kubeadm does not.
fn is_cidr(text: &str) -> bool {
    text.parse::<IpNet>().is_ok() && text.split_once('/').is_some_and(|(address, _)| address.parse::<IpAddr>().is_ok())
}
