//! What one run of a template has used up, and the limits on that.
//!
//! The limits count work and not time, so a template fails on every machine or on none.

use std::collections::HashMap;
use std::rc::Rc;

use aws_lc_rs::digest::{SHA256, digest};
use regex::bytes::Regex;

use super::call::Outcome;
use super::value::{Map, Value};
use crate::render::pattern::{self, InvalidPattern};

/// Templates come from API objects and their output goes into one, so no value has a reason to be larger.
const MAX_BYTES: usize = 1 << 20;
/// What an item of a list or map counts for, beyond what it holds.
pub(super) const ITEM_BYTES: usize = 16;
/// A step is one command, one turn of a loop, or handling this much of a value.
const STEP_BYTES: usize = 64;
const MAX_STEPS: usize = 250_000;
/// Of lists and maps within each other. Printing, comparing and dropping them recurse.
const MAX_VALUE_DEPTH: usize = 100;

#[derive(Default)]
pub(super) struct Rendering {
    spent_bytes: usize,
    /// Only these can contain themselves, or lie deeper than any function has seen.
    changed: Vec<Rc<Map>>,
    patterns: HashMap<String, Result<Rc<Regex>, InvalidPattern>>,
    random: Vec<u8>,
}

/// Comes before making anything that can be much larger than what it is made from.
pub(super) fn allow_size(bytes: usize) -> Outcome<()> {
    if bytes > MAX_BYTES { Err("a value or the output grows past the limit of 1 MiB".into()) } else { Ok(()) }
}

pub(super) fn allow_depth(depth: usize) -> Outcome<()> {
    if depth > MAX_VALUE_DEPTH {
        return Err(format!("a value is nested past the limit of {MAX_VALUE_DEPTH} levels, or contains itself"));
    }
    Ok(())
}

impl Rendering {
    pub(super) fn seeded(seed: &[u8]) -> Self {
        let mut rendering = Self::default();
        rendering.random = seed.to_vec();
        rendering
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Outcome<()> {
        self.spent_bytes = self.spent_bytes.saturating_add(bytes);
        if self.spent_bytes > MAX_STEPS * STEP_BYTES {
            return Err(format!("it takes more than the limit of {MAX_STEPS} steps"));
        }
        Ok(())
    }

    pub(super) fn step(&mut self, steps: usize) -> Outcome<()> {
        self.spend(steps.saturating_mul(STEP_BYTES))
    }

    /// Pays for a walk through the whole of a value, and gives its size. Any such walk is safe afterwards.
    pub(super) fn weigh(&mut self, value: &Value) -> Outcome<usize> {
        let mut bytes = 0;
        measure(value, 0, &mut bytes)?;
        self.spend(bytes).map(|()| bytes)
    }

    /// Comes before any change to a map.
    pub(super) fn change(&mut self, map: &Rc<Map>) {
        self.changed.push(map.clone());
    }

    pub(super) fn pattern(&mut self, text: &str) -> Outcome<Result<Rc<Regex>, InvalidPattern>> {
        if let Some(known) = self.patterns.get(text) {
            return Ok(known.clone());
        }
        self.spend(pattern::SMALL_COMPILED_BYTES + text.len() * STEP_BYTES)?;
        let mut compiled = pattern::compile_within(text, pattern::SMALL_COMPILED_BYTES);
        if compiled.is_err() {
            self.spend(pattern::MAX_COMPILED_BYTES)?;
            compiled = pattern::compile(text);
        }
        Ok(self.patterns.entry(text.to_owned()).or_insert(compiled.map(Rc::new)).clone())
    }

    /// The next of a fixed series, below `bound`.
    pub(super) fn random(&mut self, bound: u64) -> u64 {
        self.random = digest(&SHA256, &self.random).as_ref().to_vec();
        self.random.first_chunk().and_then(|&bytes| u64::from_be_bytes(bytes).checked_rem(bound)).unwrap_or(0)
    }
}

/// Cuts every cycle, which would never be freed, and every long chain, whose drop would overflow the stack.
impl Drop for Rendering {
    fn drop(&mut self) {
        for map in &self.changed {
            map.entries.take();
        }
    }
}

fn measure(value: &Value, depth: usize, bytes: &mut usize) -> Outcome<()> {
    allow_depth(depth)?;
    let mut item = |key: usize, item: &Value| {
        *bytes += ITEM_BYTES + key;
        measure(item, depth + 1, bytes)
    };
    match value {
        Value::List(list) => list.items.borrow().iter().try_for_each(|value| item(0, value))?,
        Value::Map(map) => map.entries.borrow().iter().try_for_each(|(key, value)| item(key.len(), value))?,
        Value::String(text) => *bytes += text.len(),
        Value::Version(version) => *bytes += version.original().len(),
        _ => {}
    }
    allow_size(*bytes)
}
