//! One cluster's objects at one moment.

mod all;
mod backend;
#[cfg(test)]
pub(crate) mod fixture;
mod owner;
mod source;

use std::collections::{BTreeMap, HashMap, HashSet};

use kube::Client;

pub(crate) use self::backend::Backend;
pub(crate) use self::owner::MachineOwner;
pub(crate) use self::source::Watch;
use super::{ClusterName, Result};
use crate::api::addons::{ClusterResourceSet, ClusterResourceSetBinding, ResourceRef};
use crate::api::core::{Cluster, Machine, MachineDeployment, MachinePool, MachineSet};
use crate::api::identity::{self, ClusterId, ClusterRef};
use crate::api::init_record;
use crate::api::keys::label;
use crate::object::{Dynamic, Object, Reference};

#[derive(Clone, Debug)]
pub(crate) struct View {
    pub(crate) cluster: Cluster,
    pub(crate) infrastructure: Option<Dynamic>,
    pub(crate) control_plane: Option<MachineOwner>,
    pub(crate) deployments: Vec<MachineOwner>,
    pub(crate) pools: Vec<Pool>,
    pub(crate) sets: Vec<MachineOwner>,
    /// The control plane's first, then by age.
    pub(crate) machines: Vec<MachineView>,
    /// The ClusterResourceSets that select the cluster.
    pub(crate) add_ons: Vec<ClusterResourceSet>,
    /// Says what of those has been applied.
    pub(crate) binding: Option<ClusterResourceSetBinding>,
}

/// A MachinePool with its infrastructure pool.
#[derive(Clone, Debug)]
pub(crate) struct Pool {
    pub(crate) machine_pool: MachineOwner,
    pub(crate) infrastructure: Option<Dynamic>,
}

/// A Machine with its infrastructure machine.
#[derive(Clone, Debug)]
pub(crate) struct MachineView {
    pub(crate) machine: Machine,
    pub(crate) infrastructure: Option<Dynamic>,
}

impl MachineView {
    pub(crate) fn is_control_plane(&self) -> bool {
        self.machine.label(label::CONTROL_PLANE).is_some()
    }

    /// Whether it holds these very versions.
    fn shows(&self, machine: &Dynamic, infrastructure: Option<&Dynamic>) -> bool {
        fn version(object: &impl Object) -> Option<&str> {
            object.metadata().resource_version.as_deref()
        }
        version(&self.machine) == version(machine)
            && self.infrastructure.as_ref().map(version) == infrastructure.map(version)
    }
}

/// A control plane, MachineDeployment, MachinePool or stand-alone MachineSet, with its Machines.
pub(crate) struct Group<'a> {
    pub(crate) owner: &'a MachineOwner,
    pub(crate) members: Vec<&'a MachineView>,
}

impl View {
    /// The Kubernetes version that the cluster asks for.
    pub(crate) fn version(&self) -> Option<&str> {
        let of_topology = self.cluster.spec.topology.as_ref().map(|topology| topology.version.as_str());
        of_topology.or_else(|| self.control_plane.as_ref()?.version())
    }

    /// Reads the cluster afresh. If there is none, the error suggests a name.
    pub(crate) async fn load(client: &Client, cluster: &ClusterName) -> Result<Self> {
        match Self::find(client, cluster).await? {
            Some(view) => Ok(view),
            None => Err(super::list::not_found(client, cluster).await),
        }
    }

    pub(crate) async fn find(client: &Client, cluster: &ClusterName) -> Result<Option<Self>> {
        match source::read(client, cluster).await? {
            Some(view) if view.is_torn() => source::read(client, cluster).await,
            found => Ok(found),
        }
    }

    /// Whether the daemon moved the records from the infrastructure cluster to the Cluster between the reads of the two.
    fn is_torn(&self) -> bool {
        self.infrastructure.as_ref().and_then(Dynamic::served_cluster_id).is_some() && self.cluster_id().is_none()
    }

    /// Arranges what has been read of a cluster. `None` if the Cluster itself is not among the objects.
    ///
    /// Most Machines are as an `earlier` view has them, and are taken from there rather than copied again.
    fn assemble(objects: &[&Dynamic], earlier: Option<Self>) -> Option<Self> {
        let all = || objects.iter().copied();
        let by_reference: BTreeMap<_, _> = all().map(|object| (object.to_reference(), object)).collect();
        let find = |reference: Option<Reference>| by_reference.get(&reference?).copied();
        let owners = |is_wanted: fn(&Dynamic) -> bool| all().filter(move |it| is_wanted(it)).map(MachineOwner::of);
        let cluster = all().find_map(Dynamic::read::<Cluster>)?;

        let earlier = earlier.into_iter().flat_map(|view| view.machines);
        let mut earlier: HashMap<_, _> = earlier.map(|member| (member.machine.name().to_owned(), member)).collect();
        let member = |machine: &Dynamic| {
            let infrastructure = find(machine.infrastructure_ref());
            let unchanged = earlier.remove(machine.name()).filter(|old| old.shows(machine, infrastructure));
            unchanged
                .or_else(|| Some(MachineView { machine: machine.read()?, infrastructure: infrastructure.cloned() }))
        };
        let mut machines: Vec<_> = all().filter(|it| it.is_a::<Machine>()).filter_map(member).collect();
        machines.sort_by_cached_key(|member| (!member.is_control_plane(), member.machine.created_at()));
        let pool = |machine_pool: MachineOwner| Pool {
            infrastructure: find(machine_pool.infrastructure_ref()).cloned(),
            machine_pool,
        };
        Some(Self {
            infrastructure: find(cluster.spec.infrastructure_ref.clone()).cloned(),
            control_plane: find(cluster.spec.control_plane_ref.clone()).map(MachineOwner::of),
            deployments: owners(Dynamic::is_a::<MachineDeployment>).collect(),
            pools: owners(Dynamic::is_a::<MachinePool>).map(pool).collect(),
            sets: owners(Dynamic::is_a::<MachineSet>).collect(),
            add_ons: all()
                .filter(|set| set.selects(&cluster) && !set.is_deleting())
                .filter_map(Dynamic::read)
                .collect(),
            binding: all().find_map(Dynamic::read),
            machines,
            cluster,
        })
    }

    pub(crate) fn name(&self) -> ClusterName {
        ClusterName::of(&self.cluster)
    }

    pub(crate) fn cluster_id(&self) -> Option<ClusterId> {
        ClusterId::of(&self.cluster.metadata, self.infrastructure.as_ref().map(|it| &it.metadata))
    }

    /// What the engine knows the cluster by.
    pub(crate) fn cluster_ref(&self) -> Option<ClusterRef> {
        let ClusterName { namespace, name } = self.name();
        Some(ClusterRef { namespace, name, id: self.cluster_id()? })
    }

    /// The same, only if its machines are containers.
    pub(crate) fn in_docker(&self) -> Option<ClusterRef> {
        self.infrastructure.as_ref().filter(|it| matches!(it.backend(), Backend::Docker(_))).and(self.cluster_ref())
    }

    /// The annotation that says which endpoint, or which further ports, the load balancer publishes on this host.
    pub(crate) fn published(&self, key: &str) -> Option<&str> {
        identity::published(key, &self.cluster.metadata, self.infrastructure.as_ref().map(|it| &it.metadata))
    }

    /// Whether the control plane has ever been up. Only kubeadm's keeps a record of that.
    pub(crate) fn came_up(&self) -> bool {
        init_record::is_up(&self.cluster)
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
    pub(crate) fn pool(&self, owner: &MachineOwner) -> Option<&Pool> {
        self.pools.iter().find(|pool| owner.is(&pool.machine_pool.to_reference()))
    }

    /// Whether the binding says that this resource of an add-on has reached the cluster.
    pub(crate) fn has_applied(&self, set: &ClusterResourceSet, resource: &ResourceRef) -> bool {
        let entry = self.binding.as_ref().and_then(|binding| binding.spec.entry(set.name()));
        entry.is_some_and(|entry| entry.resources.iter().any(|it| it.is_for(resource) && it.applied))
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

    fn group<'a>(&'a self, owner: &'a MachineOwner, belongs: impl Fn(&MachineView) -> bool) -> Group<'a> {
        Group { owner, members: self.machines.iter().filter(|member| belongs(member)).collect() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::fixture::{edit, settled};

    #[test]
    fn a_view_is_torn_if_only_the_status_of_its_infrastructure_has_the_id() {
        const ID: &str = "0123456789abcdef";
        let identity = json!({"version": 1, "id": ID, "clusterUID": "a"}).to_string();
        let cases = [
            ("no ID yet", None, None, None, false),
            ("the first format", None, Some(ID), None, false),
            ("half moved", None, Some(ID), Some(ID), false),
            ("moved", Some(identity), None, Some(ID), false),
            ("moved between the reads", None, None, Some(ID), true),
        ];
        for (case, on_cluster, annotation, status, expected) in cases {
            let mut view = settled();
            edit(&mut view.cluster, json!({"metadata": {"annotations": {"capdock/identity": on_cluster}}}));
            let metadata = json!({"annotations": {"capdock/cluster-id": annotation}});
            edit(view.infrastructure.as_mut().unwrap(), json!({"metadata": metadata, "status": {"clusterID": status}}));
            assert_eq!(view.is_torn(), expected, "{case}");
        }
    }
}
