//! Whether controllers could take a graph up from its specs alone.

use super::marks::is_cluster;
use super::pause::holds_still;
use super::{Error, Graph, Result};
use crate::api::condition::types;
use crate::api::keys::annotation::{MOVED_TO, MOVING_FROM, PAUSED_FOR};
use crate::api::keys::label;
use crate::api::power::Power;
use crate::client::view::Object;

/// More would say the same.
const MAX_SHOWN: usize = 5;

impl Graph {
    /// Fails while something is being created or deleted: how far that has come is told by status, which is not carried.
    pub(crate) fn check_settled(&self) -> Result<()> {
        let unsettled = self.own().filter_map(|item| Some(format!("{} {}", item.object, self.change(&item.object)?)));
        let unsettled: Vec<_> = unsettled.take(MAX_SHOWN).collect();
        if unsettled.is_empty() { Ok(()) } else { Err(Error::Unsettled(unsettled)) }
    }

    /// Also fails if there is no Cluster, since that is most likely the wrong namespace.
    pub(crate) fn check_movable(&self, namespace: &str) -> Result<()> {
        if self.clusters().next().is_none() {
            let hint = "`capdock get clusters -A` lists those of every namespace, and -n names one.";
            return Err(Error::Nothing { place: format!("namespace {namespace}"), hint });
        }
        self.check_settled()
    }

    fn change(&self, object: &Object) -> Option<&'static str> {
        let lacks = |pointer| object.fields.pointer(pointer).is_none_or(|value| *value == false);
        if object.is_deleting() {
            Some("is being deleted")
        } else if [MOVED_TO, MOVING_FROM].iter().any(|key| object.annotation(key).is_some()) {
            Some("is part of a move that has not ended")
        } else if is_cluster(object) && !is_dormant(object) {
            let has_plane = object.control_plane_ref().is_some() || object.has_topology();
            let has_infrastructure = object.infrastructure_ref().is_some() || object.has_topology();
            if has_infrastructure && lacks("/status/initialization/infrastructureProvisioned") {
                Some("has no infrastructure yet")
            } else {
                (has_plane && !object.conditions.is_true(types::CONTROL_PLANE_INITIALIZED))
                    .then_some("has no control plane yet")
            }
        } else if object.is_core("Machine") {
            let cluster = self.clusters().find(|cluster| object.text("/spec/clusterName") == Some(cluster.name()));
            let sign = if cluster.is_some_and(is_dormant) { "/spec/providerID" } else { "/status/nodeRef" };
            lacks(sign).then_some("has no Node yet").or(self.is_rolled(object).then_some("is being replaced"))
        } else {
            None
        }
    }

    /// With no status, an outdated Machine would pass for an unavailable one, and go before its replacement is there.
    fn is_rolled(&self, machine: &Object) -> bool {
        let holds_it = |deployment: &Object| {
            deployment.is_core("MachineDeployment")
                && machine.label(label::DEPLOYMENT_NAME) == Some(deployment.name())
                && (deployment.is_paused() || deployment.text("/spec/rollout/strategy/type") == Some("OnDelete"))
        };
        machine.conditions.reason(types::UP_TO_DATE) == Some("NotUpToDate") && !self.objects().any(holds_it)
    }
}

/// The Cluster is stopped, or the user has kept it paused since it came here. Its status may never have been rebuilt.
fn is_dormant(cluster: &Object) -> bool {
    let has_status = cluster.fields.pointer("/status/initialization").is_some();
    Power::of(&cluster.metadata) == Power::Stopped
        || (holds_still(cluster) && cluster.annotation(PAUSED_FOR).is_none() && !has_status)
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
