use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::Strategy as _;
use serde_json::json;

use super::{Goal, Set, Strategy, advance, hold};

/// `set(3, "-++")` wants three replicas, and has an unavailable Machine and two available ones.
fn set(replicas: usize, machines: &str) -> Set {
    Set { replicas, machines: machines.chars().map(|machine| machine == '+').collect() }
}

fn rolling(replicas: usize, surge: usize, unavailable: usize) -> Goal {
    Goal { replicas, strategy: Strategy::RollingUpdate { surge, unavailable } }
}

#[test]
fn surge_rounds_up_and_unavailability_down_but_never_both_to_nothing() {
    let goal = |replicas: usize, surge, unavailable| {
        let strategy =
            json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        Goal::of(&serde_json::from_value(json!({"replicas": replicas, "rollout": {"strategy": strategy}})).unwrap())
    };
    assert_eq!(goal(10, "25%", "25%"), rolling(10, 3, 2));
    assert_eq!(goal(3, "0%", "10%"), rolling(3, 0, 1));
}

#[test]
fn each_step_stays_within_the_limits() {
    let on_delete = Goal { replicas: 3, strategy: Strategy::OnDelete };
    let cases = [
        ("first set", rolling(3, 1, 0), set(0, ""), set(0, ""), (0, 3)),
        ("surge", rolling(3, 1, 0), set(3, "+++"), set(0, ""), (3, 1)),
        ("new is not available yet", rolling(3, 1, 0), set(3, "+++"), set(1, "-"), (3, 1)),
        ("new is available", rolling(3, 1, 0), set(3, "+++"), set(1, "+"), (2, 1)),
        ("a draining Machine uses up the surge", rolling(3, 1, 0), set(2, "-++"), set(1, "+"), (2, 1)),
        ("no surge", rolling(3, 0, 1), set(3, "+++"), set(0, ""), (2, 0)),
        ("broken old ones wait for a new one", rolling(3, 1, 0), set(3, "---"), set(1, "-"), (3, 1)),
        ("a marked Machine before a broken one", rolling(3, 1, 0), set(3, "+-+"), set(1, "+"), (2, 1)),
        ("scaled to nothing", rolling(0, 1, 0), set(3, "+++"), set(1, "-"), (0, 0)),
        ("on delete, nothing deleted", on_delete, set(3, "+++"), set(0, ""), (3, 0)),
        ("on delete, one deleted", on_delete, set(3, "++"), set(0, ""), (2, 1)),
        ("on delete, scaled in", on_delete, set(3, "+++"), set(2, "++"), (1, 2)),
    ];
    for (case, goal, old, mut new, want) in cases {
        let mut old = [old];
        advance(goal, &mut old, &mut new);
        assert_eq!((old[0].replicas, new.replicas), want, "{case}");
    }
}

#[test]
fn a_paused_deployment_scales_but_does_not_roll() {
    let cases = [
        ("one active set", 5, [set(3, "+++"), set(0, "")], [5, 0]),
        ("none active", 2, [set(0, ""), set(0, "")], [0, 2]),
        ("halfway, same size", 3, [set(2, "++"), set(1, "+")], [2, 1]),
        ("halfway, scaled out", 6, [set(3, "+++"), set(1, "+")], [5, 1]),
        ("halfway, scaled in", 1, [set(3, "+++"), set(1, "-")], [1, 1]),
        ("halfway, scaled to nothing", 0, [set(3, "+++"), set(1, "-")], [0, 0]),
        ("the new set has arrived", 2, [set(1, "+"), set(2, "++")], [0, 2]),
    ];
    for (case, replicas, mut sets, want) in cases {
        hold(rolling(replicas, 1, 0), &mut sets, Some(1));
        assert_eq!(sets.map(|set| set.replicas), want, "{case}");
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
enum Machine {
    Draining,
    Broken,
    Starting,
    Available,
}

/// MachineSets whose controllers and Machines act at their own pace. The last set is the new one.
#[derive(Debug)]
struct World {
    goal: Goal,
    sets: Vec<(usize, Vec<Machine>)>,
}

#[derive(Clone, Copy, Debug)]
enum Event {
    DeploymentPass,
    SetPass(Index),
    MachineStarts(Index),
    DrainEnds(Index),
    MachineBreaks(Index),
    TemplateChanges,
    TemplateIsReverted(Index),
}

impl World {
    fn count(&self, state: Machine) -> usize {
        self.sets.iter().flat_map(|(_, machines)| machines).filter(|&&machine| machine == state).count()
    }

    fn size(&self) -> usize {
        self.sets.iter().map(|(_, machines)| machines.len()).sum()
    }

    fn deployment_pass(&mut self) {
        let outline = |(replicas, machines): &mut (usize, Vec<Machine>)| {
            machines.sort();
            Set { replicas: *replicas, machines: machines.iter().map(|&it| it == Machine::Available).collect() }
        };
        let mut sets: Vec<Set> = self.sets.iter_mut().map(outline).collect();
        let (new, old) = sets.split_last_mut().unwrap();
        advance(self.goal, old, new);
        self.sets.iter_mut().zip(sets).for_each(|((replicas, _), set)| *replicas = set.replicas);
    }

    fn set_pass(&mut self, index: usize) {
        let (replicas, machines) = &mut self.sets[index];
        machines.sort();
        let surplus = machines.len().saturating_sub(*replicas);
        machines[..surplus].fill(Machine::Draining);
        machines.resize(machines.len().max(*replicas), Machine::Starting);
    }

    fn change_one(&mut self, set: usize, from: Machine, to: Option<Machine>) {
        let machines = &mut self.sets[set].1;
        if let Some(position) = machines.iter().position(|&machine| machine == from) {
            machines.splice(position..=position, to);
        }
    }

    fn apply(&mut self, event: Event) {
        let sets = self.sets.len();
        match event {
            Event::DeploymentPass => self.deployment_pass(),
            Event::SetPass(set) => self.set_pass(set.index(sets)),
            Event::MachineStarts(set) => self.change_one(set.index(sets), Machine::Starting, Some(Machine::Available)),
            Event::DrainEnds(set) => self.change_one(set.index(sets), Machine::Draining, None),
            Event::MachineBreaks(set) => self.change_one(set.index(sets), Machine::Available, Some(Machine::Broken)),
            Event::TemplateChanges => self.sets.push((0, Vec::new())),
            Event::TemplateIsReverted(set) => self.sets[set.index(sets)..].rotate_left(1),
        }
    }

    /// Everything that can happen by itself happens. Broken Machines of old sets never recover.
    fn fair_round(&mut self) {
        self.deployment_pass();
        for index in 0..self.sets.len() {
            self.set_pass(index);
            let is_new = index + 1 == self.sets.len();
            self.sets[index].1.retain_mut(|machine| {
                if *machine == Machine::Starting || (*machine == Machine::Broken && is_new) {
                    *machine = Machine::Available;
                }
                *machine != Machine::Draining
            });
        }
    }
}

fn any_event() -> impl proptest::strategy::Strategy<Value = Event> {
    prop_oneof![
        6 => Just(Event::DeploymentPass),
        6 => any::<Index>().prop_map(Event::SetPass),
        6 => any::<Index>().prop_map(Event::MachineStarts),
        6 => any::<Index>().prop_map(Event::DrainEnds),
        1 => any::<Index>().prop_map(Event::MachineBreaks),
        1 => Just(Event::TemplateChanges),
        1 => any::<Index>().prop_map(Event::TemplateIsReverted),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn surge_and_availability_always_hold_and_every_rollout_ends(
        replicas in 0..8_usize,
        (surge, unavailable) in (0..4_usize, 0..4_usize).prop_filter("a step is possible", |limits| *limits != (0, 0)),
        events in prop::collection::vec(any_event(), 0..150),
    ) {
        let goal = rolling(replicas, surge, unavailable);
        let mut world = World { goal, sets: vec![(replicas, vec![Machine::Available; replicas]), (0, Vec::new())] };
        let mut breakages = 0;
        for event in events {
            let available = world.count(Machine::Available);
            world.apply(event);
            breakages += usize::from(matches!(event, Event::MachineBreaks(_)) && world.count(Machine::Available) < available);
            prop_assert!(world.size() <= replicas + surge, "{world:?}");
            prop_assert!(world.count(Machine::Available) + breakages + unavailable >= replicas, "{world:?}");
        }

        for _ in 0..4 * (replicas + surge) {
            world.fair_round();
            prop_assert!(world.size() <= replicas + surge, "{world:?}");
        }
        let (new, old) = world.sets.split_last().unwrap();
        prop_assert_eq!(new, &(replicas, vec![Machine::Available; replicas]));
        prop_assert!(old.iter().all(|set| *set == (0, Vec::new())), "{world:?}");
    }
}
