//! `make bench`: takes each figure in turn with its peer, and writes the medians into docs/performance.md.
//!
//! Arguments name the parts to run. `RUNS` is the number of rounds of each but `scale`. `WORKERS` is the smaller size
//! of that, and `LAYOUT` limits it to one.

// A panic is how a measurement fails.
#![allow(clippy::panic, clippy::unwrap_used)]

#[path = "../../tests/support/mod.rs"]
pub mod support;

mod figures;
mod kind;
mod memory;
mod nodes;
mod real;
mod report;
mod scale;
mod script;
mod simulated;
mod sizes;
mod watch;

use figures::Samples;
use scale::Layout;

const PARTS: [&str; 4] = ["real", "sizes", "simulated", "scale"];
const FULL_RUNS: usize = 5;

#[tokio::main]
async fn main() {
    // Cargo adds `--bench`.
    let parts: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    assert!(parts.iter().all(|part| PARTS.contains(&part.as_str())), "the parts are {PARTS:?}");
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    let runs = number("RUNS").unwrap_or(FULL_RUNS);
    let may_publish = runs >= FULL_RUNS && !cfg!(debug_assertions);

    for part in ["real", "sizes", "simulated"].into_iter().filter(|part| wants(part)) {
        let mut samples = Samples::default();
        for round in 1..=runs {
            eprintln!("Round {round} of {runs}");
            match part {
                "real" => real::measure(&mut samples).await,
                "sizes" => sizes::measure(&mut samples).await,
                _ => simulated::measure(&mut samples).await,
            }
        }
        let table = report::table(&samples);
        println!("{table}");
        report::print_misses(&samples);
        if may_publish {
            report::publish(part, &format!("{runs} rounds"), &table).await;
        }
    }
    if wants("scale") {
        let (workers, only) = (number("WORKERS").unwrap_or(scale::WORKERS), std::env::var("LAYOUT").ok());
        let mut layouts = Layout::ALL.to_vec();
        layouts.retain(|layout| only.as_ref().is_none_or(|only| only == layout.name()));
        assert!(!layouts.is_empty(), "LAYOUT is one of {:?}", Layout::ALL.map(Layout::name));
        let table = scale::measure(&layouts, workers).await;
        println!("{table}");
        if may_publish && workers == scale::WORKERS && only.is_none() {
            report::publish("scale", "One round", &table).await;
        }
    }
}

fn number(variable: &str) -> Option<usize> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} is a number")))
}
