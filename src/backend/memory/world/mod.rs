//! One simulated cluster as a value: its machines, its etcd and its objects. Nothing here does I/O or reads a clock.
//!
//! A change is made in three steps: any mutation, [`World::settle`] for its consequences, and [`World::commit`].

mod bootstrap;
mod budgets;
mod certificates;
mod etcd;
mod history;
mod kubeadm;
mod machine;
mod nodes;
mod pods;

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use etcd::{Etcd, EtcdError, Member, MemberState};
pub(crate) use history::{Event, Record};
pub(crate) use machine::{Action, Credentials, Machine, Power, Run, Serving, Started};

use super::fault::{ClusterFault, MachineFault};
use super::store::{Change, DeleteOptions, Json, Key, Kind, Store};

/// Machines are numbered from here. The range is reserved for benchmarks, so the addresses lead nowhere.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

#[derive(Default)]
pub(crate) struct World {
    pub(crate) cluster: ClusterState,
    pub(crate) store: Store,
    machines: BTreeMap<String, Machine>,
    /// The machines that are booting or in a bootstrap, and those with an API server. A change looks at no others.
    busy: BTreeSet<String>,
    servers: BTreeSet<String>,
    history: Vec<Record>,
    /// The machines changed since the last commit.
    touched: BTreeSet<String>,
    committed_cluster: ClusterState,
    committed_records: usize,
}

/// All that belongs to the cluster as a whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ClusterState {
    pub(crate) id: String,
    pub(crate) port: u16,
    pub(crate) fault: Option<ClusterFault>,
    pub(crate) etcd: Etcd,
    /// The version of the API server that started last.
    pub(crate) version: String,
    inits: u32,
    machines_made: u32,
}

/// What a commit changed. Replaying every delta in order rebuilds the world.
#[derive(Serialize, Deserialize)]
pub(crate) struct Delta {
    revision: u64,
    #[serde(rename = "site")]
    cluster: Option<ClusterState>,
    pub(crate) machines: Vec<(String, Option<Machine>)>,
    objects: Vec<(Key, Option<Value>)>,
    pub(crate) history: Vec<Record>,
}

/// What a client of the cluster's endpoint meets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Closed,
    Hanging,
    Serving,
}

impl World {
    pub(crate) fn machine(&self, name: &str) -> Option<&Machine> {
        self.machines.get(name)
    }

    /// The name of a machine's Node, which its static pods and its etcd member go by too.
    pub(crate) fn node_of<'a>(&'a self, name: &'a str) -> &'a str {
        self.machine(name).and_then(|machine| machine.node.as_deref()).unwrap_or(name)
    }

    /// The machine that runs a Node, unless that is down.
    pub(crate) fn behind(&self, node: &str) -> Option<&Machine> {
        let runs = |machine: &&Machine| machine.power == Power::On && machine.started.kubelet;
        let namesake = self.machine(node).filter(|machine| machine.node.is_none()).filter(runs);
        namesake.or_else(|| self.machines.values().filter(runs).find(|machine| machine.node.as_deref() == Some(node)))
    }

    pub(crate) fn history(&self) -> &[Record] {
        &self.history
    }

    /// A machine whose API server works, which takes an etcd member of its own that has a leader.
    pub(crate) fn api_server(&self) -> Option<&Serving> {
        let etcd = &self.cluster.etcd;
        let has_storage = |member: Option<u64>| member.is_none_or(|id| etcd.is_running(id) && etcd.leader.is_some());
        let serves = |machine: &&Machine| machine.power == Power::On && has_storage(machine.member);
        self.servers.iter().filter_map(|name| self.machine(name)).find(serves)?.credentials.api_server.as_ref()
    }

    pub(crate) fn reach(&self) -> Reach {
        match (self.api_server(), self.cluster.fault) {
            (None, _) | (_, Some(ClusterFault::DropApi)) => Reach::Closed,
            (Some(_), Some(ClusterFault::HangApi)) => Reach::Hanging,
            (Some(_), None) => Reach::Serving,
        }
    }

    /// The next moment at which [`Self::settle`] has something to do.
    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.busy.iter().filter_map(|name| self.machine(name)?.deadline()).min()
    }

    /// `make` is given the machine's address.
    pub(crate) fn add_machine(&mut self, name: &str, make: impl FnOnce(Ipv4Addr) -> Machine, now: Timestamp) {
        self.remove_machine(name, now);
        let address = Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits().wrapping_add(self.cluster.machines_made));
        self.cluster.machines_made += 1;
        self.machines.insert(name.to_owned(), make(address));
        self.index(name);
        self.touched.insert(name.to_owned());
        self.record(Event::MachineCreated, name, now);
    }

    pub(crate) fn set_fault(&mut self, name: &str, fault: Option<MachineFault>, now: Timestamp) {
        let Some(machine) = self.machine(name).filter(|machine| machine.fault != fault) else { return };
        let silences = matches!(fault, Some(MachineFault::Kill | MachineFault::Freeze | MachineFault::CutOff));
        match machine.power {
            Power::Lost => {}
            _ if fault == Some(MachineFault::Lost) => {
                self.record(Event::MachineLost, name, now);
                self.power_off(name, Power::Lost, now);
            }
            Power::On if silences => self.power_off(name, Power::Silent, now),
            Power::Silent if !silences => self.power_on(name, now),
            Power::BootingUntil(_) | Power::On | Power::Silent => {}
        }
        self.edit(name, |machine| machine.fault = fault);
    }

    /// Like a container, it leaves its Node and its etcd member behind.
    pub(crate) fn remove_machine(&mut self, name: &str, now: Timestamp) {
        if self.machines.contains_key(name) {
            self.record(Event::MachineRemoved, name, now);
            self.power_off(name, Power::Lost, now);
            self.machines.remove(name);
            self.index(name);
        }
    }

    pub(crate) fn remove_all(&mut self, now: Timestamp) {
        for name in self.machines.keys().cloned().collect::<Vec<_>>() {
            self.remove_machine(&name, now);
        }
        self.record(Event::ClusterRemoved, "", now);
    }

    fn power_off(&mut self, name: &str, power: Power, now: Timestamp) {
        let Some(&Machine { member, started, .. }) = self.machine(name) else { return };
        self.edit(name, |machine| machine.power = power);
        let node = self.node_of(name).to_owned();
        // A machine that was lost earlier may have left the name to another.
        if started.kubelet && self.behind(&node).is_none() {
            nodes::fall_silent(&mut self.store, &node, now);
        }
        if let Some(member) = member {
            let had_quorum = self.cluster.etcd.leader.is_some();
            self.cluster.etcd.stop(member);
            if had_quorum && self.cluster.etcd.leader.is_none() {
                self.record(Event::QuorumLost, name, now);
            }
        }
    }

    fn power_on(&mut self, name: &str, now: Timestamp) {
        let Some(&Machine { member, started, .. }) = self.machine(name) else { return };
        self.edit(name, |machine| machine.power = Power::On);
        member.inspect(|&member| self.cluster.etcd.resume(member));
        if started.kubelet {
            let node = self.node_of(name).to_owned();
            nodes::report_again(&mut self.store, &node, now);
            // Those that were deleted meanwhile can end now.
            for pod in self.store.keys(Kind::Pod, "", |pod| pod["spec"]["nodeName"] == node) {
                self.tend_pod(&pod, now);
            }
        }
    }

    pub(crate) fn remove_member(&mut self, id: u64, now: Timestamp) -> Result<(), EtcdError> {
        let name = self.machine_of(id).ok_or(EtcdError::MemberNotFound)?;
        let member =
            self.cluster.etcd.remove(id).inspect_err(|_| self.record(Event::MemberRemovalRefused, &name, now))?;
        self.record(Event::MemberRemoved, &name, now);
        if member.state == MemberState::Running {
            let pod = kubeadm::static_pod_key("etcd", member.name());
            pods::crash(&mut self.store, &pod, now);
        }
        Ok(())
    }

    fn machine_of(&self, id: u64) -> Option<String> {
        self.cluster.etcd.members.iter().find(|member| member.id == id).map(|member| member.machine.clone())
    }

    /// Does all that machines, kubelets and Kubernetes' controllers would have done by `now`.
    pub(crate) fn settle(&mut self, now: Timestamp) {
        while self.advance_machines(now) {}
        let new_leader = self.cluster.etcd.leader.filter(|leader| Some(*leader) != self.committed_cluster.etcd.leader);
        if let Some(machine) = new_leader.and_then(|leader| self.machine_of(leader)) {
            self.record(Event::LeaderMoved, &machine, now);
        }
        let mut seen = 0;
        while let Some(changes) = self.store.pending().get(seen..).filter(|rest| !rest.is_empty()).map(<[_]>::to_vec) {
            seen += changes.len();
            changes.iter().for_each(|change| self.react(change, now));
            budgets::refresh(&mut self.store);
            self.empty_namespaces(now);
        }
    }

    fn react(&mut self, change: &Change, now: Timestamp) {
        match (change.key.kind, &change.after) {
            (Kind::Pod, Some(_)) => self.tend_pod(&change.key, now),
            (Kind::Node, Some(_)) => self.tend_pending_pods(now),
            (Kind::Node, None) => pods::collect_orphans(&mut self.store, &change.key.name, now),
            (Kind::CustomResourceDefinition, after) => {
                change.before.iter().for_each(|before| self.store.retire(before, after.as_deref()));
            }
            _ => {}
        }
    }

    /// Deletes the content of deleted namespaces, and then them.
    fn empty_namespaces(&mut self, now: Timestamp) {
        for namespace in self.store.keys(Kind::Namespace, "", Json::is_deleting) {
            let content = |store: &Store| -> Vec<_> {
                store.kinds().into_iter().flat_map(|kind| store.keys(kind, &namespace.name, |_| true)).collect()
            };
            for key in content(&self.store) {
                self.store.delete(&key, &DeleteOptions::default(), now).ok();
            }
            let is_held = self.store.get(&namespace).is_some_and(|it| !it["metadata"]["finalizers"].items().is_empty());
            if !is_held && content(&self.store).is_empty() {
                self.store.remove(&namespace);
            }
        }
    }

    fn edit(&mut self, name: &str, change: impl FnOnce(&mut Machine)) {
        if let Some(machine) = self.machines.get_mut(name) {
            change(machine);
            self.touched.insert(name.to_owned());
            self.index(name);
        }
    }

    fn index(&mut self, name: &str) {
        let machine = self.machines.get(name);
        let (is_busy, serves) =
            (machine.is_some_and(Machine::is_busy), machine.is_some_and(|it| it.started.api_server));
        for (index, belongs) in [(&mut self.busy, is_busy), (&mut self.servers, serves)] {
            match belongs {
                true => index.insert(name.to_owned()),
                false => index.remove(name),
            };
        }
    }

    fn record(&mut self, event: Event, machine: &str, time: Timestamp) {
        self.history.push(Record { time, event, machine: machine.to_owned() });
    }

    /// Ends a change, and says what it came to, if anything.
    pub(crate) fn commit(&mut self) -> Option<Delta> {
        let keys: BTreeSet<_> = self.store.pending().iter().map(|change| change.key.clone()).collect();
        let history = self.history.get(self.committed_records..).unwrap_or_default().to_vec();
        let cluster = (self.cluster != self.committed_cluster).then(|| self.cluster.clone());
        if keys.is_empty() && self.touched.is_empty() && history.is_empty() && cluster.is_none() {
            return None;
        }
        self.store.commit();
        self.committed_cluster = self.cluster.clone();
        self.committed_records = self.history.len();
        let touched = std::mem::take(&mut self.touched);
        Some(self.delta(cluster, touched.iter(), keys.iter(), history))
    }

    /// One delta that rebuilds the whole world.
    pub(crate) fn snapshot(&self) -> Delta {
        let keys = self.store.all().map(|(key, _)| key);
        self.delta(Some(self.cluster.clone()), self.machines.keys(), keys, self.history.clone())
    }

    fn delta<'a>(
        &self,
        cluster: Option<ClusterState>,
        machines: impl Iterator<Item = &'a String>,
        keys: impl Iterator<Item = &'a Key>,
        history: Vec<Record>,
    ) -> Delta {
        Delta {
            revision: self.store.revision(),
            cluster,
            machines: machines.map(|name| (name.clone(), self.machine(name).cloned())).collect(),
            objects: keys.map(|key| (key.clone(), self.store.get(key).map(|object| Value::clone(object)))).collect(),
            history,
        }
    }

    pub(crate) fn replay(&mut self, delta: Delta) {
        self.store.restore(delta.revision, delta.objects);
        if let Some(cluster) = delta.cluster {
            self.committed_cluster = cluster.clone();
            self.cluster = cluster;
        }
        for (name, machine) in delta.machines {
            match machine {
                Some(machine) => self.machines.insert(name.clone(), machine),
                None => self.machines.remove(&name),
            };
            self.index(&name);
        }
        self.history.extend(delta.history);
        self.committed_records = self.history.len();
    }
}
