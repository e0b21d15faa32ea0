//! Loading images into a cluster: into the nodes that it has, and through a record into those that it will have.

use std::collections::BTreeSet;

use kube::Client;
use serde_json::json;

use crate::api::loaded_images::{LoadedImage, LoadedImages};
use crate::api::naming;
use crate::api::record::Record;
use crate::client::request::Requests;
use crate::client::view::{Backend, View};
use crate::client::{ClusterName, Refusal, Result};
use crate::docker::load::{self, Shipment, Source};
use crate::home::Management;
use crate::host::Progress;
use crate::object::Object;

/// What became of one image.
pub(crate) struct Loaded {
    pub(crate) name: String,
    /// How many nodes were sent it.
    pub(crate) sent: usize,
    /// How many had it already.
    pub(crate) skipped: usize,
}

/// Fails if any node may lack an image. The others have them even so.
pub(crate) async fn run(
    management: &Management,
    cluster: &ClusterName,
    sources: &[Source],
    progress: &dyn Progress,
) -> Result<Vec<Loaded>> {
    let Management { client, engine, .. } = management;
    let view = View::load(client, cluster).await?;
    if view.infrastructure.as_ref().is_some_and(|it| !matches!(it.backend(), Backend::Docker(_))) {
        return Err(Refusal::NoContainers { cluster: cluster.clone(), option: "images" }.into());
    }
    LoadedImages::of(&view.cluster.metadata)?;
    progress.step("Reading the images");
    let mut shipment = Shipment::gather(engine, sources).await?;

    progress.step(&format!("Loading them into cluster {cluster}"));
    let provisioned = containers(&view, false);
    let mut delivery = shipment.deliver(&Vec::from_iter(provisioned.clone())).await?;
    if provisioned.is_empty() || delivery.0.iter().any(|(_, outcome)| outcome.is_ok()) {
        remember(client, cluster, &shipment.images()).await?;
    }

    // A node that is on its way may have read the record before that.
    let view = View::load(client, cluster).await?;
    if let Some(id) = view.cluster_id() {
        let (mut latecomers, leaving) = (load::running_nodes(engine, id.as_str()).await?, containers(&view, true));
        latecomers.retain(|node| !provisioned.contains(node) && !leaving.contains(node));
        if !latecomers.is_empty() {
            delivery.0.extend(shipment.deliver(&latecomers).await?.0);
        }
    }
    delivery.complete()?;

    let tally = |LoadedImage { name, .. }| {
        let sent = delivery.0.iter().flat_map(|(_, outcome)| outcome).filter(|sent| sent.contains(&name)).count();
        Loaded { name, sent, skipped: delivery.0.len() - sent }
    };
    Ok(shipment.images().into_iter().map(tally).collect())
}

/// The containers of the machines that have a provider ID, and are being deleted or not.
fn containers(view: &View, leaving: bool) -> BTreeSet<String> {
    let members = view.machines.iter().filter(|member| member.machine.is_deleting() == leaving);
    let provisioned = members.filter(|it| it.infrastructure.as_ref().is_some_and(|host| host.provider_id().is_some()));
    // In a copy, a provider ID names the original's container.
    provisioned.map(|member| naming::container_name(view.cluster.name(), member.machine.name())).collect()
}

/// From now on, each new node of the cluster copies these images from the others.
pub(crate) async fn remember(client: &Client, cluster: &ClusterName, images: &[LoadedImage]) -> Result<()> {
    loop {
        let found = View::load(client, cluster).await?.cluster;
        let before = LoadedImages::of(&found.metadata)?.unwrap_or_default();
        let mut record = before.clone();
        record.add(images);
        if record == before {
            return Ok(());
        }
        // Another command may be adding others.
        let annotations = json!({LoadedImages::ANNOTATION: record.to_annotation()});
        let patch =
            json!({"metadata": {"resourceVersion": found.metadata.resource_version, "annotations": annotations}});
        match found.merge(client, &patch).await {
            Err(error) if error.refusal() == Some(409) => {}
            written => return written,
        }
    }
}
