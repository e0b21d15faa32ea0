//! Objects that are in the way of a cluster's own: `up` would overwrite them, and `down` delete them.

use std::collections::BTreeSet;

use kube::Client;

use super::apply::is_cluster;
use crate::client::manifest::Manifest;
use crate::client::{Refusal, Result, request};
use crate::host::bounded::try_join_all;
use crate::object::{Dynamic, Object};

/// Who has chosen the names of a manifest's objects.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Author {
    /// They mean any object of such a name, unless that is a part of another cluster.
    User,
    /// The user has named only the cluster.
    Flavor,
}

pub(super) async fn check(client: &Client, manifest: &Manifest, author: Author) -> Result<()> {
    let (cluster, mut own) = (&manifest.cluster, manifest.clone());
    own.take_shared();
    let named = own.others.iter().filter(|_| author == Author::Flavor).map(Dynamic::to_reference);
    let wanted: BTreeSet<_> =
        cluster.infrastructure_ref().into_iter().chain(cluster.control_plane_ref()).chain(named).collect();
    let found = try_join_all(wanted.iter().map(|it| request::fetch(client, cluster.namespace(), it))).await?;
    found
        .iter()
        .flatten()
        .find_map(|object| objection(object, cluster.name(), author))
        .map_or(Ok(()), |it| Err(it.into()))
}

fn objection(object: &Dynamic, cluster: &str, author: Author) -> Option<Refusal> {
    let owners = || object.metadata.owner_references.iter().flatten().filter(|owner| is_cluster(owner));
    let whose = match owners().next() {
        _ if owners().any(|owner| owner.name == cluster) => return None,
        Some(other) => format!("belongs to cluster {}", other.name),
        None if author == Author::Flavor => format!("was not made for cluster {cluster}"),
        None => return None,
    };
    Some(Refusal::Taken { object: object.to_string(), whose })
}
