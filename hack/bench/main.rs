//! `make bench`: takes each figure in turn with the yardstick, and writes the medians into docs/performance.md.
//!
//! Arguments name the parts to run, of `real` and `simulated`. `RUNS` is the number of rounds.

// A panic is how a measurement fails.
#![allow(clippy::panic, clippy::unwrap_used)]

#[path = "../../tests/support/mod.rs"]
pub mod support;

mod figures;
mod real;
mod report;
mod simulated;
mod watch;
mod yardstick;

use figures::Samples;

const FULL_RUNS: usize = 5;

#[tokio::main]
async fn main() {
    // Cargo adds `--bench`.
    let parts: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    assert!(parts.iter().all(|part| part == "real" || part == "simulated"), "the parts are `real` and `simulated`");
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    let runs = std::env::var("RUNS").map_or(FULL_RUNS, |runs| runs.parse().expect("RUNS is a number"));

    let mut samples = Samples::default();
    for round in 1..=runs {
        eprintln!("Round {round} of {runs}");
        samples.begin_round(yardstick::measure().await);
        if wants("real") {
            real::measure(&mut samples).await;
        }
        if wants("simulated") {
            simulated::measure(&mut samples).await;
        }
    }
    println!("{}", report::table(&samples));
    if parts.is_empty() && runs >= FULL_RUNS && !cfg!(debug_assertions) {
        report::publish(&samples).await;
    }
}
