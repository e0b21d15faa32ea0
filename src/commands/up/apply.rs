//! Server-side apply of a manifest: all of it is tried before any of it is written.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use super::class;
use crate::api::core::Cluster;
use crate::api::keys::group;
use crate::client::manifest::{Manifest, Origins};
use crate::client::request::Requests;
use crate::client::{Doing, Result, Session, submit};
use crate::host::bounded::try_join_all;
use crate::object::{Dynamic, Object};

/// A manifest that the API server has agreed to.
pub(super) struct Application<'a> {
    session: &'a Session<'a>,
    manifest: Manifest,
}

impl<'a> Application<'a> {
    /// Writes nothing but namespaces, without which no dry run succeeds.
    pub(super) async fn check(session: &'a Session<'a>, mut manifest: Manifest) -> Result<Self> {
        let client = session.client;
        let objects = std::iter::once(&mut manifest.cluster).chain(&mut manifest.others).collect();
        submit::resolve_kinds(client, objects, &manifest.origins).await?;
        create_namespaces(client, &manifest).await?;
        let answers = try_join_all(manifest.objects().map(|object| submit::dry_run(client, object))).await?;
        // The API server would hold the topology against the class that it has, and not the one that is coming.
        let brings_class = manifest.class().is_some();
        let mut mistakes = Vec::new();
        for (object, answer) in manifest.objects().zip(answers) {
            let refusals = answer.err().into_iter().flatten();
            let certain = refusals.filter(|it| !(brings_class && it.field.starts_with("spec.topology")));
            mistakes.extend(certain.map(|refusal| manifest.origins.blame(object, &refusal)));
        }
        submit::refuse(mistakes)?;
        Ok(Self { session, manifest })
    }

    /// Returns the Cluster as it was written.
    ///
    /// What it shares with others comes before it, and has no owner. Then it goes first and owns what follows, so
    /// `down` finds all that is its own wherever this is cut short.
    pub(super) async fn commit(self) -> Result<Dynamic> {
        let Self { session, mut manifest } = self;
        let (client, class) = (session.client, manifest.class().cloned());
        let shared = manifest.take_shared();
        for object in &shared {
            write(client, object, &manifest.origins).await?;
        }
        if let Some(class) = &class {
            class::until_reconciled(session, &manifest.name(), class).await?;
        }
        let cluster = write(client, &manifest.cluster, &manifest.origins).await?;
        let owner = cluster.as_owner();
        // What makes Machines goes last, so that no Machine is made from a template that is about to change.
        let (makers, rest): (Vec<_>, Vec<_>) = manifest.others.into_iter().partition(|it| it.version().is_some());
        for mut object in rest.into_iter().chain(makers) {
            if object.namespace() == cluster.namespace() && object.metadata.owner_references.is_none() {
                let found = object.api(client).get_metadata_opt(object.name()).await.doing(format!("read {object}"))?;
                object.metadata.owner_references = owners(found.map(|found| found.metadata), &owner);
            }
            write(client, &object, &manifest.origins).await?;
        }
        if cluster.read::<Cluster>().is_some_and(|it| it.spec.topology.is_some()) {
            class::outdate_verdict(client, &cluster).await?;
        }
        Ok(cluster)
    }
}

/// Operators of databases have a kind of that name too.
pub(super) fn is_cluster(owner: &OwnerReference) -> bool {
    owner.kind == "Cluster" && owner.api_version.split('/').next() == Some(group::CORE)
}

/// A new object becomes the Cluster's, and one that other Clusters own is shared with them. Any other is the user's.
fn owners(found: Option<ObjectMeta>, cluster: &OwnerReference) -> Option<Vec<OwnerReference>> {
    let Some(found) = found else { return Some(vec![cluster.clone()]) };
    let mut owners: Vec<_> = found.owner_references?.into_iter().filter(is_cluster).collect();
    owners.first()?;
    if !owners.iter().any(|owner| owner.uid == cluster.uid) {
        owners.push(cluster.clone());
    }
    Some(owners)
}

async fn write(client: &Client, object: &Dynamic, origins: &Origins) -> Result<Dynamic> {
    submit::apply(client, object)
        .await?
        .map_err(|refusals| submit::mistakes(refusals.iter().map(|refusal| origins.blame(object, refusal)).collect()))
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
            created => drop(created.doing(format!("create the namespace {name}"))?),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_owns_what_it_creates_shares_what_clusters_own_and_leaves_the_rest() {
        let owner = |kind: &str, uid: &str| OwnerReference {
            api_version: format!("{}/v1beta2", group::CORE),
            kind: kind.into(),
            uid: uid.into(),
            ..Default::default()
        };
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
