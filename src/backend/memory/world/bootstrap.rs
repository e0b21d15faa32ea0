//! Takes machines through their boot and their bootstrap.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    Action, Credentials, Etcd, EtcdError, Event, Machine, Member, MemberState, Power, Reach, Run, World, kubeadm, nodes,
};
use crate::backend::memory::fault::MachineFault;
use crate::backend::memory::store::{Json, Kind};
use crate::pki::{Certificate, Sensitive};

/// Why an action did not get done.
enum Stop {
    /// It is tried again at every change, and fails with this text at its deadline, if it has one.
    Blocked(String),
    Failed(String),
}

impl World {
    /// Does nothing to a machine that is not up, or has begun a bootstrap before.
    pub(crate) fn start_bootstrap(
        &mut self,
        name: &str,
        actions: Vec<Action>,
        credentials: Credentials,
        now: Timestamp,
    ) {
        if self.machine(name).is_some_and(|machine| machine.power == Power::On && machine.run.is_none()) {
            let node = actions.iter().find_map(Action::node_name).filter(|node| node != name);
            let run = Run { actions: actions.into(), since: now, failure: None };
            self.edit(name, |machine| {
                (machine.run, machine.credentials, machine.node) = (Some(run), credentials, node)
            });
        }
    }

    /// Moves every machine that can move by one action, and says whether any did.
    pub(super) fn advance_machines(&mut self, now: Timestamp) -> bool {
        let mut moved = false;
        for name in self.busy.clone() {
            moved |= self.advance(&name, now).is_some();
        }
        moved
    }

    fn advance(&mut self, name: &str, now: Timestamp) -> Option<()> {
        let machine = self.machine(name)?;
        let passed_deadline = machine.deadline().filter(|deadline| *deadline <= now);
        let Some(run) = &machine.run else {
            return passed_deadline.map(|_| self.edit(name, |machine| machine.power = Power::On));
        };
        let (outcome, ended) = match run.actions.front()? {
            // Counting on from the deadline lets a bootstrap catch up on the time that the daemon was down.
            Action::Sleep(_) => (Ok(()), passed_deadline?),
            action => {
                let ended = if action.may_block() { now } else { run.since };
                (self.perform(name, &machine.clone(), &action.clone(), now), ended)
            }
        };
        let failure = match outcome {
            Ok(()) => None,
            Err(Stop::Blocked(why)) => Some(passed_deadline.map(|_| format!("kubeadm join timed out: {why}"))?),
            Err(Stop::Failed(why)) => Some(why),
        };
        if failure.is_some() {
            self.record(Event::BootstrapFailed, name, now);
        }
        self.edit(name, |machine| {
            if let Some(run) = &mut machine.run {
                run.actions.drain(..if failure.is_some() { run.actions.len() } else { 1 });
                (run.since, run.failure) = (ended, failure);
            }
        });
        Some(())
    }

    fn perform(&mut self, name: &str, machine: &Machine, action: &Action, now: Timestamp) -> Result<(), Stop> {
        let member = |state| Member {
            id: rand::random_range(1..=u64::MAX),
            machine: name.to_owned(),
            address: machine.address,
            state,
            node: machine.node.clone(),
        };
        let node = machine.node.as_deref().unwrap_or(name);
        match (action, machine.fault) {
            (Action::BeginInit(_) | Action::BeginJoin, Some(MachineFault::HoldBootstrap))
            | (Action::AfterLearner, Some(MachineFault::HoldJoin)) => return Err(Stop::Blocked(String::new())),
            (Action::AfterLearner, Some(MachineFault::FailJoin)) => return Err(simulated_failure("join")),
            (Action::Sleep(_) | Action::AfterLearner, _) => {}
            (Action::Fail(why), _) => return Err(Stop::Failed(why.clone())),
            (Action::BeginInit(configuration), fault) => self.begin_init(name, configuration, fault, now)?,
            (Action::BeginJoin, fault) => {
                self.record(Event::JoinStarted, name, now);
                if fault == Some(MachineFault::FailBootstrap) {
                    return Err(simulated_failure("join"));
                }
            }
            (Action::Discover { token, ca_hashes }, _) => {
                self.discover(token.as_ref(), ca_hashes, now)?;
                self.check_vacancy(node)?;
            }
            (Action::AddLearner, _) => {
                let learner = member(MemberState::Learner);
                let id = learner.id;
                self.cluster.etcd.add_learner(learner)?;
                self.edit(name, |machine| machine.member = Some(id));
                self.record(Event::MemberAdded, name, now);
            }
            (Action::StartKubelet(registration), _) => {
                self.check_vacancy(node)?;
                nodes::register(&mut self.store, node, machine, registration, now);
                self.edit(name, |machine| machine.started.kubelet = true);
            }
            (Action::FoundEtcd, _) => {
                self.cluster.etcd = Etcd::founded_by(member(MemberState::Running));
                let id = self.cluster.etcd.leader;
                self.edit(name, |machine| (machine.member, machine.started.etcd) = (id, true));
                kubeadm::start_etcd(&mut self.store, node, now);
            }
            (Action::JoinEtcd, _) => {
                self.cluster.etcd.promote(machine.member.unwrap_or_default())?;
                self.record(Event::MemberPromoted, name, now);
                self.edit(name, |machine| machine.started.etcd = true);
                kubeadm::start_etcd(&mut self.store, node, now);
            }
            (Action::UseExternalEtcd, _) => self.edit(name, |machine| machine.started.etcd = true),
            (Action::StartApiServer, _) => {
                self.cluster.version = kubeadm::start_control_plane(&mut self.store, node, &machine.version, now);
                self.edit(name, |machine| machine.started.api_server = true);
            }
            (Action::FinishInit, _) => self.record(Event::InitSucceeded, name, now),
            (Action::FinishJoin, _) => self.record(Event::JoinSucceeded, name, now),
        }
        Ok(())
    }

    /// An init begins an empty cluster: whatever an earlier one stored went with its machines.
    fn begin_init(
        &mut self,
        name: &str,
        configuration: &Value,
        fault: Option<MachineFault>,
        now: Timestamp,
    ) -> Result<(), Stop> {
        self.cluster.inits += 1;
        self.record(Event::InitStarted, name, now);
        let fails = match fault {
            Some(MachineFault::FailFirstInits(count)) => self.cluster.inits <= count,
            fault => fault == Some(MachineFault::FailBootstrap),
        };
        if fails {
            return Err(simulated_failure("init"));
        }
        if let Some((other, _)) = self.machines.iter().find(|(_, other)| other.power == Power::On && other.started.etcd)
        {
            return Err(Stop::Failed(format!("kubeadm init would split the cluster: {other} runs its control plane")));
        }
        self.cluster.etcd = Etcd::default();
        self.store.clear();
        kubeadm::initialize(&mut self.store, configuration, now);
        Ok(())
    }

    fn discover(&self, token: Option<&Sensitive>, ca_hashes: &[String], now: Timestamp) -> Result<(), Stop> {
        let api_server = self.api_server().filter(|_| self.reach() == Reach::Serving);
        let api_server = api_server.ok_or_else(|| Stop::Blocked("the cluster's API does not answer".to_owned()))?;
        if token.is_some_and(|token| !self.accepts(token, now)) {
            return Err(Stop::Blocked("the bootstrap token is unknown to the cluster, or has expired".to_owned()));
        }
        let authorities = Certificate::bundle(&api_server.ca).unwrap_or_default();
        if !ca_hashes.is_empty() && !authorities.iter().any(|ca| ca_hashes.contains(&ca.public_key_hash())) {
            return Err(Stop::Failed("kubeadm join: the cluster's CA matches none of caCertHashes".to_owned()));
        }
        Ok(())
    }

    fn check_vacancy(&self, node: &str) -> Result<(), Stop> {
        match self.store.get(&Kind::Node.named(node)) {
            Some(taken) if taken.condition("Ready") == "True" => {
                Err(Stop::Failed(format!("kubeadm join: the cluster already has a Ready Node called {node}")))
            }
            _ => Ok(()),
        }
    }

    fn accepts(&self, token: &Sensitive, now: Timestamp) -> bool {
        let Some((id, secret)) = token.expose().split_once('.') else { return false };
        self.store.get(&Kind::Secret.at(kubeadm::SYSTEM, &format!("bootstrap-token-{id}"))).is_some_and(|stored| {
            let field =
                |name: &str| String::from_utf8(BASE64_STANDARD.decode(stored["data"][name].as_str()?).ok()?).ok();
            let has = |name, value| field(name).as_deref() == Some(value);
            stored["type"].text() == "bootstrap.kubernetes.io/token"
                && has("token-id", id)
                && has("token-secret", secret)
                && has("usage-bootstrap-authentication", "true")
                && has("usage-bootstrap-signing", "true")
                && field("expiration").is_none_or(|at| at.parse::<Timestamp>().is_ok_and(|at| at > now))
        })
    }
}

impl From<EtcdError> for Stop {
    fn from(error: EtcdError) -> Self {
        match error {
            EtcdError::MemberNotFound => Self::Failed(format!("kubeadm join: its etcd learner was removed: {error}")),
            _ => Self::Blocked(error.to_string()),
        }
    }
}

fn simulated_failure(verb: &str) -> Stop {
    Stop::Failed(format!("`kubeadm {verb}` exited with 1: simulated by the annotation capdock/fault"))
}
