//! Creating a graph's objects in a management API.

use std::collections::{BTreeSet, HashMap};

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::arrival::content;
use super::kinds::Kinds;
use super::objects::{each, edit};
use super::pause::pause;
use super::{Error, Graph, Identity, Item, MoveRole, Result};
use crate::api::keys::annotation;
use crate::client::request::Requests;
use crate::client::{Doing, FIELD_MANAGER};
use crate::object::{Dynamic, Object};

/// The UID that each object has now, by the one that it had.
type Uids = HashMap<String, String>;

impl Graph {
    /// Creates the objects, paused for `why`. Of those that exist, a Cluster and its parts are overwritten.
    pub(crate) async fn create(&self, client: &Client, why: &str) -> Result<()> {
        let graph = self.addressed_to(client).await?;
        let namespaces: BTreeSet<_> = graph.objects().filter_map(|it| it.metadata.namespace.as_ref()).collect();
        each(namespaces, async |name| ensure_namespace(client, name).await).await?;

        let mut uids = Uids::new();
        for layer in graph.layers() {
            let created = each(layer, async |item| put(client, item, copy(item, &uids, why)).await).await?;
            uids.extend(layer.iter().map(|item| item.object.uid().to_owned()).zip(created));
        }
        Ok(())
    }

    /// What [`Self::create`] would overwrite or take from its owner, apart from the objects of `replaced`.
    pub(crate) async fn displaced(&self, client: &Client, replaced: Option<&Self>) -> Result<Vec<String>> {
        let replaced: BTreeSet<_> = replaced.into_iter().flat_map(Self::objects).map(Identity::of).collect();
        let members = self.items.iter().filter(|item| item.role == MoveRole::Part).map(|item| &item.object);
        let rival = async |saved: &Dynamic| {
            Ok(saved.find_in(client).await?.filter(|found| is_rival(found, saved)).map(|found| found.to_string()))
        };
        let rivals = each(members.filter(|it| !replaced.contains(&Identity::of(it))), rival).await?;
        Ok(rivals.into_iter().flatten().collect())
    }

    /// The parts whose names some object has, whatever it holds.
    pub(crate) async fn taken(&self, client: &Client) -> Result<Vec<String>> {
        let graph = self.addressed_to(client).await?;
        let parts = graph.items.iter().filter(|item| item.role == MoveRole::Part).map(|item| &item.object);
        let found = each(parts, async |part: &Dynamic| part.find_in(client).await).await?;
        Ok(found.iter().flatten().map(ToString::to_string).collect())
    }

    /// The graph as this API spells its kinds. Fails if it lacks one.
    pub(crate) async fn addressed_to(&self, client: &Client) -> Result<Self> {
        let mut graph = self.clone();
        Kinds::of(client).await?.adopt(graph.items.iter_mut().map(|item| &mut item.object))?;
        Ok(graph)
    }
}

fn is_rival(found: &Dynamic, saved: &Dynamic) -> bool {
    let owners = |object: &Dynamic| -> BTreeSet<_> {
        object
            .metadata
            .owner_references
            .iter()
            .flatten()
            .map(|owner| (owner.kind.clone(), owner.name.clone()))
            .collect()
    };
    !found.is_deleting() && (content(found) != content(saved) || !owners(found).is_subset(&owners(saved)))
}

fn parameters() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() }
}

async fn ensure_namespace(client: &Client, name: &str) -> Result<()> {
    let api = Api::<Namespace>::all(client.clone());
    if api.get_metadata_opt(name).await.doing(format!("read Namespace {name}"))?.is_some() {
        return Ok(());
    }
    let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
    match api.create(&parameters(), &Namespace { metadata, ..Namespace::default() }).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        created => Ok(created.map(drop).doing(format!("create Namespace {name}"))?),
    }
}

/// The object without what the API server assigns, and with its owners' new UIDs. An owner that stays behind is dropped.
fn copy(item: &Item, uids: &Uids, why: &str) -> Dynamic {
    let mut object = item.object.clone();
    let old = std::mem::take(&mut object.metadata);
    let owners = old.owner_references.into_iter().flatten().filter_map(|mut owner| {
        owner.uid = uids.get(&owner.uid)?.clone();
        Some(owner)
    });
    // Status is not carried, so nobody holds any of it.
    let managers =
        old.managed_fields.into_iter().flatten().filter(|entry| entry.subresource.as_deref() != Some("status"));
    object.metadata = ObjectMeta {
        name: old.name,
        namespace: old.namespace,
        labels: old.labels,
        annotations: old.annotations,
        finalizers: old.finalizers,
        owner_references: Some(owners.collect::<Vec<_>>()).filter(|owners| !owners.is_empty()),
        managed_fields: Some(managers.map(|entry| with_new_owners(entry, uids)).collect()),
        ..ObjectMeta::default()
    };
    if let Some(fields) = object.body.as_object_mut() {
        fields.remove("status");
    }
    object.remove_annotation(annotation::DELETE_FOR_MOVE);
    if item.role != MoveRole::Shared {
        pause(&mut object, why);
    }
    object
}

/// Managed fields know an owner reference by its UID.
fn with_new_owners(mut entry: ManagedFieldsEntry, uids: &Uids) -> ManagedFieldsEntry {
    let references = entry.fields_v1.as_mut().and_then(|fields| fields.0.pointer_mut("/f:metadata/f:ownerReferences"));
    if let Some(Value::Object(references)) = references {
        let renamed = |key: &str| {
            let old: Value = serde_json::from_str(key.strip_prefix("k:")?).ok()?;
            Some(format!("k:{}", json!({"uid": uids.get(old["uid"].as_str()?)?})))
        };
        let held = std::mem::take(references).into_iter();
        references.extend(held.map(|(key, fields)| (renamed(&key).unwrap_or(key), fields)));
    }
    entry
}

/// Gives the UID that the object has here.
async fn put(client: &Client, item: &Item, mut copy: Dynamic) -> Result<String> {
    let (api, managers) = (copy.api(client), copy.metadata.managed_fields.take().unwrap_or_default());
    let mut body = DynamicObject::new(copy.name(), &copy.resource).data(copy.body.clone());
    body.metadata = copy.metadata.clone();
    let new_uid = match api.create(&parameters(), &body).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            let found = copy.find_in(client).await?.filter(|found| !found.is_deleting());
            let found = found.ok_or_else(|| Error::StillDeleting(copy.to_string()))?;
            if item.role != MoveRole::Part {
                return Ok(found.uid().to_owned());
            }
            edit(client, &copy, |found| overwrite(found, &copy)).await?;
            found.metadata.uid
        }
        created => created.doing(format!("create {copy}"))?.metadata.uid,
    };

    // The creator is given every field. Unless they go back, a topology or `kubectl apply` could never remove one.
    if !managers.is_empty() {
        let patch = Patch::Merge(json!({"metadata": {"managedFields": managers}}));
        let patched = api.patch_metadata(copy.name(), &PatchParams::default(), &patch).await;
        patched.doing(format!("restore the managed fields of {copy}"))?;
    }
    Ok(new_uid.unwrap_or_default())
}

fn overwrite(found: &mut Dynamic, copy: &Dynamic) {
    let ObjectMeta { labels, annotations, owner_references, .. } = copy.metadata.clone();
    found.metadata = ObjectMeta { labels, annotations, owner_references, ..found.metadata.clone() };
    found.body.clone_from(&copy.body);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::graph::tests::{graph, object};

    #[test]
    fn an_object_is_in_the_way_if_it_differs_or_has_another_owner() {
        let template = |owners: &[&str], image| object("Template/a/t", owners, json!({"spec": {"image": image}}));
        let saved = template(&[], "old");

        assert!(!is_rival(&template(&[], "old"), &saved));
        assert!(is_rival(&template(&[], "new"), &saved));
        assert!(is_rival(&template(&["Cluster/a/other"], "old"), &saved));
    }

    #[test]
    fn a_copy_is_paused_has_no_status_and_knows_its_owners_by_their_new_uids() {
        let holding = |uid: &str| json!({"f:metadata": {"f:ownerReferences": {format!(r#"k:{{"uid":"{uid}"}}"#): {}}}});
        let managers = json!([{"manager": "a", "fieldsV1": holding("Cluster/a/c")}, {"subresource": "status"}]);
        let stored =
            json!({"metadata": {"resourceVersion": "7", "managedFields": managers}, "status": {"phase": "Up"}});
        let objects =
            vec![object("Cluster/a/c", &[], json!({})), object("Machine/a/m", &["Cluster/a/c", "Other/a/o"], stored)];
        let uids = Uids::from([("Cluster/a/c".into(), "new".into())]);

        let copies: Vec<_> =
            graph(objects, |_| true).items.iter().map(|it| copy(it, &uids, "move").to_json()).collect();

        assert_eq!(copies[0]["spec"]["paused"], true);
        let metadata = json!({
            "name": "m",
            "namespace": "a",
            "ownerReferences": [{"apiVersion": "any/v1", "kind": "Any", "name": "any", "uid": "new"}],
            "managedFields": [{"manager": "a", "fieldsV1": holding("new")}],
        });
        assert_eq!(
            copies[1],
            json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine", "metadata": metadata})
        );
    }
}
