//! What a control plane's Machines and KubeadmConfigs should be.

use super::health::{self, Component};
use crate::api::bootstrap::{ClusterConfiguration, KubeadmConfigSpec};
use crate::api::common::TemplateMeta;
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::core::{ConditionGate, MachineSpec};
use crate::api::keys::label;
use crate::api::version::Version;
use crate::object::Object;

/// Points each kubelet at its own API server, which is never older than it, as one behind the balancer may be.
const LOCAL_KUBELET_GATE: &str = "ControlPlaneKubeletLocalMode";

/// The kubeadm command that a Machine runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Command {
    Init,
    Join,
}

pub(crate) fn config(plane: &KubeadmControlPlane, command: Command) -> KubeadmConfigSpec {
    let mut spec = plane.spec.kubeadm_config_spec.clone();
    add_default_gates(&mut spec.cluster_configuration, &plane.spec.version);
    match command {
        Command::Init => spec.join_configuration = Default::default(),
        Command::Join => {
            spec.init_configuration = Default::default();
            spec.join_configuration.control_plane.get_or_insert_default();
        }
    }
    spec
}

pub(crate) fn add_default_gates(configuration: &mut ClusterConfiguration, version: &str) {
    if version.parse::<Version>().is_ok_and(|version| ((1, 31)..(1, 36)).contains(&version.release())) {
        configuration.feature_gates.entry(LOCAL_KUBELET_GATE.to_owned()).or_insert(true);
    }
}

/// The labels and annotations of every Machine, KubeadmConfig and infra machine.
pub(crate) fn metadata(plane: &KubeadmControlPlane, cluster: &str) -> TemplateMeta {
    let mut metadata = plane.spec.machine_template.metadata.clone();
    metadata.labels.extend([
        (label::CLUSTER_NAME.to_owned(), cluster.to_owned()),
        (label::CONTROL_PLANE.to_owned(), String::new()),
        (label::CONTROL_PLANE_NAME.to_owned(), label::value_for(plane.name())),
    ]);
    metadata
}

/// A Machine's spec, with the infrastructure template where its clone will be.
pub(crate) fn machine(plane: &KubeadmControlPlane, cluster: &str) -> MachineSpec {
    let template = &plane.spec.machine_template.spec;
    MachineSpec {
        cluster_name: cluster.to_owned(),
        version: Some(plane.spec.version.clone()),
        infrastructure_ref: template.infrastructure_ref.clone(),
        readiness_gates: readiness_gates(plane),
        deletion: template.deletion.clone(),
        taints: template.taints.clone(),
        ..MachineSpec::default()
    }
}

fn readiness_gates(plane: &KubeadmControlPlane) -> Vec<ConditionGate> {
    let mut ours = vec![health::LABELS_AND_TAINTS_SET];
    ours.extend(Component::of(plane).iter().map(|component| component.condition));
    ours.extend((!plane.spec.has_external_etcd()).then_some(health::ETCD_MEMBER_HEALTHY));

    let users = plane.spec.machine_template.spec.readiness_gates.iter();
    let users = users.filter(|gate| !ours.contains(&gate.condition_type.as_str())).cloned();
    ours.iter().map(|&type_| ConditionGate { condition_type: type_.to_owned(), polarity: None }).chain(users).collect()
}
