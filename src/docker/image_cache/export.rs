//! The engine's images, as a registry would have them.

use std::io;

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::flights::{self, Flights};
use super::server::MANIFEST;
use super::store::{Digest, Store};
use super::{Refusal, Repository};
use crate::docker::containers::Containers;
use crate::docker::load::{self, in_full};

pub(super) struct InEngine {
    pub(super) id: String,
    /// The digests that the engine believes it to have in the repository.
    pub(super) published_as: Vec<Digest>,
}

pub(super) async fn find(containers: &Containers, repository: &Repository, tag: &str) -> Option<InEngine> {
    let repository = format!("{}/{}", repository.registry, repository.path);
    let name = in_full(&format!("{repository}:{tag}"))?;
    let image = containers.docker.inspect_image(&name).await.ok()?;
    // Engines also go by parts of names and of IDs.
    image.repo_tags.iter().flatten().find(|tagged| in_full(tagged).as_ref() == Some(&name))?;
    let digest = |name: &String| Digest::parse(in_full(name)?.strip_prefix(&repository)?.strip_prefix('@')?);
    Some(InEngine { id: image.id?, published_as: image.repo_digests.iter().flatten().filter_map(digest).collect() })
}

#[derive(Clone, Default)]
pub(super) struct Exports(Flights<Result<Digest, Refusal>>);

impl Exports {
    /// Returns once the store has the whole image.
    pub(super) async fn manifest_of(&self, engine: &Containers, store: &Store, id: &str) -> Result<Digest, Refusal> {
        let mut news = self.0.join(id, |outcome| {
            let (engine, store, id) = (engine.clone(), store.clone(), id.to_owned());
            async move {
                let failure = |error| Refusal::Unanswered(format!("it cannot be copied from Docker: {error}"));
                let digest = match store.recall(&id).filter(|digest| is_whole(&store, digest)) {
                    Some(digest) => Ok(digest),
                    None => export(&engine, &store, &id).await.map_err(failure),
                };
                outcome.send_replace(Some(digest));
            }
        });
        flights::first(&mut news).await?
    }
}

fn is_whole(store: &Store, digest: &Digest) -> bool {
    let manifest = store.read(digest).and_then(|text| serde_json::from_slice::<Value>(&text).ok()).unwrap_or_default();
    let is_kept =
        |part: &Value| part["digest"].as_str().and_then(Digest::parse).and_then(|it| store.open(&it)).is_some();
    manifest["layers"].as_array().into_iter().flatten().chain([&manifest["config"]]).all(is_kept)
}

async fn export(engine: &Containers, store: &Store, id: &str) -> io::Result<Digest> {
    let describe = async |media_type: &str, content| {
        let (digest, size) = store.add(store.draft()?, content, None, drop).await?;
        io::Result::Ok(json!({"mediaType": media_type, "digest": digest.to_string(), "size": size}))
    };
    let (config, contents) = load::export(engine, id).await?;
    let config = describe("application/vnd.oci.image.config.v1+json", config).await?;
    let mut layers = Vec::new();
    for content in contents {
        let (first, rest) = content.into_future().await;
        let media_type = layer_type(first.as_ref().and_then(|chunk| chunk.as_deref().ok()).unwrap_or_default());
        layers.push(describe(media_type, stream::iter(first).chain(rest).boxed()).await?);
    }
    let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers}).to_string();
    let (digest, _) = store.add(store.draft()?, stream::iter([Ok(manifest.into())]), None, drop).await?;
    store.remember(&id, &digest).map(|()| digest)
}

/// Docker's containerd store exports a layer as it came, and the others export it unpacked.
fn layer_type(start: &[u8]) -> &'static str {
    match start {
        [0x1f, 0x8b, ..] => "application/vnd.oci.image.layer.v1.tar+gzip",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "application/vnd.oci.image.layer.v1.tar+zstd",
        _ => "application/vnd.oci.image.layer.v1.tar",
    }
}
