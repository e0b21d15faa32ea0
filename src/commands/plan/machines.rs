//! Which Machines of a cluster would go, and why. The reasons are those that their controllers would find.

use jiff::Timestamp;
use serde_json::Value;

use super::{Action, Departure, Edit};
use crate::api::bootstrap::KubeadmConfig;
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::core::MachineDeployment;
use crate::client::view::{Group, MachineOwner, MachineView, View};
use crate::client::{Result, status};
use crate::controllers::{core, kubeadm};
use crate::object::{Dynamic, Object, decode_sound_fields};

/// A cluster, and what would change in it.
pub(super) struct Outlook<'a> {
    pub(super) view: &'a View,
    /// The cluster's KubeadmConfigs.
    pub(super) configs: &'a [KubeadmConfig],
    pub(super) edits: &'a [Edit],
    pub(super) now: Timestamp,
}

impl Outlook<'_> {
    /// Leaves out a Machine that is going anyway, for the same reasons.
    pub(super) fn departures(&self) -> Result<Vec<Departure>> {
        let mut departures = Vec::new();
        for Group { owner, members } in self.view.groups() {
            let unedited = Outlook { edits: &[], ..*self };
            let edited = self.afterwards(owner);
            let (before, after) = (unedited.reasons(owner), edited.as_ref().map(|edited| self.reasons(edited)));
            for member in members.into_iter().filter(|member| !member.machine.is_deleting()) {
                let (action, reasons) = match &after {
                    Some(after) => (Action::Replace, after(member)?),
                    None => (Action::Delete, vec![format!("{owner} is deleted")]),
                };
                if !reasons.is_empty() && reasons != before(member)? {
                    departures.push(Departure {
                        action,
                        namespace: owner.namespace().to_owned(),
                        name: member.machine.name().to_owned(),
                        cluster: self.view.cluster.name().to_owned(),
                        owner: format!("{}/{}", owner.resource().kind, owner.name()),
                        reasons,
                    });
                }
            }
        }
        Ok(departures)
    }

    /// What would keep the Machines from going as `departures` says.
    pub(super) fn warnings(&self, departures: &[Departure]) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.afterwards(&self.view.cluster).is_some_and(|cluster| cluster.is_paused()) {
            warnings
                .push(format!("Cluster {} is paused, so nothing happens in it until it is resumed.", self.view.name()));
        }
        for Group { owner, .. } in self.view.groups() {
            let Some(edited) = self.afterwards(owner) else { continue };
            let rolls = departures.iter().any(|it| it.owner == format!("{}/{}", owner.resource().kind, owner.name()));
            if rolls && edited.is_paused() {
                warnings.push(format!("{owner} is paused, so its Machines stay until it is resumed."));
            } else if rolls && edited.as_deployment().is_some_and(MachineDeployment::rolls_on_delete) {
                warnings.push(format!("{owner} has the strategy OnDelete, so each Machine stays until you delete it."));
            } else if !rolls && !self.can_judge(owner) && spec_of(&edited) != spec_of(owner) {
                warnings.push(format!("only the provider of {owner} knows whether it would replace its Machines."));
            }
        }
        warnings
    }

    /// `None` if it would be deleted.
    fn afterwards<O: Object>(&self, object: &O) -> Option<O> {
        let is_it = |before: &Dynamic| before.is(&object.to_reference()) && before.namespace() == object.namespace();
        let edit = self.edits.iter().rev().find(|edit| edit.before.as_ref().is_some_and(is_it));
        let Some(edit) = edit else { return Some(object.clone()) };
        decode_sound_fields(&object.resource(), edit.after.as_ref()?.to_json(), &["status"])
    }

    fn can_judge(&self, owner: &MachineOwner) -> bool {
        let provider = self.view.pool(owner).and_then(|pool| pool.infrastructure.as_ref());
        provider.or(owner.as_control_plane()).is_none_or(|it| it.served().is_some())
    }

    /// Says why the owner would replace a member.
    fn reasons(&self, owner: &MachineOwner) -> impl Fn(&MachineView) -> Result<Vec<String>> {
        let provider = self.view.pool(owner).and_then(|pool| self.afterwards(pool.infrastructure.as_ref()?));
        let in_pool = status::pool_rollout_reasons(owner, provider.as_ref());
        move |member: &MachineView| in_pool(member).map_or_else(|| self.reasons_outside_pools(owner, member), Ok)
    }

    fn reasons_outside_pools(&self, owner: &MachineOwner, member: &MachineView) -> Result<Vec<String>> {
        let machine = &member.machine;
        let set = self.view.sets.iter().find(|set| machine.is_owned_by(*set));
        Ok(match (owner, set) {
            (MachineOwner::ControlPlane(plane), _) if plane.is_a::<KubeadmControlPlane>() => {
                let wanted = machine.spec.bootstrap.config_ref.as_ref();
                let config = wanted.and_then(|wanted| self.configs.iter().find(|it| it.is(wanted))).cloned();
                let instance =
                    kubeadm::Instance { machine: machine.clone(), config, infra: member.infrastructure.clone() };
                kubeadm::rollout_reasons(&plane.typed()?, &instance, self.now)
            }
            (MachineOwner::Deployment(deployment), Some(MachineOwner::Set(set))) => {
                core::rollout_reasons(set, deployment, self.now)
            }
            _ => Vec::new(),
        })
    }
}

fn spec_of(owner: &MachineOwner) -> Option<Value> {
    Some(owner.encode().ok()?["spec"].take())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::client::view::fixture::{edit, settled};

    /// A line for each Machine that goes, and for each warning. A null patch deletes the object.
    fn outcome(view: &View, owner: &MachineOwner, patch: Value) -> Vec<String> {
        let object = Dynamic::erase(owner).unwrap();
        let mut after = object.clone();
        json_patch::merge(&mut after.body, &patch);
        let edits = [Edit { before: Some(object.clone()), after: Some(after).filter(|_| !patch.is_null()) }];
        let outlook = Outlook { view, configs: &[], edits: &edits, now: Timestamp::MAX };
        let departures = outlook.departures().unwrap();
        let lines = departures.iter().map(|it| format!("{:?} {}: {}", it.action, it.name, it.reasons.join("; ")));
        lines.chain(outlook.warnings(&departures)).collect()
    }

    #[test]
    fn only_the_machines_that_an_edit_outdates_go() {
        let view = settled();
        let (plane, workers) = (view.control_plane.as_ref().unwrap(), &view.deployments[0]);
        let upgrade = |paused: bool| json!({"spec": {"paused": paused, "template": {"spec": {"version": "v1.34.3"}}}});
        let upgraded = "Replace demo-md-0-s-w: The version is v1.33.4, and should be v1.34.3";
        let paused = "MachineDeployment demo-md-0 is paused, so its Machines stay until it is resumed.";
        let cases = [
            (plane, json!({"spec": {"replicas": 3}}), vec![]),
            (
                plane,
                json!({"spec": {"version": "v1.34.3"}}),
                vec!["Replace demo-control-plane-c: Version v1.33.4, v1.34.3 required"],
            ),
            (workers, json!({"spec": {"template": {"spec": {"minReadySeconds": 5}}}}), vec![]),
            (workers, upgrade(false), vec![upgraded]),
            (workers, upgrade(true), vec![upgraded, paused]),
            (workers, Value::Null, vec!["Delete demo-md-0-s-w: MachineDeployment demo-md-0 is deleted"]),
        ];
        for (object, patch, expected) in cases {
            assert_eq!(outcome(&view, object, patch.clone()), expected, "{patch}");
        }
    }

    #[test]
    fn a_machine_that_is_outdated_already_is_not_blamed_on_the_edit() {
        let mut view = settled();
        edit(&mut view.deployments[0], json!({"spec": {"template": {"spec": {"version": "v1.34.3"}}}}));
        assert_eq!(outcome(&view, &view.deployments[0], json!({"spec": {"replicas": 2}})), [""; 0]);
    }
}
