//! Putting images from the engine, or from archives, into nodes.
//!
//! An image is known by its ID, the digest of its configuration. So a node that has other content under the name
//! gets the new, and one that has the same is sent nothing.

mod archive;
mod bundle;
mod layout;
mod name;
mod source;
mod store;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;

pub(crate) use self::archive::{spool, spool_stream};
pub(crate) use self::bundle::Bundle;
pub(crate) use self::name::in_full;
pub(crate) use self::source::Source;
use self::source::{Item, Packed};
pub(crate) use self::store::Store;
use super::containers::{Container, Containers, Life};
use super::engine::Engine;
use super::label;
use super::{Error, boot};
use crate::api::loaded_images::LoadedImage;
use crate::host::bounded::join_all;

/// A container that is younger than this may still be booting.
const BOOT_TIME: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    #[error("{0:?} is no image name")]
    BadName(String),
    #[error("the image {0} is not in Docker. Get it with `docker pull` or `docker build`")]
    Missing(String),
    #[error("{0} has no name, so no pod could ask for it. Name it with `docker tag`, and use that name")]
    Nameless(String),
    #[error("two different images are called {0}. Load one of them")]
    Ambiguous(String),
    #[error("cannot read {what}: {cause}")]
    Unreadable { what: String, cause: std::io::Error },
    #[error("the images were not loaded into {}:\n  {}", nodes.join(", "), reasons.join("\n  "))]
    Nodes { nodes: Vec<String>, reasons: Vec<String> },
    #[error(transparent)]
    Docker(#[from] Error),
}

/// Images on their way into nodes. Their content is fixed when they are gathered.
pub(crate) struct Shipment {
    containers: Containers,
    items: Vec<Item>,
}

/// How each node fared: the names of the images that it lacked, or why it may still lack them.
#[derive(Debug, Default)]
pub(crate) struct Delivery(pub(crate) Vec<(String, Result<Vec<String>, String>)>);

/// A node that answers, and the IDs that it has for the shipment's names.
struct Recipient {
    node: Container,
    has: HashMap<String, String>,
}

impl Shipment {
    pub(crate) async fn gather(engine: &Engine, sources: &[Source]) -> Result<Self, LoadError> {
        Self::gather_with(Containers::new(engine), sources).await
    }

    pub(crate) async fn gather_with(containers: Containers, sources: &[Source]) -> Result<Self, LoadError> {
        let mut items: Vec<Item> = Vec::new();
        for source in sources {
            for item in source.items(&containers).await? {
                match items.iter().find(|other| other.image.name == item.image.name) {
                    Some(other) if other.image == item.image => {}
                    Some(_) => return Err(LoadError::Ambiguous(item.image.name)),
                    None => items.push(item),
                }
            }
        }
        Ok(Self { containers, items })
    }

    /// This very content, if the engine still has it, under whatever name.
    pub(crate) async fn recover(containers: Containers, image: &LoadedImage) -> Option<Self> {
        // Only the classic store knows an image by this ID.
        for reference in [&image.id, &image.name] {
            if let Ok(packed) = Packed::export(&containers, reference).await
                && packed.image.id == image.id
            {
                return Some(Self { containers, items: vec![Item { image: image.clone(), packed: Some(packed) }] });
            }
        }
        None
    }

    /// What a node has after a delivery. Before the first, the IDs may be the engine's own.
    pub(crate) fn images(&self) -> Vec<LoadedImage> {
        self.items.iter().map(|item| item.image.clone()).collect()
    }

    /// Serves all the containers at once. One that fails holds no other back.
    pub(crate) async fn deliver(&mut self, nodes: &[String]) -> Result<Delivery, LoadError> {
        let recipients = join_all(nodes.iter().map(|node| self.survey(node))).await;
        for item in &mut self.items {
            let mut answering = recipients.iter().flatten().peekable();
            // An export takes long, so it is left out if every node has the ID that the engine gives.
            if answering.peek().is_none() || answering.any(|recipient| recipient.lacks(item)) {
                item.pack(&self.containers).await?;
            }
        }
        let outcomes = join_all(recipients.into_iter().map(|recipient| self.serve(recipient))).await;
        Ok(Delivery(nodes.iter().cloned().zip(outcomes).collect()))
    }

    async fn survey(&self, name: &str) -> Result<Recipient, String> {
        let found = self.containers.named(name).await.map_err(|error| error.to_string())?;
        let node = found.ok_or_else(|| format!("{name} is gone"))?;
        if node.life != Life::Running {
            return Err(format!("{name} is stopped"));
        }
        if Timestamp::now() < node.created + BOOT_TIME
            && let Err(why) = boot::wait(self.containers.clone(), node.clone()).await.map_err(|error| error.to_string())
        {
            return Err(why);
        }
        let names: Vec<_> = self.items.iter().map(|item| item.image.name.as_str()).collect();
        let has = Store { containers: &self.containers, node: &node }.ids(&names).await;
        Ok(Recipient { has: has.map_err(|error| error.to_string())?, node })
    }

    async fn serve(&self, recipient: Result<Recipient, String>) -> Result<Vec<String>, String> {
        let recipient = recipient?;
        let store = Store { containers: &self.containers, node: &recipient.node };
        let lacking: Vec<_> = self.items.iter().filter(|item| recipient.lacks(item)).collect();
        let packed: Vec<_> =
            lacking.iter().filter_map(|item| Some((item.image.name.as_str(), item.packed.as_ref()?))).collect();
        // The images of one archive go together, so that the layers which they share go once.
        let batches: Vec<_> = packed.chunk_by(|(_, one), (_, next)| one.shares_archive_with(next)).collect();
        for batch in batches {
            let images: Vec<_> = batch.iter().map(|(name, packed)| (*name, &packed.image)).collect();
            let archive = layout::pack(&batch[0].1.archive, &images).err_into().boxed();
            store.import(archive).await.map_err(|error| error.to_string())?;
        }
        Ok(lacking.iter().map(|item| item.image.name.clone()).collect())
    }
}

type Content = BoxStream<'static, std::io::Result<Bytes>>;

/// The configuration and the layers of one of the engine's images.
pub(crate) async fn export(containers: &Containers, id: &str) -> std::io::Result<(Content, Vec<Content>)> {
    let Packed { archive, image } = Packed::export(containers, id).await?;
    Ok((archive.content(image.config), image.layers.into_iter().map(|layer| archive.content(layer)).collect()))
}

/// The names of the running nodes of the cluster with this ID.
pub(crate) async fn running_nodes(engine: &Engine, cluster_id: &str) -> Result<Vec<String>, LoadError> {
    let labels = vec![format!("{}={cluster_id}", label::CLUSTER_ID), label::MACHINE.to_owned()];
    let nodes = Containers::new(engine).labelled(labels).await?;
    Ok(nodes.into_iter().filter(|node| node.life == Life::Running).map(|node| node.name).collect())
}

impl Recipient {
    fn lacks(&self, item: &Item) -> bool {
        self.has.get(&item.image.name) != Some(&item.image.id)
    }
}

impl Delivery {
    /// Fails unless every node has every image.
    pub(crate) fn complete(&self) -> Result<(), LoadError> {
        let failed = self.0.iter().filter_map(|(node, outcome)| Some((node.clone(), outcome.clone().err()?)));
        let (nodes, reasons): (Vec<_>, Vec<_>) = failed.unzip();
        if nodes.is_empty() { Ok(()) } else { Err(LoadError::Nodes { nodes, reasons }) }
    }
}
