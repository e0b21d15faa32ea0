//! Clusters that `clusterctl move` takes away.
//!
//! clusterctl knows nothing of claims. Left as it is, this daemon's claim would keep the next daemon from serving the
//! cluster, and let `uninstall` here remove it. So the claim is given up, and the next daemon takes it.

use std::convert::Infallible;

use futures::{Stream, StreamExt, stream};
use kube::api::{ObjectMeta, PartialObjectMeta};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};

use crate::api::infrastructure::{DevCluster, DockerCluster};
use crate::api::keys::annotation;
use crate::backend::docker::Docker;
use crate::contract;
use crate::object::Kind;

/// It has watches of its own, since clusterctl marks, deletes and releases an object faster than a pass is sure to run.
pub(crate) async fn follow_departures(client: &Client, docker: &Docker) -> Infallible {
    let mut deleted =
        stream::select(deletions::<DockerCluster>(client.clone()), deletions::<DevCluster>(client.clone())).boxed();
    while let Some(metadata) = deleted.next().await {
        if let Some((namespace, name)) = taken_by_clusterctl(&metadata)
            && let Err(error) = docker.disown(namespace, name).await
        {
            tracing::warn!("cannot give up the claim on the moved cluster {name}: {error}");
        }
    }
    std::future::pending().await
}

fn deletions<K: Kind + std::fmt::Debug>(client: Client) -> impl Stream<Item = ObjectMeta> + Send {
    let events = watcher::watcher(Api::<PartialObjectMeta<K>>::all(client), watcher::Config::default());
    events.default_backoff().filter_map(|event| {
        std::future::ready(match event {
            Ok(Event::Delete(object)) => Some(object.metadata),
            _ => None,
        })
    })
}

/// The Cluster's namespace and name. clusterctl leaves its mark empty. capdock signs its own, and sees to the claim itself.
fn taken_by_clusterctl(metadata: &ObjectMeta) -> Option<(&str, &str)> {
    metadata.annotations.as_ref()?.get(annotation::DELETE_FOR_MOVE).filter(|signature| signature.is_empty())?;
    Some((metadata.namespace.as_deref()?, contract::cluster_name(metadata)?))
}
