//! KubeadmControlPlanes and their templates.
//!
//! The rules for `replicas` are in the schema, because only there do they also hold for `kubectl scale`.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::machine::{self, Role};
use super::{Admit, Field, kubeadm, metadata, template};
use crate::api::bootstrap::{ClusterConfiguration, KubeadmConfigSpec};
use crate::api::control_plane::{KubeadmControlPlane, KubeadmControlPlaneRolloutSpec, KubeadmControlPlaneTemplate};
use crate::api::keys::annotation::SKIP_COREDNS;
use crate::api::naming::Owner;
use crate::api::version::{self, Version};

impl Admit for KubeadmControlPlane {
    const IMPLIED: &[&str] = &["/spec/rollout/strategy/type"];

    fn apply_defaults(&mut self, _old: Option<&Self>) {
        self.spec.replicas.get_or_insert(1);
        machine::prefix_version(&mut self.spec.version);
        default_rollout(&mut self.spec.rollout);
    }

    fn validate(&self, at: &Field<'_>) {
        let (spec, at) = (&self.spec, at.field("spec"));
        at.field("version").require_ok(spec.version.parse::<Version>());
        let host = &spec.machine_template.spec.infrastructure_ref;
        metadata::validate_reference(host, &at.field("machineTemplate.spec.infrastructureRef"));
        validate_plane(&spec.kubeadm_config_spec, &spec.rollout, &at);
        machine::validate_naming(&spec.machine_naming, Owner::ControlPlane(metadata::name(&self.metadata)), &at);
        metadata::validate_template(&spec.machine_template.metadata, &at.field("machineTemplate"));
        let taints = &spec.machine_template.spec.taints;
        machine::validate_taints(taints, Role::ControlPlane, &at.field("machineTemplate.spec"));
    }

    fn validate_change(&self, old: &Self, at: &Field<'_>) {
        let [new_host, old_host] = [self, old].map(|it| &it.spec.machine_template.spec.infrastructure_ref);
        metadata::validate_kept_kind(new_host, old_host, &at.field("spec.machineTemplate.spec.infrastructureRef"));
        if let (Ok(new), Ok(old)) = (self.spec.version.parse::<Version>(), old.spec.version.parse::<Version>())
            && new.release() > old.next_release()
        {
            at.field("spec.version")
                .refuse(format!("cannot go from {old} to {new}: upgrade one minor version at a time"));
        }

        let at = at.field("spec.kubeadmConfigSpec.clusterConfiguration");
        let [new, old] = [self, old].map(|plane| &plane.spec.kubeadm_config_spec.cluster_configuration);
        at.field("controlPlaneEndpoint").require_same(&new.control_plane_endpoint, &old.control_plane_endpoint);
        at.field("certificatesDir").require_same(&new.certificates_dir, &old.certificates_dir);
        at.field("caCertificateValidityPeriodDays")
            .require_same(&new.ca_certificate_validity_period_days, &old.ca_certificate_validity_period_days);
        at.field("etcd.external").require(
            new.etcd.external.is_some() == old.etcd.external.is_some(),
            "cannot be added or removed: etcd's data would not move",
        );
        if metadata::annotation(&self.metadata, SKIP_COREDNS).is_none()
            && let [Some(new), Some(old)] = [new, old].map(|it| it.dns.image_tag.as_deref().and_then(version::coredns))
        {
            at.field("dns.imageTag").require(new >= old, "cannot go back to an older CoreDNS");
        }
    }
}

impl Admit for KubeadmControlPlaneTemplate {
    fn validate(&self, at: &Field<'_>) {
        metadata::validate_template(&self.spec.template.metadata, &at.field("spec.template"));
        let (spec, at) = (&self.spec.template.spec, at.field("spec.template.spec"));
        validate_plane(&spec.kubeadm_config_spec, &spec.rollout, &at);
        machine::validate_naming(&spec.machine_naming, Owner::ControlPlane(metadata::name(&self.metadata)), &at);
        metadata::validate_template(&spec.machine_template.metadata, &at.field("machineTemplate"));
        let taints = &spec.machine_template.spec.taints;
        machine::validate_taints(taints, Role::ControlPlane, &at.field("machineTemplate.spec"));
    }

    fn validate_change(&self, old: &Self, at: &Field<'_>) {
        let [new, old] = [self, old].map(|it| {
            let mut spec = it.spec.template.spec.clone();
            spec.kubeadm_config_spec = spec.kubeadm_config_spec.with_implied_values();
            default_rollout(&mut spec.rollout);
            spec
        });
        template::validate_change(&new, &old, at);
    }
}

fn default_rollout(rollout: &mut KubeadmControlPlaneRolloutSpec) {
    rollout.strategy.get_or_insert_default().rolling_update.max_surge.get_or_insert(IntOrString::Int(1));
}

/// `at` is the spec that holds `kubeadmConfigSpec` and `rollout`.
fn validate_plane(config: &KubeadmConfigSpec, rollout: &KubeadmControlPlaneRolloutSpec, at: &Field<'_>) {
    let cluster = &config.cluster_configuration;
    kubeadm::validate_spec(config, &at.field("kubeadmConfigSpec"));
    validate_cluster(cluster, &at.field("kubeadmConfigSpec.clusterConfiguration"));

    at.field("kubeadmConfigSpec.joinConfiguration.timeouts.controlPlaneComponentHealthCheckSeconds").require(
        config.join_configuration.timeouts.control_plane_component_health_check_seconds
            == config.init_configuration.timeouts.control_plane_component_health_check_seconds,
        "must be the same as in initConfiguration",
    );
    at.field("rollout.strategy.rollingUpdate.maxSurge")
        .require(matches!(rollout.max_surge(), Some(0 | 1)), "must be 0 or 1");
    if let (Some(margin), Some(life)) =
        (rollout.before.certificates_expiry_days, cluster.certificate_validity_period_days)
    {
        at.field("rollout.before.certificatesExpiryDays")
            .require(margin < life, "must be less than certificateValidityPeriodDays, or rollouts would never end");
    }
}

fn validate_cluster(cluster: &ClusterConfiguration, at: &Field<'_>) {
    at.field("etcd.local")
        .require(cluster.etcd.local.is_none() || cluster.etcd.external.is_none(), "cannot be set with external etcd");
    if let Some(tag) = cluster.etcd.local.as_ref().and_then(|etcd| etcd.image_tag.as_deref()) {
        validate_tag(tag, &at.field("etcd.local.imageTag"));
    }
    if let Some(tag) = cluster.dns.image_tag.as_deref() {
        validate_tag(tag, &at.field("dns.imageTag"));
        at.field("dns.imageTag").require(version::coredns(tag).is_some(), "must be a version such as v1.12.1");
    }
    if let (Some(life), Some(ca_life)) =
        (cluster.certificate_validity_period_days, cluster.ca_certificate_validity_period_days)
    {
        at.field("certificateValidityPeriodDays")
            .require(life <= ca_life, "cannot be more than caCertificateValidityPeriodDays");
    }
}

fn validate_tag(tag: &str, at: &Field<'_>) {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    at.require(tag.chars().all(allowed), "may have only letters, digits, '-', '_' and '.'");
}
