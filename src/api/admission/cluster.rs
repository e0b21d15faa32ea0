//! Clusters. The rules of `spec.topology` are in [`super::topology`].

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Admit, Field, Lookup, Related, Write, machine, metadata, topology};
use crate::api::core::Cluster;
use crate::api::feature::{Feature, OFF, ON};
use crate::api::naming::MAX_DOCKER_CLUSTER_NAME_LENGTH;

impl Admit for Cluster {
    fn apply_defaults(&mut self, _old: Option<&Self>) {
        self.spec.topology.iter_mut().for_each(|topology| machine::prefix_version(&mut topology.version));
    }

    fn validate(&self, at: &Field<'_>) {
        metadata::validate_name(&self.metadata, at);
        validate_features(self, &at.field("metadata.labels"));
        if self.spec.infrastructure_ref.as_ref().is_some_and(|it| it.kind == "DockerCluster") {
            validate_name_on_docker(self, at);
        }
        self.spec.topology.iter().for_each(|topology| topology::validate(self, topology, at));

        let (spec, at) = (&self.spec, at.field("spec"));
        for (name, reference) in
            [("infrastructureRef", &spec.infrastructure_ref), ("controlPlaneRef", &spec.control_plane_ref)]
        {
            reference.iter().for_each(|reference| metadata::validate_reference(reference, &at.field(name)));
        }
        at.require(
            spec.infrastructure_ref.is_some() || spec.control_plane_ref.is_some() || spec.topology.is_some(),
            "needs a topology, an infrastructureRef or a controlPlaneRef",
        );
        for (name, ranges) in [("pods", &spec.cluster_network.pods), ("services", &spec.cluster_network.services)] {
            for (block, at) in at.field("clusterNetwork").field(name).each("cidrBlocks", &ranges.cidr_blocks) {
                if !is_cidr(block) {
                    at.refuse(format!("{block:?} is not one range such as 192.168.0.0/16"));
                }
            }
        }
    }

    fn validate_change(&self, old: &Self, at: &Field<'_>) {
        for (name, new, old) in [
            ("spec.infrastructureRef", &self.spec.infrastructure_ref, &old.spec.infrastructure_ref),
            ("spec.controlPlaneRef", &self.spec.control_plane_ref, &old.spec.control_plane_ref),
        ] {
            at.field(name).require(new.is_some() || old.is_none(), "cannot be removed");
        }
        if let Some((new, old)) = self.spec.infrastructure_ref.as_ref().zip(old.spec.infrastructure_ref.as_ref()) {
            metadata::validate_kept_kind(new, old, &at.field("spec.infrastructureRef"));
        }
        topology::validate_change(self, old, at);
    }

    fn lookups(write: &Write<'_>) -> Vec<Lookup> {
        write.typed::<Self>().map(|(cluster, old)| topology::lookups(&cluster, old.as_ref())).unwrap_or_default()
    }

    fn apply_defaults_from(&mut self, related: &Related) {
        if let Some(class) = related.class_of(self) {
            topology::default_variables(self, class);
        }
    }

    fn validate_among(&self, old: Option<&Self>, related: &Related, at: &Field<'_>) {
        topology::validate_among(self, old, related, at);
    }

    fn warning(write: &Write<'_>, related: &Related) -> Option<String> {
        let (cluster, old) = write.typed::<Self>()?;
        topology::warning(&cluster, old.as_ref(), related)
    }
}

fn validate_features(cluster: &Cluster, at: &Field<'_>) {
    for feature in Feature::ALL {
        let key = feature.label();
        match cluster.metadata.labels.as_ref().and_then(|labels| labels.get(&key)).map(String::as_str) {
            None | Some(OFF) => {}
            Some(ON) if feature.is_on(&cluster.metadata) => {}
            Some(ON) => at.refuse(format!("{key} needs the built-in pod network, `capdock/cni: {ON}`")),
            Some(other) => at.refuse(format!("{key} must be {ON} or {OFF}, not {other:?}")),
        }
    }
}

pub(super) fn validate_name_on_docker(cluster: &Cluster, at: &Field<'_>) {
    if metadata::name(&cluster.metadata).len() > MAX_DOCKER_CLUSTER_NAME_LENGTH {
        at.field("metadata.name").refuse(format!(
            "is too long for the host names of containers: use at most {MAX_DOCKER_CLUSTER_NAME_LENGTH} characters"
        ));
    }
}

/// `IpNet` alone would take octets with leading zeros, which kubeadm does not.
fn is_cidr(text: &str) -> bool {
    text.parse::<IpNet>().is_ok() && text.split_once('/').is_some_and(|(address, _)| address.parse::<IpAddr>().is_ok())
}
