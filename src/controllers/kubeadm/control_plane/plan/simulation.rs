//! The planner against a model of Machines and etcd, with users and accidents in between.

use jiff::ToSpan;
use proptest::prelude::*;

use super::tests::{plane, replica};
use super::*;
use crate::extension::in_place::Stage;

/// Numbers choose among the Machines that exist at the time.
#[derive(Clone, Debug)]
enum Event {
    Pass,
    /// The daemon dies between the two writes of a step.
    InterruptedPass,
    Progress(usize),
    Scale(usize),
    ChangeSpec(u8),
    Delete(usize),
    Mark(usize),
    LoseHost(usize),
    FailJoin(usize),
    FailUpdate(usize),
    /// The extension changes its mind about updates in place.
    Consent(bool),
}

fn event() -> impl Strategy<Value = Event> {
    let machine = || 0..6_usize;
    prop_oneof![
        12 => Just(Event::Pass),
        2 => Just(Event::InterruptedPass),
        30 => machine().prop_map(Event::Progress),
        1 => prop_oneof![Just(1), Just(3), Just(5)].prop_map(Event::Scale),
        1 => (0..2_u8).prop_map(Event::ChangeSpec),
        1 => machine().prop_map(Event::Delete),
        1 => machine().prop_map(Event::Mark),
        1 => machine().prop_map(Event::LoseHost),
        1 => prop_oneof![machine().prop_map(Event::FailJoin), machine().prop_map(Event::FailUpdate)],
        1 => prop::bool::weighted(0.7).prop_map(Event::Consent),
    ]
}

#[derive(Clone, Debug)]
struct Node {
    replica: Replica,
    id: MemberId,
    spec: u8,
    /// kubeadm has added its learner.
    added: bool,
}

#[derive(Clone, Debug)]
struct World {
    /// All but the Machines and the members, which are derived.
    state: State,
    spec: u8,
    surge: Surge,
    /// Whether the provider reports the addresses by which a learner is matched to its Machine.
    addresses: bool,
    /// Whether an extension agrees to updates in place.
    consents: bool,
    nodes: Vec<Node>,
    members: Vec<(MemberId, EtcdRole)>,
    created: u64,
}

impl World {
    fn new(replicas: usize, surge: Surge, addresses: bool, consents: bool) -> Self {
        let first = Node { replica: replica("m0"), id: MemberId(0), spec: 0, added: true };
        let members = vec![(first.id, EtcdRole::Leader)];
        Self {
            state: plane(replicas, ""),
            spec: 0,
            surge,
            addresses,
            consents,
            nodes: vec![first],
            members,
            created: 0,
        }
    }

    fn node_of(&self, id: MemberId) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id == id)
    }

    fn role(&self, id: MemberId) -> Option<EtcdRole> {
        self.members.iter().find(|(member, _)| *member == id).map(|(_, role)| *role)
    }

    fn runs(&self, id: MemberId) -> bool {
        self.node_of(id).is_some_and(|node| !node.replica.host.is_broken())
    }

    /// Whether a majority of voters runs, leaving out those whose hosts may go at any moment.
    fn has_quorum(&self) -> bool {
        let voters = self.members.iter().filter(|(_, role)| *role != EtcdRole::Learner);
        let lasts = |id| self.node_of(id).is_some_and(|node| node.replica.departure != Some(Departure::Released));
        voters.clone().filter(|(id, _)| self.runs(*id) && lasts(*id)).count() >= majority(voters.count())
    }

    fn observe(&self) -> State {
        let member = |&(id, role): &(MemberId, EtcdRole)| {
            let known = self.node_of(id).filter(|_| self.addresses || role != EtcdRole::Learner);
            let healthy = role != EtcdRole::Learner && self.runs(id);
            Member { id, role, healthy, machine: known.map(|node| node.replica.name.clone()) }
        };
        let machine = |node: &Node| Replica {
            outdated: node.spec != self.spec || node.replica.update == Some(Stage::Chosen),
            updatable: true,
            update: node.replica.update.filter(|_| node.replica.departure.is_none()),
            pods_healthy: node.replica.host == Host::Bootstrapped && self.role(node.id).is_some(),
            ..node.replica.clone()
        };
        State {
            machines: self.nodes.iter().map(machine).collect(),
            life: Life::Up(Etcd::Stacked(self.members.iter().map(member).collect())),
            // Admission refuses a surge of 0 for one replica.
            surge: if self.state.replicas < 3 { Surge::AddFirst } else { self.surge },
            ..self.state.clone()
        }
    }

    fn pass(&mut self, interrupted: bool) -> Step {
        self.state.now += 1.second();
        let step = plan(&self.observe()).step;
        match step.clone() {
            Step::Join { replaces, .. } => self.create(replaces),
            Step::Delete { machine, cause } => {
                assert!(cause == Cause::Unhealthy || self.nodes.iter().all(|node| node.replica.departure.is_none()));
                self.named(&machine).departure = Some(Departure::Draining);
            }
            Step::UpdateOrDelete { machine } => self.update_or_delete(&machine, interrupted),
            Step::RecordRemediation(record) => self.state.remediation = record,
            Step::RemoveMember(id) => self.remove_member(id),
            Step::Release { machine, member, next_leader } => {
                if let Some(next) = next_leader {
                    assert_eq!((self.role(next), self.runs(next)), (Some(EtcdRole::Follower), true));
                    self.set_role(next, EtcdRole::Leader);
                }
                member.into_iter().for_each(|id| self.remove_member(id));
                if !interrupted {
                    self.named(&machine).departure = Some(Departure::Released);
                }
            }
            Step::Wait(_) | Step::Settled => {}
            Step::Initialize { .. } | Step::Abandon { .. } => panic!("{step:?} for a control plane that is up"),
        }
        assert!(self.has_quorum(), "{step:?} cost etcd its quorum: {self:#?}");
        step
    }

    fn create(&mut self, replaces: Option<Remediation>) {
        let state = self.observe();
        assert!(self.nodes.len() < state.replicas + usize::from(state.surge == Surge::AddFirst), "too many Machines");
        assert!(state.members().iter().all(|member| member.healthy), "etcd would refuse the new member");
        self.created += 1;
        let name = format!("m{}", self.created);
        let replica = Replica { host: Host::Pending, has_node: false, created: state.now, replaces, ..replica(&name) };
        self.nodes.push(Node { replica, id: MemberId(self.created), spec: self.spec, added: false });
    }

    fn update_or_delete(&mut self, name: &str, interrupted: bool) {
        let is_busy = |node: &Node| node.replica.departure.is_some() || node.replica.is_updating();
        assert!(!self.nodes.iter().any(is_busy), "not one at a time: {self:#?}");
        if !self.consents {
            self.named(name).departure = Some(Departure::Draining);
            return;
        }
        let mut outage = self.clone();
        outage.named(name).host = Host::Lost { since: self.state.now };
        assert!(outage.has_quorum(), "etcd could not do without {name}: {self:#?}");

        let node = self.nodes.iter_mut().find(|node| node.replica.name == name).unwrap();
        node.spec = self.spec;
        node.replica.update = Some(if interrupted { Stage::Chosen } else { Stage::Running });
    }

    fn remove_member(&mut self, id: MemberId) {
        let wanted = self.runs(id) && self.node_of(id).is_some_and(|node| node.replica.departure.is_none());
        assert!(!wanted, "the member of a working or joining Machine was removed: {self:#?}");
        self.members.retain(|(member, _)| *member != id);
    }

    fn named(&mut self, name: &str) -> &mut Replica {
        &mut self.nodes.iter_mut().find(|node| node.replica.name == name).unwrap().replica
    }

    fn set_role(&mut self, id: MemberId, role: EtcdRole) {
        self.members.iter_mut().filter(|(member, _)| *member == id).for_each(|member| member.1 = role);
    }

    /// One step of the Machine controller, or else of the provider and kubeadm.
    fn progress(&mut self, index: usize) {
        let Some(node) = self.nodes.get(index).cloned() else { return };
        let learner_waits = self.members.iter().any(|(_, role)| *role == EtcdRole::Learner);
        let role = self.role(node.id);
        let replica = &mut self.nodes[index].replica;
        match (replica.departure, replica.host) {
            (Some(Departure::Released), _) => drop(self.nodes.remove(index)),
            (Some(Departure::Draining), _) => replica.departure = Some(Departure::Held { since: self.state.now }),
            (_, Host::Pending) => replica.host = Host::Provisioned,
            (_, Host::Provisioned) if !replica.has_node => replica.has_node = true,
            (_, Host::Provisioned) if !node.added && !learner_waits => {
                self.nodes[index].added = true;
                self.members.push((node.id, EtcdRole::Learner));
            }
            (_, Host::Provisioned) => match role {
                Some(EtcdRole::Learner) => self.set_role(node.id, EtcdRole::Follower),
                Some(_) => replica.host = Host::Bootstrapped,
                None => replica.host = Host::Failed,
            },
            (None, Host::Bootstrapped) if replica.is_updating() => replica.update = None,
            (_, Host::Bootstrapped | Host::Failed | Host::Lost { .. }) => {}
        }
    }

    /// Skips what would be the user's or the accident's fault: losing the quorum, or every working Machine.
    fn disturb(&mut self, index: usize, change: impl FnOnce(&mut Replica)) {
        let mut next = self.clone();
        let Some(node) = next.nodes.get_mut(index) else { return };
        change(&mut node.replica);
        let stays =
            |machine: &Replica| machine.pods_healthy && machine.departure.is_none() && machine.failed_check.is_none();
        if next.has_quorum() && next.observe().machines.iter().any(stays) {
            *self = next;
        }
    }

    fn happen(&mut self, event: &Event) {
        let now = self.state.now;
        match *event {
            Event::Pass => drop(self.pass(false)),
            Event::InterruptedPass => drop(self.pass(true)),
            Event::Progress(index) => self.progress(index),
            Event::Scale(replicas) => self.state.replicas = replicas,
            Event::ChangeSpec(spec) => self.spec = spec,
            Event::Delete(index) => {
                self.disturb(index, |machine| machine.departure = machine.departure.or(Some(Departure::Draining)))
            }
            Event::Mark(index) => self.disturb(index, mark),
            Event::Consent(consents) => self.consents = consents,
            Event::FailUpdate(index) => self.disturb(index, |machine| {
                if machine.is_updating() {
                    machine.update = Some(Stage::Failing);
                }
            }),
            Event::LoseHost(index) => self.disturb(index, |machine| machine.host = Host::Lost { since: now }),
            Event::FailJoin(index) => self.disturb(index, |machine| {
                if machine.host == Host::Provisioned {
                    machine.host = Host::Failed;
                }
            }),
        }
    }

    /// Runs undisturbed, under a health check that marks every broken Machine.
    fn settles(&mut self) -> bool {
        (0..500).any(|_| {
            self.nodes
                .iter_mut()
                .map(|node| &mut node.replica)
                .filter(|machine| machine.host.is_broken())
                .for_each(mark);
            (0..self.nodes.len()).rev().for_each(|index| self.progress(index));
            let well = |node: &Node| node.replica.host == Host::Bootstrapped && node.replica.failed_check.is_none();
            self.pass(false) == Step::Settled && self.nodes.iter().all(well)
        })
    }
}

fn mark(machine: &mut Replica) {
    machine.failed_check = Some(FailedHealthCheck { requested: false, message: String::new() });
}

#[test]
fn a_rollout_in_place_makes_only_the_machine_that_the_surge_asks_for() {
    for (replicas, surge, made) in [(3, Surge::RemoveFirst, 0), (3, Surge::AddFirst, 1), (5, Surge::AddFirst, 1)] {
        let mut world = World::new(replicas, surge, true, true);
        assert!(world.settles());
        let before = world.created;
        world.spec = 1;
        assert!(world.settles());
        assert_eq!(world.created - before, made, "{replicas} {surge:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn whatever_happens_quorum_and_surge_hold_and_the_control_plane_settles(
        replicas in prop_oneof![Just(1), Just(3), Just(5)],
        surge in prop_oneof![Just(Surge::AddFirst), Just(Surge::RemoveFirst)],
        addresses: bool,
        consents: bool,
        warm: bool,
        events in prop::collection::vec(event(), 0..300),
    ) {
        let mut world = World::new(replicas, surge, addresses, consents);
        prop_assert!(!warm || world.settles());

        events.iter().for_each(|event| world.happen(event));

        // A sole Machine cannot be remediated, so its health check is taken to relent.
        let last_good = world.nodes.iter_mut().filter(|node| node.replica.departure.is_none());
        last_good.for_each(|node| node.replica.failed_check = None);
        prop_assert!(world.settles(), "{:?} in {world:#?}", plan(&world.observe()));
        prop_assert_eq!((world.nodes.len(), world.members.len()), (world.state.replicas, world.state.replicas));
        prop_assert!(world.nodes.iter().all(|node| node.spec == world.spec && node.replica.update.is_none()));
        prop_assert_eq!(world.state.remediation, None);
    }
}
