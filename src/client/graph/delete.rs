//! Deleting a graph's objects, and nothing that they stand for.

use kube::Client;

use super::objects::{each, edit};
use super::{Graph, MoveRole, Result};
use crate::api::keys::annotation;
use crate::client::request::Requests;
use crate::object::{Dynamic, Object};

/// It tells the daemon that this is not clusterctl, which leaves claims to it.
const SIGNATURE: &str = "capdock";

impl Graph {
    /// The graph must be paused. An object goes before its owners, so that their pause holds to the end, and so that
    /// what is left after a failure can be collected again.
    pub(crate) async fn delete(&self, client: &Client) -> Result<()> {
        for layer in self.layers().rev() {
            let own = layer.iter().filter(|item| item.role != MoveRole::Shared);
            each(own, async |item| delete(client, &item.object).await).await?;
        }
        Ok(())
    }
}

async fn delete(client: &Client, object: &Dynamic) -> Result<()> {
    let is_it = |found: &Dynamic| found.metadata.uid == object.metadata.uid;
    // Other providers' webhooks let a deletion through on seeing this.
    let announce = |found: &mut Dynamic| {
        if is_it(found) {
            found.set_annotation(annotation::DELETE_FOR_MOVE, SIGNATURE);
        }
    };
    edit(client, object, announce).await?;

    if !object.delete(client).await? {
        return Ok(());
    }
    // Only now: a controller puts its finalizer back on an object that is not being deleted.
    let release = |found: &mut Dynamic| {
        if is_it(found) {
            found.metadata.finalizers = None;
        }
    };
    edit(client, object, release).await
}
