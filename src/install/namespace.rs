//! Removing capdock's namespace, in which the user may keep things too.

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, ObjectMeta};
use kube::discovery::{Discovery, Scope, verbs};
use kube::{Api, Client};

use super::removal::delete;
use super::{NAMESPACE, authority, none_if_unserved, token};
use crate::api::provider::Provider;
use crate::home::Result;
use crate::home::error::Doing;
use crate::host::bounded::try_join_all;
use crate::host::{Progress, wait};

#[derive(Debug, PartialEq)]
enum Maker {
    Capdock,
    /// It comes with the namespace, or goes with something else.
    Kubernetes,
    Other,
}

/// If the namespace holds objects of others, only capdock's own go.
pub(super) async fn remove(client: &Client, progress: &dyn Progress) -> Result<()> {
    let objects = contents(client).await?;
    let made_by = |wanted: Maker| objects.iter().filter(move |(kind, object)| maker(&kind.kind, object) == wanted);
    let others: Vec<_> =
        made_by(Maker::Other).map(|(kind, object)| format!("{} {}", kind.kind, name(object))).collect();
    if !others.is_empty() {
        for (kind, object) in made_by(Maker::Capdock) {
            let deleted = api(client, kind).delete(name(object), &DeleteParams::default()).await;
            deleted.doing(format!("delete {} {}", kind.kind, name(object)))?;
        }
        progress.note(&format!("Kept the namespace {NAMESPACE}, which holds {}", others.join(", ")));
        return Ok(());
    }

    // A namespace that is still going would refuse the next `init`.
    delete::<Namespace>(client, NAMESPACE).await?;
    let namespaces = Api::<Namespace>::all(client.clone());
    let is_gone = async || Ok(namespaces.get_opt(NAMESPACE).await.doing("read the namespace")?.is_none());
    wait::until(&format!("the namespace {NAMESPACE} to go"), wait::PATIENCE, is_gone).await
}

/// All that would be deleted with the namespace.
async fn contents(client: &Client) -> Result<Vec<(ApiResource, ObjectMeta)>> {
    let discovery = Discovery::new(client.clone()).run_aggregated().await.doing("discover the API's kinds")?;
    let kinds = discovery.groups().flat_map(|group| group.resources_by_stability()).filter(|(_, can)| {
        can.scope == Scope::Namespaced && can.supports_operation(verbs::LIST) && can.supports_operation(verbs::DELETE)
    });
    let lists = kinds.map(async |(kind, _)| {
        let listed = none_if_unserved(api(client, &kind).list_metadata(&ListParams::default()).await);
        let listed = listed.doing(format!("list the {} in {NAMESPACE}", kind.plural));
        listed.map(|objects| objects.into_iter().map(|object| (kind.clone(), object.metadata)).collect::<Vec<_>>())
    });
    Ok(try_join_all(lists).await?.concat())
}

fn maker(kind: &str, object: &ObjectMeta) -> Maker {
    let is_dependent = object.owner_references.iter().flatten().next().is_some() || object.deletion_timestamp.is_some();
    match (kind, name(object)) {
        ("Secret", authority::SECRET | token::SECRET) => Maker::Capdock,
        ("Lease", name) if Provider::ALL.iter().any(|provider| provider.object_name() == name) => Maker::Capdock,
        ("Event" | "Endpoints", _) | ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt") => {
            Maker::Kubernetes
        }
        _ if is_dependent => Maker::Kubernetes,
        _ => Maker::Other,
    }
}

fn name(object: &ObjectMeta) -> &str {
    object.name.as_deref().unwrap_or_default()
}

fn api(client: &Client, kind: &ApiResource) -> Api<DynamicObject> {
    Api::namespaced_with(client.clone(), NAMESPACE, kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_neither_capdock_nor_kubernetes_made_keeps_the_namespace() {
        let cases = [
            ("Secret", "capdock-webhook-ca", false, Maker::Capdock),
            ("Secret", "capdock-webhook-token", false, Maker::Capdock),
            ("Lease", "capdock-docker", false, Maker::Capdock),
            ("ServiceAccount", "default", false, Maker::Kubernetes),
            ("ConfigMap", "kube-root-ca.crt", false, Maker::Kubernetes),
            ("ReplicaSet", "capdock-5d8f", true, Maker::Kubernetes),
            ("Secret", "pull-secret", false, Maker::Other),
            ("Lease", "mine", false, Maker::Other),
        ];
        for (kind, name, is_owned, expected) in cases {
            let owner_references = is_owned.then(|| vec![Default::default()]);
            let object = ObjectMeta { name: Some(name.into()), owner_references, ..Default::default() };
            assert_eq!(maker(kind, &object), expected, "{kind} {name}");
        }
    }
}
