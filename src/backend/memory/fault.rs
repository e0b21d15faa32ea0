//! What the `capdock/fault` annotation can ask for.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum MachineFault {
    /// The machine vanishes, as under `docker rm -f`.
    Lost,
    /// The machine is down until the fault is lifted.
    Kill,
    /// To the rest of the cluster these two are alike: the machine runs, and is not heard.
    Freeze,
    CutOff,
    FailBootstrap,
    /// `kubeadm init` fails if it is among the cluster's first so many.
    FailFirstInits(u32),
    /// The bootstrap waits before kubeadm.
    HoldBootstrap,
    /// A control-plane join fails once its etcd learner is added.
    FailJoin,
    /// A control-plane join waits once its etcd learner is added.
    HoldJoin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ClusterFault {
    /// The API takes requests and answers none.
    HangApi,
    /// The endpoint closes every connection, as a load balancer with no server does.
    DropApi,
}

#[derive(Debug, thiserror::Error)]
#[error("the annotation capdock/fault has the unknown value {given:?}: remove it, or use one of {known}")]
pub(crate) struct UnknownFault {
    given: String,
    known: &'static str,
}

impl FromStr for MachineFault {
    type Err = UnknownFault;

    fn from_str(text: &str) -> Result<Self, UnknownFault> {
        let fault = match text {
            "lost" => Some(Self::Lost),
            "kill" => Some(Self::Kill),
            "freeze" => Some(Self::Freeze),
            "cut-off" => Some(Self::CutOff),
            "fail-bootstrap" => Some(Self::FailBootstrap),
            "hold-bootstrap" => Some(Self::HoldBootstrap),
            "fail-join" => Some(Self::FailJoin),
            "hold-join" => Some(Self::HoldJoin),
            _ => text.strip_prefix("fail-first-inits=").and_then(|count| count.parse().ok()).map(Self::FailFirstInits),
        };
        let known =
            "kill, freeze, cut-off, lost, fail-bootstrap, fail-first-inits=N, hold-bootstrap, fail-join, hold-join";
        fault.ok_or_else(|| UnknownFault { given: text.to_owned(), known })
    }
}

impl FromStr for ClusterFault {
    type Err = UnknownFault;

    fn from_str(text: &str) -> Result<Self, UnknownFault> {
        match text {
            "hang-api" => Ok(Self::HangApi),
            "drop-api" => Ok(Self::DropApi),
            _ => Err(UnknownFault { given: text.to_owned(), known: "hang-api, drop-api" }),
        }
    }
}
