//! How many Machines to create, and what becomes of each that exists.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;

use super::super::{in_place_move, removal_order};
use super::observe::{Observed, is_marked};
use crate::api::common::{Round, scaled};
use crate::api::condition::types;
use crate::api::core::{JoinFailures, Machine, MachineDeployment, MachineSet};
use crate::api::keys::annotation;
use crate::extension::in_place::Stage;
use crate::object::Object;

#[derive(Debug, Default)]
pub(super) struct Plan {
    pub(super) create: usize,
    /// The key is a Machine's name.
    pub(super) verdicts: BTreeMap<String, Decision>,
    pub(super) failures: Option<JoinFailures>,
    pub(super) retry_at: Option<Timestamp>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Decision {
    ScaleDown,
    /// Give it to the set in which it will be updated in place.
    HandOver,
    /// It has been handed to this set: begin its update.
    Update,
    Remediate,
    /// For its `OwnerRemediated` condition.
    Explain {
        reason: &'static str,
        message: String,
    },
    /// It turned healthy before it was replaced.
    Recovered,
}

impl Plan {
    pub(super) fn changes_machines(&self) -> bool {
        let is_remark = |verdict: &Decision| matches!(verdict, Decision::Explain { .. } | Decision::Recovered);
        self.create > 0 || !self.verdicts.values().all(is_remark)
    }
}

/// Deleting Machines count, so a replacement appears only once its predecessor is gone.
pub(super) fn plan(set: &MachineSet, seen: &Observed, now: Timestamp) -> Plan {
    let desired = usize::try_from(set.spec.replicas.unwrap_or(1)).unwrap_or(0);
    // A Machine that has just come is no surplus: the deployment has yet to make room for it.
    let is_counted = |machine: &&Machine| seen.deployment.is_none() || !in_place_move::is_unacknowledged(machine, set);
    let machines = removal_order::sorted(seen.machines.iter().filter(is_counted), set.spec.deletion.order);
    let mut plan = Plan { failures: JoinFailures::current(set, &seen.machines), ..Plan::default() };

    if seen.parts.is_ok() {
        plan.create = desired.saturating_sub(seen.machines.len());
    }
    let (surplus, kept) = machines.split_at(machines.len().saturating_sub(desired));
    for machine in surplus {
        plan.verdicts.extend(give_up(machine, seen).map(|verdict| (machine.name().to_owned(), verdict)));
    }
    plan_remediation(&mut plan, seen, now);
    // An update waits for the same preflight checks as a new Machine.
    for machine in kept.iter().filter(|machine| seen.parts.is_ok() && Stage::of(machine) == Some(Stage::Chosen)) {
        plan.verdicts.entry(machine.name().to_owned()).or_insert(Decision::Update);
    }
    plan
}

/// What becomes of a Machine that the set has too many. Only a sound one is worth updating.
fn give_up(machine: &Machine, seen: &Observed) -> Option<Decision> {
    let is_unwanted = removal_order::is_unhealthy(machine)
        || [annotation::DELETE_MACHINE, annotation::REMEDIATE_MACHINE]
            .iter()
            .any(|key| machine.annotation(key).is_some());
    match Stage::of(machine) {
        _ if machine.is_deleting() => None,
        _ if is_unwanted || seen.destination.is_none() => Some(Decision::ScaleDown),
        Some(Stage::Failing) => Some(Decision::ScaleDown),
        // Its next update follows this one.
        Some(Stage::Running) => None,
        Some(Stage::Chosen) | None => Some(Decision::HandOver),
    }
}

/// An outdated Machine is remediated like any other, since its rollout may be paused, blocked or left to the user.
fn plan_remediation(plan: &mut Plan, seen: &Observed, now: Timestamp) {
    let mut marked: Vec<&Machine> = seen.machines.iter().filter(|machine| is_marked(machine)).collect();
    marked.retain(|machine| !plan.verdicts.contains_key(machine.name()));
    marked.sort_by_key(|machine| {
        (machine.annotation(annotation::REMEDIATE_MACHINE).is_none(), Reverse(machine.created_at()))
    });

    let limit = seen.deployment.as_ref().and_then(max_in_flight);
    let mut in_flight = seen.remediations_elsewhere + marked.iter().filter(|machine| machine.is_deleting()).count();
    let earlier = plan.failures.clone();
    let explain = |reason, message: &str| Decision::Explain { reason, message: message.to_owned() };

    for machine in marked {
        let never_joined = machine.status.node_ref.is_none();
        let verdict = if machine.is_deleting() {
            explain("MachineDeleting", "The Machine is being deleted")
        } else if !machine.status.conditions.is_false(types::HEALTH_CHECK_SUCCEEDED) {
            Decision::Recovered
        } else if let Some(obstacle) = &seen.replacement_obstacle {
            explain("RemediationDeferred", &format!("No replacement can be created: {obstacle}"))
        } else if let Some(limit) = limit.filter(|&limit| in_flight >= limit) {
            explain("RemediationDeferred", &format!("spec.remediation.maxInFlight allows {limit} at a time"))
        } else if let Some(earlier) = earlier.as_ref().filter(|earlier| never_joined && now < earlier.retry_at()) {
            // The failed Machine stays meanwhile, for whoever wants to look at it.
            plan.retry_at = Some(earlier.retry_at());
            explain("RemediationDeferred", &earlier.explain())
        } else {
            in_flight += 1;
            if never_joined {
                plan.failures = Some(JoinFailures::one_more(earlier.as_ref(), machine, now));
            }
            Decision::Remediate
        };
        plan.verdicts.insert(machine.name().to_owned(), verdict);
    }
}

fn max_in_flight(deployment: &MachineDeployment) -> Option<usize> {
    let limit = scaled(deployment.spec.remediation.max_in_flight.as_ref()?, deployment.spec.replicas?, Round::Up)?;
    Some(limit.try_into().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::api::condition::{Condition, reason};
    use crate::contract::{MachineParts, Provided};
    use crate::extension::{in_place, pending};

    const NOW: Timestamp = Timestamp::constant(1_000, 0);

    /// Each letter is one Machine: healthy, deleting, unhealthy, never joined, recovered.
    fn world(machines: &str, deployment: Option<Value>) -> Observed {
        let machine = |(index, state): (usize, char)| {
            let conditions = match state {
                'u' | 'n' | 'U' => {
                    json!([{"type": "HealthCheckSucceeded", "status": "False", "message": "no Node"}, {"type": "OwnerRemediated", "status": "False"}])
                }
                'r' => {
                    json!([{"type": "HealthCheckSucceeded", "status": "True"}, {"type": "OwnerRemediated", "status": "False"}])
                }
                _ => json!([]),
            };
            let deleted = matches!(state, 'd' | 'U').then_some("1970-01-01T00:00:00Z");
            let node = (state != 'n').then(|| json!({"name": "node"}));
            let metadata = json!({"name": format!("{state}{index}"), "deletionTimestamp": deleted});
            from_value(json!({"metadata": metadata, "status": {"nodeRef": node, "conditions": conditions}})).unwrap()
        };
        Observed {
            machines: machines.chars().enumerate().map(machine).collect(),
            deployment: deployment.map(|deployment| from_value(deployment).unwrap()),
            destination: None,
            parts: Ok(MachineParts { infrastructure: Provided::example(&json!({})).object, bootstrap: None }),
            replacement_obstacle: None,
            remediations_elsewhere: 0,
        }
    }

    fn set_of(replicas: usize) -> MachineSet {
        from_value(json!({"spec": {"replicas": replicas}})).unwrap()
    }

    fn outline(plan: &Plan) -> String {
        let verdicts = plan.verdicts.iter().map(|(name, verdict)| match verdict {
            Decision::Explain { reason, .. } => format!(" {name}:{reason}"),
            other => format!(" {name}:{other:?}"),
        });
        format!("+{}{}", plan.create, verdicts.collect::<String>())
    }

    #[test]
    fn the_gap_is_closed_and_deleting_machines_count() {
        let cases = [
            (3, "h", "+2"),
            (2, "hd", "+0"),
            (1, "hd", "+0"),
            (1, "hhd", "+0 h0:ScaleDown"),
            (1, "hu", "+0 u1:ScaleDown"),
            (3, "hur", "+0 r2:Recovered u1:Remediate"),
        ];
        for (replicas, machines, want) in cases {
            assert_eq!(outline(&plan(&set_of(replicas), &world(machines, None), NOW)), want, "{replicas} {machines}");
        }
    }

    #[test]
    fn a_set_with_a_destination_hands_over_what_is_sound_and_deletes_the_rest() {
        let mut seen = Observed { destination: Some(set_of(0)), ..world("hunhhh", None) };
        seen.machines[3].set_annotation(annotation::DELETE_MACHINE, "");
        seen.machines[4..].iter_mut().for_each(|machine| pending::mark(machine, "UpdateMachine"));
        seen.machines[5].status.conditions.set(Condition::yes(types::UPDATING, reason::IN_PLACE_UPDATE_FAILED));

        let want = "+0 h0:HandOver h3:ScaleDown h5:ScaleDown n2:ScaleDown u1:ScaleDown";
        assert_eq!(outline(&plan(&set_of(0), &seen, NOW)), want);
    }

    #[test]
    fn a_machine_that_has_come_is_left_alone_until_it_is_acknowledged() {
        let (mut set, mut seen) = (set_of(1), world("hh", Some(json!({}))));
        in_place_move::send(&mut seen.machines[1], &set);
        in_place::mark(&mut seen.machines[1]);
        assert_eq!(outline(&plan(&set, &seen, NOW)), "+0");

        in_place_move::acknowledge(&mut set, &seen.machines);
        assert_eq!(outline(&plan(&set, &seen, NOW)), "+0 h1:ScaleDown", "with no room made for it");
        set.spec.replicas = Some(2);
        assert_eq!(outline(&plan(&set, &seen, NOW)), "+0 h1:Update");
        seen.parts = Err("the control plane is upgrading".into());
        assert_eq!(outline(&plan(&set, &seen, NOW)), "+0");
    }

    #[test]
    fn no_machine_is_remediated_while_none_can_be_created() {
        let retired = Observed { parts: Err("its successor creates them".into()), ..world("u", None) };
        assert_eq!(outline(&plan(&set_of(2), &retired, NOW)), "+0 u0:Remediate");
        let blocked = Observed { replacement_obstacle: Some("no template".into()), ..retired };
        assert_eq!(outline(&plan(&set_of(2), &blocked, NOW)), "+0 u0:RemediationDeferred");
    }

    #[test]
    fn the_deployment_limits_remediation() {
        let limited = json!({"spec": {"replicas": 3, "remediation": {"maxInFlight": "50%"}}});
        let want = "+0 U0:MachineDeleting u1:Remediate u2:RemediationDeferred";
        assert_eq!(outline(&plan(&set_of(3), &world("Uuu", Some(limited.clone())), NOW)), want);

        let busy = Observed { remediations_elsewhere: 2, ..world("u", Some(limited)) };
        assert_eq!(outline(&plan(&set_of(1), &busy, NOW)), "+0 u0:RemediationDeferred");
    }

    #[test]
    fn an_outdated_machine_does_not_wait_for_its_rollout() {
        let moved_on = json!({"metadata": {"annotations": {annotation::REVISION: "2"}}});
        assert_eq!(outline(&plan(&set_of(1), &world("u", Some(moved_on)), NOW)), "+0 u0:Remediate");
    }

    #[test]
    fn replacements_that_never_join_come_ever_slower() {
        let (mut set, seen, mut now) = (set_of(1), world("n", None), NOW);
        for (count, seconds) in (1..).zip([10, 20, 40, 80, 160, 320, 600, 600]) {
            let replacing = plan(&set, &seen, now);
            assert_eq!(outline(&replacing), "+0 n0:Remediate");
            super::super::failures::store(replacing.failures.as_ref(), &mut set);

            let waiting = plan(&set, &seen, now);
            let Decision::Explain { message, .. } = &waiting.verdicts["n0"] else { panic!("{waiting:?}") };
            assert!(message.contains(&format!("so far: {count},")) && message.ends_with("no Node"), "{message}");
            now += SignedDuration::from_secs(seconds);
            assert_eq!(waiting.retry_at, Some(now));
        }

        let mut joined = world("h", None);
        joined.machines[0].metadata.creation_timestamp = from_value(json!(now)).unwrap();
        assert_eq!(plan(&set, &joined, now).failures, None);
    }
}
