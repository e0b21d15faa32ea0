//! The ways in which a scenario can be disturbed.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::scenario::Scenario;
use crate::write::{Verb, Write};

#[derive(Clone, Debug)]
pub struct Case {
    pub scenario: Scenario,
    pub trouble: Trouble,
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// One fault, at a write of this kind, after `skip` of them have gone through.
    At { write: Write, fault: Fault, skip: usize },
    /// Some writes are answered with a conflict or a 429.
    Refusals,
    /// Watch events arrive late, and those of each kind by another amount.
    StaleCaches,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    KillBefore,
    KillAfter,
    LoseReply,
}

impl Case {
    /// Every fault at every write of a clean run, which made each kind of write so many times.
    pub fn all(scenario: Scenario, writes: &BTreeMap<Write, usize>, seed: u64) -> Vec<Self> {
        let faults = writes.iter().flat_map(|(write, &count)| {
            // How often an object is updated depends on timing, so a late update may not come again.
            let certain = if write.verb == Verb::Update { count.div_ceil(2) } else { count };
            [Fault::KillBefore, Fault::KillAfter, Fault::LoseReply].map(|fault| {
                let skip = hash((seed, write.to_string(), fault as u8)) % certain;
                Trouble::At { write: write.clone(), fault, skip }
            })
        });
        let troubles = faults.chain([Trouble::Refusals, Trouble::StaleCaches]);
        troubles.map(|trouble| Self { scenario, trouble, seed }).collect()
    }

    /// From 1. It depends on the name alone, so shards that run apart agree on it.
    pub fn shard(&self, shards: usize) -> usize {
        1 + hash(self.to_string()) % shards
    }
}

pub fn hash(value: impl Hash) -> usize {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() as usize
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.trouble {
            Trouble::At { write, fault, .. } => write!(f, "{}: {write} {fault:?}", self.scenario.name()),
            other => write!(f, "{}: {other:?}", self.scenario.name()),
        }
    }
}
