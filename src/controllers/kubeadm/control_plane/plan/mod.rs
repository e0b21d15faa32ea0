//! Decides the one next step of a control plane.
//!
//! Every step changes at most one Machine or etcd member, and all progress can be read back from the [`State`],
//! so a pass may die after any write.

mod departure;
mod initialization;
mod placement;
mod quorum;
mod remediation;
mod scaling;
#[cfg(test)]
mod simulation;
mod state;
#[cfg(test)]
mod tests;

use std::fmt;

use jiff::Timestamp;

pub(crate) use self::initialization::attempt_limit;
pub(crate) use self::quorum::majority;
pub(crate) use self::remediation::NoRemediation;
pub(crate) use self::state::{
    Ailment, Departure, Etcd, EtcdRole, FailedHealthCheck, Host, Life, Member, Replica, RetryPolicy, State, Surge,
};
use super::record::Remediation;
use crate::workload::etcd::MemberId;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plan {
    pub(crate) step: Step,
    /// The Machine that is next to be remediated, and why that does not happen now.
    pub(crate) refusal: Option<(String, NoRemediation)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    /// Create the Machine that runs `kubeadm init`.
    Initialize {
        domain: Option<String>,
    },
    /// Try to close the open attempt as a failure. It may turn out to have succeeded.
    Abandon {
        machine: String,
        why: String,
    },
    /// Create a Machine that runs `kubeadm join`.
    Join {
        domain: Option<String>,
        replaces: Option<Remediation>,
    },
    Delete {
        machine: String,
        cause: Cause,
    },
    /// Update an outdated Machine in place if an extension can, and otherwise delete it. Either is safe.
    UpdateOrDelete {
        machine: String,
    },
    /// Note a remediation before its Machine goes, or forget one that is over.
    RecordRemediation(Option<Remediation>),
    /// Remove a member that no Machine will ever run.
    RemoveMember(MemberId),
    /// Let a deleted Machine's host go, after its member has handed on the leadership and is removed.
    Release {
        machine: String,
        member: Option<MemberId>,
        next_leader: Option<MemberId>,
    },
    Wait(Wait),
    Settled,
}

/// Why a Machine is deleted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    FailedInitialization,
    Outdated,
    Surplus,
    Unhealthy,
    FailedUpdate,
}

/// What stands in the way of the next step.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Wait {
    Infrastructure,
    Certificates,
    Template {
        problem: String,
    },
    /// The Cluster's topology has a version that has not reached the control plane yet.
    Topology {
        version: String,
    },
    FirstMachine,
    Backoff {
        until: Timestamp,
    },
    AttemptsExhausted,
    /// The control plane was up, and has no Machine left.
    Lost,
    WorkloadApi,
    Etcd,
    Deletion {
        machine: String,
    },
    Health {
        machine: String,
        ailment: Ailment,
    },
    Join {
        machine: String,
    },
    Update {
        machine: String,
    },
    /// An update in place could neither be begun nor ruled out.
    Updater {
        machine: String,
        problem: String,
    },
    StrayMember(MemberId),
    Quorum {
        machine: String,
    },
}

pub(crate) fn plan(state: &State) -> Plan {
    let step = match state.life {
        Life::Untried | Life::Initializing { .. } | Life::Abandoned { .. } => initialization::initialize(state),
        Life::Up(_) if state.machines.is_empty() => Step::Wait(Wait::Lost),
        Life::Up(_) => return maintain(state),
    };
    Plan { step, refusal: None }
}

/// Finishes what has begun, then heals, and only then starts something new.
fn maintain(state: &State) -> Plan {
    if let Some(step) = departure::remove_stray_member(state).or_else(|| departure::serve_hook(state)) {
        return Plan { step, refusal: None };
    }
    let refusal = match remediation::remediate(state) {
        Ok(Some(step)) => return Plan { step, refusal: None },
        Ok(None) => None,
        Err(refusal) => Some(refusal),
    };
    Plan { step: scaling::converge(state).unwrap_or_else(Step::Wait), refusal }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FailedInitialization => "it failed to initialize the cluster",
            Self::Outdated => "it is outdated",
            Self::Surplus => "there are more Machines than replicas",
            Self::Unhealthy => "it failed its health check",
            Self::FailedUpdate => "its update in place cannot finish",
        })
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Infrastructure => write!(f, "Waiting for the Cluster's infrastructure and its endpoint"),
            Self::Template { problem } => f.write_str(problem),
            Self::Topology { version } => write!(f, "Waiting for the topology's upgrade to {version} to arrive"),
            Self::Certificates => write!(f, "Waiting for the cluster's certificates"),
            Self::FirstMachine => write!(f, "Waiting for the first Machine to initialize the cluster"),
            Self::Backoff { until } => write!(f, "Waiting until {until:.0} to try kubeadm init again"),
            Self::AttemptsExhausted => write!(f, "Every attempt to initialize the cluster has failed"),
            Self::Lost => write!(f, "No Machine is left for a new one to join"),
            Self::WorkloadApi => write!(f, "Waiting for the cluster's API server to answer"),
            Self::Etcd => write!(f, "Waiting for etcd to answer"),
            Self::Deletion { machine } => write!(f, "Waiting for Machine {machine} to be deleted"),
            Self::Health { machine, ailment } => write!(f, "Machine {machine} {ailment}"),
            Self::Join { machine } => write!(f, "Waiting for Machine {machine} to finish joining"),
            Self::Update { machine } => write!(f, "Waiting for Machine {machine} to be updated in place"),
            Self::Updater { machine, problem } => write!(f, "Machine {machine} cannot be updated yet: {problem}"),
            Self::StrayMember(id) => write!(f, "etcd member {id} has no Machine and cannot be removed yet"),
            Self::Quorum { machine } => write!(
                f,
                "Machine {machine} is kept because the others may not keep etcd's quorum and an API server \
                 without it; repair or delete the unhealthy ones"
            ),
        }
    }
}
