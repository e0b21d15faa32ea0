//! Where the init record goes next, and who may take it.

use crate::api::init_record::{Attempt, InfraMachine, InitRecord};

/// All that the record's next state depends on, short of asking the cluster itself.
#[derive(Clone, Debug, Default)]
pub(super) struct Observed {
    pub(super) record: Option<InitRecord>,
    /// Whether the Cluster's status calls its control plane initialised.
    pub(super) reported_up: bool,
    pub(super) machines: Vec<Candidate>,
}

/// A control-plane Machine that kubeadm bootstraps.
#[derive(Clone, Debug, Default)]
pub(super) struct Candidate {
    pub(super) name: String,
    pub(super) uid: String,
    /// Its `uid` is empty while it does not exist.
    pub(super) infrastructure: InfraMachine,
    /// With bootstrap data, it may be running kubeadm.
    pub(super) has_data: bool,
    pub(super) fate: Fate,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Fate {
    #[default]
    Open,
    /// kubeadm has succeeded on it.
    Bootstrapped,
    /// It will never carry the control plane, for this reason.
    Doomed(String),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    Keep,
    Record(InitRecord),
    /// Record up if the cluster answers, and otherwise ask again later.
    Watch,
    /// Record up if the cluster answers, and otherwise abandon the attempt.
    Conclude(Attempt, String),
}

pub(super) fn next(seen: &Observed) -> Step {
    let (attempt, abandoned) = match &seen.record {
        Some(InitRecord::Up) => return Step::Keep,
        Some(InitRecord::Initialising(attempt)) => (attempt, false),
        Some(InitRecord::Abandoned { attempt, .. }) => (attempt, true),
        None => return reconstruct(seen),
    };

    let Some(holder) = seen.machines.iter().find(|machine| machine.uid == attempt.machine_uid) else {
        // A restored Machine has a new UID, and so has one that was made anew over the old infra machine.
        let carries_on = |machine: &&Candidate| machine.has_data || machine.runs_on(&attempt.infrastructure);
        return match seen.machines.iter().find(carries_on) {
            Some(heir) => Step::Record(InitRecord::Initialising(heir.continuing(attempt.clone()))),
            None if abandoned => Step::Keep,
            None => Step::Conclude(attempt.clone(), format!("Machine {} no longer exists", attempt.machine)),
        };
    };
    match &holder.fate {
        _ if abandoned => Step::Keep,
        Fate::Bootstrapped => Step::Record(InitRecord::Up),
        Fate::Doomed(why) => Step::Conclude(attempt.clone(), why.clone()),
        Fate::Open if !holder.runs_on(&attempt.infrastructure) => {
            let InfraMachine { kind, name, .. } = &attempt.infrastructure;
            Step::Conclude(attempt.clone(), format!("{kind} {name} no longer exists"))
        }
        Fate::Open if holder.has_data => Step::Watch,
        Fate::Open => Step::Keep,
    }
}

/// A cluster has no record before its first Machine, but also if it was adopted or the annotation was dropped.
fn reconstruct(seen: &Observed) -> Step {
    let started: Vec<_> = seen.machines.iter().filter(|machine| machine.has_data).collect();
    match started.as_slice() {
        [] if !seen.reported_up => Step::Keep,
        [only] if !seen.reported_up && only.fate != Fate::Bootstrapped => {
            Step::Record(InitRecord::Initialising(only.continuing(Attempt { number: 1, ..Attempt::default() })))
        }
        // A second Machine gets data only once the first is up.
        _ => Step::Record(InitRecord::Up),
    }
}

/// What it takes for a Machine to run `kubeadm init`.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Bid {
    /// It holds the lock.
    Holds,
    /// It may record `attempt`, if a fresh read shows that `predecessor` is gone.
    Take {
        attempt: Attempt,
        predecessor: Option<InfraMachine>,
    },
    Wait(Held),
}

/// Why a Machine may not run `kubeadm init` now.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(in crate::controllers::kubeadm) enum Held {
    #[error("waiting for Machine {0} to initialise the control plane")]
    By(String),
    #[error("waiting for Machine {0} to be deleted: its attempt to initialise the control plane was abandoned")]
    ByAbandoned(String),
    #[error("waiting for {} {} to be deleted: it may still be running kubeadm init", .0.kind, .0.name)]
    ByInfrastructure(InfraMachine),
    #[error("waiting for the Machine's infra machine to exist")]
    NoInfrastructure,
    #[error("the control plane is initialised already")]
    Up,
}

pub(super) fn bid(seen: &Observed, bidder_uid: &str, spec_hash: &str) -> Bid {
    let previous = match &seen.record {
        Some(InitRecord::Up) => return Bid::Wait(Held::Up),
        None if seen.reported_up => return Bid::Wait(Held::Up),
        Some(InitRecord::Initialising(attempt)) if attempt.machine_uid == bidder_uid => return Bid::Holds,
        Some(InitRecord::Initialising(attempt)) => return Bid::Wait(Held::By(attempt.machine.clone())),
        Some(InitRecord::Abandoned { attempt, error, .. }) => Some((attempt, error)),
        None => None,
    };
    for machine in &seen.machines {
        if previous.is_some_and(|(attempt, _)| attempt.machine_uid == machine.uid) {
            return Bid::Wait(Held::ByAbandoned(machine.name.clone()));
        }
        if machine.has_data && machine.uid != bidder_uid {
            return Bid::Wait(Held::By(machine.name.clone()));
        }
    }
    let bidder = seen.machines.iter().find(|machine| machine.uid == bidder_uid);
    let Some(bidder) = bidder.filter(|bidder| !bidder.infrastructure.uid.is_empty()) else {
        return Bid::Wait(Held::NoInfrastructure);
    };

    let retried = previous.filter(|(attempt, _)| attempt.spec_hash == spec_hash);
    let attempt = bidder.continuing(Attempt {
        number: retried.map_or(1, |(attempt, _)| attempt.number.saturating_add(1)),
        last_error: retried.map(|(_, error)| error.clone()),
        spec_hash: spec_hash.to_owned(),
        ..Attempt::default()
    });
    Bid::Take { attempt, predecessor: previous.map(|(attempt, _)| attempt.infrastructure.clone()) }
}

impl Candidate {
    fn runs_on(&self, infrastructure: &InfraMachine) -> bool {
        !infrastructure.uid.is_empty() && self.infrastructure.uid == infrastructure.uid
    }

    fn continuing(&self, attempt: Attempt) -> Attempt {
        let infrastructure = self.infrastructure.clone();
        Attempt { machine: self.name.clone(), machine_uid: self.uid.clone(), infrastructure, ..attempt }
    }
}

#[cfg(test)]
mod tests;
