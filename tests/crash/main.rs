//! Crash safety: whichever write the daemon dies at, every cluster ends as if nothing had happened.
//!
//! The real daemon reaches the real embedded API through a [`proxy`]. Each [`scenario`] runs once cleanly, which
//! shows its writes and its end state, and then again for each [`case`]. `docs/internals/development.md` lists the variables
//! that choose among them.

// A panic is how a helper fails its test.
#![allow(clippy::panic, clippy::unwrap_used)]

mod case;
mod daemon;
mod proxy;
mod scenario;
mod state;
#[path = "../support/mod.rs"]
pub mod support;
mod topology;
mod trial;
mod write;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;

use futures::{FutureExt, StreamExt, future, stream};

use self::case::{Case, Trouble, hash};
use self::scenario::Scenario;
use self::trial::{Bench, Clean};

const CLUSTERS_AT_ONCE: usize = 6;
const SAMPLE_SEED: u64 = 1;
const SAMPLE_CASES: &str = "create KillAfter|roll-out KillBefore|delete LoseReply";
const SAMPLE_STRIKES: usize = 4;

#[tokio::test(flavor = "multi_thread")]
async fn a_sample_of_crashes_leaves_no_trace() {
    let a_few_strikes = |cases: Vec<Case>| cases.into_iter().map(|case| case.split(SAMPLE_STRIKES).remove(0)).collect();
    run(number("SEED").unwrap_or(SAMPLE_SEED), SAMPLE_CASES, a_few_strikes, "cargo test --test crash").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes long: run it with `make soak`"]
async fn no_crash_at_any_write_leaves_a_trace() {
    let (shard, shards): (usize, usize) = variable("SHARD").map_or((1, 1), |text| {
        let numbers = text.split_once('/').and_then(|(shard, shards)| shard.parse().ok().zip(shards.parse().ok()));
        numbers.filter(|(shard, shards)| (1..=*shards).contains(shard)).expect("a shard such as 2/4")
    });
    let most = number("STRIKES").unwrap_or(usize::MAX);
    let this_shard = |cases: Vec<Case>| {
        let ours = cases.into_iter().filter(|case| hash(case.to_string()) % shards + 1 == shard);
        ours.flat_map(|case| case.split(most)).collect()
    };
    run(number("SEED").unwrap_or_else(rand::random), "", this_shard, "cargo test --test crash -- --ignored").await;
}

/// Runs what `choose` makes of the cases whose names start with one of the prefixes in `only`.
/// `command` starts the calling test.
async fn run(seed: u64, only: &str, choose: impl FnOnce(Vec<Case>) -> Vec<Case>, command: &str) {
    let only = variable("ONLY").unwrap_or(only.to_owned());
    let is_wanted = |name: &str| only.split('|').any(|prefix| name.starts_with(prefix));
    let is_needed = |name: &str| is_wanted(name) || only.split('|').any(|prefix| prefix.starts_with(name));
    println!("To replay this run: CAPDOCK_CRASH_SEED={seed} {command}");
    let bench = Bench::start().await;

    let scenarios = Scenario::ALL.into_iter().filter(|scenario| is_needed(scenario.name()));
    let clean: BTreeMap<Scenario, Clean> =
        future::join_all(scenarios.map(async |it| (it, bench.run_cleanly(it).await))).await.into_iter().collect();
    println!("{} distinct writes", clean.values().map(|clean| clean.writes.len()).sum::<usize>());
    let cases = clean.iter().flat_map(|(&scenario, clean)| Case::all(scenario, &clean.writes, seed));
    let cases = choose(cases.filter_map(|case| case.narrowed(is_wanted)).collect());
    assert!(!cases.is_empty(), "no case is chosen");

    // Watches serve all clusters, so the cases that delay them have the daemon to themselves.
    let (lagging, prompt) = cases.into_iter().partition(|case| case.trouble == Trouble::StaleCaches);
    let mut results = try_all(&bench, &clean, prompt).await;
    bench.proxy.delay_watches(seed);
    results.extend(try_all(&bench, &clean, lagging).await);
    bench.stop().await;

    let struck: usize = results.iter().filter_map(|(_, struck)| *struck).sum();
    println!("{} runs, which survived {struck} strikes", results.len());
    let failed = results.iter().filter(|(_, struck)| struck.is_none());
    let replays: Vec<String> =
        failed.map(|(case, _)| format!("CAPDOCK_CRASH_SEED={seed} CAPDOCK_CRASH_ONLY='{case}' {command}")).collect();
    assert!(replays.is_empty(), "{} runs failed. To replay them:\n{}", replays.len(), replays.join("\n"));
    // A run may skip a write that the clean one made, but if most strikes miss, the proxy no longer knows the writes.
    let aimed: usize = results.iter().map(|(case, _)| case.targets().len()).sum();
    assert!(struck * 2 >= aimed, "only {struck} of {aimed} strikes found their write");
}

/// Each case, and if it passed, how many of its strikes found their write.
async fn try_all(bench: &Bench, clean: &BTreeMap<Scenario, Clean>, cases: Vec<Case>) -> Vec<(Case, Option<usize>)> {
    let try_one = async |case: Case| {
        let outcome = AssertUnwindSafe(bench.run(&case, &clean[&case.scenario])).catch_unwind().await;
        let targets = case.targets();
        let (verdict, label, listed) = match &outcome {
            Ok(missed) => ("passed", "not reached", missed.iter().collect()),
            Err(_) => ("FAILED", "aimed at", targets.clone()),
        };
        println!("{case}: {verdict}, with {} strikes", targets.len());
        listed.iter().for_each(|write| println!("    {label}: {write}"));
        let struck = outcome.as_ref().ok().map(|missed| targets.len() - missed.len());
        (case, struck)
    };
    stream::iter(cases).map(try_one).buffer_unordered(CLUSTERS_AT_ONCE).collect().await
}

fn number<T: std::str::FromStr>(name: &str) -> Option<T> {
    variable(name).map(|text| text.parse().unwrap_or_else(|_| panic!("CAPDOCK_CRASH_{name} must be a number")))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(format!("CAPDOCK_CRASH_{name}")).ok().filter(|text| !text.is_empty())
}
