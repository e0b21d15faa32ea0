//! The values that a patch sees, `builtin` among them.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::outcome::prune;
use super::{Part, Target, TemplateRole};
use crate::api::core::{Cluster, ClusterClass, ClusterVariable};
use crate::api::keys::{annotation, label};
use crate::api::variables::BUILTIN;

/// Annotations by which tools and controllers keep their own books. A patch that saw them would start rollouts.
const BOOKKEEPING: [&str; 5] = [
    "capdock/",
    annotation::CONVERSION_DATA,
    annotation::LAST_APPLIED,
    "runtime.cluster.x-k8s.io/",
    "topology.internal.cluster.x-k8s.io/",
];

pub(super) struct Variables {
    /// Each variable's name, with each source that defines it: `inline`, or an external patch.
    sources: Vec<(String, String)>,
    values: Vec<ClusterVariable>,
    cluster: Value,
}

/// What the patches of one source see.
pub(super) struct Visible<'a> {
    names: BTreeSet<&'a str>,
    all: &'a Variables,
}

impl Variables {
    pub(super) fn new(class: &ClusterClass, cluster: &Cluster) -> Self {
        let sources = class.status.variables.iter().flat_map(|variable| {
            variable.definitions.iter().map(|definition| (variable.name.clone(), definition.from.clone()))
        });
        let values = cluster.spec.topology.as_ref().map(|topology| topology.variables.clone());
        Self { sources: sources.collect(), values: values.unwrap_or_default(), cluster: of_cluster(cluster) }
    }

    pub(super) fn of(&self, source: &str) -> Visible<'_> {
        let names = self.sources.iter().filter(|(_, from)| from == source).map(|(name, _)| name.as_str());
        Visible { names: names.collect(), all: self }
    }
}

impl Visible<'_> {
    pub(super) fn of_cluster(&self) -> Vec<ClusterVariable> {
        self.with_builtin(&self.all.values, json!({"cluster": self.all.cluster}))
    }

    /// What a target has of its own.
    pub(super) fn of_target(&self, target: &Target) -> Vec<ClusterVariable> {
        let Some(part) = &target.part else { return Vec::new() };
        self.with_builtin(&part.overrides, of_part(part, &target.role))
    }

    /// Both in one object. An override replaces the whole value.
    pub(super) fn merged(&self, target: &Target) -> Value {
        let all = self.of_cluster().into_iter().chain(self.of_target(target));
        let mut merged: Value = all.map(|variable| (variable.name, variable.value)).collect::<Map<_, _>>().into();
        merged[BUILTIN]["cluster"] = self.all.cluster.clone();
        merged
    }

    fn with_builtin(&self, values: &[ClusterVariable], builtin: Value) -> Vec<ClusterVariable> {
        let visible = values.iter().filter(|variable| self.names.contains(variable.name.as_str())).cloned();
        visible.chain([ClusterVariable { name: BUILTIN.into(), value: builtin }]).collect()
    }
}

fn of_cluster(cluster: &Cluster) -> Value {
    let metadata = &cluster.metadata;
    // The Cluster gets these two only after its first pass, and that must not change what patches give.
    let mut labels = metadata.labels.clone().unwrap_or_default();
    labels.insert(label::CLUSTER_NAME.into(), metadata.name.clone().unwrap_or_default());
    labels.insert(label::TOPOLOGY_OWNED.into(), String::new());
    let mut annotations = metadata.annotations.clone().unwrap_or_default();
    annotations.retain(|key, _| !BOOKKEEPING.iter().any(|start| key.starts_with(start)));

    let (class_namespace, class) = cluster.class_key().unzip();
    let network = json!(cluster.spec.cluster_network);
    without_unset(json!({
        "name": metadata.name,
        "namespace": metadata.namespace,
        "uid": metadata.uid,
        "metadata": {"labels": labels, "annotations": annotations},
        "topology": {
            "version": cluster.spec.topology.as_ref().map(|topology| &topology.version),
            "classRef": {"name": class, "namespace": class_namespace},
            "class": class,
            "classNamespace": class_namespace,
        },
        "network": {
            "serviceDomain": network["serviceDomain"],
            "services": network["services"]["cidrBlocks"],
            "pods": network["pods"]["cidrBlocks"],
        },
    }))
}

fn of_part(part: &Part, role: &TemplateRole) -> Value {
    let infrastructure = json!({"name": part.infrastructure_name});
    let mut fields = json!({
        "name": part.name,
        "topologyName": part.topology_name,
        "class": part.class,
        "version": part.version,
        "replicas": part.replicas,
        "metadata": {"labels": part.labels, "annotations": part.annotations},
        "bootstrap": {"configRef": {"name": part.bootstrap_name}},
    });
    let (key, holder) = match role {
        TemplateRole::InfrastructureCluster => return json!({}),
        TemplateRole::ControlPlane | TemplateRole::ControlPlaneMachines => {
            ("controlPlane", &mut fields["machineTemplate"])
        }
        TemplateRole::MachineDeployment { .. } => ("machineDeployment", &mut fields),
        TemplateRole::MachinePool { .. } => ("machinePool", &mut fields),
    };
    holder["infrastructureRef"] = infrastructure;
    without_unset(json!({key: fields}))
}

fn without_unset(mut value: Value) -> Value {
    prune(&mut value, |field| field.is_null() || field.as_object().is_some_and(Map::is_empty));
    value
}
