//! Putting the images of an archive into the engine itself, under names of our choice.

use std::fs::File;
use std::io;

use bollard::errors::Error as DockerError;
use bollard::query_parameters::ImportImageOptions;
use futures::TryStreamExt;

use super::archive::Archive;
use super::layout::{self, Image};
use crate::docker::containers::Containers;

pub(crate) struct Bundle {
    archive: Archive,
    images: Vec<Image>,
}

impl Bundle {
    /// Blocks.
    pub(crate) fn open(file: File) -> io::Result<Self> {
        let archive = Archive::open(file)?;
        Ok(Self { images: layout::images(&archive)?, archive })
    }

    /// Engines differ in how they spell the rest of a name.
    fn tagged(&self, tag: &str) -> Option<&Image> {
        self.images.iter().find(|it| it.names.iter().any(|name| name.rsplit_once(':').is_some_and(|(_, it)| it == tag)))
    }

    /// Says why the image with this tag cannot be run here.
    pub(crate) fn check(&self, tag: &str) -> Result<(), String> {
        match self.tagged(tag) {
            None => Err(format!("it lacks the image {tag}")),
            Some(image) if image.is_native => Ok(()),
            Some(_) => {
                Err(format!("its nodes are not for this machine's processor, {}", layout::native_architecture()))
            }
        }
    }

    /// Each pair is a tag in the archive, and the name that its image gets.
    pub(crate) async fn load(&self, containers: &Containers, names: &[(String, String)]) -> Result<(), DockerError> {
        let named: Vec<_> = names.iter().filter_map(|(tag, name)| Some((name.as_str(), self.tagged(tag)?))).collect();
        let options = ImportImageOptions { quiet: true, ..ImportImageOptions::default() };
        let replies = containers.docker.import_image_stream(options, layout::pack(&self.archive, &named), None);
        replies.try_for_each(|_| async { Ok(()) }).await
    }
}
