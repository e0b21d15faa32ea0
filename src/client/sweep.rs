//! What a Cluster that is gone has left.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Client;
use kube::api::ApiResource;
use kube::discovery::{self, Scope};
use kube::error::DiscoveryError;
use kube::runtime::wait::{await_condition, conditions};

use super::{ClusterName, Doing, Error, Result, Session};
use crate::api::core::Cluster;
use crate::api::keys::{group, label};
use crate::client::request;
use crate::client::request::Requests;
use crate::host::bounded::try_join_all;
use crate::object::{Dynamic, Object, Reference, explain};

const GROUPS: [&str; 4] = [group::CORE, group::BOOTSTRAP, group::CONTROL_PLANE, group::INFRASTRUCTURE];

/// Removes what a Cluster that is gone has left, and says whether there was any.
///
/// Garbage collection would get to it too, but perhaps only after a new cluster of that name has come to rely on it.
pub(crate) async fn sweep(session: &Session<'_>, cluster: &ClusterName) -> Result<bool> {
    let client = session.client;
    let leftovers = leftovers(client, cluster).await?;
    // Looked at after the listing: if there is no such Cluster now, nothing that was listed belongs to a live one.
    let successor = Reference::to::<Cluster>(&cluster.name);
    if leftovers.is_empty() || request::fetch(client, &cluster.namespace, &successor).await?.is_some() {
        return Ok(false);
    }
    // One may wait for another to go, so all are asked first.
    try_join_all(leftovers.iter().map(|object| object.delete(client))).await?;
    let removals = try_join_all(leftovers.iter().map(async |object| {
        if object.metadata.finalizers.as_ref().is_some_and(|finalizers| !finalizers.is_empty()) {
            let gone = conditions::is_deleted(object.metadata.uid.as_deref().unwrap_or_default());
            await_condition(object.api(client), object.name(), gone).await.map_err(|it| Error::Watch(explain(&it)))?;
        }
        Ok(())
    }));
    let awaited = "the last of its objects to go".to_owned();
    let timed_out = Error::TimedOut { cluster: cluster.clone(), after: session.timeout, awaited };
    session.supervise(removals).await.unwrap_or(Err(timed_out)).map(|_| true)
}

async fn leftovers(client: &Client, cluster: &ClusterName) -> Result<Vec<Dynamic>> {
    let discover = async |group| match discovery::group(client, group).await {
        // Its controllers were left out, and no other provider has brought kinds of that group.
        Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_))) => Ok(None),
        found => found.map(Some),
    };
    let groups = try_join_all(GROUPS.map(discover)).await;
    let groups = groups.doing("look up Cluster API's kinds")?;
    let kinds = groups.iter().flatten().flat_map(|group| group.resources_by_stability());
    let kinds = kinds.filter(|(_, capabilities)| capabilities.scope == Scope::Namespaced).map(|(kind, _)| kind);
    let kinds = kinds.chain([ApiResource::erase::<Secret>(&()), ApiResource::erase::<ConfigMap>(&())]);

    let listings = kinds.map(async |kind| request::list_metadata(client, Some(&cluster.namespace), &kind).await);
    let all: Vec<_> = try_join_all(listings).await?.into_iter().flatten().collect();
    Ok(all.iter().filter(|it| is_left_by(it, &cluster.name, &all)).cloned().collect())
}

/// Whether every owner of an object has gone with the Cluster. What has no owner is the user's.
fn is_left_by(object: &Dynamic, cluster: &str, all: &[Dynamic]) -> bool {
    let is_its_secret = object.kind() == "Secret" && object.label(label::CLUSTER_NAME) == Some(cluster);
    // A restore may bring a control plane and its certificates before their Cluster.
    let exists = |owner: &OwnerReference| all.iter().any(|it| it.metadata.uid.as_ref() == Some(&owner.uid));
    let went = |owner: &OwnerReference| match owner.api_version.split('/').next() {
        Some(group::BOOTSTRAP | group::CONTROL_PLANE) => is_its_secret && !exists(owner),
        group => group == Some(GROUPS[0]) && owner.kind == "Cluster" && owner.name == cluster,
    };
    object.metadata.owner_references.as_ref().is_some_and(|owners| !owners.is_empty() && owners.iter().all(went))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::client::view::fixture::object;

    #[test]
    fn only_what_the_cluster_alone_owned_is_swept() {
        let owner = |group: &str, kind: &str, name: &str| json!({"apiVersion": format!("{group}/v1beta2"), "kind": kind, "name": name, "uid": name});
        let cluster = |name| owner(GROUPS[0], "Cluster", name);
        let plane = owner(group::CONTROL_PLANE, "KubeadmControlPlane", "plane");
        let cases: [(&str, &str, Vec<Value>, bool); 7] = [
            (
                "a living control plane's",
                "demo",
                vec![owner(group::CONTROL_PLANE, "KubeadmControlPlane", "restored")],
                false,
            ),
            ("its template", "demo", vec![cluster("demo")], true),
            ("its certificate", "demo", vec![plane.clone()], true),
            ("another's certificate", "other", vec![plane], false),
            ("shared", "demo", vec![cluster("demo"), cluster("other")], false),
            ("a database's", "demo", vec![owner("postgresql.example", "Cluster", "demo")], false),
            ("the user's", "demo", vec![], false),
        ];
        let all = [object(group::CONTROL_PLANE, "KubeadmControlPlane", json!({"metadata": {"uid": "restored"}}))];
        for (case, labelled, owners, swept) in cases {
            let metadata = json!({"name": "x", "labels": {label::CLUSTER_NAME: labelled}, "ownerReferences": owners});
            assert_eq!(is_left_by(&object("", "Secret", json!({"metadata": metadata})), "demo", &all), swept, "{case}");
        }
    }
}
