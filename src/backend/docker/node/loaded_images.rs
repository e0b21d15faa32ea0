//! Giving a new node the images that were loaded into its cluster.
//!
//! The other nodes are the source, since the archive may be gone and the engine's tag may have moved on.

use crate::api::loaded_images::LoadedImage;
use crate::docker::containers::Container;
use crate::docker::error::Result;
use crate::docker::load::{Shipment, Store};

/// Returns the names of those that are nowhere to be had. They hold nothing back, or no node could ever join again.
pub(super) async fn fetch(store: Store<'_>, wanted: &[LoadedImage], peers: &[Container]) -> Result<Vec<String>> {
    let mut missing = lacking(store, wanted.iter().collect()).await?;
    for peer in peers {
        if missing.is_empty() {
            break;
        }
        // A peer may go at any time, and another may do instead.
        if let Err(error) = copy(Store { node: peer, ..store }, store, &missing).await {
            tracing::warn!("images were not copied from {} to {}: {error}", peer.name, store.node.name);
        }
        missing = lacking(store, missing).await?;
    }
    let mut lost = Vec::new();
    for image in missing {
        if !from_engine(store, image).await {
            lost.push(image.name.clone());
        }
    }
    Ok(lost)
}

async fn lacking<'a>(store: Store<'_>, mut images: Vec<&'a LoadedImage>) -> Result<Vec<&'a LoadedImage>> {
    if !images.is_empty() {
        let ids = store.ids(&names(&images)).await?;
        images.retain(|image| ids.get(&image.name) != Some(&image.id));
    }
    Ok(images)
}

async fn copy(from: Store<'_>, to: Store<'_>, wanted: &[&LoadedImage]) -> Result<()> {
    let absent = lacking(from, wanted.to_vec()).await?;
    let offered: Vec<_> = wanted.iter().copied().filter(|image| !absent.contains(image)).collect();
    if offered.is_empty() {
        return Ok(());
    }
    let together = async { to.import(from.export(&names(&offered)).await?).await }.await;
    if together.is_ok() || offered.len() == 1 {
        return together;
    }
    // kind's nodes discard the layers of an image that they have pulled, and one such would spoil all.
    let mut outcome = Ok(());
    for name in names(&offered) {
        outcome = outcome.and(async { to.import(from.export(&[name]).await?).await }.await);
    }
    outcome
}

async fn from_engine(store: Store<'_>, image: &LoadedImage) -> bool {
    let Some(mut shipment) = Shipment::recover(store.containers.clone(), image).await else { return false };
    let delivery = shipment.deliver(std::slice::from_ref(&store.node.name)).await;
    let warn = |error: &_| tracing::warn!("{} was not copied from Docker: {error}", image.name);
    delivery.and_then(|delivery| delivery.complete()).inspect_err(warn).is_ok()
}

fn names<'a>(images: &[&'a LoadedImage]) -> Vec<&'a str> {
    images.iter().map(|image| image.name.as_str()).collect()
}
