//! The ways in which a scenario can be disturbed.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::scenario::Scenario;
use crate::write::{Verb, Write};

/// One disturbed run of a scenario, on a cluster of its own.
#[derive(Clone, Debug)]
pub struct Case {
    pub scenario: Scenario,
    pub trouble: Trouble,
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// The fault strikes each of these kinds of write once, after so many of that kind have gone through.
    Strikes(Fault, BTreeMap<Write, usize>),
    /// Some writes are answered with a conflict or a 429.
    Refusals,
    /// Watch events arrive late, and those of each kind by another amount.
    StaleCaches,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    KillBefore,
    KillAfter,
    LoseReply,
}

impl Case {
    /// One case for each kind of trouble. `writes` says how often a clean run made each kind of write.
    pub fn all(scenario: Scenario, writes: &BTreeMap<Write, usize>, seed: u64) -> Vec<Self> {
        let strikes = [Fault::KillBefore, Fault::KillAfter, Fault::LoseReply].map(|fault| {
            let aim = |(write, &count): (&Write, &usize)| {
                // How often an object is updated depends on timing, so a late update may not come again.
                let certain = if write.verb == Verb::Update { count.div_ceil(2) } else { count };
                (write.clone(), hash((seed, write.to_string(), fault)) % certain)
            };
            Trouble::Strikes(fault, writes.iter().map(aim).collect())
        });
        let troubles = strikes.into_iter().chain([Trouble::Refusals, Trouble::StaleCaches]);
        troubles.map(|trouble| Self { scenario, trouble, seed }).collect()
    }

    pub fn targets(&self) -> Vec<&Write> {
        match &self.trouble {
            Trouble::Strikes(_, targets) => targets.keys().collect(),
            Trouble::Refusals | Trouble::StaleCaches => Vec::new(),
        }
    }

    /// The case with only those of its strikes whose names are wanted. One without strikes goes by its own name.
    pub fn narrowed(mut self, wanted: impl Fn(&str) -> bool) -> Option<Self> {
        let name = self.to_string();
        let Trouble::Strikes(_, targets) = &mut self.trouble else { return wanted(&name).then_some(self) };
        targets.retain(|write, _| wanted(&format!("{name}: {write}")));
        (!targets.is_empty()).then_some(self)
    }

    /// Cases with at most `most` strikes each.
    pub fn split(self, most: usize) -> Vec<Self> {
        let Trouble::Strikes(fault, targets) = &self.trouble else { return vec![self] };
        let mut targets: Vec<_> = targets.clone().into_iter().collect();
        targets.sort_by_key(|(write, _)| hash((self.seed, write.to_string())));
        let part = |some: &[_]| Self { trouble: Trouble::Strikes(*fault, some.iter().cloned().collect()), ..self };
        targets.chunks(most).map(part).collect()
    }
}

/// The same in every process, so that shards which run apart agree on it.
pub fn hash(value: impl Hash) -> usize {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() as usize
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.trouble {
            Trouble::Strikes(fault, _) => write!(f, "{} {fault:?}", self.scenario.name()),
            other => write!(f, "{} {other:?}", self.scenario.name()),
        }
    }
}
