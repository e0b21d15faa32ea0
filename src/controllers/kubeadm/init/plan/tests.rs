use jiff::Timestamp;
use proptest::prelude::*;

use super::*;

fn waiting(uid: &str) -> Candidate {
    let infrastructure =
        InfraMachine { kind: "DevMachine".into(), name: uid.into(), uid: format!("infra-{uid}"), ..Default::default() };
    Candidate { name: uid.into(), uid: uid.into(), infrastructure, ..Candidate::default() }
}

fn running(uid: &str) -> Candidate {
    Candidate { has_data: true, ..waiting(uid) }
}

fn ended(uid: &str, fate: Fate) -> Candidate {
    Candidate { fate, ..running(uid) }
}

fn attempt(uid: &str) -> Attempt {
    waiting(uid).continuing(Attempt { number: 1, ..Attempt::default() })
}

fn initialising(uid: &str) -> Option<InitRecord> {
    Some(InitRecord::Initialising(attempt(uid)))
}

fn abandoned(uid: &str) -> Option<InitRecord> {
    Some(attempt(uid).abandon("exit 1", Timestamp::UNIX_EPOCH))
}

fn seen(record: Option<InitRecord>, machines: impl Into<Vec<Candidate>>) -> Observed {
    Observed { record, reported_up: false, machines: machines.into() }
}

#[test]
fn the_record_follows_the_fate_of_its_holder() {
    let up = || Step::Record(InitRecord::Up);
    let conclude = |why: &str| Step::Conclude(attempt("a"), why.into());
    let held_by = |uid| Step::Record(InitRecord::Initialising(attempt(uid)));
    let namesake = Candidate { name: "a".into(), ..waiting("b") };
    let bodiless = Candidate { infrastructure: InfraMachine::default(), ..running("a") };
    let cases = [
        ("no data yet", seen(initialising("a"), [waiting("a")]), Step::Keep),
        ("kubeadm runs", seen(initialising("a"), [running("a"), waiting("b")]), Step::Watch),
        ("kubeadm succeeded", seen(initialising("a"), [ended("a", Fate::Bootstrapped)]), up()),
        ("failed", seen(initialising("a"), [ended("a", Fate::Doomed("exit 1".into()))]), conclude("exit 1")),
        ("vanished", seen(initialising("a"), []), conclude("Machine a no longer exists")),
        ("name taken", seen(initialising("a"), [namesake]), conclude("Machine a no longer exists")),
        ("infra machine gone", seen(initialising("a"), [bodiless]), conclude("DevMachine a no longer exists")),
        ("restored with a new UID", seen(initialising("a"), [running("b")]), held_by("b")),
        ("success after abandonment", seen(abandoned("a"), [ended("a", Fate::Bootstrapped)]), Step::Keep),
        ("every Machine lost", seen(Some(InitRecord::Up), []), Step::Keep),
        ("new cluster", seen(None, [waiting("a")]), Step::Keep),
        ("annotation dropped", seen(None, [running("a"), waiting("b")]), held_by("a")),
        ("adopted with a Node", seen(None, [ended("a", Fate::Bootstrapped)]), up()),
        ("adopted without status", seen(None, [running("a"), running("b")]), up()),
        ("another control plane", Observed { reported_up: true, ..Observed::default() }, up()),
    ];
    for (case, seen, want) in cases {
        assert_eq!(next(&seen), want, "{case}");
    }
}

#[test]
fn a_machine_waits_while_another_may_be_initialising() {
    let cases = [
        (seen(initialising("a"), [waiting("b")]), Held::By("a".into())),
        (seen(None, [running("a"), waiting("b")]), Held::By("a".into())),
        (seen(abandoned("a"), [running("a"), waiting("b")]), Held::ByAbandoned("a".into())),
        (seen(Some(InitRecord::Up), [waiting("b")]), Held::Up),
        (seen(None, [Candidate { uid: "b".into(), ..Candidate::default() }]), Held::NoInfrastructure),
    ];
    for (seen, want) in cases {
        assert_eq!(bid(&seen, "b", ""), Bid::Wait(want));
    }
}

#[test]
fn attempts_are_counted_until_the_spec_changes() {
    let take = |spec_hash| match bid(&seen(abandoned("a"), [waiting("b")]), "b", spec_hash) {
        Bid::Take { attempt, predecessor } => (attempt.number, attempt.last_error, predecessor.unwrap().uid),
        other => panic!("{other:?}"),
    };
    assert_eq!(take(""), (2, Some("exit 1".into()), "infra-a".into()));
    assert_eq!(take("corrected"), (1, None, "infra-a".into()));
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Bid,
    Settle,
    Succeed,
    Fail,
    MachineVanishes,
    InfraMachineGoes,
}

proptest! {
    #[test]
    fn no_order_of_events_runs_two_inits_at_once_or_one_after_up(
        events in prop::collection::vec((0..4usize, prop::sample::select(vec![
            Event::Bid, Event::Settle, Event::Succeed, Event::Fail, Event::MachineVanishes, Event::InfraMachineGoes,
        ])), 0..60)
    ) {
        let mut world = seen(None, ["0", "1", "2", "3"].map(waiting));
        // The infra machines that were given init data and still exist.
        let mut inits: Vec<String> = Vec::new();
        let mut was_up = false;

        for (who, event) in events {
            let (uid, infra) = (who.to_string(), format!("infra-{who}"));
            let offer = bid(&world, &uid, "");
            let machine = world.machines.iter_mut().find(|machine| machine.uid == uid);
            match (event, machine) {
                (Event::Bid, Some(machine)) => {
                    if let Bid::Take { attempt, predecessor } = offer
                        && predecessor.is_none_or(|old| !inits.contains(&old.uid))
                    {
                        prop_assert!(inits.is_empty() && !was_up);
                        machine.has_data = true;
                        inits.push(infra);
                        world.record = Some(InitRecord::Initialising(attempt));
                    }
                }
                (Event::Settle, _) => match next(&world) {
                    Step::Keep | Step::Watch => {}
                    Step::Record(record) => world.record = Some(record),
                    Step::Conclude(attempt, why) => world.record = Some(attempt.abandon(&why, Timestamp::UNIX_EPOCH)),
                },
                (Event::Succeed, Some(machine)) if machine.has_data => machine.fate = Fate::Bootstrapped,
                (Event::Fail, Some(machine)) => machine.fate = Fate::Doomed("failed".into()),
                (Event::MachineVanishes, _) => world.machines.retain(|machine| machine.uid != uid),
                (Event::InfraMachineGoes, machine) => {
                    inits.retain(|running| *running != infra);
                    machine.into_iter().for_each(|machine| machine.infrastructure.uid.clear());
                }
                _ => {}
            }
            prop_assert!(!was_up || world.record == Some(InitRecord::Up));
            was_up = world.record == Some(InitRecord::Up);
        }
    }
}
