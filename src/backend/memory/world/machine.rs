//! A simulated machine.

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backend::memory::fault::MachineFault;
use crate::backend::{Bootstrap, Host, MachineState, Progress, Step};
use crate::pki::{Identity, Sensitive};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Machine {
    /// The UID of the infrastructure machine that asked for this one.
    pub(crate) uid: String,
    pub(crate) control_plane: bool,
    pub(crate) version: String,
    pub(crate) provider_id: String,
    pub(crate) address: Ipv4Addr,
    pub(crate) power: Power,
    pub(crate) fault: Option<MachineFault>,
    pub(crate) run: Option<Run>,
    /// The steps after the VM's that are done.
    pub(crate) started: Started,
    /// Its etcd member, which may have been removed since.
    pub(crate) member: Option<u64>,
    pub(crate) credentials: Credentials,
    /// What its Node is called, if kubeadm's configuration chose that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) node: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Power {
    BootingUntil(Timestamp),
    On,
    /// A fault keeps it from the rest of the cluster, until that is lifted.
    Silent,
    Lost,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Started {
    pub(crate) kubelet: bool,
    pub(crate) etcd: bool,
    pub(crate) api_server: bool,
}

/// What the servers of a control-plane machine present and trust.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Credentials {
    pub(crate) api_server: Option<Serving>,
    /// There are none for an external etcd.
    pub(crate) etcd: Option<Serving>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Serving {
    pub(crate) identity: Identity,
    /// Signs this server and its clients.
    pub(crate) ca: String,
}

/// A bootstrap that has begun.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    /// What is left to do. It has completed when this is empty and it has not failed.
    pub(crate) actions: VecDeque<Action>,
    /// When the first of `actions` began.
    pub(crate) since: Timestamp,
    pub(crate) failure: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Action {
    Sleep(Duration),
    Fail(String),
    /// Holds the ClusterConfiguration.
    BeginInit(Value),
    BeginJoin,
    /// Waits for an API that accepts the token. A join by discovery file has none.
    Discover {
        token: Option<Sensitive>,
        ca_hashes: Vec<String>,
    },
    AddLearner,
    /// Where the faults of a control-plane join strike.
    AfterLearner,
    /// Holds kubeadm's `nodeRegistration`.
    StartKubelet(Value),
    FoundEtcd,
    JoinEtcd,
    UseExternalEtcd,
    StartApiServer,
    FinishInit,
    FinishJoin,
}

impl Machine {
    pub(crate) fn state(&self, name: &str) -> MachineState {
        let (host, bootstrap) = match (self.power, &self.run) {
            (Power::Lost, _) => (Host::Lost("the fault `lost` took the machine away".to_owned()), Bootstrap::Unknown),
            (Power::BootingUntil(_), _) => (Host::Starting, Bootstrap::NotStarted),
            (Power::Silent, _) if self.fault == Some(MachineFault::Kill) => {
                (Host::Lost("the fault `kill` has ended the machine".to_owned()), Bootstrap::Unknown)
            }
            (Power::On | Power::Silent, run) => (Host::Up, run.as_ref().map_or(Bootstrap::NotStarted, Run::state)),
        };
        let done = [
            (Step::Vm, host != Host::Starting),
            (Step::Node, self.started.kubelet),
            (Step::Etcd, self.started.etcd),
            (Step::ApiServer, self.started.api_server),
        ];
        let mut steps = Vec::new();
        for (step, is_done) in done.into_iter().take(if self.control_plane { 4 } else { 2 }) {
            if is_done {
                steps.push((step, Progress::Done));
                continue;
            }
            if step == Step::Vm || bootstrap == Bootstrap::Running {
                steps.push((step, Progress::Underway(self.waits_for().to_owned())));
            }
            break;
        }
        MachineState {
            host,
            is_gone: self.power == Power::Lost,
            bootstrap,
            steps,
            host_name: Some(name.to_owned()),
            addresses: vec![self.address.into()],
        }
    }

    fn waits_for(&self) -> &'static str {
        match self.run.as_ref().and_then(|run| run.actions.front()) {
            Some(Action::BeginInit(_) | Action::BeginJoin | Action::AfterLearner) => {
                "Held by the annotation capdock/fault"
            }
            Some(Action::Discover { .. }) => "Waiting for the cluster's API to accept the bootstrap token",
            Some(Action::AddLearner | Action::JoinEtcd) => "Waiting for etcd to take a new member",
            _ => "Waiting for the simulated start-up time",
        }
    }

    /// The next moment at which it moves by itself.
    pub(super) fn deadline(&self) -> Option<Timestamp> {
        match self.power {
            Power::BootingUntil(until) => Some(until),
            Power::On => self.run.as_ref().and_then(Run::deadline),
            Power::Silent | Power::Lost => None,
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        match self.power {
            Power::BootingUntil(_) => true,
            Power::On => self.run.as_ref().is_some_and(|run| !run.actions.is_empty()),
            Power::Silent | Power::Lost => false,
        }
    }
}

impl Action {
    pub(super) fn node_name(&self) -> Option<String> {
        let Self::StartKubelet(registration) = self else { return None };
        Some(registration["name"].as_str()?.trim().to_lowercase()).filter(|name| !name.is_empty())
    }

    pub(super) fn may_block(&self) -> bool {
        use Action::{AddLearner, AfterLearner, BeginInit, BeginJoin, Discover, JoinEtcd};
        matches!(self, BeginInit(_) | BeginJoin | Discover { .. } | AddLearner | AfterLearner | JoinEtcd)
    }
}

impl Run {
    fn state(&self) -> Bootstrap {
        match &self.failure {
            Some(why) => Bootstrap::Failed(why.clone()),
            None if self.actions.is_empty() => Bootstrap::Completed,
            None => Bootstrap::Running,
        }
    }

    /// When the current action ends, or gives up. The limits are kubeadm's defaults.
    pub(super) fn deadline(&self) -> Option<Timestamp> {
        let limit = match self.actions.front()? {
            Action::Sleep(duration) => *duration,
            Action::Discover { .. } => Duration::from_mins(5),
            Action::AddLearner | Action::JoinEtcd => Duration::from_mins(2),
            _ => return None,
        };
        self.since.checked_add(limit).ok()
    }
}
