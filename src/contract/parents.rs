//! The Cluster and the Machine that an object belongs to.

use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::ApiResource;

use crate::api::condition::types;
use crate::api::core::{Cluster, Machine};
use crate::api::keys::{annotation, label};
use crate::api::power::Power;
use crate::object::{Kind, Object};
use crate::runtime::{Facet, Reader, Result};

/// The Cluster of that name. Once it is provisioned and initialised, which is for good, its status no longer wakes
/// the pass: otherwise every change to one Machine would wake all the others.
pub(crate) async fn cluster(reader: &Reader, name: &str) -> Result<Option<Cluster>> {
    let has_settled = |cluster: &Cluster| {
        cluster.status.initialization.infrastructure_provisioned == Some(true)
            && cluster.status.conditions.is_true(types::CONTROL_PLANE_INITIALIZED)
    };
    match reader.ignoring_status().get(name).await? {
        Some(cluster) if !has_settled(&cluster) => reader.get(name).await,
        settled_or_missing => Ok(settled_or_missing),
    }
}

/// The Cluster that owns the object, or else the one that its label names.
pub(crate) async fn cluster_of(reader: &Reader, object: &impl Object) -> Result<Option<Cluster>> {
    match cluster_name(object.metadata()) {
        Some(name) => cluster(reader, name).await,
        None => Ok(None),
    }
}

pub(crate) fn cluster_name(metadata: &ObjectMeta) -> Option<&str> {
    let mut owners = metadata.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.kind == "Cluster" && owner.api_version.starts_with("cluster.x-k8s.io/"));
    owner.map(|owner| &owner.name).or_else(|| metadata.labels.as_ref()?.get(label::CLUSTER_NAME)).map(String::as_str)
}

/// The object's owner of kind `K`. A later object that took the owner's name is not it.
pub(crate) async fn resolve_owner<K: Kind>(reader: &Reader, object: &impl Object) -> Result<Option<K>> {
    let Some(reference) = object.owner::<K>() else { return Ok(None) };
    Ok(reader.get::<K>(&reference.name).await?.filter(|owner| owner.uid() == reference.uid))
}

pub(crate) async fn machine_of(reader: &Reader, object: &impl Object) -> Result<Option<Machine>> {
    resolve_owner(reader, object).await
}

pub(crate) fn is_control_plane(object: &impl Object) -> bool {
    object.label(label::CONTROL_PLANE).is_some()
}

/// The members of a cluster for which [`is_control_plane`] holds.
pub(crate) const CONTROL_PLANE: Facet = Facet::Labelled;

/// The members of a cluster that have this owner.
pub(crate) fn owned_by(owner: &impl Object) -> Facet {
    Facet::OwnedBy(owner.uid().to_owned())
}

/// `kubectl delete --cascade=orphan` was used, and the garbage collector has yet to free the object's children.
pub(crate) fn is_orphaning(object: &impl Object) -> bool {
    object.has_finalizer("orphan")
}

/// A namespace's objects get their deletion timestamps later than it does, one kind at a time and in any order.
pub(crate) async fn namespace_is_deleting(reader: &Reader) -> Result<bool> {
    let namespace = reader.within("").get::<Namespace>(reader.namespace()).await?;
    Ok(namespace.is_some_and(|namespace| namespace.is_deleting()))
}

/// Whether `owner` may create something now. Asks the API server, as a cache may not yet know that the Cluster is
/// being deleted or stopped, or that `owner` has changed since it planned.
pub(crate) async fn may_grow<K: Kind>(reader: &Reader, owner: &K, cluster_name: &str) -> Result<bool> {
    if namespace_is_deleting(reader).await? {
        return Ok(false);
    }
    let live = reader.live().ignoring_status();
    let (cluster, fresh) = tokio::try_join!(live.get::<Cluster>(cluster_name), live.get::<K>(owner.name()))?;
    let unchanged =
        |fresh: &K| fresh.uid() == owner.uid() && fresh.metadata().generation == owner.metadata().generation;
    let is_at_work = |cluster: &Cluster| cluster.spec.paused != Some(true) && Power::of(&cluster.metadata) == Power::On;
    Ok(cluster.is_some_and(|cluster| !cluster.is_deleting() && is_at_work(&cluster))
        && fresh.is_some_and(|fresh| !fresh.is_deleting() && unchanged(&fresh)))
}

const IN_TRANSIT: [&str; 2] = [annotation::MOVED_TO, annotation::MOVING_FROM];

/// An object is paused by its own annotation, by its Cluster's `spec.paused`, or by a move.
pub(crate) fn pause_reason<'a>(
    reader: &'a Reader,
    resource: &'a ApiResource,
    metadata: &'a ObjectMeta,
) -> BoxFuture<'a, Result<Option<String>>> {
    async move {
        let name = match resource.kind.as_str() {
            _ if *resource == Cluster::api_resource() => metadata.name.as_deref(),
            // It may serve many Clusters, whichever its label or owner names.
            "ClusterResourceSet" => None,
            _ => cluster_name(metadata),
        };
        let cluster = reader.ignoring_status().get::<Cluster>(name.unwrap_or_default()).await?;
        if let Some(cluster) = cluster {
            if cluster.spec.paused == Some(true) {
                return Ok(Some(format!("Cluster {} has spec.paused set", cluster.name())));
            }
            // Two management APIs hold the Cluster. Lifting the pause by hand must not set both to work.
            if let Some(key) = IN_TRANSIT.into_iter().find(|key| cluster.annotation(key).is_some()) {
                return Ok(Some(format!("Cluster {} has the annotation {key} of an unfinished move", cluster.name())));
            }
        }
        let has = |key: &&str| metadata.annotations.as_ref().is_some_and(|all| all.contains_key(*key));
        let for_move = metadata.deletion_timestamp.as_ref().map(|_| annotation::DELETE_FOR_MOVE);
        let key = [annotation::PAUSED].into_iter().chain(for_move).find(has);
        Ok(key.map(|key| format!("This {} has the annotation {key}", resource.kind)))
    }
    .boxed()
}
