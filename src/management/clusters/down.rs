//! Deleting clusters, and all that was made for them.

use futures::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, Preconditions};
use kube::discovery::{self, Scope};
use kube::error::DiscoveryError;
use kube::runtime::wait::{await_condition, conditions};
use kube::{Api, Client};

use super::kubeconfig::Contexts;
use super::view::{Object, Reference, View};
use super::{ClusterName, Doing, Error, Result, Session, list, status};
use crate::api::condition::name_some;
use crate::api::keys::{group, label};
use crate::management::snapshot;

const GROUPS: [&str; 4] = [group::CORE, group::BOOTSTRAP, group::CONTROL_PLANE, group::INFRASTRUCTURE];

/// Deletes a cluster and its contexts, and waits.
pub(crate) async fn one(session: &Session<'_>, cluster: &ClusterName) -> Result<()> {
    remove(session, cluster, || session.observer.step(&format!("Deleting cluster {cluster}"))).await
}

async fn remove(session: &Session<'_>, cluster: &ClusterName, announce: impl FnOnce()) -> Result<()> {
    let contexts = Contexts::locate(session.home);
    let view = View::find(session.client, cluster).await?;
    if let Some(view) = &view {
        announce();
        delete(session, view).await?;
    }
    // With no Cluster, these are what an interrupted `down` has left.
    let swept = sweep(session, cluster).await?;
    let removed = contexts.remove(cluster).await?;
    if view.is_none() && !swept && removed.is_empty() {
        return Err(list::not_found(session.client, cluster).await);
    }
    snapshot::outlive(session.home, cluster, session.observer).await;
    Ok(())
}

/// Does so for every cluster of a namespace, or of all, side by side. One that fails does not hold up the others.
pub(crate) async fn all(session: &Session<'_>, namespace: Option<&str>) -> Result<Vec<(ClusterName, Result<()>)>> {
    let clusters = list::names(session.client, namespace).await?;
    if !clusters.is_empty() {
        session
            .observer
            .step(&format!("Deleting {}", name_some("cluster", clusters.iter().map(ClusterName::to_string))));
    }
    let outcomes = join_all(clusters.iter().map(async |cluster| match remove(session, cluster, || ()).await {
        Err(Error::NotFound { .. }) => Ok(()),
        outcome => outcome,
    }));
    let outcomes: Vec<_> = clusters.iter().cloned().zip(outcomes.await).collect();
    if namespace.is_none() && outcomes.iter().all(|(_, outcome)| outcome.is_ok()) {
        // Those of clusters that were deleted in another way.
        Contexts::locate(session.home).remove_all().await?;
    }
    Ok(outcomes)
}

async fn delete(session: &Session<'_>, view: &View) -> Result<()> {
    // A pause may be a move's. Asking now would delete the cluster whenever someone resumes it.
    if let Some(paused) = status::paused(view) {
        return Err(paused.into());
    }
    request_deletion(session.client, &view.cluster).await?;
    session.until_gone(view).await
}

/// Removes what a Cluster that is gone has left, and says whether there was any.
///
/// Garbage collection would get to it too, but perhaps only after a new cluster of that name has come to rely on it.
pub(super) async fn sweep(session: &Session<'_>, cluster: &ClusterName) -> Result<bool> {
    let client = session.client;
    let leftovers = leftovers(client, cluster).await?;
    // Looked at after the listing: if there is no such Cluster now, nothing that was listed belongs to a live one.
    let successor = Reference { group: GROUPS[0].into(), kind: "Cluster".into(), name: cluster.name.clone() };
    if leftovers.is_empty() || Object::fetch(client, &cluster.namespace, &successor).await?.is_some() {
        return Ok(false);
    }
    let removals = try_join_all(leftovers.iter().map(async |object| {
        request_deletion(client, object).await?;
        if object.metadata.finalizers.as_ref().is_some_and(|finalizers| !finalizers.is_empty()) {
            let gone = conditions::is_deleted(object.metadata.uid.as_deref().unwrap_or_default());
            await_condition(object.api(client), object.name(), gone)
                .await
                .map_err(|it| Error::Watch(it.to_string()))?;
        }
        Ok(())
    }));
    let awaited = "the last of its objects to go".to_owned();
    let timed_out = Error::TimedOut { cluster: cluster.clone(), after: session.timeout, awaited };
    session.supervise(removals).await.unwrap_or(Err(timed_out)).map(|_| true)
}

async fn leftovers(client: &Client, cluster: &ClusterName) -> Result<Vec<Object>> {
    let discover = async |group| match discovery::group(client, group).await {
        // Its controllers were left out, and no other provider has brought kinds of that group.
        Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_))) => Ok(None),
        found => found.map(Some),
    };
    let groups = try_join_all(GROUPS.map(discover)).await;
    let groups = groups.doing(|| "look up Cluster API's kinds".to_owned())?;
    let kinds = groups.iter().flatten().flat_map(|group| group.resources_by_stability());
    let kinds = kinds.filter(|(_, capabilities)| capabilities.scope == Scope::Namespaced).map(|(kind, _)| kind);
    let kinds = kinds.chain([ApiResource::erase::<Secret>(&()), ApiResource::erase::<ConfigMap>(&())]);

    let listings = kinds.map(async |kind| {
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), &cluster.namespace, &kind);
        let found = api.list_metadata(&ListParams::default()).await.doing(|| format!("list {}", kind.plural))?;
        let object = |metadata| Object::new(kind.clone(), DynamicObject { types: None, metadata, data: ().into() });
        Ok::<Vec<_>, Error>(found.into_iter().map(|found| object(found.metadata)).collect())
    });
    Ok(try_join_all(listings).await?.into_iter().flatten().filter(|it| is_left_by(it, &cluster.name)).collect())
}

/// Whether every owner of an object has gone with the Cluster. What has no owner is the user's.
fn is_left_by(object: &Object, cluster: &str) -> bool {
    let is_its_secret = object.kind() == "Secret" && object.label(label::CLUSTER_NAME) == Some(cluster);
    let went = |owner: &OwnerReference| match owner.api_version.split('/').next() {
        Some(group::BOOTSTRAP | group::CONTROL_PLANE) => is_its_secret,
        group => group == Some(GROUPS[0]) && owner.kind == "Cluster" && owner.name == cluster,
    };
    object.metadata.owner_references.as_ref().is_some_and(|owners| !owners.is_empty() && owners.iter().all(went))
}

/// Deletes this very object, and never a later one of its name.
async fn request_deletion(client: &Client, object: &Object) -> Result<()> {
    let this_one = Preconditions { uid: object.metadata.uid.clone(), resource_version: None };
    match object.api(client).delete(object.name(), &DeleteParams::background().preconditions(this_one)).await {
        Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => Ok(()),
        outcome => outcome.map(drop).doing(|| format!("delete {object}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::management::clusters::view::fixture::object;

    #[test]
    fn only_what_the_cluster_alone_owned_is_swept() {
        let owner = |group: &str, kind: &str, name: &str| json!({"apiVersion": format!("{group}/v1beta2"), "kind": kind, "name": name, "uid": name});
        let cluster = |name| owner(GROUPS[0], "Cluster", name);
        let plane = owner(group::CONTROL_PLANE, "KubeadmControlPlane", "plane");
        let cases: [(&str, &str, Vec<Value>, bool); 6] = [
            ("its template", "demo", vec![cluster("demo")], true),
            ("its certificate", "demo", vec![plane.clone()], true),
            ("another's certificate", "other", vec![plane], false),
            ("shared", "demo", vec![cluster("demo"), cluster("other")], false),
            ("a database's", "demo", vec![owner("postgresql.example", "Cluster", "demo")], false),
            ("the user's", "demo", vec![], false),
        ];
        for (case, labelled, owners, swept) in cases {
            let metadata = json!({"name": "x", "labels": {label::CLUSTER_NAME: labelled}, "ownerReferences": owners});
            assert_eq!(is_left_by(&object("", "Secret", json!({"metadata": metadata})), "demo"), swept, "{case}");
        }
    }
}
