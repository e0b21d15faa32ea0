//! Server-side apply of a manifest: all of it is tried before any of it is written.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, TypeMeta};
use kube::core::GroupVersion;
use kube::discovery::{self, ApiGroup, Scope};
use kube::{Api, Client};

use crate::management::clusters::manifest::{self, Manifest};
use crate::management::clusters::view::Object;
use crate::management::clusters::{Doing, Error, FIELD_MANAGER, Result};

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
        try_join_all(manifest.objects().map(|object| send(client, object, &dry_run))).await?;
        Ok(Self { client, manifest })
    }

    /// Returns the Cluster as it was written.
    ///
    /// It goes first and owns what follows, so `down` finds all that exists wherever this is cut short.
    pub(super) async fn commit(self) -> Result<Object> {
        let Self { client, manifest } = self;
        let cluster = send(client, &manifest.cluster, &parameters()).await?;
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
            send(client, &object, &parameters()).await?;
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

async fn send(client: &Client, object: &Object, parameters: &PatchParams) -> Result<Object> {
    let types = TypeMeta { api_version: object.resource.api_version.clone(), kind: object.kind().to_owned() };
    let body = DynamicObject { types: Some(types), metadata: object.metadata.clone(), data: object.fields.clone() };
    let written = object.api(client).patch(object.name(), parameters, &Patch::Apply(body)).await;
    Ok(Object::new(object.resource.clone(), written.doing(|| format!("apply {object}"))?))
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

    for object in std::iter::once(&mut manifest.cluster).chain(&mut manifest.others) {
        let (api, kind) = (object.resource.api_version.clone(), object.kind().to_owned());
        let found = served.get(&api).and_then(|group| group.as_ref()?.recommended_kind(&kind));
        let (resource, capabilities) = found.ok_or(Error::UnknownKind { kind, api })?;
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
            return Err(manifest::Error::Dangling { holder, to: Box::new(to) }.into());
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
