//! Server-side apply of a manifest: all of it is tried before any of it is written.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, TypeMeta};
use kube::core::{GroupVersion, Status};
use kube::discovery::{self, ApiGroup, Scope};
use kube::{Api, Client};

use crate::management::clusters::manifest::{self, Manifest};
use crate::management::clusters::view::Object;
use crate::management::clusters::{Doing, Error, FIELD_MANAGER, Result, input};

/// A manifest that the API server has agreed to.
pub(super) struct Application<'a> {
    client: &'a Client,
    manifest: Manifest,
}

impl<'a> Application<'a> {
    /// Writes nothing but namespaces, without which no dry run succeeds.
    pub(super) async fn check(client: &'a Client, mut manifest: Manifest) -> Result<Self> {
        resolve_kinds(client, &mut manifest).await?;
        check_references(client, &manifest).await?;
        create_namespaces(client, &manifest).await?;
        let dry_run = parameters().dry_run();
        let outcomes = join_all(manifest.objects().map(|object| send(client, object, &dry_run))).await;
        let mut mistakes = Vec::new();
        for (object, outcome) in manifest.objects().zip(outcomes) {
            match outcome {
                Err(kube::Error::Api(status)) if is_about_the_object(&status) => {
                    mistakes.extend(explain(&manifest, object, &status))
                }
                other => drop(other.doing(|| format!("apply {object}"))?),
            }
        }
        refuse(mistakes)?;
        Ok(Self { client, manifest })
    }

    /// Returns the Cluster as it was written.
    ///
    /// It goes first and owns what follows, so `down` finds all that exists wherever this is cut short.
    pub(super) async fn commit(self) -> Result<Object> {
        let Self { client, manifest } = self;
        let cluster = write(client, &manifest.cluster).await?;
        let owner = OwnerReference {
            api_version: cluster.resource.api_version.clone(),
            kind: cluster.kind().to_owned(),
            name: cluster.name().to_owned(),
            uid: cluster.metadata.uid.clone().unwrap_or_default(),
            ..OwnerReference::default()
        };
        // What makes Machines goes last, so that no Machine is made from a template that is about to change.
        let (makers, rest): (Vec<_>, Vec<_>) = manifest.others.into_iter().partition(|it| it.version().is_some());
        for mut object in rest.into_iter().chain(makers) {
            if object.namespace() == cluster.namespace() && object.metadata.owner_references.is_none() {
                let found =
                    object.api(client).get_metadata_opt(object.name()).await.doing(|| format!("read {object}"))?;
                object.metadata.owner_references = owners(found.map(|found| found.metadata), &owner);
            }
            write(client, &object).await?;
        }
        Ok(cluster)
    }
}

/// A new object becomes the Cluster's, and one that other Clusters own is shared with them. Any other is the user's.
fn owners(found: Option<ObjectMeta>, cluster: &OwnerReference) -> Option<Vec<OwnerReference>> {
    let Some(found) = found else { return Some(vec![cluster.clone()]) };
    let mut owners: Vec<_> = found.owner_references?.into_iter().filter(|owner| owner.kind == cluster.kind).collect();
    owners.first()?;
    if !owners.iter().any(|owner| owner.uid == cluster.uid) {
        owners.push(cluster.clone());
    }
    Some(owners)
}

fn parameters() -> PatchParams {
    PatchParams::apply(FIELD_MANAGER).force().validation_strict()
}

async fn write(client: &Client, object: &Object) -> Result<Object> {
    let written = send(client, object, &parameters()).await.doing(|| format!("apply {object}"))?;
    Ok(Object::new(object.resource.clone(), written))
}

async fn send(client: &Client, object: &Object, parameters: &PatchParams) -> kube::Result<DynamicObject> {
    let types = TypeMeta { api_version: object.resource.api_version.clone(), kind: object.kind().to_owned() };
    let body = DynamicObject { types: Some(types), metadata: object.metadata.clone(), data: object.fields.clone() };
    object.api(client).patch(object.name(), parameters, &Patch::Apply(body)).await
}

/// Server-side apply reports a field that it cannot place as an internal error.
const UNPLACEABLE: &str = "failed to create typed patch object";

fn is_about_the_object(status: &Status) -> bool {
    status.is_invalid() || status.message.starts_with(UNPLACEABLE)
}

/// A line for each field that the API server objects to.
fn explain(manifest: &Manifest, object: &Object, status: &Status) -> Vec<String> {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let mut causes: Vec<_> = causes.map(|cause| (cause.field.as_str(), cause.message.as_str())).collect();
    if causes.is_empty() {
        let said = status.message.split_once("): .").and_then(|(_, said)| said.split_once(": "));
        causes.push(said.unwrap_or(("", &status.message)));
    }
    let line = |(field, problem): (&str, &str)| match field {
        "" | "<nil>" => format!("{}: {problem}", manifest.locate(object, "")),
        _ => format!("{}: {field}: {problem}", manifest.locate(object, field)),
    };
    causes.into_iter().map(line).collect()
}

fn refuse(mistakes: Vec<String>) -> Result<()> {
    if mistakes.is_empty() { Ok(()) } else { Err(manifest::Error::from(input::Error::Mistakes(mistakes)).into()) }
}

/// Replaces each guessed plural by the real one, and takes the namespace from kinds that have none.
async fn resolve_kinds(client: &Client, manifest: &mut Manifest) -> Result<()> {
    let wanted: BTreeSet<_> =
        manifest.objects().map(|it| (it.resource.group.clone(), it.resource.version.clone())).collect();
    let lookups = wanted.into_iter().map(async |(group, version)| {
        let api = GroupVersion::gv(&group, &version);
        match discovery::pinned_group(client, &api).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok((api.api_version(), None)),
            found => {
                Ok::<_, Error>((api.api_version(), Some(found.doing(|| format!("look up {}", api.api_version()))?)))
            }
        }
    });
    let served: BTreeMap<String, Option<ApiGroup>> = try_join_all(lookups).await?.into_iter().collect();

    let group_of = |object: &Object| served.get(&object.resource.api_version)?.as_ref();
    let resolve = |object: &Object| group_of(object)?.recommended_kind(object.kind());

    let unknown = manifest.objects().filter(|object| resolve(object).is_none()).map(|object| {
        let api = &object.resource.api_version;
        let Some(kinds) = group_of(object).map(ApiGroup::recommended_resources) else {
            let place = manifest.locate(object, "apiVersion");
            return format!("{place}: apiVersion: {api} is not served; correct it, or install its provider");
        };
        let hint = input::near_miss(object.kind(), kinds.iter().map(|(resource, _)| resource.kind.as_str()));
        format!("{}: kind: the management API has no such kind in {api}{hint}", manifest.locate(object, "kind"))
    });
    refuse(unknown.collect())?;

    for object in std::iter::once(&mut manifest.cluster).chain(&mut manifest.others) {
        let Some((resource, capabilities)) = resolve(object) else { continue };
        object.resource = resource;
        if capabilities.scope == Scope::Cluster {
            object.metadata.namespace = None;
        }
    }
    Ok(())
}

/// The controllers would wait for ever for a misspelt name.
async fn check_references(client: &Client, manifest: &Manifest) -> Result<()> {
    for (holder, to) in manifest.outside_references() {
        if Object::fetch(client, manifest.cluster.namespace(), &to).await?.is_none() {
            return Err(manifest::Error::Dangling { holder: manifest.locate(holder, "spec"), to: Box::new(to) }.into());
        }
    }
    Ok(())
}

async fn create_namespaces(client: &Client, manifest: &Manifest) -> Result<()> {
    let api = Api::<Namespace>::all(client.clone());
    let names: BTreeSet<_> = manifest.objects().filter_map(|object| object.metadata.namespace.as_ref()).collect();
    for name in names {
        // Someone who may not read namespaces may still be allowed to work in this one.
        if !matches!(api.get_metadata_opt(name).await, Ok(None)) {
            continue;
        }
        let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
        match api.create(&PostParams::default(), &Namespace { metadata, ..Namespace::default() }).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => {}
            created => drop(created.doing(|| format!("create the namespace {name}"))?),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_owns_what_it_creates_shares_what_clusters_own_and_leaves_the_rest() {
        let owner = |kind: &str, uid: &str| OwnerReference { kind: kind.into(), uid: uid.into(), ..Default::default() };
        let (ours, theirs) = (owner("Cluster", "1"), owner("Cluster", "2"));
        let owned_by = |owners| Some(ObjectMeta { owner_references: owners, ..Default::default() });
        let cases = [
            ("new", None, Some(vec![ours.clone()])),
            ("applied again", owned_by(Some(vec![ours.clone()])), Some(vec![ours.clone()])),
            ("shared", owned_by(Some(vec![theirs.clone()])), Some(vec![theirs, ours.clone()])),
            ("the user's", owned_by(None), None),
            ("an operator's", owned_by(Some(vec![owner("Certificate", "3")])), None),
        ];
        for (case, found, expected) in cases {
            assert_eq!(owners(found, &ours), expected, "{case}");
        }
    }
}
