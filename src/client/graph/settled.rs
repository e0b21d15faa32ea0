//! Whether controllers could take a graph up from its specs alone.

use super::{Error, Graph, Result};
use crate::api::condition::types;
use crate::api::core::{Cluster, Machine, MachineDeployment};
use crate::api::keys::annotation::{MOVED_TO, MOVING_FROM, PAUSED_FOR};
use crate::api::keys::label;
use crate::api::power::Power;
use crate::object::{Dynamic, Object};

/// More would say the same.
const MAX_SHOWN: usize = 5;

impl Graph {
    /// Fails while something is being created or deleted: how far that has come is told by status, which is not carried.
    pub(crate) fn check_settled(&self) -> Result<()> {
        let unsettled = self.own().filter_map(|item| Some(format!("{} {}", item.object, self.change(&item.object)?)));
        let unsettled: Vec<_> = unsettled.take(MAX_SHOWN).collect();
        if unsettled.is_empty() { Ok(()) } else { Err(Error::Unsettled(unsettled).into()) }
    }

    /// Also fails if there is no Cluster, since that is most likely the wrong namespace.
    pub(crate) fn check_movable(&self, namespace: &str) -> Result<()> {
        if self.clusters().next().is_none() {
            let hint = "`capdock get clusters -A` lists those of every namespace, and -n names one.";
            return Err(Error::Nothing { place: format!("namespace {namespace}"), hint }.into());
        }
        self.check_settled()
    }

    fn change(&self, object: &Dynamic) -> Option<&'static str> {
        if object.is_deleting() {
            Some("is being deleted")
        } else if [MOVED_TO, MOVING_FROM].iter().any(|key| object.annotation(key).is_some()) {
            Some("is part of a move that has not ended")
        } else if let Some(cluster) = object.read::<Cluster>() {
            creation(&cluster).filter(|_| !is_dormant(&cluster))
        } else {
            let machine = object.read::<Machine>()?;
            let cluster = self.clusters().find(|cluster| cluster.name() == machine.spec.cluster_name);
            let has_node = match cluster.and_then(Dynamic::read).is_some_and(|cluster| is_dormant(&cluster)) {
                true => machine.spec.provider_id.is_some(),
                false => machine.node_name().is_some(),
            };
            if has_node { self.is_rolled(&machine).then_some("is being replaced") } else { Some("has no Node yet") }
        }
    }

    /// With no status, an outdated Machine would pass for an unavailable one, and go before its replacement is there.
    fn is_rolled(&self, machine: &Machine) -> bool {
        let holds_it = |deployment: MachineDeployment| {
            machine.label(label::DEPLOYMENT_NAME) == Some(deployment.name())
                && (deployment.has_paused_annotation()
                    || deployment.spec.paused == Some(true)
                    || deployment.rolls_on_delete())
        };
        machine.status.conditions.reason(types::UP_TO_DATE) == Some("NotUpToDate")
            && !self.objects().filter_map(Dynamic::read).any(holds_it)
    }
}

/// What a Cluster that is being created still lacks.
fn creation(Cluster { spec, status, .. }: &Cluster) -> Option<&'static str> {
    let has_plane = spec.control_plane_ref.is_some() || spec.topology.is_some();
    let has_infrastructure = spec.infrastructure_ref.is_some() || spec.topology.is_some();
    if has_infrastructure && status.initialization.infrastructure_provisioned != Some(true) {
        return Some("has no infrastructure yet");
    }
    (has_plane && !status.conditions.is_true(types::CONTROL_PLANE_INITIALIZED)).then_some("has no control plane yet")
}

/// The Cluster is stopped, or the user has kept it paused since it came here. Its status may never have been rebuilt.
fn is_dormant(cluster: &Cluster) -> bool {
    let has_status = cluster.status.initialization != Default::default();
    Power::of(&cluster.metadata) == Power::Stopped
        || (cluster.spec.paused == Some(true) && cluster.annotation(PAUSED_FOR).is_none() && !has_status)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::client::graph::tests::{graph, object};

    #[test]
    fn a_machine_holds_a_move_back_while_it_comes_goes_or_is_replaced() {
        let joined = |conditions| json!({"status": {"nodeRef": {"name": "m"}, "conditions": conditions}});
        let outdated = json!([{"type": "UpToDate", "status": "False", "reason": "NotUpToDate", "message": ""}]);
        let verdict = |cluster: Value, deployment: Value, mut machine: Value| {
            let labels = json!({"cluster.x-k8s.io/deployment-name": "d"});
            json_patch::merge(&mut machine, &json!({"metadata": {"labels": labels}, "spec": {"clusterName": "c"}}));
            let objects = vec![
                object("Cluster/a/c", &[], cluster),
                object("MachineDeployment/a/d", &["Cluster/a/c"], deployment),
                object("Machine/a/m", &["MachineDeployment/a/d"], machine),
            ];
            let refusal = graph(objects, |_| true).check_settled().err();
            refusal.map(|error| error.to_string().lines().nth(1).unwrap().trim().to_owned()).unwrap_or_default()
        };
        let (plain, paused) = (|| json!({}), || json!({"spec": {"paused": true}}));
        let provisioned = || json!({"spec": {"providerID": "docker:////m"}});

        assert_eq!(verdict(plain(), plain(), joined(json!([]))), "");
        assert_eq!(verdict(plain(), plain(), provisioned()), "Machine m has no Node yet");
        assert_eq!(verdict(paused(), plain(), provisioned()), "", "it came paused, and has no status");
        assert_eq!(verdict(plain(), plain(), joined(outdated.clone())), "Machine m is being replaced");
        assert_eq!(verdict(plain(), paused(), joined(outdated)), "");
        let deleted = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
        assert_eq!(verdict(plain(), plain(), deleted), "Machine m is being deleted");
    }
}
