//! What has happened to a cluster, and when.
//!
//! Objects tell when they were made, and conditions when they last changed. Events tell the rest, for as long as the
//! management API keeps them.

use std::collections::HashSet;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::Client;

use crate::api::condition::{Conditions, Status, types};
use crate::api::fault::FAULTED;
use crate::api::power::STOPPED;
use crate::client::view::View;
use crate::client::{Result, request};
use crate::object::Object;

#[derive(Debug, PartialEq)]
pub(crate) struct Entry {
    pub(crate) at: Timestamp,
    /// As `KIND/NAME`.
    pub(crate) object: String,
    pub(crate) what: String,
}

/// A condition, the status that is worth an entry, and its words.
type Milestone = (&'static str, Status, &'static str);

const OF_CLUSTER: [Milestone; 3] = [
    (types::INFRASTRUCTURE_READY, Status::True, "Its infrastructure is ready"),
    (types::CONTROL_PLANE_INITIALIZED, Status::True, "Its control plane is up"),
    (types::AVAILABLE, Status::True, "Available"),
];
const OF_ANY: [Milestone; 3] =
    [(types::PAUSED, Status::True, "Paused"), (STOPPED, Status::True, "Stopped"), (FAULTED, Status::True, "")];
const OF_MACHINE: [Milestone; 4] = [
    (types::CONTAINER_PROVISIONED, Status::False, ""),
    (types::BOOTSTRAP_COMPLETED, Status::True, "Its bootstrap is done"),
    (types::NODE_READY, Status::True, "Its Node is Ready"),
    (types::HEALTH_CHECK_SUCCEEDED, Status::False, ""),
];

/// The reasons of the Events that would repeat a milestone.
const TOLD_OTHERWISE: [&str; 6] = [
    "SuccessfulCreate",
    "SuccessfulSetNodeRef",
    "InfrastructureReady",
    "ControlPlaneInitialized",
    "Provisioning",
    "Provisioned",
];

/// The oldest first.
pub(crate) async fn load(client: &Client, view: &View) -> Result<Vec<Entry>> {
    let events = match request::list::<Event>(client, Some(view.cluster.namespace())).await {
        Err(error) if error.refusal() == Some(403) => Vec::new(),
        listed => listed?,
    };
    Ok(of(view, &events))
}

fn of(view: &View, events: &[Event]) -> Vec<Entry> {
    let mut entries = Vec::new();
    let conditions =
        [Some(view.cluster.status.conditions.clone()), view.infrastructure.as_ref().map(|it| it.conditions())];
    entries.extend(of_object(&view.cluster, conditions, &OF_CLUSTER));
    for member in &view.machines {
        let host = member.infrastructure.as_ref().map(|host| host.conditions());
        entries.extend(of_object(&member.machine, [Some(member.machine.status.conditions.clone()), host], &OF_MACHINE));
    }

    let owners = view.groups().map(|group| group.owner).chain(&view.sets);
    let hosts = view.machines.iter().filter_map(|member| member.infrastructure.as_ref()).chain(&view.infrastructure);
    let machines = view.machines.iter().map(|member| member.machine.uid());
    let uids: HashSet<_> =
        owners.map(Object::uid).chain(hosts.map(Object::uid)).chain(machines).chain([view.cluster.uid()]).collect();
    let is_ours = |event: &&Event| event.involved_object.uid.as_deref().is_some_and(|uid| uids.contains(uid));
    let is_news = |event: &&Event| event.reason.as_deref().is_none_or(|reason| !TOLD_OTHERWISE.contains(&reason));
    entries.extend(events.iter().filter(is_ours).filter(is_news).filter_map(|event| {
        let (kind, name) = (event.involved_object.kind.as_ref()?, event.involved_object.name.as_ref()?);
        let at = event.last_timestamp.as_ref().map_or(event.created_at(), |time| time.0);
        Some(Entry { at, object: format!("{kind}/{name}"), what: event.message.as_ref()?.lines().next()?.to_owned() })
    }));
    entries.sort_by_key(|entry| entry.at);
    entries
}

/// `conditions` are its own and those of its infrastructure. A milestone with no words has its message.
fn of_object(object: &impl Object, conditions: [Option<Conditions>; 2], milestones: &[Milestone]) -> Vec<Entry> {
    let reached = milestones.iter().chain(&OF_ANY).filter_map(|(type_, status, words)| {
        let condition = conditions.iter().flatten().find_map(|it| it.get(type_)).filter(|it| it.status == *status)?;
        let what = if words.is_empty() { condition.message.lines().next()? } else { words };
        Some((condition.since()?, what))
    });
    let life = [Some((object.created_at(), "Created")), object.deleted_at().map(|at| (at, "Its deletion has begun"))];
    let title = format!("{}/{}", object.resource().kind, object.name());
    let entry = |(at, what): (_, &str)| Entry { at, object: title.clone(), what: what.to_owned() };
    life.into_iter().flatten().chain(reached).map(entry).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::client::view::fixture::{edit, settled};

    #[test]
    fn conditions_and_the_clusters_own_events_are_told_in_order() {
        let mut view = settled();
        let frozen = json!({"type": FAULTED, "status": "True", "reason": "Frozen", "message": "The machine is frozen",
            "lastTransitionTime": "2030-01-01T10:00:00Z"});
        edit(view.machines[1].infrastructure.as_mut().unwrap(), json!({"status": {"conditions": [frozen]}}));
        view.cluster.metadata.uid = Some("ours".into());
        let event = |uid: &str, time: &str| {
            let subject = json!({"kind": "Cluster", "name": "demo", "uid": uid});
            let time = format!("2030-01-01T{time}:00Z");
            from_value(json!({"metadata": {}, "involvedObject": subject, "message": time, "lastTimestamp": time}))
                .unwrap()
        };

        let entries = of(&view, &[event("ours", "11:00"), event("a namesake's", "12:00"), event("ours", "09:00")]);

        let last: Vec<_> = entries.iter().rev().take(3).map(|it| (it.object.as_str(), it.what.as_str())).collect();
        let expected = [
            ("Cluster/demo", "2030-01-01T11:00:00Z"),
            ("Machine/demo-md-0-s-w", "The machine is frozen"),
            ("Cluster/demo", "2030-01-01T09:00:00Z"),
        ];
        assert_eq!(last, expected);
    }
}
