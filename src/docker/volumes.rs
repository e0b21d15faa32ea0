//! The engine's calls on named volumes.

use bollard::models::{Volume, VolumeCreateRequest};
use bollard::query_parameters::{ListVolumesOptions, RemoveVolumeOptions};

use super::containers::Containers;
use super::engine::{is_conflict, is_not_found};
use super::error::{Result, failed_to};
use super::label::Labels;
use super::podman;

impl Containers {
    pub(crate) async fn volume(&self, name: &str) -> Result<Option<Volume>> {
        match self.docker.inspect_volume(name).await {
            Err(error) if is_not_found(&error) => Ok(None),
            found => found.map(Some).map_err(failed_to(format!("inspect the volume {name}"))),
        }
    }

    /// The volumes that have all of the labels. A label is `key` or `key=value`.
    pub(crate) async fn volumes(&self, labels: Vec<String>) -> Result<Vec<Volume>> {
        let filters = (!labels.is_empty()).then(|| [("label".to_owned(), labels)].into());
        let listed = self.docker.list_volumes(Some(ListVolumesOptions { filters })).await;
        Ok(listed.map_err(failed_to("list volumes"))?.volumes.unwrap_or_default())
    }

    /// A volume that exists stays as it is. Of two who create one at once, both get the winner's labels back.
    pub(crate) async fn create_volume(&self, name: &str, labels: Labels) -> Result<Volume> {
        let request = VolumeCreateRequest { name: Some(name.to_owned()), labels: Some(labels), ..Default::default() };
        match self.docker.create_volume(request).await.map_err(podman::with_dockers_status) {
            // Podman refuses the loser.
            Err(error) if is_conflict(&error) => self.docker.inspect_volume(name).await,
            created => created,
        }
        .map_err(failed_to(format!("create the volume {name}")))
    }

    /// A volume that is gone already is no error.
    pub(crate) async fn remove_volume(&self, name: &str) -> Result<()> {
        match self.docker.remove_volume(name, None::<RemoveVolumeOptions>).await {
            Err(error) if !is_not_found(&error) => Err(failed_to(format!("remove the volume {name}"))(error)),
            _ => Ok(()),
        }
    }
}
