//! Which Machines are the control plane's: those that it made, and those of its cluster that nobody controls.

use crate::api::bootstrap::KubeadmConfig;
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::core::{Cluster, Machine};
use crate::api::keys::annotation::KCP_CLEANUP_HOOK;
use crate::api::keys::label;
use crate::api::version::Version;
use crate::contract;
use crate::object::{Object, Reference};
use crate::runtime::{Pass, Reader, Result};

/// Why the control plane does nothing at all: with a Machine that is not its own, it cannot judge etcd.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum NotAdoptable {
    #[error("Control-plane Machine {machine} is controlled by {owner}: release or delete it")]
    Foreign { machine: String, owner: String },
    #[error("Control-plane Machine {0} cannot be adopted, as no KubeadmConfig bootstraps it")]
    NotKubeadm(String),
    #[error("Control-plane Machine {0} cannot be adopted, as it is not within one minor version of spec.version")]
    Skew(String),
}

/// The cluster's control-plane Machines, oldest first.
pub(crate) async fn candidates(reader: &Reader, plane: &KubeadmControlPlane, cluster: &str) -> Result<Vec<Machine>> {
    let mut machines: Vec<Machine> =
        reader.only([contract::CONTROL_PLANE, contract::owned_by(plane)]).members(cluster).await?;
    machines.retain(|machine| contract::is_control_plane(machine) || machine.is_controlled_by(plane));
    machines.sort_by_key(Object::created_at);
    Ok(machines)
}

/// Takes all the candidates or none, and keeps the owner reference and the hook on each.
pub(crate) async fn claim(
    pass: &Pass,
    plane: &KubeadmControlPlane,
    cluster: &Cluster,
) -> Result<Result<Vec<Machine>, NotAdoptable>> {
    // Read again by name, so that their statuses bring a pass and the workers' do not.
    let mut machines = Vec::new();
    for candidate in candidates(&pass.ignoring_status(), plane, cluster.name()).await? {
        machines.extend(pass.get::<Machine>(candidate.name()).await?);
    }
    if let Err(refusal) = machines.iter().try_for_each(|machine| admit(plane, machine)) {
        return Ok(Err(refusal));
    }
    for machine in &mut machines {
        let adopting = !machine.is_controlled_by(plane);
        // An owner that is gone by now would take the Machine with it.
        if adopting && !contract::may_grow(pass, plane, cluster.name()).await? {
            return Err(crate::runtime::Error::other("the control plane changed while it was adopting Machines"));
        }
        pass.edit(machine, |machine| {
            machine.retain_owners(|owner| owner.uid != cluster.uid());
            machine.set_owner(plane.as_controller());
            if !machine.is_deleting() {
                machine.set_annotation(KCP_CLEANUP_HOOK, "");
            }
        })
        .await?;
        if adopting {
            pass.note("SuccessfulAdopt", format!("Adopted Machine {}", machine.name()));
        }
    }
    Ok(Ok(machines))
}

fn admit(plane: &KubeadmControlPlane, machine: &Machine) -> Result<(), NotAdoptable> {
    let name = machine.name().to_owned();
    match machine.controller() {
        // By name, since a restored control plane has a new UID.
        Some(owner) if machine.owner::<KubeadmControlPlane>() == Some(owner) && owner.name == plane.name() => {
            return Ok(());
        }
        Some(owner) => {
            return Err(NotAdoptable::Foreign { machine: name, owner: format!("{} {}", owner.kind, owner.name) });
        }
        None if machine.label(label::CONTROL_PLANE_NAME) == Some(&label::value_for(plane.name())) => return Ok(()),
        None => {}
    }
    if !machine.spec.bootstrap.config_ref.as_ref().is_some_and(is_kubeadm_config) {
        return Err(NotAdoptable::NotKubeadm(name));
    }
    let minor = |version: &str| version.parse::<Version>().ok().map(|version| version.minor());
    match machine.spec.version.as_deref().and_then(minor).zip(minor(&plane.spec.version)) {
        Some((own, wanted)) if own.abs_diff(wanted) > 1 => Err(NotAdoptable::Skew(name)),
        _ => Ok(()),
    }
}

fn is_kubeadm_config(reference: &Reference) -> bool {
    let kubeadm = KubeadmConfig::default().to_reference();
    (&reference.api_group, &reference.kind) == (&kubeadm.api_group, &kubeadm.kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_free_kubeadm_machine_of_a_near_version_is_adopted() {
        let mut plane = KubeadmControlPlane::default();
        (plane.metadata.name, plane.spec.version) = (Some("ours".into()), "v1.34.3".into());
        let machine = |version: &str, kubeadm: bool| {
            let mut machine = Machine::default();
            (machine.metadata.name, machine.spec.version) = (Some("m".into()), Some(version.into()));
            machine.spec.bootstrap.config_ref = kubeadm.then(|| KubeadmConfig::default().to_reference());
            machine
        };
        let mut foreign = machine("v1.34.3", true);
        foreign.set_owner(KubeadmControlPlane::default().as_controller());

        assert_eq!(admit(&plane, &machine("v1.33.0", true)), Ok(()));
        assert_eq!(admit(&plane, &machine("v1.32.9", true)), Err(NotAdoptable::Skew("m".into())));
        assert_eq!(admit(&plane, &machine("v1.34.3", false)), Err(NotAdoptable::NotKubeadm("m".into())));
        assert!(matches!(admit(&plane, &foreign), Err(NotAdoptable::Foreign { .. })));
    }
}
