//! What a MachineDeployment's MachineSets should look like.

use jiff::Timestamp;

use super::super::{in_place_move, revision};
use super::in_place::Offer;
use super::observe::Observed;
use super::rollout::{self, Goal, Strategy};
use crate::api::common::TemplateMeta;
use crate::api::core::{MachineDeployment, MachineSet};
use crate::api::keys::{annotation, finalizer, label};
use crate::contract;
use crate::object::Object;

const REVISION_HISTORY: &str = "machinedeployment.clusters.x-k8s.io/revision-history";
const DESIRED_REPLICAS: &str = "machinedeployment.clusters.x-k8s.io/desired-replicas";
const MAX_REPLICAS: &str = "machinedeployment.clusters.x-k8s.io/max-replicas";
/// Annotations that speak of the deployment alone.
const NOT_INHERITED: [&str; 6] = [
    annotation::REVISION,
    REVISION_HISTORY,
    DESIRED_REPLICAS,
    MAX_REPLICAS,
    annotation::LAST_APPLIED,
    annotation::CONVERSION_DATA,
];
/// Leaves room for a dash and the suffix in 63 characters.
const MAX_NAME_PREFIX: usize = 57;

pub(super) struct Plan {
    /// For each observed set, what it should become. `None` deletes it.
    pub(super) sets: Vec<Option<MachineSet>>,
    /// The replicas of a new set.
    pub(super) create: Option<usize>,
    /// 0 while no set has the deployment's template.
    pub(super) revision: u64,
}

impl Plan {
    pub(super) fn changes_machines(&self, seen: &Observed) -> bool {
        let keeps_size = |(set, wanted): (&MachineSet, &Option<MachineSet>)| {
            wanted.as_ref().is_some_and(|wanted| wanted.spec.replicas == set.spec.replicas)
        };
        self.create.is_some() || !seen.sets.iter().zip(&self.sets).all(keeps_size)
    }
}

pub(super) fn plan(deployment: &MachineDeployment, seen: &Observed, has_templates: bool, offer: &Offer) -> Plan {
    let goal = Goal::of(&deployment.spec);
    let rolls =
        deployment.spec.paused != Some(true) && (has_templates || seen.current.is_some()) && *offer != Offer::Unknown;
    let outline = |set: &MachineSet| {
        let mut outline = rollout::Set { hands_over: rolls && offer.destination(set).is_some(), ..seen.outline(set) };
        outline.receive(seen.newcomers(set), goal);
        outline
    };
    let mut outlines: Vec<_> = seen.sets.iter().map(outline).collect();
    let is_old = |index: usize| Some(index) != seen.current;
    let old_sets = || seen.sets.iter().enumerate().filter(|(index, _)| is_old(*index)).map(|(_, set)| set);

    // A set that has not yet seen its lowered count may still be creating a Machine that we would fail to count.
    let old_have_caught_up = old_sets().all(|set| set.status.observed_generation >= set.metadata.generation);
    let mut create = None;
    if !rolls {
        rollout::hold(goal, &mut outlines, seen.current);
    } else if *offer == Offer::NeedsNewSet {
        create = Some(0);
    } else if old_have_caught_up {
        let mut new = seen.current.map(|index| outlines.remove(index)).unwrap_or_default();
        rollout::advance(goal, &mut outlines, &mut new);
        match seen.current {
            Some(index) => outlines.insert(index, new),
            None => create = Some(new.replicas),
        }
    }

    let current = seen.current_set();
    let next = old_sets().map(revision::number).max().unwrap_or(0).saturating_add(1);
    let revision = match current {
        Some(set) => next.max(revision::number(set)),
        None if create.is_some() => next.max(revision::number(deployment).saturating_add(1)),
        None => 0,
    };
    let has_arrived = rolls && current.is_some_and(|set| seen.outline(set).has_reached(goal));

    let sets = seen.sets.iter().zip(&outlines).enumerate().map(|(index, (set, outline))| {
        let mut set = set.clone();
        if set.is_deleting() {
            return Some(set);
        }
        if is_old(index)
            && has_arrived
            && old_have_caught_up
            && set.spec.replicas == Some(0)
            && outline.machines.is_empty()
        {
            return None;
        }
        let replicas = outline.replicas.try_into().ok();
        // While the rollout is held, a Machine that is on its way keeps its destination.
        if (rolls && *offer != Offer::NeedsNewSet) || replicas < set.spec.replicas {
            let destination = offer.destination(&set).filter(|_| outline.hands_over);
            in_place_move::set_destination(&mut set, destination);
        }
        set.spec.replicas = replicas;
        in_place_move::acknowledge(&mut set, &seen.machines);
        set.set_annotation(
            annotation::DISABLE_MACHINE_CREATE,
            (rolls && is_old(index) && goal.strategy == Strategy::OnDelete).to_string(),
        );
        if !is_old(index) {
            renumber(&mut set, revision);
        }
        Some(set)
    });
    Plan { sets: sets.collect(), create, revision }
}

/// An old set that becomes current again remembers the revisions that it was.
fn renumber(set: &mut MachineSet, revision: u64) {
    let earlier = revision::number(set);
    if earlier != 0 && earlier != revision {
        let history =
            set.annotation(REVISION_HISTORY).map_or(earlier.to_string(), |history| format!("{history},{earlier}"));
        set.set_annotation(REVISION_HISTORY, history);
    }
    set.set_annotation(annotation::REVISION, revision.to_string());
}

pub(super) fn new_set(
    deployment: &MachineDeployment,
    replicas: usize,
    revision: u64,
    suffix: &str,
    now: Timestamp,
) -> MachineSet {
    let mut set = MachineSet::default();
    let prefix: String = deployment.name().chars().take(MAX_NAME_PREFIX).collect();
    set.metadata.name = Some(format!("{}-{suffix}", prefix.trim_end_matches('.')));
    // Their controllers would add them, at the price of a write each.
    let of_topology = deployment.label(label::TOPOLOGY_OWNED).map(|_| finalizer::TOPOLOGY_SET);
    set.metadata.finalizers = Some([finalizer::MACHINE_SET].into_iter().chain(of_topology).map(Into::into).collect());
    set.set_owner(deployment.as_controller());
    set.spec.cluster_name.clone_from(&deployment.spec.cluster_name);
    set.spec.replicas = replicas.try_into().ok();
    set.spec.template = deployment.spec.template.clone();

    let hash = label::fnv1a(&serde_json::to_vec(&set.spec.template.spec).unwrap_or_default());
    let rollout = revision::rollout_after(deployment).filter(|&after| after <= now).map(revision::rollout_mark);
    let hash = format!("{hash}-{suffix}{}", rollout.unwrap_or_default());
    set.spec.template.metadata.labels.insert(label::TEMPLATE_HASH.into(), hash);
    set.set_annotation(annotation::DISABLE_MACHINE_CREATE, "false");
    renumber(&mut set, revision);
    update_in_place(&mut set, deployment);
    set
}

/// What every set has of the deployment's metadata.
pub(super) fn metadata(deployment: &MachineDeployment) -> TemplateMeta {
    let (mut labels, mut annotations) =
        (deployment.spec.template.metadata.labels.clone(), deployment.annotations().clone());
    labels.insert(label::DEPLOYMENT_NAME.into(), deployment.name().into());
    labels.insert(label::CLUSTER_NAME.into(), deployment.spec.cluster_name.clone());
    annotations.retain(|key, _| !NOT_INHERITED.contains(&key.as_str()) && key != annotation::DISABLE_MACHINE_CREATE);
    TemplateMeta { labels, annotations }
}

/// Gives the set all that can change with no rollout.
pub(super) fn update_in_place(set: &mut MachineSet, deployment: &MachineDeployment) {
    let (spec, wanted) = (&mut set.spec, &deployment.spec);
    let hash = spec.template.metadata.labels.remove_entry(label::TEMPLATE_HASH);
    spec.template.metadata = wanted.template.metadata.clone();
    spec.template.metadata.labels.extend(hash.clone());
    spec.selector = wanted.selector.clone();
    spec.selector.match_labels.get_or_insert_default().extend(hash.clone());
    spec.deletion = wanted.deletion.clone();
    spec.machine_naming = wanted.machine_naming.clone();
    contract::copy_in_place_fields(&mut spec.template.spec, &wanted.template.spec);

    let mut own = metadata(deployment);
    own.labels.extend(hash);
    contract::inherit(set, &own, &deployment.status.inherited_keys);
    revision::drop_spent_annotation(set);

    let goal = Goal::of(wanted);
    set.set_annotation(DESIRED_REPLICAS, goal.replicas.to_string());
    set.set_annotation(MAX_REPLICAS, goal.ceiling().to_string());
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn deployment(spec: serde_json::Value) -> MachineDeployment {
        from_value(json!({"metadata": {"name": "workers", "annotations": {annotation::REVISION: "2"}}, "spec": spec}))
            .unwrap()
    }

    fn set_at(revision: u64, replicas: usize) -> MachineSet {
        new_set(&deployment(json!({})), replicas, revision, &revision.to_string(), Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_reverted_template_gets_a_new_revision_and_remembers_the_old() {
        let seen = Observed { sets: vec![set_at(1, 1), set_at(2, 1)], current: Some(0), machines: Vec::new() };
        let plan = plan(&deployment(json!({"replicas": 1})), &seen, true, &Offer::Nothing);
        let revived = plan.sets[0].as_ref().unwrap();
        assert_eq!((plan.revision, revision::number(revived), revived.annotation(REVISION_HISTORY)), (3, 3, Some("1")));
    }

    #[test]
    fn no_set_is_made_while_paused_or_without_templates() {
        let seen = Observed { sets: vec![set_at(2, 1)], current: None, machines: Vec::new() };
        for (paused, has_templates, create) in [(false, true, Some(1)), (true, true, None), (false, false, None)] {
            assert_eq!(
                plan(&deployment(json!({"replicas": 1, "paused": paused})), &seen, has_templates, &Offer::Nothing)
                    .create,
                create
            );
        }
    }

    #[test]
    fn an_old_set_learns_its_destination_as_it_shrinks_and_the_new_one_grows_once_for_each_machine() {
        let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}});
        let workers = deployment(json!({"replicas": 2, "rollout": {"strategy": strategy}}));
        let mut sets = vec![set_at(1, 2), set_at(2, 0)];
        sets.iter_mut().for_each(|set| set.metadata.uid = set.metadata.name.clone());
        let machine = |name| {
            let metadata = json!({"name": name, "ownerReferences": [sets[0].as_controller()]});
            let status = json!({"nodeRef": {"name": name}, "conditions": [{"type": "Available", "status": "True"}]});
            from_value(json!({"metadata": metadata, "status": status})).unwrap()
        };
        let mut seen = Observed { machines: vec![machine("a"), machine("b")], sets, current: Some(1) };
        let step = |seen: &mut Observed, offer: &Offer| {
            seen.sets = plan(&workers, seen, true, offer).sets.into_iter().flatten().collect();
            let sizes: Vec<_> = seen.sets.iter().filter_map(|set| set.spec.replicas).collect();
            format!("{sizes:?} {}", in_place_move::destination(&seen.sets[0]).unwrap_or("-"))
        };
        let offer = Offer::Moves { from: vec!["workers-1".into()], to: "workers-2".into() };

        assert_eq!(step(&mut seen, &Offer::Unknown), "[2, 0] -");
        assert_eq!(step(&mut seen, &offer), "[1, 0] workers-2");
        in_place_move::send(&mut seen.machines[0], &seen.sets[1]);
        crate::extension::in_place::mark(&mut seen.machines[0]);
        assert_eq!(step(&mut seen, &offer), "[1, 1] workers-2");
        assert_eq!(step(&mut seen, &offer), "[1, 1] workers-2");
        assert_eq!(step(&mut seen, &Offer::Nothing), "[1, 2] -");
    }

    #[test]
    fn an_old_set_gets_the_new_timeout_and_keeps_its_version_and_hash() {
        let template = |version, seconds| json!({"template": {"spec": {"version": version, "deletion": {"nodeDrainTimeoutSeconds": seconds}}}});
        let mut set = new_set(&deployment(template("v1.33.4", 0)), 1, 1, "x7x7x", Timestamp::UNIX_EPOCH);
        let selector = set.spec.selector.clone();

        update_in_place(&mut set, &deployment(template("v1.34.3", 5)));

        let machine = &set.spec.template.spec;
        assert_eq!(
            (machine.version.as_deref(), machine.deletion.node_drain_timeout_seconds),
            (Some("v1.33.4"), Some(5))
        );
        assert_eq!(set.spec.selector, selector);
        assert!(set.label(label::TEMPLATE_HASH).unwrap().ends_with("-x7x7x"));
    }
}
