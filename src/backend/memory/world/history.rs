//! What happened to a cluster, for those who test against it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) time: Timestamp,
    pub(crate) event: Event,
    /// Empty for an event of the whole cluster.
    pub(crate) machine: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Event {
    MachineCreated,
    MachineLost,
    MachineRemoved,
    InitStarted,
    InitSucceeded,
    JoinStarted,
    JoinSucceeded,
    BootstrapFailed,
    MemberAdded,
    MemberPromoted,
    MemberRemoved,
    MemberRemovalRefused,
    LeaderMoved,
    QuorumLost,
    ClusterRemoved,
}
