//! Whether a Machine is still what its control plane would create. A false alarm here is an endless rollout.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::desired::{self, Command};
use super::observe::Instance;
use crate::api::bootstrap::{JoinConfiguration, JoinControlPlane, KubeadmConfigSpec};
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::core::Machine;
use crate::api::keys::annotation;
use crate::object::{Dynamic, Object};

/// Why the Machine must be replaced, if it must. A config or infra machine that is missing counts as current.
pub(crate) fn reasons(plane: &KubeadmControlPlane, instance: &Instance, now: Timestamp) -> Vec<String> {
    let Instance { machine, config, infra } = instance;
    let version = machine.spec.version.as_deref().unwrap_or("unset");
    let changed = config.as_ref().map(|config| changed_fields(plane, &config.spec, version)).unwrap_or_default();
    let expired = deadlines(plane, machine).filter(|(deadline, _)| *deadline <= now);
    [
        (version != plane.spec.version).then(|| format!("Version {version}, {} required", plane.spec.version)),
        infra
            .as_ref()
            .filter(|infra| has_other_template(plane, infra))
            .map(|infra| format!("{} is not up-to-date", infra.resource.kind)),
        (!changed.is_empty()).then(|| format!("KubeadmConfig is not up-to-date: {}", changed.join(", "))),
    ]
    .into_iter()
    .flatten()
    .chain(expired.map(|(_, reason)| reason.to_owned()))
    .collect()
}

/// The times at which the Machine becomes outdated with nothing else changing.
pub(crate) fn deadlines(
    plane: &KubeadmControlPlane,
    machine: &Machine,
) -> impl Iterator<Item = (Timestamp, &'static str)> {
    let rollout = &plane.spec.rollout;
    let requested = rollout.after.as_ref().map(|after| after.0).filter(|&after| machine.created_at() < after);
    let expiry = machine.status.certificates_expiry_date.as_ref().zip(rollout.before.certificates_expiry_days);
    let renewal = expiry.map(|(expiry, days)| {
        expiry.0.checked_sub(SignedDuration::from_hours(24 * i64::from(days))).unwrap_or(Timestamp::MIN)
    });
    [(requested, "spec.rollout.after has passed"), (renewal, "Its certificates expire soon")]
        .into_iter()
        .filter_map(|(deadline, reason)| Some((deadline?, reason)))
}

pub(crate) fn has_other_template(plane: &KubeadmControlPlane, infra: &Dynamic) -> bool {
    let wanted = &plane.spec.machine_template.spec.infrastructure_ref;
    let source =
        infra.annotation(annotation::CLONED_FROM_NAME).zip(infra.annotation(annotation::CLONED_FROM_GROUP_KIND));
    source.is_some_and(|(name, kind)| name != wanted.name || kind != format!("{}.{}", wanted.kind, wanted.api_group))
}

/// The top-level fields in which a config differs from what would be generated now.
fn changed_fields(plane: &KubeadmControlPlane, actual: &KubeadmConfigSpec, version: &str) -> Vec<String> {
    let differences = |actual: KubeadmConfigSpec, command| {
        let mut wanted = plane.clone();
        // A new version is a reason of its own, and must not show again as the feature gates that come with it.
        wanted.spec.version = version.to_owned();
        let (actual, wanted) =
            (json!(essence(actual, version)), json!(essence(desired::config(&wanted, command), version)));
        let fields = [&actual, &wanted].into_iter().filter_map(Value::as_object).flat_map(|object| object.keys());
        let changed: std::collections::BTreeSet<_> =
            fields.filter(|field| actual.get(field) != wanted.get(field)).collect();
        changed.into_iter().cloned().collect::<Vec<_>>()
    };
    if actual.join_configuration.control_plane.is_some() {
        return differences(
            KubeadmConfigSpec { init_configuration: Default::default(), ..actual.clone() },
            Command::Join,
        );
    }
    // The first Machine also stays if it is what a joining one would be.
    if differences(as_if_joined(actual.clone()), Command::Join).is_empty() {
        return Vec::new();
    }
    differences(KubeadmConfigSpec { join_configuration: Default::default(), ..actual.clone() }, Command::Init)
}

/// What an update in place makes of a config: the least that is up to date, with what the bootstrap provider filled in.
pub(crate) fn updated_config(plane: &KubeadmControlPlane, actual: &KubeadmConfigSpec) -> KubeadmConfigSpec {
    let has_joined = actual.join_configuration.control_plane.is_some();
    let mut updated = desired::config(plane, if has_joined { Command::Join } else { Command::Init });
    updated
        .cluster_configuration
        .control_plane_endpoint
        .clone_from(&actual.cluster_configuration.control_plane_endpoint);

    // The section of the command that it did not run has no bearing on it, and the other may be current as it is.
    let mut least = updated.clone();
    (least.init_configuration, least.join_configuration) =
        (actual.init_configuration.clone(), actual.join_configuration.clone());
    if changed_fields(plane, &least, &plane.spec.version).is_empty() {
        return least;
    }
    updated.join_configuration.discovery = actual.join_configuration.discovery.clone();
    updated
}

fn as_if_joined(mut spec: KubeadmConfigSpec) -> KubeadmConfigSpec {
    let init = std::mem::take(&mut spec.init_configuration);
    spec.join_configuration = JoinConfiguration {
        node_registration: init.node_registration,
        control_plane: Some(JoinControlPlane { local_api_endpoint: init.local_api_endpoint }),
        skip_phases: init.skip_phases,
        patches: init.patches,
        timeouts: init.timeouts,
        ..JoinConfiguration::default()
    };
    spec
}

/// A config without what the bootstrap provider fills in, what changes in place, and what only spells out a default.
pub(crate) fn essence(mut spec: KubeadmConfigSpec, version: &str) -> KubeadmConfigSpec {
    let (cluster, init, join) =
        (&mut spec.cluster_configuration, &mut spec.init_configuration, &mut spec.join_configuration);
    desired::add_default_gates(cluster, version);
    cluster.control_plane_endpoint = None;
    cluster.dns = Default::default();
    cluster.etcd.local.take_if(|local| *local == Default::default());
    join.discovery = Default::default();
    init.timeouts.control_plane_component_health_check_seconds = None;
    join.timeouts.control_plane_component_health_check_seconds = None;
    spec.with_implied_values()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    fn plane(version: &str, config: Value) -> KubeadmControlPlane {
        serde_json::from_value(json!({"spec": {"version": version, "kubeadmConfigSpec": config}})).unwrap()
    }

    #[test]
    fn only_a_change_that_a_new_machine_would_show_outdates_a_config() {
        let taints = |phase: &str| json!({phase: {"nodeRegistration": {"taints": []}}});
        let cases = [
            ("nothing", Command::Join, json!({}), json!({}), vec![]),
            (
                "a command",
                Command::Init,
                json!({}),
                json!({"preKubeadmCommands": ["true"]}),
                vec!["preKubeadmCommands"],
            ),
            ("the default format", Command::Join, json!({}), json!({"format": "cloud-config"}), vec![]),
            ("CoreDNS", Command::Join, json!({}), json!({"clusterConfiguration": {"dns": {"imageTag": "v2"}}}), vec![]),
            ("no taints", Command::Join, json!({}), taints("joinConfiguration"), vec!["joinConfiguration"]),
            ("init, for a joined one", Command::Join, json!({}), taints("initConfiguration"), vec![]),
            ("join, for the first", Command::Init, json!({}), taints("joinConfiguration"), vec![]),
            ("init moved to join", Command::Init, taints("initConfiguration"), taints("joinConfiguration"), vec![]),
            ("init dropped", Command::Init, taints("initConfiguration"), json!({}), vec!["initConfiguration"]),
        ];
        for (case, command, before, after, expected) in cases {
            let mut actual = desired::config(&plane("v1.34.3", before), command);
            actual.cluster_configuration.control_plane_endpoint = Some("172.18.0.2:6443".into());
            actual.join_configuration.discovery.bootstrap_token.ca_cert_hashes = vec!["sha256:00".into()];
            let after = plane("v1.34.3", after);
            assert_eq!(changed_fields(&after, &actual, "v1.34.3"), expected, "{case}");

            let updated = updated_config(&after, &actual);
            assert!(changed_fields(&after, &updated, "v1.34.3").is_empty(), "{case}, updated in place");
            assert_eq!(updated.join_configuration.discovery, actual.join_configuration.discovery, "{case}");
            let is_same = essence(updated, "v1.34.3") == essence(actual, "v1.34.3");
            assert_eq!(is_same, expected.is_empty(), "{case}, as the extension sees it");
        }
    }

    #[test]
    fn a_hand_made_config_needs_no_default_feature_gate() {
        assert!(changed_fields(&plane("v1.34.3", json!({})), &KubeadmConfigSpec::default(), "v1.34.3").is_empty());
    }

    #[test]
    fn time_outdates_a_machine_at_the_requested_moment_and_before_its_certificates_expire() {
        let day = |number: i64| Timestamp::from_second(number * 86_400).unwrap();
        let mut plane = plane("v1.34.3", json!({}));
        plane.spec.rollout.after = Some(Time(day(10)));
        plane.spec.rollout.before.certificates_expiry_days = Some(30);
        let reasons = |created, now| {
            let mut machine = Machine::default();
            machine.metadata.creation_timestamp = Some(Time(day(created)));
            machine.spec.version = Some("v1.34.3".into());
            machine.status.certificates_expiry_date = Some(Time(day(created + 365)));
            reasons(&plane, &Instance { machine, config: None, infra: None }, day(now))
        };

        assert!(reasons(0, 9).is_empty());
        assert_eq!(reasons(0, 10), ["spec.rollout.after has passed"]);
        assert!(reasons(10, 344).is_empty());
        assert_eq!(reasons(10, 345), ["Its certificates expire soon"]);
    }
}
