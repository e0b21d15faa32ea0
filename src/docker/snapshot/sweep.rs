//! Removing what no snapshot needs: what a deleted one held, and what an interrupted command has left.

use bollard::query_parameters::{ListImagesOptions, RemoveImageOptions};

use super::{Disks, PREFIX, Result, STAGED};
use crate::docker::containers::{Container, Containers};
use crate::docker::engine::{Engine, is_conflict, is_not_found};
use crate::docker::error::failed_to;
use crate::docker::label::{SNAPSHOT_CLUSTER, SNAPSHOT_OF};
use crate::docker::podman::as_in_docker;

impl Disks {
    /// Spares the snapshots whose IDs are `wanted`, and an image for as long as a restored container runs from it.
    pub(crate) async fn sweep(&self, wanted: impl Fn(&str) -> bool) -> Result<()> {
        let label = format!("{SNAPSHOT_CLUSTER}={}", self.scope());
        // Copiers first: a staged container's disk goes with it only if nothing else uses it.
        remove_copiers(&self.containers, &label).await?;
        let mut staged = self.present().await?;
        staged.retain(|container| container.name.ends_with(STAGED));
        self.remove_containers(&staged).await?;
        remove_data(&self.containers, &label, &format!("{}:", self.repository()), wanted).await
    }

    pub(super) async fn remove_containers(&self, doomed: &[Container]) -> Result<()> {
        Ok(self.containers.remove_and_wait(doomed).await?)
    }
}

/// Removes all snapshots of a home, whose clusters are gone.
pub(crate) async fn remove_snapshots(engine: &Engine, home: &str) -> Result<()> {
    let (containers, label) = (Containers::new(engine), format!("{SNAPSHOT_OF}={home}"));
    remove_copiers(&containers, &label).await?;
    remove_data(&containers, &label, &format!("{PREFIX}{home}/"), |_| false).await
}

async fn remove_copiers(containers: &Containers, label: &str) -> Result<()> {
    Ok(containers.remove_and_wait(&containers.labelled(vec![label.to_owned()]).await?).await?)
}

/// Removes the unwanted among the volumes with `label`, and among the images whose names begin with `image_prefix`.
async fn remove_data(
    containers: &Containers,
    label: &str,
    image_prefix: &str,
    wanted: impl Fn(&str) -> bool,
) -> Result<()> {
    let docker = &containers.docker;
    for volume in containers.volumes(vec![label.to_owned()]).await? {
        if volume.name.strip_prefix(PREFIX).is_some_and(|id| !wanted(id)) {
            containers.remove_volume(&volume.name).await?;
        }
    }

    let images = docker.list_images(None::<ListImagesOptions>).await.map_err(failed_to("list images"))?;
    let images = images.into_iter().flat_map(|image| image.repo_tags);
    for image in images.filter(|name| snapshot_of(&as_in_docker(name), image_prefix).is_some_and(|id| !wanted(id))) {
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
