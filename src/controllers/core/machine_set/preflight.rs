//! The checks that keep a worker from joining a control plane that would refuse it.

use super::super::lookup::Lookup;
use crate::api::core::{Cluster, MachineSpec};
use crate::api::version::Version;
use crate::controllers::settings::PreflightChecks;

/// How many minor releases a kubelet may be behind the API server.
const MAX_SKEW: u64 = 3;

/// `skipped` is a comma list of the checks' names, or `All`.
pub(super) fn check(
    machine: &MachineSpec,
    cluster: &Cluster,
    control_plane: &Lookup,
    enabled: &PreflightChecks,
    skipped: &str,
) -> Result<(), String> {
    let is_skipped = |check: &str| !enabled.includes(check) || PreflightChecks::is_listed(skipped, check);
    let failures = failures(machine, cluster, control_plane).into_iter().filter(|(check, _)| !is_skipped(check));
    // Test suites look for the words in brackets.
    let failures: Vec<_> = failures.map(|(check, why)| format!("{why} ({check:?} preflight check failed)")).collect();
    if failures.is_empty() { Ok(()) } else { Err(failures.join("; ")) }
}

fn failures(machine: &MachineSpec, cluster: &Cluster, control_plane: &Lookup) -> Vec<(&'static str, String)> {
    const STABLE: &str = "ControlPlaneIsStable";
    let subject = format!("{} {}", control_plane.reference.kind, control_plane.reference.name);
    let Some(provided) = control_plane.found() else { return vec![(STABLE, format!("{subject} does not exist"))] };
    let Some(theirs) = provided.desired_version() else { return Vec::new() };

    let mut failures = Vec::new();
    match provided.oldest_version() {
        None => failures.push((STABLE, format!("{subject} is still being provisioned"))),
        Some(oldest) if oldest < theirs => failures.push((STABLE, format!("{subject} is upgrading to {theirs}"))),
        Some(_) => failures.extend(
            (cluster.version_awaited_by(&theirs.to_string()))
                .map(|target| (STABLE, format!("{subject} has a pending upgrade to {target}"))),
        ),
    }
    let Some(ours) = machine.version.as_deref().and_then(|text| text.parse::<Version>().ok()) else { return failures };
    if ours.minor() > theirs.minor() || ours.minor().saturating_add(MAX_SKEW) < theirs.minor() {
        failures
            .push(("KubernetesVersionSkew", format!("a {ours} kubelet is not supported by a {theirs} control plane")));
    }
    let uses_kubeadm =
        machine.bootstrap.config_ref.as_ref().is_some_and(|config| config.kind == "KubeadmConfigTemplate");
    if uses_kubeadm && ours.release() != theirs.release() {
        failures.push(("KubeadmVersionSkew", format!("kubeadm {ours} cannot join a {theirs} control plane")));
    }
    if cluster.spec.topology.is_some() && ours != theirs {
        failures.push(("ControlPlaneVersionSkew", format!("the topology has yet to bring {ours} up to {theirs}")));
    }
    failures
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::contract::ProviderRole;

    fn world(worker: &str, desired: &str, running: Option<&str>) -> (MachineSpec, Lookup) {
        let machine = json!({"version": worker, "bootstrap": {"configRef": {"kind": "KubeadmConfigTemplate"}}});
        let control_plane = json!({"spec": {"version": desired}, "status": {"version": running}});
        (serde_json::from_value(machine).unwrap(), Lookup::example(ProviderRole::ControlPlane, Some(control_plane)))
    }

    #[test]
    fn a_worker_waits_for_a_stable_control_plane_of_its_own_release() {
        let cases: [(_, _, _, &[&str]); 6] = [
            ("v1.34.0", "v1.34.3", Some("v1.34.3"), &[]),
            ("v1.34.3", "v1.34.3", None, &["ControlPlaneIsStable"]),
            ("v1.34.3", "v1.34.3", Some("v1.33.4"), &["ControlPlaneIsStable"]),
            ("v1.31.0", "v1.34.3", Some("v1.34.3"), &["KubeadmVersionSkew"]),
            ("v1.30.0", "v1.34.3", Some("v1.34.3"), &["KubernetesVersionSkew", "KubeadmVersionSkew"]),
            ("v1.35.0", "v1.34.3", Some("v1.34.3"), &["KubernetesVersionSkew", "KubeadmVersionSkew"]),
        ];
        for (worker, desired, running, want) in cases {
            let (machine, control_plane) = world(worker, desired, running);
            let failed: Vec<_> =
                failures(&machine, &Cluster::default(), &control_plane).into_iter().map(|(check, _)| check).collect();
            assert_eq!(failed, want, "{worker} {desired} {running:?}");
        }
    }

    #[test]
    fn in_a_topology_the_control_plane_is_at_the_version_or_the_step_and_the_worker_with_it() {
        let cases: [(_, _, _, &[&str]); 4] = [
            ("v1.34.3", "v1.34.3", "", &[]),
            ("v1.33.4", "v1.33.4", "v1.33.4", &[]),
            ("v1.33.4", "v1.33.4", "", &["ControlPlaneIsStable"]),
            ("v1.34.0", "v1.34.3", "", &["ControlPlaneVersionSkew"]),
        ];
        for (worker, running, step, want) in cases {
            let metadata = json!({"annotations": {crate::api::keys::annotation::UPGRADE_STEP: step}});
            let cluster = json!({"metadata": metadata, "spec": {"topology": {"version": "v1.34.3"}}});
            let (machine, control_plane) = world(worker, running, Some(running));
            let failed = failures(&machine, &serde_json::from_value(cluster).unwrap(), &control_plane);
            assert_eq!(Vec::from_iter(failed.into_iter().map(|(check, _)| check)), want, "{worker} {running} {step}");
        }
    }

    #[test]
    fn a_failure_names_its_check_as_upstreams_suite_expects() {
        let (machine, control_plane) = world("v1.33.4", "v1.34.3", Some("v1.34.3"));
        let why = check(&machine, &Cluster::default(), &control_plane, &PreflightChecks::default(), "").unwrap_err();
        assert!(why.ends_with(r#"("KubeadmVersionSkew" preflight check failed)"#), "{why}");
    }

    #[test]
    fn checks_are_skipped_by_name_or_all_at_once() {
        let (machine, control_plane) = world("v1.33.4", "v1.34.3", None);
        let cases = [
            ("All", "KubeadmVersionSkew", false),
            ("All", "KubeadmVersionSkew, ControlPlaneIsStable", true),
            ("All", "All", true),
            ("KubeadmVersionSkew", "", false),
            ("KubeadmVersionSkew", "KubeadmVersionSkew", true),
            ("", "", true),
        ];
        for (enabled, skipped, passes) in cases {
            let checks = enabled.to_owned().try_into().unwrap();
            let outcome = check(&machine, &Cluster::default(), &control_plane, &checks, skipped);
            assert_eq!(outcome.is_ok(), passes, "{enabled} but {skipped}");
        }
    }
}
