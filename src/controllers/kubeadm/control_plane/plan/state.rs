//! All that a decision about a control plane depends on.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::super::record::Remediation;
use super::Wait;
use crate::extension::in_place::Stage;
use crate::workload::etcd::MemberId;

/// A control plane that is not being deleted, at one moment.
#[derive(Clone, Debug)]
pub(crate) struct State {
    pub(crate) now: Timestamp,
    pub(crate) replicas: usize,
    pub(crate) surge: Surge,
    pub(crate) retries: RetryPolicy,
    /// The failure domains that take control-plane Machines.
    pub(crate) domains: Vec<String>,
    /// Oldest first.
    pub(crate) machines: Vec<Replica>,
    pub(crate) life: Life,
    /// What is missing for any Machine to be created.
    pub(crate) lack: Option<Wait>,
    /// The remediation that still lacks its replacement.
    pub(crate) remediation: Option<Remediation>,
}

/// Whether a rollout may exceed the replica count by one Machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Surge {
    AddFirst,
    RemoveFirst,
}

/// `spec.remediation`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RetryPolicy {
    pub(crate) limit: Option<u32>,
    pub(crate) period: SignedDuration,
    /// A replacement that fails sooner than this counts as a retry.
    pub(crate) min_healthy: SignedDuration,
}

/// Which side of its one `kubeadm init` the control plane is on.
#[derive(Clone, Debug)]
pub(crate) enum Life {
    /// Nothing has been tried with the present spec.
    Untried,
    /// A Machine holds the init lock, and will be recorded either as up or as abandoned.
    Initializing {
        machine: String,
    },
    /// The latest attempt, counted from 1, will never be recorded as up.
    Abandoned {
        machine: String,
        attempt: u32,
        at: Timestamp,
    },
    Up(Etcd),
}

#[derive(Clone, Debug)]
pub(crate) enum Etcd {
    /// The workload API does not answer, so nothing is known about any Machine's health.
    Unreachable {
        since: Timestamp,
    },
    /// The workload API answers, but no member that has a leader does.
    Silent {
        connected: Timestamp,
    },
    External,
    Stacked(Vec<Member>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Member {
    pub(crate) id: MemberId,
    /// The Machine that it runs on, if that is known.
    pub(crate) machine: Option<String>,
    pub(crate) role: EtcdRole,
    /// It answered just now, has a leader and has no alarm.
    pub(crate) healthy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum EtcdRole {
    Learner,
    Follower,
    Leader,
}

/// One control-plane Machine.
#[derive(Clone, Debug)]
pub(crate) struct Replica {
    pub(crate) name: String,
    pub(crate) created: Timestamp,
    pub(crate) domain: Option<String>,
    pub(crate) host: Host,
    pub(crate) has_node: bool,
    /// All its static pods run and are ready.
    pub(crate) pods_healthy: bool,
    pub(crate) outdated: bool,
    /// Neither the user nor its certificates ask for a new Machine in its place.
    pub(crate) updatable: bool,
    pub(crate) update: Option<Stage>,
    /// The user wants it to be the next to go.
    pub(crate) preferred_victim: bool,
    /// A MachineHealthCheck wants it replaced.
    pub(crate) failed_check: Option<FailedHealthCheck>,
    /// The remediation that it is the replacement for.
    pub(crate) replaces: Option<Remediation>,
    pub(crate) departure: Option<Departure>,
}

/// What the infrastructure provider says of a Machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Host {
    /// It does not exist yet, so kubeadm has not started.
    Pending,
    /// kubeadm may be running. Providers that do not report on the bootstrap stay here.
    Provisioned,
    Bootstrapped,
    Failed,
    /// Stopped or removed.
    Lost {
        since: Timestamp,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FailedHealthCheck {
    /// The user asked for it by annotation.
    pub(crate) requested: bool,
    pub(crate) message: String,
}

/// How far the deletion of a Machine has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Departure {
    /// It is being drained, or waits for somebody else's hook.
    Draining,
    /// Only the control plane's hook keeps its host alive.
    Held { since: Timestamp },
    /// Its host may vanish at any moment.
    Released,
}

impl State {
    /// The etcd members, or none if etcd is external or cannot be asked.
    pub(crate) fn members(&self) -> &[Member] {
        match &self.life {
            Life::Up(Etcd::Stacked(members)) => members,
            _ => &[],
        }
    }

    pub(crate) fn machine(&self, name: &str) -> Option<&Replica> {
        self.machines.iter().find(|machine| machine.name == name)
    }

    pub(crate) fn member_of(&self, machine: &Replica) -> Option<&Member> {
        self.members().iter().find(|member| member.machine.as_ref() == Some(&machine.name))
    }

    pub(crate) fn machine_of(&self, member: &Member) -> Option<&Replica> {
        self.machine(member.machine.as_ref()?)
    }

    /// The Machines that are not being deleted.
    pub(crate) fn staying(&self) -> impl DoubleEndedIterator<Item = &Replica> {
        self.machines.iter().filter(|machine| machine.departure.is_none())
    }

    /// Whether kubeadm may still be about to change etcd's membership from this Machine.
    pub(crate) fn is_joining(&self, machine: &Replica) -> bool {
        machine.host == Host::Provisioned && !(machine.has_node && self.has_seat(machine))
    }

    /// Why the Machine does not count as a working replica, if it does not.
    pub(crate) fn ailment(&self, machine: &Replica) -> Option<Ailment> {
        match machine.host {
            Host::Lost { .. } => Some(Ailment::HostLost),
            Host::Failed if !(machine.has_node && self.has_seat(machine)) => Some(Ailment::JoinFailed),
            _ if !machine.has_node => Some(Ailment::NoNode),
            _ if !self.has_seat(machine) => Some(Ailment::NoVote),
            _ if self.member_of(machine).is_some_and(|member| !member.healthy) => Some(Ailment::SickMember),
            _ if !machine.pods_healthy => Some(Ailment::SickPods),
            _ => None,
        }
    }

    /// Whether the Machine has a voting member, or needs none.
    fn has_seat(&self, machine: &Replica) -> bool {
        matches!(self.life, Life::Up(Etcd::External)) || self.member_of(machine).is_some_and(Member::votes)
    }
}

/// What is wrong with a Machine, worst first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Ailment {
    HostLost,
    JoinFailed,
    NoNode,
    NoVote,
    SickMember,
    SickPods,
}

impl fmt::Display for Ailment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HostLost => "has lost its host; delete the Machine to have it replaced",
            Self::JoinFailed => "failed to join; correct the spec, or delete the Machine to have it replaced",
            Self::NoNode => "has no Node yet",
            Self::NoVote => "has no voting etcd member",
            Self::SickMember => "has an etcd member that is not ready",
            Self::SickPods => "has control-plane pods that are not ready",
        })
    }
}

impl Replica {
    /// Whether an extension is at work on its host, so that its pods may stop at any moment.
    pub(crate) fn is_updating(&self) -> bool {
        self.update.is_some_and(Stage::has_begun)
    }
}

impl Member {
    pub(crate) fn votes(&self) -> bool {
        self.role != EtcdRole::Learner
    }
}

impl Host {
    /// Whether kubeadm will get no further on it.
    pub(crate) fn is_broken(self) -> bool {
        matches!(self, Self::Failed | Self::Lost { .. })
    }
}
