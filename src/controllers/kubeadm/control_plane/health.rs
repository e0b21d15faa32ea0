//! The conditions by which a control plane tells how each of its Machines is.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Node, Pod};

use super::inspect::{EtcdAccess, Inside, Inspection};
use super::observe::{Instance, Observed};
use super::plan::{Host, Replica};
use crate::api::bootstrap::KubeadmConfig;
use crate::api::condition::{Condition, Conditions};
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::keys::annotation::UNTAINTED;
use crate::api::keys::label::NODE_ROLE;
use crate::object::Object;
use crate::workload::Unreachable;
use crate::workload::nodes::is_unreachable;

pub(crate) const ETCD_MEMBER_HEALTHY: &str = "EtcdMemberHealthy";
pub(crate) const LABELS_AND_TAINTS_SET: &str = "NodeKubeadmLabelsAndTaintsSet";
pub(crate) const INSPECTION_FAILED: &str = "InspectionFailed";

/// An outage of the balancer says nothing about the Machines behind it, so what was last seen stands this long.
const OUTAGE_GRACE: SignedDuration = SignedDuration::from_mins(5);

/// One of kubeadm's static pods.
pub(crate) struct Component {
    pod: &'static str,
    pub(crate) condition: &'static str,
}

impl Component {
    pub(crate) fn of(plane: &KubeadmControlPlane) -> &'static [Self] {
        const ALL: &[Component; 4] = &[
            Component { pod: "kube-apiserver", condition: "APIServerPodHealthy" },
            Component { pod: "kube-controller-manager", condition: "ControllerManagerPodHealthy" },
            Component { pod: "kube-scheduler", condition: "SchedulerPodHealthy" },
            Component { pod: "etcd", condition: "EtcdPodHealthy" },
        ];
        let [without_etcd @ .., _] = ALL;
        if plane.spec.has_external_etcd() { without_etcd } else { ALL }
    }

    pub(crate) fn judge(&self, inside: &Inside, node: &str) -> Condition {
        match inside.node(node) {
            None => not_inspected(self.condition, format!("Node {node} does not exist")),
            // Its pods keep the status that they last had.
            Some(found) if is_unreachable(found) => {
                not_inspected(self.condition, format!("Node {node} is unreachable"))
            }
            Some(_) => pod_health(self.condition, inside.pod(&format!("{}-{node}", self.pod))),
        }
    }
}

pub(crate) fn report(
    conditions: &mut Conditions,
    plane: &KubeadmControlPlane,
    seen: &Observed,
    instance: &Instance,
    replica: &Replica,
) {
    let mut set = |type_: &str, failed: &str, judge: &dyn Fn(&Inside, &str) -> Condition| {
        let condition = match (seen.inspection.inside(), instance.machine.node_name()) {
            _ if replica.departure.is_some() => {
                Some(Condition::no(type_, "Deleting").because("The Machine is being deleted"))
            }
            _ if matches!(replica.host, Host::Lost { .. }) => {
                Some(Condition::no(type_, failed).because("The host is stopped or gone"))
            }
            (None, _) => without_inspection(type_, conditions, seen),
            (Some(_), None) => Some(not_inspected(type_, "Waiting for the Node to register")),
            (Some(inside), Some(node)) => Some(judge(inside, node)),
        };
        if let Some(condition) = condition {
            set_steadily(conditions, condition);
        }
    };
    for component in Component::of(plane) {
        set(component.condition, "Failed", &|inside, node| component.judge(inside, node));
    }
    if !plane.spec.has_external_etcd() {
        set(ETCD_MEMBER_HEALTHY, "NotHealthy", &|inside, _| member_health(&inside.etcd, instance));
    }
    set(LABELS_AND_TAINTS_SET, "NotSet", &|inside, node| {
        labels_and_taints(inside.node(node), instance.config.as_ref())
    });
}

/// What a condition becomes while the cluster cannot be inspected. `None` keeps what it was.
pub(crate) fn without_inspection(type_: &str, earlier: &Conditions, seen: &Observed) -> Option<Condition> {
    match &seen.inspection {
        Inspection::Unreachable(why @ Unreachable::Down { since, .. })
            if seen.state.now.duration_since(*since) >= OUTAGE_GRACE =>
        {
            Some(Condition::unknown(type_, "ConnectionDown").because(why.to_string()))
        }
        Inspection::Unreachable(Unreachable::Down { .. } | Unreachable::Connecting) if earlier.get(type_).is_some() => {
            None
        }
        Inspection::Unreachable(why) => Some(not_inspected(type_, why.to_string())),
        Inspection::NotInitialized | Inspection::Done(_) => {
            Some(not_inspected(type_, "Waiting for the control plane to be initialized"))
        }
    }
}

/// A network error may quote another port each time. Written each time, it would wake the pass without end.
pub(crate) fn set_steadily(conditions: &mut Conditions, mut condition: Condition) {
    let words = |message: &str| message.replace(|letter: char| letter.is_ascii_digit(), "");
    let earlier = conditions.get(&condition.type_).filter(|_| condition.reason == INSPECTION_FAILED);
    if let Some(earlier) = earlier.filter(|earlier| words(&earlier.message) == words(&condition.message)) {
        condition.message.clone_from(&earlier.message);
    }
    conditions.set(condition);
}

fn not_inspected(type_: &str, why: impl Into<String>) -> Condition {
    Condition::unknown(type_, INSPECTION_FAILED).because(why)
}

fn pod_health(type_: &str, pod: Option<&Pod>) -> Condition {
    let Some(pod) = pod else { return Condition::no(type_, "DoesNotExist").because("The pod does not exist") };
    let status = pod.status.clone().unwrap_or_default();
    let ready = status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True");
    let crash = status.container_statuses.iter().flatten().filter(|container| !container.ready).find_map(|container| {
        let states = [&container.state, &container.last_state];
        let ended = states.into_iter().flatten().find_map(|state| state.terminated.as_ref())?;
        Some(format!("Container {} exited with code {}", container.name, ended.exit_code))
    });
    match (status.phase.as_deref(), crash) {
        (Some("Running"), _) if ready => Condition::yes(type_, "Running"),
        (_, Some(crash)) => Condition::no(type_, "Failed").because(crash),
        (Some("Succeeded" | "Failed"), None) => Condition::no(type_, "Failed").because("The pod has ended"),
        (Some("Unknown"), None) => not_inspected(type_, "The pod's state is unknown"),
        _ => Condition::no(type_, "Provisioning").because("Waiting for the pod to become ready"),
    }
}

fn member_health(etcd: &EtcdAccess, instance: &Instance) -> Condition {
    let unhealthy = |why: String| Condition::no(ETCD_MEMBER_HEALTHY, "NotHealthy").because(why);
    if let EtcdAccess::NoCredentials(why) = etcd {
        return not_inspected(ETCD_MEMBER_HEALTHY, why);
    }
    match (etcd.member_of(instance), etcd.answer(instance)) {
        (None, _) if etcd.membership().is_some() => unhealthy("etcd has no member for this Machine".into()),
        (Some(member), _) if member.is_learner => unhealthy("The etcd member is still a learner".into()),
        (_, Some(Err(error))) => not_inspected(ETCD_MEMBER_HEALTHY, error.to_string()),
        (None, _) | (_, None) => not_inspected(ETCD_MEMBER_HEALTHY, "No voting etcd member answers"),
        (Some(member), Some(Ok(_))) => match etcd.alarms_of(member.id).as_slice() {
            [] => Condition::yes(ETCD_MEMBER_HEALTHY, "Healthy"),
            alarms => unhealthy(format!("The etcd member has raised the alarm {}", alarms.join(", "))),
        },
    }
}

fn labels_and_taints(node: Option<&Node>, config: Option<&KubeadmConfig>) -> Condition {
    let Some(node) = node else { return not_inspected(LABELS_AND_TAINTS_SET, "The Node does not exist") };
    let is_ours = |taint: &k8s_openapi::api::core::v1::Taint| taint.key == NODE_ROLE && taint.effect == "NoSchedule";
    let wants_taint = config.is_some_and(|KubeadmConfig { spec, .. }| {
        let registration = match spec.join_configuration.control_plane {
            Some(_) => &spec.join_configuration.node_registration,
            None => &spec.init_configuration.node_registration,
        };
        registration.taints.as_ref().is_none_or(|taints| taints.iter().any(is_ours))
    });
    let has_taint = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(is_ours);
    let lacks =
        |what| Condition::no(LABELS_AND_TAINTS_SET, "NotSet").because(format!("The Node lacks the {what} {NODE_ROLE}"));
    match node.label(NODE_ROLE) {
        None => lacks("label"),
        Some(_) if wants_taint && !has_taint && node.annotation(UNTAINTED).is_none() => lacks("taint"),
        Some(_) => Condition::yes(LABELS_AND_TAINTS_SET, "Set"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_healthy_only_while_it_runs_and_is_ready() {
        let crashed = json!([{
            "name": "etcd", "image": "", "imageID": "", "ready": false, "restartCount": 3,
            "lastState": {"terminated": {"exitCode": 2}},
        }]);
        let cases = [
            (json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}), "Running"),
            (json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}), "Provisioning"),
            (json!({"phase": "Running", "containerStatuses": crashed}), "Failed"),
            (json!({"phase": "Succeeded"}), "Failed"),
            (json!({}), "Provisioning"),
        ];
        for (status, reason) in cases {
            let pod = Pod { status: serde_json::from_value(status.clone()).unwrap(), ..Pod::default() };
            assert_eq!(pod_health("EtcdPodHealthy", Some(&pod)).reason, reason, "{status}");
        }
        assert_eq!(pod_health("EtcdPodHealthy", None).reason, "DoesNotExist");
    }

    #[test]
    fn the_taint_is_required_only_where_the_config_calls_for_it() {
        let (mut node, mut config) = (Node::default(), KubeadmConfig::default());
        node.set_label(NODE_ROLE, "");
        assert_eq!(labels_and_taints(Some(&node), Some(&config)).reason, "NotSet");

        config.spec.init_configuration.node_registration.taints = Some(vec![]);
        assert_eq!(labels_and_taints(Some(&node), Some(&config)).reason, "Set");
    }

    #[test]
    fn an_error_that_differs_only_in_a_port_is_not_written_again() {
        let mut conditions = Conditions::default();
        for message in ["read 10.0.0.1:40001: reset", "read 10.0.0.1:40002: reset"] {
            set_steadily(&mut conditions, not_inspected("Healthy", message));
        }
        assert_eq!(conditions.get("Healthy").unwrap().message, "read 10.0.0.1:40001: reset");
    }
}
