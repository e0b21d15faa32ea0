//! Machines, and the rules that templates for them share.

use super::{Admit, Field, metadata};
use crate::api::core::{Machine, MachineNamingSpec, MachineSpec, MachineTaint};
use crate::api::keys::{label, taint};
use crate::api::naming::{self, Owner};
use crate::api::version::Version;

pub(super) const NODE_DELETION_TIMEOUT_SECONDS: i32 = 10;

/// Stands for the random end of a name.
pub(super) const ANY_SUFFIX: &str = "xxxxx";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    ControlPlane,
    Worker,
}

impl Admit for Machine {
    fn apply_defaults(&mut self, _old: Option<&Self>) {
        metadata::label_with_cluster(&mut self.metadata, &self.spec.cluster_name);
        self.spec.version.iter_mut().for_each(prefix_version);
        self.spec.deletion.node_deletion_timeout_seconds.get_or_insert(NODE_DELETION_TIMEOUT_SECONDS);
    }

    fn validate(&self, at: &Field<'_>) {
        let has_label = |key| metadata::label(&self.metadata, key).is_some();
        let role = if has_label(label::CONTROL_PLANE) { Role::ControlPlane } else { Role::Worker };
        validate_spec(&self.spec, role, &at.field("spec"));

        // A pool bootstraps its own Machines.
        let mut owners = self.metadata.owner_references.iter().flatten();
        if !has_label(label::POOL_NAME) && !owners.any(|owner| owner.kind == "MachinePool") {
            validate_bootstrap(&self.spec, &at.field("spec"));
        }
    }

    fn validate_change(&self, old: &Self, at: &Field<'_>) {
        at.field("spec.clusterName").require_same(&self.spec.cluster_name, &old.spec.cluster_name);
    }
}

pub(super) fn prefix_version(version: &mut String) {
    if version.starts_with(|first: char| first.is_ascii_digit()) {
        version.insert(0, 'v');
    }
}

pub(super) fn validate_spec(spec: &MachineSpec, role: Role, at: &Field<'_>) {
    if let Some(version) = &spec.version {
        at.field("version").require_ok(version.parse::<Version>());
    }
    metadata::validate_reference(&spec.infrastructure_ref, &at.field("infrastructureRef"));
    if let Some(config) = &spec.bootstrap.config_ref {
        metadata::validate_reference(config, &at.field("bootstrap.configRef"));
    }
    validate_taints(&spec.taints, role, at);
}

pub(super) fn validate_bootstrap(spec: &MachineSpec, at: &Field<'_>) {
    at.field("bootstrap").require(
        spec.bootstrap.config_ref.is_some() || spec.bootstrap.data_secret_name.is_some(),
        "needs a configRef or a dataSecretName",
    );
}

pub(super) fn validate_taints(taints: &[MachineTaint], role: Role, at: &Field<'_>) {
    for (MachineTaint { key, .. }, at) in at.each("taints", taints) {
        let at = at.field("key");
        metadata::validate_key(key, &at);
        let objection = match key.as_str() {
            taint::UNINITIALIZED | taint::OUTDATED_REVISION => "is managed by the Machine controller",
            "node-role.kubernetes.io/master" => "is no longer used by Kubernetes",
            label::NODE_ROLE if role == Role::Worker => "is only for control plane Machines",
            "node.kubernetes.io/out-of-service" => continue,
            key if key.starts_with("node.kubernetes.io/") => "is managed by Kubernetes",
            key if key.starts_with("node.cloudprovider.kubernetes.io/") => "is managed by the cloud provider",
            _ => continue,
        };
        at.refuse(format!("the taint {key} {objection}"));
    }
}

/// `at` is the spec that holds `machineNaming`.
pub(super) fn validate_naming(spec: &MachineNamingSpec, owner: Owner<'_>, at: &Field<'_>) {
    let Some(template) = &spec.template else { return };
    let at = at.field("machineNaming.template");
    at.require(template.contains("{{ .random }}"), "must contain {{ .random }}, so that names differ");
    at.require_ok(naming::machine_name(spec, owner, "cluster", ANY_SUFFIX));
}
