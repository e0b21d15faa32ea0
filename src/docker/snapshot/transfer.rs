//! Docker's part of a snapshot as two tar files, and back.

use std::fs::File;

use bollard::models::{ContainerCreateBody, HostConfig};
use bollard::query_parameters::{DownloadFromContainerOptionsBuilder, UploadToContainerOptionsBuilder};
use tokio_util::io::ReaderStream;

use super::blueprint::{DISK, volume_mount};
use super::copier::STORE;
use super::{Disks, Error, Result, Saved, image_tag, volume_name};
use crate::docker::containers::Container;
use crate::docker::error::failed_to;
use crate::docker::load::{Bundle, spool_stream};

const CHUNK_BYTES: usize = 1 << 20;

/// Scratch files.
pub(crate) struct Bulk {
    /// The files of the snapshot's volume.
    pub(crate) disks: File,
    /// The nodes' images, as `docker save` writes them.
    pub(crate) images: File,
}

/// A bulk that has every image of its snapshot, for this machine's processor.
pub(crate) struct Checked {
    disks: File,
    images: Bundle,
}

impl Bulk {
    /// Blocks.
    pub(crate) fn check(self, saved: &Saved) -> Result<Checked, String> {
        let images = Bundle::open(self.images).map_err(|error| error.to_string())?;
        saved.node_blueprints().try_for_each(|node| images.check(&image_tag(&saved.id, &node.name)))?;
        Ok(Checked { disks: self.disks, images })
    }
}

impl Disks {
    pub(crate) async fn export(&self, saved: &Saved) -> Result<Bulk> {
        self.check_complete(saved).await?;
        let (docker, holder) = (&self.containers.docker, self.holder(saved).await?);
        let names: Vec<_> = saved.node_blueprints().map(|node| self.image(&saved.id, &node.name)).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let options = DownloadFromContainerOptionsBuilder::new().path(STORE).build();
        let (disks, images) = tokio::join!(
            spool_stream(docker.download_from_container(&holder.id, Some(options))),
            spool_stream(docker.export_images(&names))
        );
        Ok(Bulk {
            disks: disks.map_err(failed_to("read the saved disks"))?,
            images: images.map_err(failed_to("read the saved images"))?,
        })
    }

    /// Gives the snapshot as it is here, under a new ID. A sweep removes whatever a failure leaves.
    pub(crate) async fn import(&self, id: &str, foreign: &Saved, Checked { disks, images }: Checked) -> Result<Saved> {
        let saved = Saved { id: id.to_owned(), imported: true, ..foreign.clone() };
        let rename = |node: &str| (image_tag(&foreign.id, node), self.image(id, node));
        let names: Vec<_> = saved.node_blueprints().map(|node| rename(&node.name)).collect();
        images.load(&self.containers, &names).await.map_err(failed_to("load the saved images"))?;

        // It is never restored, so it needs no address or port back.
        self.containers.create_volume(&volume_name(id), self.labels().into()).await?;
        let (holder, options) = (self.holder(&saved).await?, UploadToContainerOptionsBuilder::new().path("/").build());
        let body = bollard::body_try_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(disks), CHUNK_BYTES));
        let upload = self.containers.docker.upload_to_container(&holder.id, Some(options), body);
        upload.await.map_err(failed_to("write the saved disks"))?;
        Ok(saved)
    }

    /// The engine reaches a volume only through a container, which need not run. A sweep removes it.
    async fn holder(&self, saved: &Saved) -> Result<Container> {
        let node = saved.node_blueprints().next().ok_or_else(|| Error::Damaged(self.cluster.clone()))?;
        let mounts = vec![volume_mount(Some(&volume_name(&saved.id)), STORE), volume_mount(None, DISK)];
        let request = ContainerCreateBody {
            image: Some(self.image(&saved.id, &node.name)),
            labels: Some(self.labels().into()),
            host_config: Some(HostConfig {
                mounts: Some(mounts),
                network_mode: Some("none".into()),
                ..Default::default()
            }),
            ..Default::default()
        };
        Ok(self.containers.create(&volume_name(&saved.id), request).await?)
    }
}
