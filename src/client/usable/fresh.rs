//! Telling what a kubelet has reported since its node booted from what it had reported before.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Node, NodeCondition, Pod};

use crate::api::condition::{name_some, types};
use crate::backend::docker::container_of;
use crate::object::Object;

/// When each container was started, by the name that its Node knows it by.
pub(super) struct Boots<'a>(pub(super) HashMap<&'a str, Timestamp>);

impl Boots<'_> {
    /// Kubernetes keeps only whole seconds.
    fn of(&self, node: &Node) -> Option<Timestamp> {
        Timestamp::from_second(self.0.get(container_of(node))?.as_second()).ok()
    }

    pub(super) fn any_since(&self, time: Timestamp) -> bool {
        self.0.values().any(|boot| *boot >= time)
    }

    /// One Node that is Ready, or was before its boot, shows that the cluster has a pod network.
    pub(super) fn silent_nodes(&self, nodes: &[Node], expects_network: bool) -> Option<String> {
        let has_network = expects_network || nodes.iter().any(is_ready);
        let is_silent = |node: &&Node| {
            let heartbeat = readiness(node).and_then(|it| it.last_heartbeat_time.as_ref()).map(|time| time.0);
            self.of(node).is_some_and(|boot| heartbeat < Some(boot) || has_network && !is_ready(node))
        };
        let silent: Vec<_> = nodes.iter().filter(is_silent).map(Object::name).collect();
        (!silent.is_empty()).then(|| format!("{} to report", name_some("Node", silent)))
    }

    /// The pods that were Ready before their node booted, if that was after `since`, and are not yet again.
    pub(super) fn returning_pods(&self, nodes: &[Node], pods: &[Pod], since: Timestamp) -> Option<String> {
        let boots: HashMap<_, _> = nodes.iter().filter_map(|node| Some((node.name(), self.of(node)?))).collect();
        let is_awaited = |pod: &&Pod| {
            let boot = pod.spec.as_ref().and_then(|spec| boots.get(spec.node_name.as_deref()?));
            boot.is_some_and(|&boot| boot >= since && is_returning(pod, boot))
        };
        let returning: Vec<_> = pods.iter().filter(is_awaited).map(|pod| pod.key().to_string()).collect();
        (!returning.is_empty()).then(|| format!("{} to be Ready again", name_some("pod", returning)))
    }
}

fn readiness(node: &Node) -> Option<&NodeCondition> {
    node.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == types::READY)
}

pub(super) fn is_ready(node: &Node) -> bool {
    readiness(node).is_some_and(|ready| ready.status == "True")
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten())
}

fn is_returning(pod: &Pod, boot: Timestamp) -> bool {
    let Some(status) = pod.status.as_ref().filter(|_| pod.created_at() < boot && !pod.is_deleting()) else {
        return false;
    };
    let ready = status.conditions.iter().flatten().find(|condition| condition.type_ == types::READY);
    let mut starts = containers(pod).filter_map(|it| it.state.as_ref()?.running.as_ref()?.started_at.as_ref());
    match ready {
        _ if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) => false,
        Some(ready) if ready.status == "True" => starts.any(|start| start.0 < boot),
        Some(ready) => ready.last_transition_time.as_ref().is_some_and(|time| time.0 >= boot),
        None => false,
    }
}

/// What keeps a pod from running, if its status tells.
pub(super) fn trouble(pod: &Pod) -> Option<String> {
    let conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let unscheduled = conditions.filter(|it| it.type_ == "PodScheduled").find_map(|it| it.message.as_ref());
    let waiting = containers(pod).find_map(|it| it.state.as_ref()?.waiting.as_ref()?.reason.as_ref());
    Some(format!("Pod {}: {}", pod.key(), unscheduled.or(waiting)?))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    const BEFORE: &str = "2030-01-01T11:00:00Z";
    const AFTER: &str = "2030-01-01T12:00:00Z";

    fn boots() -> Boots<'static> {
        Boots([("demo-a", "2030-01-01T12:00:00.7Z".parse().unwrap())].into())
    }

    fn node(status: &str, heartbeat: &str) -> Node {
        let ready = json!({"type": "Ready", "status": status, "lastHeartbeatTime": heartbeat});
        let spec = json!({"providerID": "docker:////demo-a"});
        from_value(json!({"metadata": {"name": "a"}, "spec": spec, "status": {"conditions": [ready]}})).unwrap()
    }

    #[test]
    fn a_node_counts_once_it_has_reported_since_its_boot() {
        let cases = [
            ("Ready before the stop", node("True", BEFORE), false, true),
            ("Ready again", node("True", AFTER), true, false),
            ("its network is coming", node("False", AFTER), true, true),
            ("no network is coming", node("False", AFTER), false, false),
        ];
        for (case, node, expects_network, is_awaited) in cases {
            assert_eq!(boots().silent_nodes(&[node], expects_network).is_some(), is_awaited, "{case}");
        }
    }

    #[test]
    fn only_a_pod_that_was_ready_before_the_boot_is_awaited_and_not_for_ever() {
        let pod = |created: &str, phase: &str, (ready, changed): (&str, &str), started: &str| -> Pod {
            let running = json!({"name": "", "image": "", "imageID": "", "ready": true, "restartCount": 0,
                "state": {"running": {"startedAt": started}}});
            let ready = json!({"type": "Ready", "status": ready, "lastTransitionTime": changed});
            from_value(json!({
                "metadata": {"name": "p", "creationTimestamp": created},
                "spec": {"nodeName": "a", "containers": []},
                "status": {"phase": phase, "conditions": [ready], "containerStatuses": [running]},
            }))
            .unwrap()
        };
        let cases = [
            ("its saved status", pod(BEFORE, "Running", ("True", BEFORE), BEFORE), true),
            ("starting again", pod(BEFORE, "Running", ("False", AFTER), AFTER), true),
            ("back", pod(BEFORE, "Running", ("True", AFTER), AFTER), false),
            ("never Ready", pod(BEFORE, "Running", ("False", BEFORE), AFTER), false),
            ("ended by the boot", pod(BEFORE, "Failed", ("False", AFTER), BEFORE), false),
            ("new", pod(AFTER, "Pending", ("False", AFTER), AFTER), false),
        ];
        let (nodes, much_later) = ([node("True", AFTER)], Timestamp::MAX);
        for (case, pod, is_awaited) in cases {
            let pods = [pod];
            assert_eq!(boots().returning_pods(&nodes, &pods, Timestamp::UNIX_EPOCH).is_some(), is_awaited, "{case}");
            assert_eq!(boots().returning_pods(&nodes, &pods, much_later), None, "{case}");
        }
    }
}
