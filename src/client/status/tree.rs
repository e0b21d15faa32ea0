//! A cluster's objects as a tree, each with the condition that says most about it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::Client;
use kube::api::ListParams;

use super::{extras, health, step};
use crate::api::addons::{ClusterResourceSet, RESOURCES_APPLIED};
use crate::api::condition::{Condition, Conditions, Status, types};
use crate::api::core::{Cluster, MachineHealthCheck};
use crate::api::keys::label;
use crate::client::list::Replicas;
use crate::client::view::{Group, MachineOwner, MachineView, View};
use crate::client::{Result, request};
use crate::object::{Dynamic, Kind, Object, Reference};

#[derive(Debug, Default)]
pub(crate) struct Node {
    pub(crate) title: String,
    pub(crate) replicas: Option<Replicas>,
    pub(crate) condition: Option<Condition>,
    /// Those that were asked for, or that tell of a trouble which `condition` leaves out.
    pub(crate) more_conditions: Vec<Condition>,
    pub(crate) children: Vec<Node>,
}

/// What to show beyond the usual.
#[derive(Debug, Default)]
pub(crate) struct Detail {
    /// Whose conditions: `all`, `KIND` or `KIND/NAME`.
    pub(crate) conditions: Vec<String>,
    pub(crate) machine_sets: bool,
    pub(crate) templates: bool,
    /// Whether to show the resources of add-ons.
    pub(crate) resources: bool,
    /// Infrastructure and bootstrap objects, though their owner's condition repeats what they say.
    pub(crate) echo: bool,
    pub(crate) ungrouped: bool,
}

pub(crate) struct Tree<'a> {
    pub(crate) view: &'a View,
    pub(crate) detail: Detail,
    /// A view has none of these, nor of the next.
    pub(crate) bootstraps: BTreeMap<Reference, Dynamic>,
    pub(crate) health_checks: Vec<MachineHealthCheck>,
    /// While there is none, what is on its way says how far it is, and not what a new Node or etcd complains of.
    pub(crate) problem: Option<String>,
}

impl<'a> Tree<'a> {
    pub(crate) async fn load(client: &Client, view: &'a View, detail: Detail) -> Result<Self> {
        let of_pools = view.pools.iter().filter_map(|pool| pool.machine_pool.bootstrap_ref());
        let references =
            view.machines.iter().filter_map(|it| it.machine.spec.bootstrap.config_ref.clone()).chain(of_pools);
        let may_show = detail.echo || !detail.conditions.is_empty();
        let kinds: BTreeSet<_> = references.filter(|_| may_show).map(|it| (it.api_group, it.kind)).collect();
        let members = ListParams::default().labels(&format!("{}={}", label::CLUSTER_NAME, view.cluster.name()));
        let mut bootstraps = BTreeMap::new();
        for (group, kind) in kinds {
            let found = request::select_kind(client, view.cluster.namespace(), (&group, &kind), &members).await?;
            bootstraps.extend(found.into_iter().map(|object| (object.to_reference(), object)));
        }
        let checks = MachineHealthCheck::api_resource();
        let checks = match request::select(client, Some(view.cluster.namespace()), &checks, &members).await {
            Err(error) if error.refusal() == Some(403) => None,
            found => found?,
        };
        let health_checks = checks.iter().flatten().filter_map(Dynamic::read).collect();
        Ok(Self { view, detail, bootstraps, health_checks, problem: health::of(view, Timestamp::now()).1 })
    }

    pub(crate) fn root(&self) -> Node {
        let view = self.view;
        let infrastructure = view.infrastructure.iter().map(|it| self.infrastructure(it));
        let control_plane = view.control_plane_group().map(|plane| self.group(&plane));
        let workers = folder("Workers", view.worker_groups().map(|workers| self.group(&workers)).collect());
        let others = folder("Other", self.machines(view.loners()));
        let add_ons = folder("Add-ons", view.add_ons.iter().map(|set| self.add_on(set)).collect());
        let parts = infrastructure.chain(control_plane).chain(workers).chain(others).chain(add_ons);
        let children = topology(&view.cluster).into_iter().chain(parts).collect();
        Node { children, ..self.node(&view.cluster, &view.cluster.status.conditions, types::AVAILABLE) }
    }

    fn infrastructure(&self, object: &Dynamic) -> Node {
        let mut node = self.node(object, &object.conditions(), types::READY);
        if node.more_conditions.is_empty() {
            node.more_conditions = extras::unready(self.view);
        }
        node
    }

    fn group(&self, Group { owner, members }: &Group) -> Node {
        let mut children = match self.view.pool(owner) {
            Some(pool) => self.parts(owner.bootstrap_ref().as_ref(), pool.infrastructure.as_ref()),
            None if self.detail.templates => templates(owner),
            None => Vec::new(),
        };
        let mut members = members.clone();
        for set in self.view.sets.iter().filter(|set| self.detail.machine_sets && is_set_of(set, owner)) {
            let machines = self.machines(members.extract_if(.., |member| member.machine.is_owned_by(set)).collect());
            children.push(Node {
                replicas: replicas(set),
                children: machines,
                ..self.node(set, &set.conditions(), "MachinesReady")
            });
        }
        children.extend(self.machines(members));
        Node { replicas: replicas(owner), children, ..self.node(*owner, &owner.conditions(), types::AVAILABLE) }
    }

    /// Siblings that say the same, and have nothing more to show, become one node.
    fn machines(&self, members: Vec<&MachineView>) -> Vec<Node> {
        let mut alike: Vec<(Node, Vec<&str>)> = Vec::new();
        let mut places = BTreeMap::new();
        for member @ MachineView { machine, infrastructure } in members {
            let children = self.parts(machine.spec.bootstrap.config_ref.as_ref(), infrastructure.as_ref());
            let mut node = Node { children, ..self.node(machine, &machine.status.conditions, types::READY) };
            if let Some(ready) = node.condition.as_mut().filter(|it| self.is_on_its_way(it, types::READY)) {
                ready.message = progress(member);
            }
            let is_bare = node.children.is_empty() && node.more_conditions.is_empty();
            let place = (is_bare && !self.detail.ungrouped).then(|| *places.entry(node.words()).or_insert(alike.len()));
            match place.and_then(|place| alike.get_mut(place)) {
                Some((_, names)) => names.push(machine.name()),
                None => alike.push((node, vec![machine.name()])),
            }
        }
        alike.into_iter().map(|(first, names)| first.standing_for(&names)).collect()
    }

    /// The infrastructure and bootstrap objects of a Machine or a pool, if they are to be shown.
    fn parts(&self, bootstrap: Option<&Reference>, infrastructure: Option<&Dynamic>) -> Vec<Node> {
        let bootstrap = bootstrap.and_then(|wanted| self.bootstraps.get(wanted));
        let shown = bootstrap.into_iter().chain(infrastructure).filter(|it| self.detail.echo || self.is_named(*it));
        shown.map(|part| self.node(part, &part.conditions(), types::READY)).collect()
    }

    fn add_on(&self, set: &ClusterResourceSet) -> Node {
        let resources = set.spec.resources.iter().filter(|_| self.detail.resources).map(|resource| {
            let applied = Condition::flag("Applied", self.view.has_applied(set, resource));
            Node { condition: Some(applied), ..mention(&resource.into()) }
        });
        Node { children: resources.collect(), ..self.node(set, &set.status.conditions, RESOURCES_APPLIED) }
    }

    fn node(&self, object: &impl Object, conditions: &Conditions, summary: &str) -> Node {
        let unusual = [types::PAUSED, types::DELETING].into_iter().find(|type_| conditions.is_true(type_));
        let shows_all = self.is_named(object) || self.detail.conditions.iter().any(|it| it.eq_ignore_ascii_case("all"));
        let mut condition =
            conditions.reconcile_errors().next().or(conditions.get(unusual.unwrap_or(summary))).cloned();
        if let Some(available) = condition.as_mut().filter(|it| self.is_on_its_way(it, types::AVAILABLE)) {
            available.message.clear();
        }
        Node {
            condition,
            more_conditions: conditions.iter().filter(|_| shows_all).cloned().collect(),
            ..mention(&object.to_reference())
        }
    }

    fn is_on_its_way(&self, condition: &Condition, type_: &str) -> bool {
        self.problem.is_none() && condition.type_ == type_ && condition.status != Status::True
    }

    fn is_named(&self, object: &impl Object) -> bool {
        let Reference { kind, name, .. } = object.to_reference();
        let names = [format!("{kind}/{name}"), kind];
        self.detail.conditions.iter().any(|asked| names.iter().any(|name| name.eq_ignore_ascii_case(asked.trim())))
    }
}

impl Node {
    fn words(&self) -> Option<(String, u8, String, String)> {
        self.condition.clone().map(|it| (it.type_, it.status as u8, it.reason, it.message))
    }

    fn standing_for(mut self, machines: &[&str]) -> Self {
        let [first, second, rest @ ..] = machines else { return self };
        if let Some(condition) = self.condition.as_mut().filter(|condition| condition.message.is_empty()) {
            condition.message = format!("See {first}, {second}{}", if rest.is_empty() { "" } else { ", ..." });
        }
        Self { title: format!("{} Machines...", machines.len()), ..self }
    }
}

/// A machine's step, with what its provider says of it while it has not booted.
fn progress(member: &MachineView) -> String {
    let (doing, conditions) = (step::of(member, true).doing, &member.machine.status.conditions);
    let booting = conditions.get(types::INFRASTRUCTURE_READY).filter(|it| it.status != Status::True);
    match booting.filter(|it| !it.message.is_empty() && conditions.is_true(types::BOOTSTRAP_CONFIG_READY)) {
        Some(infrastructure) => infrastructure.message.trim_start_matches("* ").to_owned(),
        None => doing.to_owned(),
    }
}

fn mention(Reference { kind, name, .. }: &Reference) -> Node {
    Node { title: format!("{kind}/{name}"), ..Node::default() }
}

fn topology(cluster: &Cluster) -> Option<Node> {
    let condition = cluster.status.conditions.get(types::TOPOLOGY_RECONCILED).cloned();
    Some(Node { condition, ..mention(&Reference::class(cluster.class_key()?.1)) })
}

fn folder(title: &str, children: Vec<Node>) -> Option<Node> {
    (!children.is_empty()).then(|| Node { title: title.to_owned(), children, ..Node::default() })
}

fn templates(owner: &MachineOwner) -> Vec<Node> {
    owner.bootstrap_ref().iter().chain(&owner.infrastructure_ref()).map(mention).collect()
}

fn is_set_of(set: &MachineOwner, owner: &MachineOwner) -> bool {
    owner.as_deployment().is_some() && set.label(label::DEPLOYMENT_NAME) == Some(owner.name())
}

fn replicas(owner: &MachineOwner) -> Option<Replicas> {
    let ready = owner.ready_replicas().unwrap_or_default();
    owner.replicas().map(|desired| Replicas { ready, desired })
}
