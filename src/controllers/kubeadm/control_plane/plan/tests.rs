use jiff::{SignedDuration, ToSpan};

use super::*;
use crate::extension::in_place::Stage;

pub(crate) const NOW: Timestamp = Timestamp::constant(1_000_000, 0);

pub(crate) fn replica(name: &str) -> Replica {
    Replica {
        name: name.to_owned(),
        created: Timestamp::UNIX_EPOCH,
        domain: None,
        host: Host::Bootstrapped,
        has_node: true,
        pods_healthy: true,
        outdated: false,
        updatable: false,
        update: None,
        preferred_victim: false,
        failed_check: None,
        replaces: None,
        departure: None,
    }
}

fn id(name: char) -> MemberId {
    MemberId(name.into())
}

/// A healthy control plane with one Machine for each letter. The last is etcd's leader.
pub(crate) fn plane(replicas: usize, names: &str) -> State {
    let role = |name| if names.ends_with(name) { EtcdRole::Leader } else { EtcdRole::Follower };
    let member = |name: char| Member { id: id(name), machine: Some(name.into()), role: role(name), healthy: true };
    State {
        now: NOW,
        replicas,
        surge: Surge::AddFirst,
        retries: RetryPolicy { limit: None, period: SignedDuration::ZERO, min_healthy: SignedDuration::from_hours(1) },
        domains: vec![],
        machines: names.chars().map(|name| replica(&name.to_string())).collect(),
        life: Life::Up(Etcd::Stacked(names.chars().map(member).collect())),
        lack: None,
        remediation: None,
    }
}

impl State {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn living(self, life: Life) -> Self {
        Self { life, ..self }
    }

    fn each(mut self, names: &str, change: impl Fn(&mut Replica)) -> Self {
        self.machines.iter_mut().filter(|machine| names.contains(&machine.name)).for_each(change);
        self
    }

    fn each_member(mut self, names: &str, change: impl Fn(&mut Member)) -> Self {
        if let Life::Up(Etcd::Stacked(members)) = &mut self.life {
            members.iter_mut().filter(|member| names.chars().any(|name| id(name) == member.id)).for_each(change);
        }
        self
    }

    fn outdated(self, names: &str) -> Self {
        self.each(names, |machine| machine.outdated = true)
    }

    fn updatable(self, names: &str) -> Self {
        self.outdated(names).each(names, |machine| machine.updatable = true)
    }

    fn at(self, names: &str, stage: Stage) -> Self {
        self.each(names, |machine| machine.update = Some(stage))
    }

    fn marked(self, names: &str) -> Self {
        self.each(names, |machine| {
            machine.failed_check = Some(FailedHealthCheck { requested: false, message: "no Node".into() })
        })
    }

    fn hosted(self, names: &str, host: Host) -> Self {
        self.each(names, |machine| machine.host = host)
    }

    fn sick(self, names: &str) -> Self {
        self.each(names, |machine| machine.pods_healthy = false).each_member(names, |member| member.healthy = false)
    }

    fn lost(self, names: &str, seconds: i64) -> Self {
        self.sick(names).hosted(names, Host::Lost { since: NOW - seconds.seconds() })
    }

    fn held(self, names: &str, seconds: i64) -> Self {
        self.each(names, |machine| machine.departure = Some(Departure::Held { since: NOW - seconds.seconds() }))
    }

    /// Its Node is registered and its learner added, but etcd has not started there.
    fn joining(self, name: &str) -> Self {
        self.sick(name).hosted(name, Host::Provisioned).each_member(name, |member| member.role = EtcdRole::Learner)
    }

    fn unidentified(self, names: &str) -> Self {
        self.each_member(names, |member| member.machine = None)
    }

    fn without(self, name: &str) -> Self {
        self.unidentified(name).with(|state| state.machines.retain(|machine| machine.name != name))
    }

    fn placed(mut self, domains: &str, placement: &str) -> Self {
        self.domains = domains.chars().map(String::from).collect();
        self.machines.iter_mut().zip(placement.chars()).for_each(|(machine, at)| machine.domain = Some(at.into()));
        self
    }
}

fn join() -> Step {
    Step::Join { domain: None, replaces: None }
}

fn delete(machine: &str, cause: Cause) -> Step {
    Step::Delete { machine: machine.into(), cause }
}

fn release(machine: &str, member: Option<char>) -> Step {
    Step::Release { machine: machine.into(), member: member.map(id), next_leader: None }
}

fn ailing(machine: &str, ailment: Ailment) -> Step {
    Step::Wait(Wait::Health { machine: machine.into(), ailment })
}

fn kept(machine: &str) -> Step {
    Step::Wait(Wait::Quorum { machine: machine.into() })
}

fn record(machine: &str, seconds_ago: i64, retry_count: u32) -> Remediation {
    Remediation { machine: machine.into(), timestamp: NOW - seconds_ago.seconds(), retry_count }
}

fn check(cases: impl IntoIterator<Item = (&'static str, State, Step)>) {
    for (case, state, expected) in cases {
        assert_eq!(plan(&state).step, expected, "{case}");
    }
}

#[test]
fn a_first_machine_is_replaced_only_after_its_attempt_is_abandoned() {
    let open = || plane(1, "a").living(Life::Initializing { machine: "a".into() });
    let failed = |names, attempt, seconds: i64| {
        plane(1, names).living(Life::Abandoned { machine: "a".into(), attempt, at: NOW - seconds.seconds() })
    };
    let abandon = |why: &str| Step::Abandon { machine: "a".into(), why: why.into() };
    let backoff = |seconds: i64| Step::Wait(Wait::Backoff { until: NOW + seconds.seconds() });
    let waiting = || Step::Wait(Wait::FirstMachine);
    check([
        ("new", plane(3, "").living(Life::Untried), Step::Initialize { domain: None }),
        ("one at a time", plane(3, "a").living(Life::Untried), waiting()),
        ("failed, no verdict yet", open().hosted("a", Host::Failed), waiting()),
        ("deleted, no verdict yet", open().held("a", 999), waiting()),
        ("vanished, no verdict yet", open().without("a"), waiting()),
        ("spec changed", open().outdated("a"), abandon("the control plane's spec has changed")),
        ("marked", open().marked("a"), abandon("it failed its health check: no Node")),
        ("first back-off", failed("a", 1, 0), backoff(2)),
        ("third back-off", failed("a", 3, 1), backoff(7)),
        ("retry period", failed("a", 1, 0).with(|s| s.retries.period = SignedDuration::from_secs(90)), backoff(90)),
        ("retry", failed("a", 3, 8), delete("a", Cause::FailedInitialization)),
        ("its hook is lifted", failed("a", 1, 0).held("a", 0), release("a", None)),
        ("its replacement", failed("", 1, 2), Step::Initialize { domain: None }),
        ("the replacement has its turn", failed("b", 4, 999), waiting()),
        ("the last is kept", failed("a", 4, 999), Step::Wait(Wait::AttemptsExhausted)),
        ("no retries", failed("a", 1, 999).with(|s| s.retries.limit = Some(0)), Step::Wait(Wait::AttemptsExhausted)),
        ("corrected", failed("a", 4, 0).outdated("a"), delete("a", Cause::Outdated)),
        (
            "lost after it was up",
            plane(1, "").living(Life::Up(Etcd::Unreachable { since: Timestamp::UNIX_EPOCH })),
            Step::Wait(Wait::Lost),
        ),
    ]);
}

#[test]
fn scaling_changes_one_machine_while_the_others_are_healthy() {
    let draining = |machine: &mut Replica| machine.departure = Some(Departure::Draining);
    check([
        ("settled", plane(3, "abc"), Step::Settled),
        ("up", plane(3, "a"), join()),
        ("up, external etcd", plane(2, "a").living(Life::Up(Etcd::External)), join()),
        ("still joining", plane(3, "ba").joining("b"), ailing("b", Ailment::NoVote)),
        ("sick member", plane(5, "abc").sick("b"), ailing("b", Ailment::SickMember)),
        ("no certificates", plane(3, "a").with(|s| s.lack = Some(Wait::Certificates)), Step::Wait(Wait::Certificates)),
        (
            "no API",
            plane(1, "abc").living(Life::Up(Etcd::Unreachable { since: Timestamp::UNIX_EPOCH })),
            Step::Wait(Wait::WorkloadApi),
        ),
        ("oldest first", plane(1, "abc"), delete("a", Cause::Surplus)),
        ("ailing first", plane(1, "abc").sick("b"), delete("b", Cause::Surplus)),
        ("chosen first", plane(1, "abc").each("c", |m| m.preferred_victim = true), delete("c", Cause::Surplus)),
        ("one at a time", plane(1, "abc").each("a", draining), Step::Wait(Wait::Deletion { machine: "a".into() })),
    ]);
}

#[test]
fn a_rollout_stays_within_its_surge_and_survives_a_revert() {
    check([
        ("adds first", plane(3, "abc").outdated("abc"), join()),
        ("then removes", plane(3, "abcd").outdated("bc"), delete("b", Cause::Outdated)),
        (
            "removes first",
            plane(3, "abc").outdated("abc").with(|s| s.surge = Surge::RemoveFirst),
            delete("a", Cause::Outdated),
        ),
        ("never the last", plane(1, "a").outdated("a").with(|s| s.surge = Surge::RemoveFirst), kept("a")),
        ("new one is joining", plane(1, "ba").outdated("a").joining("b"), ailing("b", Ailment::NoVote)),
        (
            "reverted while joining",
            plane(1, "ba").outdated("b").joining("b"),
            Step::Wait(Wait::Join { machine: "b".into() }),
        ),
        ("reverted after joining", plane(1, "ab").outdated("b"), delete("b", Cause::Outdated)),
        ("a dead one cannot block it", plane(3, "abc").outdated("abc").lost("b", 0), delete("b", Cause::Outdated)),
    ]);
}

#[test]
fn an_update_in_place_is_offered_only_where_the_cluster_can_do_without_the_machine() {
    let offer = |machine: &str| Step::UpdateOrDelete { machine: machine.into() };
    let no_surge = || plane(3, "abc").updatable("abc").with(|s| s.surge = Surge::RemoveFirst);
    check([
        ("adds first", plane(3, "abc").updatable("abc"), join()),
        ("then updates", plane(3, "abcd").updatable("abc"), offer("a")),
        ("the last is not needed", plane(3, "abcd").updatable("c"), delete("c", Cause::Outdated)),
        ("no surge", no_surge(), offer("a")),
        ("goes on after a crash", no_surge().at("b", Stage::Chosen), offer("b")),
        ("a sick one is replaced", no_surge().sick("b"), delete("b", Cause::Outdated)),
        ("two members need both", plane(1, "ab").updatable("ab"), delete("a", Cause::Outdated)),
    ]);
}

#[test]
fn an_update_in_place_is_awaited_and_never_keeps_a_machine_from_being_replaced() {
    let updating = || plane(3, "abc").at("a", Stage::Running);
    let failing = || plane(3, "abc").at("a", Stage::Failing);
    let awaited = || Step::Wait(Wait::Update { machine: "a".into() });
    check([
        ("the last one", updating(), awaited()),
        ("one at a time", updating().updatable("bc"), awaited()),
        ("the spec has changed again", updating().updatable("abc"), awaited()),
        ("failing", failing(), awaited()),
        ("failing, and corrected", failing().updatable("abc"), delete("a", Cause::FailedUpdate)),
        ("rebooting", updating().lost("a", 59), awaited()),
        ("dead", updating().lost("a", 60), delete("a", Cause::FailedUpdate)),
        ("unhealthy", updating().marked("a"), Step::RecordRemediation(Some(record("a", 0, 0)))),
        ("a working member stays meanwhile", updating().held("b", 999), kept("b")),
        ("a dead one need not", updating().sick("b").held("b", 0), release("b", Some('b'))),
    ]);
    let deferred = NoRemediation::Deferred(Wait::Update { machine: "a".into() });
    assert_eq!(plan(&updating().marked("b")).refusal, Some(("b".into(), deferred)));
}

#[test]
fn machines_spread_over_failure_domains() {
    let join_in = |domain: &str| Step::Join { domain: Some(domain.into()), replaces: None };
    check([
        ("emptiest", plane(3, "ab").placed("xyz", "xz"), join_in("y")),
        ("fewest up to date", plane(3, "abc").placed("xyz", "xyz").outdated("c"), join_in("z")),
        ("leaves the fullest", plane(3, "abcd").placed("xyz", "xyyz"), delete("b", Cause::Surplus)),
        ("leaves an unknown one first", plane(3, "abcd").placed("xy", "xxyq"), delete("d", Cause::Surplus)),
    ]);
}

#[test]
fn a_learner_goes_exactly_when_its_join_cannot_finish() {
    let joining = || plane(3, "cab").joining("c");
    check([
        ("joining", joining(), Step::Settled),
        ("joining, address unknown", joining().unidentified("c"), Step::Settled),
        ("failed", joining().hosted("c", Host::Failed), Step::RemoveMember(id('c'))),
        ("failed, address unknown", joining().unidentified("c").hosted("c", Host::Failed), Step::RemoveMember(id('c'))),
        ("host lost", joining().lost("c", 0), Step::RemoveMember(id('c'))),
        ("Machine deleted", joining().held("c", 0), release("c", Some('c'))),
        ("deleted, address unknown", joining().unidentified("c").held("c", 0), Step::RemoveMember(id('c'))),
        ("Machine gone", joining().without("c"), Step::RemoveMember(id('c'))),
        ("a stopped voter keeps its seat", plane(3, "abc").lost("a", 999), Step::Settled),
    ]);
}

#[test]
fn the_hook_holds_a_machine_only_for_the_quorum() {
    let cut_off =
        |replicas, names| plane(replicas, names).living(Life::Up(Etcd::Unreachable { since: Timestamp::UNIX_EPOCH }));
    check([
        ("follower", plane(3, "abc").held("a", 0), release("a", Some('a'))),
        (
            "leader",
            plane(3, "abc").outdated("b").held("c", 0),
            Step::Release { machine: "c".into(), member: Some(id('c')), next_leader: Some(id('a')) },
        ),
        (
            "just restarted",
            plane(3, "abc").living(Life::Up(Etcd::Unreachable { since: NOW })).held("a", 999),
            kept("a"),
        ),
        ("needed for the quorum", plane(3, "abc").sick("b").held("a", 999), kept("a")),
        ("the sick one overtakes", plane(3, "abc").sick("b").held("a", 9).held("b", 0), release("b", Some('b'))),
        ("its successor is joining", plane(1, "ba").joining("b").held("a", 999), kept("a")),
        ("the last Machine", plane(1, "a").held("a", 0), release("a", None)),
        ("every Machine", cut_off(3, "abc").held("abc", 0), release("a", None)),
        ("external etcd", plane(2, "ab").living(Life::Up(Etcd::External)).held("a", 0), release("a", None)),
        ("short outage", cut_off(3, "abc").held("a", 59), kept("a")),
        ("long outage", cut_off(3, "abc").held("a", 60), release("a", None)),
        ("long outage, second Machine", cut_off(3, "bc").held("b", 999), kept("b")),
        ("reboot in a rollout", cut_off(1, "ab").lost("ab", 5).held("a", 999), kept("a")),
        ("dead, and the quorum too", cut_off(3, "abc").lost("ab", 60).held("a", 0), release("a", None)),
    ]);
}

#[test]
fn remediation_records_then_deletes_then_replaces() {
    let open = |state: State| state.with(|state| state.remediation = Some(record("a", 5, 0)));
    let begin = |machine, retries| Step::RecordRemediation(Some(record(machine, 0, retries)));
    let replacement = |seconds| plane(3, "abc").marked("c").each("c", |m| m.replaces = Some(record("z", seconds, 1)));
    check([
        ("records", plane(3, "abc").marked("a"), begin("a", 0)),
        ("deletes", open(plane(3, "abc").marked("ab")), delete("a", Cause::Unhealthy)),
        ("recovered", open(plane(3, "abc")), Step::RecordRemediation(None)),
        ("replaces", open(plane(3, "bc").marked("b")), Step::Join { domain: None, replaces: Some(record("a", 5, 0)) }),
        (
            "replaced",
            open(plane(5, "bcd").each("d", |m| m.replaces = Some(record("a", 5, 0)))),
            Step::RecordRemediation(None),
        ),
        ("a second dead member goes first", open(plane(5, "bcde").lost("b", 0).marked("b")), begin("b", 0)),
        ("the sickest first", plane(3, "abc").marked("ab").lost("b", 0), begin("b", 0)),
        ("frees a held Machine", plane(3, "abc").lost("b", 0).marked("b").held("a", 9), begin("b", 0)),
        ("a retry", replacement(3599), begin("c", 2)),
        ("not a retry", replacement(3600), begin("c", 0)),
    ]);
}

#[test]
fn a_refused_remediation_says_why() {
    let replacement = || plane(3, "abc").marked("a").each("a", |m| m.replaces = Some(record("z", 10, 2)));
    let cases = [
        (plane(1, "a").marked("a"), NoRemediation::OnlyMachine),
        (plane(3, "abc").marked("a").sick("b"), NoRemediation::Unsafe),
        (
            plane(3, "abc").marked("a").living(Life::Up(Etcd::Unreachable { since: Timestamp::UNIX_EPOCH })),
            NoRemediation::Deferred(Wait::WorkloadApi),
        ),
        (plane(3, "cab").marked("a").joining("c"), NoRemediation::Deferred(Wait::Join { machine: "c".into() })),
        (replacement().with(|s| s.retries.limit = Some(2)), NoRemediation::RetriesExhausted { limit: 2 }),
        (
            replacement().with(|s| s.retries.period = SignedDuration::from_secs(30)),
            NoRemediation::TooSoon { until: NOW + 20.seconds() },
        ),
    ];
    for (state, refusal) in cases {
        assert_eq!(plan(&state), Plan { step: Step::Settled, refusal: Some(("a".into(), refusal)) });
    }
}
