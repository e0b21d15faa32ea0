//! Crash safety: whichever write the daemon dies at, every cluster ends as if nothing had happened.
//!
//! The real daemon reaches the real embedded API through a [`proxy`]. Each [`scenario`] runs once cleanly, which
//! shows its writes and its end state. Then it runs again for each [`case`], on a cluster of its own.
//!
//! | Variable | Effect |
//! |---|---|
//! | `CAPDOCK_CRASH_SEED` | Chooses the sample, which occurrence of a write is hit, and the refusals and delays |
//! | `CAPDOCK_CRASH_ONLY` | Runs only the cases whose names start with this text |
//! | `CAPDOCK_CRASH_SHARD` | `2/4` runs the second quarter of the cases |

// A panic is how a helper fails its test.
#![allow(clippy::panic, clippy::unwrap_used)]

mod case;
mod daemon;
mod proxy;
mod scenario;
mod state;
#[path = "../support/mod.rs"]
pub mod support;
mod trial;
mod write;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;

use futures::{FutureExt, StreamExt, future, stream};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use self::case::{Case, Trouble};
use self::scenario::Scenario;
use self::trial::{Bench, Clean, Verdict};

const CLUSTERS_AT_ONCE: usize = 8;
const SAMPLE_SEED: u64 = 1;
const SAMPLE_SIZE: usize = 12;

#[tokio::test(flavor = "multi_thread")]
async fn a_sample_of_crashes_leaves_no_trace() {
    let seed = seed().unwrap_or(SAMPLE_SEED);
    run(seed, |mut cases| {
        cases.shuffle(&mut StdRng::seed_from_u64(seed));
        let mut quotas = BTreeMap::from([(Kind::Fault, SAMPLE_SIZE), (Kind::Refusals, 2), (Kind::StaleCaches, 2)]);
        cases.retain(|case| {
            let left = quotas.get_mut(&Kind::of(case)).unwrap();
            left.checked_sub(1).map(|fewer| *left = fewer).is_some()
        });
        cases
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes long: run it with `make soak`"]
async fn no_crash_at_any_write_leaves_a_trace() {
    let (shard, shards) = variable("SHARD").map_or((1, 1), |text| {
        let numbers = text.split_once('/').and_then(|(shard, shards)| shard.parse().ok().zip(shards.parse().ok()));
        numbers.filter(|(shard, shards)| (1..=*shards).contains(shard)).expect("a shard such as 2/4")
    });
    run(seed().unwrap_or_else(rand::random), |mut cases| {
        cases.retain(|case| case.shard(shards) == shard);
        cases
    })
    .await;
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Fault,
    Refusals,
    StaleCaches,
}

impl Kind {
    fn of(case: &Case) -> Self {
        match case.trouble {
            Trouble::At { .. } => Self::Fault,
            Trouble::Refusals => Self::Refusals,
            Trouble::StaleCaches => Self::StaleCaches,
        }
    }
}

async fn run(seed: u64, choose: impl FnOnce(Vec<Case>) -> Vec<Case>) {
    let only = variable("ONLY").unwrap_or_default();
    let wanted = |name: &str| name.starts_with(&only) || only.starts_with(name);
    let bench = Bench::start().await;

    let scenarios = Scenario::ALL.into_iter().filter(|scenario| wanted(scenario.name()));
    let clean: BTreeMap<Scenario, Clean> =
        future::join_all(scenarios.map(async |it| (it, bench.run_cleanly(it).await))).await.into_iter().collect();
    let mut cases: Vec<Case> = clean.iter().flat_map(|(&it, clean)| Case::all(it, &clean.writes, seed)).collect();
    let points: usize = clean.values().map(|clean| clean.writes.len()).sum();
    println!("seed {seed}: {points} distinct writes, {} cases", cases.len());
    cases.retain(|case| case.to_string().starts_with(&only));

    // Watches serve all clusters, so the cases that delay them have the daemon to themselves.
    let (lagging, prompt): (Vec<_>, Vec<_>) =
        choose(cases).into_iter().partition(|case| case.trouble == Trouble::StaleCaches);
    let mut verdicts = try_all(&bench, &clean, prompt).await;
    bench.proxy.delay_watches(seed);
    verdicts.extend(try_all(&bench, &clean, lagging).await);
    bench.stop().await;

    let count = |wanted| verdicts.iter().filter(|(_, verdict)| *verdict == wanted).count();
    println!("{} passed, {} not reached", count(Verdict::Passed), count(Verdict::NotReached));
    let replays: Vec<String> = (verdicts.iter().filter(|(_, verdict)| *verdict == Verdict::Failed))
        .map(|(case, _)| format!("CAPDOCK_CRASH_SEED={seed} CAPDOCK_CRASH_ONLY='{case}' make soak"))
        .collect();
    assert!(replays.is_empty(), "{} cases failed. To replay them:\n{}", replays.len(), replays.join("\n"));
    assert!(count(Verdict::Passed) > 0, "no case was put to the test");
}

async fn try_all(bench: &Bench, clean: &BTreeMap<Scenario, Clean>, cases: Vec<Case>) -> Vec<(Case, Verdict)> {
    let try_one = async |case: Case| {
        let outcome = AssertUnwindSafe(bench.run(&case, &clean[&case.scenario])).catch_unwind().await;
        let verdict = outcome.unwrap_or(Verdict::Failed);
        println!("{verdict:?}: {case}");
        (case, verdict)
    };
    stream::iter(cases).map(try_one).buffer_unordered(CLUSTERS_AT_ONCE).collect().await
}

fn seed() -> Option<u64> {
    variable("SEED").map(|text| text.parse().expect("a number as the seed"))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(format!("CAPDOCK_CRASH_{name}")).ok().filter(|text| !text.is_empty())
}
