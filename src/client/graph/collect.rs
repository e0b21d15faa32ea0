//! Reading a graph from a management API.

use std::collections::BTreeSet;

use kube::Client;

use super::kinds::Kinds;
use super::links::class_of;
use super::marks::is_cluster;
use super::objects::each;
use super::select::{Inventory, select};
use super::{Graph, Identity, Result};
use crate::api::keys::group;
use crate::client::ClusterName;
use crate::client::view::View;
use crate::object::{Dynamic, Object};

impl Graph {
    /// Every Cluster, ClusterClass and ClusterResourceSet of a namespace, and what is labelled to move.
    pub(crate) async fn of_namespace(client: &Client, namespace: &str) -> Result<Self> {
        Self::of_roots(client, namespace, |_| true).await
    }

    pub(crate) async fn of_cluster(client: &Client, cluster: &ClusterName) -> Result<Self> {
        let is_it = |root: &Dynamic| is_cluster(root) && root.name() == cluster.name;
        let graph = Self::of_roots(client, &cluster.namespace, is_it).await?;
        if graph.items.is_empty() {
            // This says which cluster may have been meant.
            View::load(client, cluster).await?;
        }
        Ok(graph)
    }

    /// The roots of a namespace that are `chosen`, with what they own and need.
    pub(crate) async fn of_roots(client: &Client, namespace: &str, chosen: impl Fn(&Dynamic) -> bool) -> Result<Self> {
        Ok(select(&take_inventory(client, namespace).await?, namespace, chosen))
    }

    /// What the roots of the same names hold now, in this or another API.
    pub(crate) async fn again(&self, client: &Client) -> Result<Self> {
        let roots = self.root_identities();
        Self::of_roots(client, &self.namespace, |root| roots.contains(&Identity::of(root))).await
    }
}

async fn take_inventory(client: &Client, namespace: &str) -> Result<Inventory> {
    let kinds = Kinds::of(client).await?;
    let mut inventory = Inventory::default();
    let always_move = kinds.0.iter().filter(|kind| kind.always_moves);
    inventory.always_move = always_move.map(|kind| (kind.resource.group.clone(), kind.resource.kind.clone())).collect();
    let Some(cluster_kind) = kinds.named(group::CORE, "Cluster") else { return Ok(inventory) };

    // A class may serve Clusters of any namespace.
    inventory.objects = cluster_kind.list(client, None).await?;
    let here = inventory.objects.iter().filter(|cluster| cluster.namespace() == namespace);
    let mut namespaces: BTreeSet<_> = here.filter_map(class_of).map(|class| class.namespace).collect();
    namespaces.insert(namespace.to_owned());

    let (namespaced, global): (Vec<_>, Vec<_>) = kinds.0.iter().partition(|kind| kind.is_namespaced);
    inventory.objects.extend(each(global, async |kind| kind.list(client, None).await).await?.into_iter().flatten());
    // Such as a provider's identity, which owns a Secret in the provider's namespace.
    let has_global_root = inventory.objects.iter().any(|it| it.namespace().is_empty() && inventory.is_root(it));

    let mut lists = Vec::new();
    for kind in namespaced.into_iter().filter(|kind| kind.resource != cluster_kind.resource) {
        match kind.resource.kind.as_str() {
            "Secret" if has_global_root => lists.push((kind, None)),
            _ => lists.extend(namespaces.iter().map(|namespace| (kind, Some(namespace.as_str())))),
        }
    }
    let listed = each(&lists, async |(kind, namespace)| kind.list(client, *namespace).await).await?;
    inventory.objects.extend(listed.into_iter().flatten());
    Ok(inventory)
}
