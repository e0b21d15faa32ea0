//! MachineSets and MachineDeployments.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::ObjectMeta;

use super::machine::{self, ANY_SUFFIX, Role};
use super::{Admit, Field, metadata};
use crate::api::common::{Round, TemplateMeta, scaled};
use crate::api::core::{
    MachineDeployment, MachineDeploymentRolloutStrategy, MachineDeploymentRolloutStrategyType, MachineNamingSpec,
    MachineSet, MachineTemplateSpec,
};
use crate::api::keys::{annotation, label};
use crate::api::naming::{self, MAX_LABEL_LENGTH, Owner};
use crate::api::selector::{self, LabelSelector};

const AUTOSCALER_MIN: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
const AUTOSCALER_MAX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
const PREFLIGHT_CHECKS: [&str; 5] =
    ["All", "ControlPlaneIsStable", "ControlPlaneVersionSkew", "KubeadmVersionSkew", "KubernetesVersionSkew"];

impl Admit for MachineSet {
    fn apply_defaults(&mut self, old: Option<&Self>) {
        let spec = &mut self.spec;
        metadata::label_with_cluster(&mut self.metadata, &spec.cluster_name);
        spec.replicas = spec.replicas.or_else(|| default_replicas(&self.metadata, old.and_then(|it| it.spec.replicas)));
        spec.template.spec.version.iter_mut().for_each(machine::prefix_version);
        if selector::is_empty(&spec.selector) {
            let name = label::value_for(metadata::name(&self.metadata));
            select_by(&mut spec.selector, &mut spec.template, label::SET_NAME, &name);
        }
    }

    fn validate(&self, at: &Field<'_>) {
        let group = Group {
            metadata: &self.metadata,
            set_name: metadata::name(&self.metadata),
            cluster_name: &self.spec.cluster_name,
            replicas: self.spec.replicas,
            selector: &self.spec.selector,
            template: &self.spec.template,
            naming: &self.spec.machine_naming,
        };
        group.validate(at);
    }

    fn validate_change(&self, old: &Self, at: &Field<'_>) {
        at.field("spec.clusterName").require_same(&self.spec.cluster_name, &old.spec.cluster_name);
    }
}

impl Admit for MachineDeployment {
    const IMPLIED: &[&str] = &["/spec/rollout/strategy/type"];

    fn apply_defaults(&mut self, old: Option<&Self>) {
        let spec = &mut self.spec;
        metadata::label_with_cluster(&mut self.metadata, &spec.cluster_name);
        spec.replicas = spec.replicas.or_else(|| default_replicas(&self.metadata, old.and_then(|it| it.spec.replicas)));
        spec.template.spec.version.iter_mut().for_each(machine::prefix_version);
        if selector::is_empty(&spec.selector) {
            select_by(&mut spec.selector, &mut spec.template, label::DEPLOYMENT_NAME, metadata::name(&self.metadata));
        }
        select_by(&mut spec.selector, &mut spec.template, label::CLUSTER_NAME, &spec.cluster_name);

        let strategy = spec.rollout.strategy.get_or_insert_default();
        if strategy.type_ == MachineDeploymentRolloutStrategyType::RollingUpdate {
            strategy.rolling_update.max_surge.get_or_insert(IntOrString::Int(1));
            strategy.rolling_update.max_unavailable.get_or_insert(IntOrString::Int(0));
        }
    }

    fn validate(&self, at: &Field<'_>) {
        metadata::validate_name(&self.metadata, at);
        let group = Group {
            metadata: &self.metadata,
            set_name: &format!("{}-{ANY_SUFFIX}", metadata::name(&self.metadata)),
            cluster_name: &self.spec.cluster_name,
            replicas: self.spec.replicas,
            selector: &self.spec.selector,
            template: &self.spec.template,
            naming: &self.spec.machine_naming,
        };
        group.validate(at);

        validate_amount(self.spec.remediation.max_in_flight.as_ref(), &at.field("spec.remediation.maxInFlight"));
        validate_strategy(self.spec.rollout.strategy.as_ref(), &at.field("spec"));
    }

    fn validate_change(&self, old: &Self, at: &Field<'_>) {
        at.field("spec.clusterName").require_same(&self.spec.cluster_name, &old.spec.cluster_name);
        let [new_host, old_host] = [self, old].map(|it| &it.spec.template.spec.infrastructure_ref);
        metadata::validate_kept_kind(new_host, old_host, &at.field("spec.template.spec.infrastructureRef"));
    }
}

/// `at` holds `rollout`.
pub(super) fn validate_strategy(strategy: Option<&MachineDeploymentRolloutStrategy>, at: &Field<'_>) {
    let Some(strategy) = strategy else { return };
    let (pace, at) = (&strategy.rolling_update, at.field("rollout.strategy.rollingUpdate"));
    let [surge, unavailable] =
        [("maxSurge", &pace.max_surge), ("maxUnavailable", &pace.max_unavailable)].map(|(name, amount)| {
            validate_amount(amount.as_ref(), &at.field(name));
            let of_a_hundred = amount.as_ref().and_then(|amount| scaled(amount, 100, Round::Up));
            at.field(name).require(of_a_hundred.is_none_or(|count| count >= 0), "cannot be negative");
            of_a_hundred
        });
    at.require(
        surge != Some(0) || unavailable != Some(0),
        "maxSurge and maxUnavailable cannot both be 0, or no Machine could ever be replaced",
    );
}

pub(super) fn is_autoscaled(metadata: &TemplateMeta) -> bool {
    [AUTOSCALER_MIN, AUTOSCALER_MAX].into_iter().any(|key| metadata.annotations.contains_key(key))
}

pub(super) fn validate_amount(amount: Option<&IntOrString>, at: &Field<'_>) {
    at.require(
        amount.is_none_or(|amount| scaled(amount, 0, Round::Up).is_some()),
        "must be a whole number without quotes, or a percentage such as \"25%\"",
    );
}

/// One, unless an autoscaler owns the count: then what it was, within the autoscaler's bounds.
/// `None` if those are no numbers, which validation then reports.
pub(super) fn default_replicas(metadata: &ObjectMeta, old: Option<i32>) -> Option<i32> {
    let bound = |key| metadata::annotation(metadata, key).map(str::parse::<i32>);
    let (Some(min), Some(max)) = (bound(AUTOSCALER_MIN), bound(AUTOSCALER_MAX)) else { return Some(1) };
    let (min, max) = (min.ok()?, max.ok()?);
    Some(old.filter(|&old| old >= min).map_or(min, |old| old.min(max)))
}

/// `at` is the annotations.
pub(super) fn validate_autoscaler(metadata: &ObjectMeta, replicas: Option<i32>, at: &Field<'_>) {
    if replicas.is_none() {
        for key in [AUTOSCALER_MIN, AUTOSCALER_MAX] {
            let is_number = metadata::annotation(metadata, key).is_none_or(|it| it.parse::<i32>().is_ok());
            at.field(key).require(is_number, "must be a whole number");
        }
    }
    let bound = |key| metadata::annotation(metadata, key)?.parse::<i32>().ok();
    if let (Some(min), Some(max)) = (bound(AUTOSCALER_MIN), bound(AUTOSCALER_MAX)) {
        at.field(AUTOSCALER_MIN).require(min <= max, "cannot be above the maximum size");
    }
}

fn select_by(selector: &mut LabelSelector, template: &mut MachineTemplateSpec, key: &str, value: &str) {
    for labels in [selector.match_labels.get_or_insert_default(), &mut template.metadata.labels] {
        labels.insert(key.to_owned(), value.to_owned());
    }
}

/// What a MachineSet and a MachineDeployment have in common.
struct Group<'a> {
    metadata: &'a ObjectMeta,
    set_name: &'a str,
    cluster_name: &'a str,
    replicas: Option<i32>,
    selector: &'a LabelSelector,
    template: &'a MachineTemplateSpec,
    naming: &'a MachineNamingSpec,
}

impl Group<'_> {
    fn validate(&self, at: &Field<'_>) {
        self.validate_annotations(&at.field("metadata.annotations"));
        self.validate_host_names(&at.field("metadata.name"));
        machine::validate_naming(self.naming, Owner::MachineSet(self.set_name), &at.field("spec"));
        metadata::validate_selector(self.selector, &at.field("spec.selector"));

        let (template, at) = (self.template, at.field("spec.template"));
        metadata::validate_template(&template.metadata, &at);
        machine::validate_spec(&template.spec, Role::Worker, &at.field("spec"));
        machine::validate_bootstrap(&template.spec, &at.field("spec"));
        at.field("metadata.labels")
            .require(selector::matches(self.selector, &template.metadata.labels), "must match spec.selector");
        at.field("spec.clusterName")
            .require(template.spec.cluster_name == self.cluster_name, "must be the same as spec.clusterName");
    }

    fn validate_annotations(&self, at: &Field<'_>) {
        validate_autoscaler(self.metadata, self.replicas, at);
        let skipped =
            metadata::annotation(self.metadata, annotation::SKIP_PREFLIGHT_CHECKS).filter(|it| !it.is_empty());
        for check in skipped.iter().flat_map(|list| list.split(',')).map(str::trim) {
            if !PREFLIGHT_CHECKS.contains(&check) {
                at.field(annotation::SKIP_PREFLIGHT_CHECKS)
                    .refuse(format!("{check:?} is none of {}", PREFLIGHT_CHECKS.join(", ")));
            }
        }
    }

    /// A container has its Machine's name, after the Cluster's unless it starts with that.
    fn validate_host_names(&self, at: &Field<'_>) {
        let machine =
            naming::machine_name(self.naming, Owner::MachineSet(self.set_name), self.cluster_name, ANY_SUFFIX);
        if let Ok(machine) = machine
            && self.template.spec.infrastructure_ref.kind == "DockerMachineTemplate"
            && !machine.starts_with(self.cluster_name)
            && let host = format!("{}-{machine}", self.cluster_name)
            && host.len() > MAX_LABEL_LENGTH
        {
            at.refuse(format!(
                "is too long for the host names of containers: {host} has over {MAX_LABEL_LENGTH} characters. \
                 Shorten it, or begin it with the Cluster's name"
            ));
        }
    }
}
