//! Removing what no snapshot needs: what a deleted one held, and what an interrupted command has left.

use std::collections::HashMap;
use std::time::Duration;

use bollard::query_parameters::{ListImagesOptions, ListVolumesOptions, RemoveImageOptions, RemoveVolumeOptions};

use super::{CLUSTER_LABEL, Disks, HOME_LABEL, PREFIX, Result, STAGED};
use crate::docker::containers::{Container, Containers};
use crate::docker::engine::{Engine, is_conflict, is_not_found};
use crate::docker::error::failed_to;
use crate::docker::{Error as DockerError, Removal, ownership};

const REMOVAL_POLL: Duration = Duration::from_millis(50);
const REMOVAL_POLLS: u32 = 2400;

impl Disks {
    /// Spares the snapshots whose IDs are `wanted`, and an image for as long as a restored container runs from it.
    pub(crate) async fn sweep(&self, wanted: impl Fn(&str) -> bool) -> Result<()> {
        let label = format!("{CLUSTER_LABEL}={}", self.scope());
        // Copiers first: a staged container's disk goes with it only if nothing else uses it.
        remove_copiers(&self.containers, &label).await?;
        let mut staged = self.present().await?;
        staged.retain(|container| container.name.ends_with(STAGED));
        self.remove_containers(&staged).await?;
        remove_data(&self.containers, &label, &format!("{}:", self.repository()), wanted).await
    }

    pub(super) async fn remove_containers(&self, doomed: &[Container]) -> Result<()> {
        remove_and_wait(&self.containers, doomed).await
    }
}

/// Removes all snapshots of a home, whose clusters are gone.
pub(crate) async fn remove_snapshots(engine: &Engine, home: &str) -> Result<()> {
    let (containers, label) = (Containers::new(engine), format!("{HOME_LABEL}={home}"));
    remove_copiers(&containers, &label).await?;
    remove_data(&containers, &label, &format!("{PREFIX}{home}/"), |_| false).await
}

async fn remove_copiers(containers: &Containers, label: &str) -> Result<()> {
    remove_and_wait(containers, &containers.labelled(vec![label.to_owned()]).await?).await
}

/// A copier may be in the middle of removing itself.
async fn remove_and_wait(containers: &Containers, doomed: &[Container]) -> Result<()> {
    for _ in 0..REMOVAL_POLLS {
        if ownership::remove_all(containers, doomed).await? == Removal::Gone {
            return Ok(());
        }
        tokio::time::sleep(REMOVAL_POLL).await;
    }
    Err(DockerError::StillThere(doomed.iter().map(|container| container.name.clone()).collect()).into())
}

/// Of the volumes with `label`, and the images whose names begin with `image_prefix`.
async fn remove_data(
    containers: &Containers,
    label: &str,
    image_prefix: &str,
    wanted: impl Fn(&str) -> bool,
) -> Result<()> {
    let docker = &containers.docker;
    let filters = Some(HashMap::from([("label".to_owned(), vec![label.to_owned()])]));
    let volumes = docker.list_volumes(Some(ListVolumesOptions { filters })).await.map_err(failed_to("list volumes"))?;
    let volumes = volumes.volumes.into_iter().flatten().map(|volume| volume.name);
    for volume in volumes.filter(|name| name.strip_prefix(PREFIX).is_some_and(|id| !wanted(id))) {
        match docker.remove_volume(&volume, None::<RemoveVolumeOptions>).await {
            Err(error) if is_not_found(&error) => {}
            removed => removed.map_err(failed_to(format!("remove the volume {volume}")))?,
        }
    }

    let images = docker.list_images(None::<ListImagesOptions>).await.map_err(failed_to("list images"))?;
    let images = images.into_iter().flat_map(|image| image.repo_tags);
    for image in images.filter(|name| snapshot_of(name, image_prefix).is_some_and(|id| !wanted(id))) {
        match docker.remove_image(&image, None::<RemoveImageOptions>, None).await {
            Err(error) if is_not_found(&error) || is_conflict(&error) => {}
            removed => removed.map(drop).map_err(failed_to(format!("remove the image {image}")))?,
        }
    }
    Ok(())
}

/// The ID of the snapshot that an image belongs to, if its name has the prefix.
fn snapshot_of<'a>(image: &'a str, prefix: &str) -> Option<&'a str> {
    let (_, tag) = image.rsplit_once(':').filter(|_| image.starts_with(prefix))?;
    Some(tag.split_once('-')?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_swept_only_with_its_own_home_and_cluster() {
        let image = "capdock-snapshot-home/default/demo-2:0a1b-demo-2-lb";

        assert_eq!(snapshot_of(image, "capdock-snapshot-home/"), Some("0a1b"));
        assert_eq!(snapshot_of(image, "capdock-snapshot-home/default/demo-2:"), Some("0a1b"));
        assert_eq!(snapshot_of(image, "capdock-snapshot-home/default/demo:"), None);
        assert_eq!(snapshot_of(image, "capdock-snapshot-other/"), None);
    }
}
