//! Finding the images in an archive, and packing them anew for a node.
//!
//! A node never gets an index. That of Docker's containerd store lists platforms and attestations whose content it
//! never pulled, and containerd would refuse the whole image for them.

use std::collections::{BTreeSet, HashMap};
use std::io;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use futures::stream::BoxStream;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::archive::{Archive, Extent};

const DOCKER_LISTING: &str = "manifest.json";
const OCI_INDEX: &str = "index.json";
/// Indexes are nested once or twice. A malformed archive may have a cycle.
const MAX_NESTING: usize = 4;

/// One platform of one image, all of whose content is in the archive.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Image {
    /// The image's names, as the archive has them.
    pub(super) names: Vec<String>,
    /// The digest of the configuration.
    pub(super) id: String,
    pub(super) is_native: bool,
    pub(super) config: Extent,
    pub(super) layers: Vec<Extent>,
}

/// An entry of `manifest.json`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

/// An OCI index, which has the first field, or a manifest.
#[derive(Deserialize)]
struct Document {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    #[serde(default)]
    annotations: HashMap<String, String>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

/// Blocks. Most archives describe their images both in Docker's way and in the OCI's, and either may be incomplete.
pub(super) fn images(archive: &Archive) -> io::Result<Vec<Image>> {
    let readings = [from_listing(archive), from_index(archive)].into_iter().flatten().filter(|it| !it.is_empty());
    let flaws = |images: &Vec<Image>| {
        (images.iter().any(|image| image.names.is_empty()), images.iter().any(|image| !image.is_native))
    };
    readings.min_by_key(flaws).ok_or_else(|| {
        io::Error::other(match archive.member(DOCKER_LISTING).or(archive.member(OCI_INDEX)) {
            Some(_) => "it lacks the content of an image, or that image is not for Linux",
            None => "it has neither manifest.json nor index.json, so `docker save` did not write it",
        })
    })
}

fn from_listing(archive: &Archive) -> Option<Vec<Image>> {
    let image = |Listed { config, repo_tags, layers }| {
        let image = assemble(archive, &config, layers.into_iter().flatten())?;
        Some(Image { names: repo_tags.unwrap_or_default(), ..image })
    };
    parse::<Vec<Listed>>(archive, DOCKER_LISTING)?.into_iter().map(image).collect()
}

fn from_index(archive: &Archive) -> Option<Vec<Image>> {
    let mut images: Vec<Image> = Vec::new();
    let mut wanted = BTreeSet::new();
    for descriptor in parse::<Document>(archive, OCI_INDEX)?.manifests? {
        let names = Vec::from_iter(descriptor.name());
        wanted.extend(names.clone());
        let Some(image) = resolve(archive, &descriptor, MAX_NESTING) else { continue };
        // The platforms of one name may also stand side by side.
        match images.iter_mut().find(|other| !names.is_empty() && other.names == names) {
            Some(other) if other.is_native => {}
            Some(other) => *other = Image { names, ..image },
            None => images.push(Image { names, ..image }),
        }
    }
    wanted.iter().all(|name| images.iter().any(|image| image.names.contains(name))).then_some(images)
}

/// Another architecture will do if it is the only one, since the host may emulate it.
fn resolve(archive: &Archive, descriptor: &Descriptor, nesting: usize) -> Option<Image> {
    let Document { manifests, config, layers } = parse(archive, &descriptor.path())?;
    let Some(manifests) = manifests else {
        return assemble(archive, &config?.path(), layers.iter().flatten().map(Descriptor::path));
    };
    let nesting = nesting.checked_sub(1)?;
    manifests.iter().filter_map(|manifest| resolve(archive, manifest, nesting)).min_by_key(|image| !image.is_native)
}

fn assemble(archive: &Archive, config: &str, layers: impl Iterator<Item = String>) -> Option<Image> {
    let config = archive.member(config)?;
    let text = archive.read(config).ok()?;
    // An attestation's system is `unknown`.
    let platform = serde_json::from_slice::<Platform>(&text).ok().filter(|platform| platform.os == "linux")?;
    Some(Image {
        names: Vec::new(),
        id: format!("sha256:{}", hex::encode(digest(&SHA256, &text))),
        is_native: platform.architecture == native_architecture(),
        config,
        layers: layers.map(|layer| archive.member(&layer)).collect::<Option<_>>()?,
    })
}

fn parse<T: DeserializeOwned>(archive: &Archive, path: &str) -> Option<T> {
    serde_json::from_slice(&archive.read(archive.member(path)?).ok()?).ok()
}

/// The engine is on this machine, so its processor is ours.
pub(super) fn native_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

impl Descriptor {
    fn path(&self) -> String {
        format!("blobs/{}", self.digest.replace(':', "/"))
    }

    fn name(&self) -> Option<String> {
        // The OCI's annotation often holds no more than a tag.
        let of_oci = self.annotations.get("org.opencontainers.image.ref.name").filter(|it| it.contains(['/', ':']));
        self.annotations.get("io.containerd.image.name").or(of_oci).cloned()
    }
}

/// An archive in Docker's format, with nothing but these images under these names.
pub(super) fn pack(archive: &Archive, images: &[(&str, &Image)]) -> BoxStream<'static, io::Result<Bytes>> {
    // containerd resumes an interrupted write of the same name, so a name must never stand for other content.
    let stem = images.first().map_or("", |(_, image)| image.id.trim_start_matches("sha256:"));
    let path = |member: &Extent| format!("{stem}-{}-{}", member.offset, member.size);
    let listed = images.iter().map(|(name, image)| Listed {
        config: path(&image.config),
        repo_tags: Some(vec![(*name).to_owned()]),
        layers: Some(image.layers.iter().map(path).collect()),
    });
    let listing = json!(listed.collect::<Vec<_>>()).to_string();
    let members: BTreeSet<_> = images.iter().flat_map(|(_, it)| it.layers.iter().chain([&it.config])).collect();
    archive.excerpt((DOCKER_LISTING, listing), members.into_iter().map(|member| (path(member), *member)).collect())
}
