//! One cluster's objects at one moment.

mod convert;
#[cfg(test)]
pub(crate) mod fixture;
pub(crate) mod object;
mod request;
mod source;

use std::collections::{HashMap, HashSet};

use kube::Client;

pub(crate) use self::object::{Backend, Object, Reference};
pub(crate) use self::request::core_resource;
pub(crate) use self::source::Watch;
use super::{ClusterName, Result};
use crate::api::condition::types;
use crate::api::identity::{self, ClusterId};
use crate::api::init_record::InitRecord;
use crate::api::keys::label;

pub(crate) const ADD_ON_KIND: &str = "ClusterResourceSet";
const BINDING_KIND: &str = "ClusterResourceSetBinding";

#[derive(Clone, Debug)]
pub(crate) struct View {
    pub(crate) cluster: Object,
    pub(crate) infrastructure: Option<Object>,
    pub(crate) control_plane: Option<Object>,
    pub(crate) deployments: Vec<Object>,
    pub(crate) pools: Vec<Pool>,
    pub(crate) sets: Vec<Object>,
    /// The control plane's first, then by age.
    pub(crate) machines: Vec<MachineView>,
    /// The ClusterResourceSets that select the cluster.
    pub(crate) add_ons: Vec<Object>,
    /// Says what of those has been applied.
    pub(crate) binding: Option<Object>,
}

/// A MachinePool with its infrastructure pool.
#[derive(Clone, Debug)]
pub(crate) struct Pool {
    pub(crate) machine_pool: Object,
    pub(crate) infrastructure: Option<Object>,
}

/// A Machine with its infrastructure machine.
#[derive(Clone, Debug)]
pub(crate) struct MachineView {
    pub(crate) machine: Object,
    pub(crate) infrastructure: Option<Object>,
}

impl MachineView {
    pub(crate) fn is_control_plane(&self) -> bool {
        self.machine.label(label::CONTROL_PLANE).is_some()
    }

    /// Whether it holds these very versions.
    fn shows(&self, machine: &Object, infrastructure: Option<&Object>) -> bool {
        fn version(object: Option<&Object>) -> Option<&String> {
            object?.metadata.resource_version.as_ref()
        }
        version(Some(&self.machine)) == version(Some(machine))
            && version(self.infrastructure.as_ref()) == version(infrastructure)
    }
}

/// A control plane, MachineDeployment, MachinePool or stand-alone MachineSet, with its Machines.
pub(crate) struct Group<'a> {
    pub(crate) owner: &'a Object,
    pub(crate) members: Vec<&'a MachineView>,
}

impl View {
    /// Reads the cluster afresh. If there is none, the error suggests a name.
    pub(crate) async fn load(client: &Client, cluster: &ClusterName) -> Result<Self> {
        match Self::find(client, cluster).await? {
            Some(view) => Ok(view),
            None => Err(super::list::not_found(client, cluster).await),
        }
    }

    pub(crate) async fn find(client: &Client, cluster: &ClusterName) -> Result<Option<Self>> {
        source::read(client, cluster).await
    }

    /// Arranges what has been read of a cluster. `None` if the Cluster itself is not among the objects.
    ///
    /// Most Machines are as an `earlier` view has them, and are taken from there rather than copied again.
    fn assemble(objects: &[&Object], earlier: Option<Self>) -> Option<Self> {
        let of_kind = |kind| objects.iter().copied().filter(move |object| object.kind() == kind).cloned();
        let places: HashMap<_, _> =
            objects.iter().zip(0..).map(|(it, place)| ((&*it.resource.group, it.kind(), it.name()), place)).collect();
        let find = |reference: Option<Reference>| {
            let Reference { group, kind, name } = reference?;
            let place: usize = *places.get(&(&*group, &*kind, &*name))?;
            objects.get(place).copied()
        };
        let follow = |reference| find(reference).cloned();
        let cluster = objects.iter().copied().find(|object| object.is_core("Cluster"))?.clone();

        let earlier = earlier.into_iter().flat_map(|view| view.machines);
        let mut earlier: HashMap<_, _> = earlier.map(|member| (member.machine.name().to_owned(), member)).collect();
        let member = |machine: &Object| {
            let infrastructure = find(machine.infrastructure_ref());
            let unchanged = earlier.remove(machine.name()).filter(|old| old.shows(machine, infrastructure));
            unchanged
                .unwrap_or_else(|| MachineView { machine: machine.clone(), infrastructure: infrastructure.cloned() })
        };
        let mut machines: Vec<_> = objects.iter().copied().filter(|it| it.kind() == "Machine").map(member).collect();
        machines.sort_by_cached_key(|member| (!member.is_control_plane(), member.machine.created()));
        Some(Self {
            infrastructure: follow(cluster.infrastructure_ref()),
            control_plane: follow(cluster.control_plane_ref()),
            deployments: of_kind("MachineDeployment").collect(),
            pools: of_kind("MachinePool")
                .map(|machine_pool| Pool { infrastructure: follow(machine_pool.infrastructure_ref()), machine_pool })
                .collect(),
            add_ons: of_kind(ADD_ON_KIND).filter(|set| set.selects(&cluster) && !set.is_deleting()).collect(),
            binding: of_kind(BINDING_KIND).next(),
            sets: of_kind("MachineSet").collect(),
            machines,
            cluster,
        })
    }

    pub(crate) fn name(&self) -> ClusterName {
        ClusterName { namespace: self.cluster.namespace().to_owned(), name: self.cluster.name().to_owned() }
    }

    pub(crate) fn cluster_id(&self) -> Option<ClusterId> {
        ClusterId::of(&self.cluster.metadata, self.infrastructure.as_ref().map(|it| &it.metadata))
    }

    /// The annotation that says which endpoint, or which further ports, the load balancer publishes on this host.
    pub(crate) fn published(&self, key: &str) -> Option<&str> {
        identity::published(key, &self.cluster.metadata, self.infrastructure.as_ref().map(|it| &it.metadata))
    }

    /// Whether the control plane has ever been up. Only kubeadm's keeps a record of that.
    pub(crate) fn came_up(&self) -> bool {
        match InitRecord::of(&self.cluster.metadata) {
            Ok(Some(record)) => record == InitRecord::Up,
            Ok(None) | Err(_) => self.cluster.conditions.is_true(types::CONTROL_PLANE_INITIALIZED),
        }
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        self.infrastructure.as_ref().is_some_and(|infrastructure| infrastructure.backend() == Backend::InMemory)
    }

    pub(crate) fn control_plane_group(&self) -> Option<Group<'_>> {
        Some(self.group(self.control_plane.as_ref()?, MachineView::is_control_plane))
    }

    pub(crate) fn worker_groups(&self) -> impl Iterator<Item = Group<'_>> {
        let deployments = self.deployments.iter().map(|deployment| {
            self.group(deployment, |member| member.machine.label(label::DEPLOYMENT_NAME) == Some(deployment.name()))
        });
        let pools = self.pools.iter().map(|Pool { machine_pool, .. }| {
            self.group(machine_pool, |member| member.machine.is_owned_by(machine_pool))
        });
        let stand_alone = self.sets.iter().filter(|set| set.label(label::DEPLOYMENT_NAME).is_none());
        deployments.chain(pools).chain(stand_alone.map(|set| self.group(set, |member| member.machine.is_owned_by(set))))
    }

    /// The pool of a group's owner, if that is a MachinePool.
    pub(crate) fn pool(&self, owner: &Object) -> Option<&Pool> {
        self.pools.iter().find(|pool| owner.is(&pool.machine_pool.to_reference()))
    }

    /// Whether the binding says that this resource of an add-on has reached the cluster.
    pub(crate) fn has_applied(&self, set: &Object, Reference { kind, name, .. }: &Reference) -> bool {
        let entries = self.binding.iter().flat_map(|binding| binding.items("/spec/bindings"));
        let entries = entries.filter(|entry| entry["clusterResourceSetName"] == set.name());
        let mut records = entries.filter_map(|entry| entry["resources"].as_array()).flatten();
        records.any(|it| it["kind"] == *kind && it["name"] == *name && it["applied"] == true)
    }

    /// The control plane first.
    pub(crate) fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        self.control_plane_group().into_iter().chain(self.worker_groups())
    }

    /// The Machines that are in no group.
    pub(crate) fn loners(&self) -> Vec<&MachineView> {
        let grouped: HashSet<_> =
            self.groups().flat_map(|group| group.members).map(|member| member.machine.name()).collect();
        self.machines.iter().filter(|member| !grouped.contains(member.machine.name())).collect()
    }

    fn group<'a>(&'a self, owner: &'a Object, belongs: impl Fn(&MachineView) -> bool) -> Group<'a> {
        Group { owner, members: self.machines.iter().filter(|member| belongs(member)).collect() }
    }
}
