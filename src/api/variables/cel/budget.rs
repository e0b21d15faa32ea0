//! What rules may use up when they run.
//!
//! The unit is Kubernetes' step. Whatever a rule makes is paid for by its size, so the limit on time is one on memory too.

use std::collections::HashMap;

use regex::bytes::Regex;

use super::value::{Fault, Outcome};
use crate::render::pattern::{self, MAX_COMPILED_BYTES, SMALL_COMPILED_BYTES};

/// The limit for one run of one expression.
pub(super) const MAX_RUN_STEPS: usize = 1_000_000;
pub(super) const MAX_TOTAL_STEPS: usize = 10_000_000;
const STEP_BYTES: usize = 10;
/// A pattern that compiles to much is slow to match, however short its text.
const LARGE_PATTERN_WEIGHT: usize = 100;

#[derive(Default)]
pub(in super::super) struct Budget {
    run: usize,
    total: usize,
    /// Each with what it costs for a step of text.
    patterns: HashMap<String, (Regex, usize)>,
}

impl Budget {
    pub(super) fn begin_run(&mut self) {
        self.run = 0;
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.run > MAX_RUN_STEPS || self.total > MAX_TOTAL_STEPS
    }

    pub(super) fn spend(&mut self, steps: usize) -> Outcome<()> {
        (self.run, self.total) = (self.run.saturating_add(steps), self.total.saturating_add(steps));
        if self.is_exhausted() { Err(Fault::Exhausted) } else { Ok(()) }
    }

    /// Comes before reading that much, or making it.
    pub(super) fn spend_bytes(&mut self, bytes: usize) -> Outcome<()> {
        self.spend(bytes / STEP_BYTES)
    }

    /// Pays for compiling the pattern, once, and for one search through `text`.
    pub(super) fn pattern(&mut self, source: &str, text: &str) -> Outcome<&Regex> {
        if !self.patterns.contains_key(source) {
            let mut weight = source.len().div_ceil(4);
            self.spend_bytes(SMALL_COMPILED_BYTES.saturating_add(source.len().saturating_mul(STEP_BYTES)))?;
            let mut compiled = pattern::compile_within(source, SMALL_COMPILED_BYTES);
            if compiled.is_err() {
                self.spend_bytes(MAX_COMPILED_BYTES)?;
                (compiled, weight) = (pattern::compile(source), weight + LARGE_PATTERN_WEIGHT);
            }
            let regex = compiled.map_err(|_| "a pattern is not a regular expression")?;
            self.patterns.insert(source.to_owned(), (regex, weight));
        }
        let weight = self.patterns.get(source).map_or(0, |(_, weight)| *weight);
        self.spend_bytes(weight.saturating_mul(text.len() + 1))?;
        self.patterns.get(source).map(|(regex, _)| regex).ok_or(Fault::Mismatch)
    }
}
