//! Where images come from.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bollard::errors::Error as DockerError;

use super::archive::{Archive, spool_stream};
use super::layout::{self, Image};
use super::{LoadError, name};
use crate::api::loaded_images::LoadedImage;
use crate::docker::containers::Containers;
use crate::docker::error::failed_to;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    /// By a tag, a digest or an ID.
    Engine(String),
    /// In Docker's or the OCI's format, perhaps compressed with gzip. `-` is standard input.
    Archive(PathBuf),
}

/// One name of one image.
pub(super) struct Item {
    pub(super) image: LoadedImage,
    /// `None` while it is only in the engine, whose ID for it the `image` then has.
    pub(super) packed: Option<Packed>,
}

pub(super) struct Packed {
    pub(super) archive: Arc<Archive>,
    pub(super) image: Image,
}

impl Source {
    pub(super) async fn items(&self, containers: &Containers) -> Result<Vec<Item>, LoadError> {
        match self {
            Self::Engine(reference) => in_engine(containers, reference).await,
            Self::Archive(path) => in_archive(path).await,
        }
    }
}

async fn in_engine(containers: &Containers, reference: &str) -> Result<Vec<Item>, LoadError> {
    full_name(reference)?;
    let found = match containers.docker.inspect_image(reference).await {
        Err(DockerError::DockerResponseServerError { status_code: 400 | 404, .. }) => {
            return Err(LoadError::Missing(reference.to_owned()));
        }
        found => found.map_err(failed_to(format!("inspect the image {reference}")))?,
    };
    let (id, tags) = (found.id.unwrap_or_default(), found.repo_tags.unwrap_or_default());
    let is_tag = tags.iter().any(|tag| name::in_full(tag) == name::in_full(reference));
    let is_id = !is_tag && id.trim_start_matches("sha256:").starts_with(reference.trim_start_matches("sha256:"));
    let names = if is_id { tags } else { vec![reference.to_owned()] };
    if names.is_empty() {
        return Err(LoadError::Nameless(format!("the image {reference}")));
    }
    let item = |name: &String| Ok(Item { image: LoadedImage { name: full_name(name)?, id: id.clone() }, packed: None });
    names.iter().map(item).collect()
}

async fn in_archive(path: &Path) -> Result<Vec<Item>, LoadError> {
    let (what, file) = match path.to_str() {
        Some("-") => ("standard input".to_owned(), io::stdin().as_fd().try_clone_to_owned().map(File::from)),
        _ => (path.display().to_string(), File::open(path)),
    };
    let contents = async { unpack(file?).await }.await;
    let (archive, images) = contents.map_err(|cause| LoadError::Unreadable { what: what.clone(), cause })?;
    let mut items = Vec::new();
    for image in images {
        if image.names.is_empty() {
            return Err(LoadError::Nameless(format!("an image in {what}")));
        }
        for name in &image.names {
            let packed = Some(Packed { archive: archive.clone(), image: image.clone() });
            items.push(Item { image: LoadedImage { name: full_name(name)?, id: image.id.clone() }, packed });
        }
    }
    Ok(items)
}

fn full_name(image: &str) -> Result<String, LoadError> {
    name::in_full(image).ok_or_else(|| LoadError::BadName(image.to_owned()))
}

async fn unpack(file: File) -> io::Result<(Arc<Archive>, Vec<Image>)> {
    let read = || {
        let archive = Archive::open(file)?;
        layout::images(&archive).map(|images| (Arc::new(archive), images))
    };
    tokio::task::spawn_blocking(read).await?
}

impl Item {
    /// Exports it by its ID, so that a build which moves the tag meanwhile changes nothing.
    pub(super) async fn pack(&mut self, containers: &Containers) -> Result<(), LoadError> {
        if self.packed.is_none() {
            let unreadable = |cause| LoadError::Unreadable { what: format!("the image {}", self.image.name), cause };
            let packed = Packed::export(containers, &self.image.id).await.map_err(unreadable)?;
            self.image.id.clone_from(&packed.image.id);
            self.packed = Some(packed);
        }
        Ok(())
    }
}

impl Packed {
    pub(super) async fn export(containers: &Containers, reference: &str) -> io::Result<Self> {
        let file = spool_stream(containers.docker.export_images(&[reference])).await.map_err(io::Error::other)?;
        let (archive, images) = unpack(file).await?;
        let image = images.into_iter().next().ok_or_else(|| io::Error::other("Docker exported nothing"))?;
        Ok(Self { archive, image })
    }

    pub(super) fn shares_archive_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.archive, &other.archive)
    }
}
