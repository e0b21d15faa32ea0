//! Copying a cluster's containers while they stand still.

use bollard::models::ContainerConfig;
use bollard::query_parameters::CommitContainerOptionsBuilder;
use tokio::runtime::Handle;

use super::blueprint::{self, Blueprint};
use super::copier::{Copier, CopyJob, Direction};
use super::{Disks, Result, STORAGE, Saved, SavedContainer, image_tag, reservation, volume_name};
use crate::api::identity::ClusterRef;
use crate::docker::containers::{Container, Containers, Life};
use crate::docker::error::failed_to;
use crate::docker::{label, storage};
use crate::host::bounded::{join_all, try_join_all};

/// A cluster's containers, each of which could be made again.
pub(crate) struct Originals {
    cluster_id: String,
    all: Vec<Original>,
}

struct Original {
    container: Container,
    blueprint: Blueprint,
    image: String,
    /// The name of its volume.
    disk: Option<String>,
}

impl Originals {
    /// `machine` is the name of an infrastructure machine.
    pub(crate) fn has_node_of(&self, machine: &str) -> bool {
        self.all.iter().any(|original| original.container.label(label::MACHINE) == Some(machine))
    }

    pub(crate) fn all_run(&self) -> bool {
        self.all.iter().all(|original| original.container.life == Life::Running)
    }

    pub(crate) fn publishes(&self, port: u16) -> bool {
        self.all.iter().flat_map(|original| original.blueprint.published()).any(|address| address.port() == port)
    }
}

impl Disks {
    pub(crate) async fn originals(&self, cluster: &ClusterRef) -> Result<Originals> {
        let found = self.present().await?.into_iter().filter(|container| container.is_in(cluster));
        let all = try_join_all(found.map(|container| self.original(container))).await?;
        Ok(Originals { cluster_id: cluster.id.to_string(), all })
    }

    async fn original(&self, container: Container) -> Result<Original> {
        let mut inspected = self.containers.inspect(&container).await?;
        let (image, disk) = (inspected.image.take().unwrap_or_default(), blueprint::disk_of(&inspected));
        Ok(Original { blueprint: Blueprint::of(&container.name, inspected)?, container, image, disk })
    }

    /// Copies all containers as they are at one instant, and runs `meanwhile` while they stand still.
    ///
    /// To the nodes a restore is a power cut at that instant, which etcd is made to survive.
    pub(crate) async fn save<T>(
        &self,
        id: &str,
        originals: &Originals,
        meanwhile: impl Future<Output = T>,
    ) -> Result<(Saved, T)> {
        let all = &originals.all;
        self.create_volume(id, all).await?;
        let (copiers, of_storage) = tokio::join!(
            whole(all.iter().map(|original| self.copier(id, &originals.cluster_id, original))),
            self.storage_copier(id, originals)
        );
        let (copiers, of_storage) = (copiers?, of_storage?);

        let guard = PauseGuard::over(&self.containers, all.iter().map(|original| &original.container));
        guard.freeze().await?;
        let (layers, disks, outcome) = tokio::join!(
            whole(all.iter().map(|original| self.commit(id, original))),
            whole(copiers.iter().flatten().chain(&of_storage).map(Copier::save)),
            meanwhile
        );
        guard.thaw().await?;
        layers.and(disks)?;

        let containers = whole(all.iter().zip(&copiers).map(async |(original, copier)| {
            let disk = if let Some(copier) = copier { Some(copier.checksum().await?) } else { None };
            Ok(SavedContainer { blueprint: original.blueprint.clone(), disk })
        }));
        let (containers, storage) = (containers.await?, whole(of_storage.iter().map(Copier::checksum)).await?.pop());
        let (id, cluster_id) = (id.to_owned(), originals.cluster_id.clone());
        Ok((Saved { id, cluster_id, containers, storage, imported: false }, outcome))
    }

    async fn create_volume(&self, id: &str, all: &[Original]) -> Result<()> {
        let mut labels = reservation::labels(&all.iter().map(|original| &original.blueprint).collect::<Vec<_>>());
        labels.extend(self.labels());
        self.containers.create_volume(&volume_name(id), labels).await?;
        Ok(())
    }

    async fn copier(&self, snapshot: &str, cluster: &str, original: &Original) -> Result<Option<Copier>> {
        let Original { blueprint: node, image, disk: Some(disk), .. } = original else { return Ok(None) };
        let job = CopyJob { snapshot, cluster, archive: &node.name, node, image, disk, direction: Direction::FromDisk };
        Copier::start(self, job).await.map(Some)
    }

    async fn storage_copier(&self, snapshot: &str, originals: &Originals) -> Result<Option<Copier>> {
        let has_storage = |original: &&Original| original.container.mounts.iter().any(|path| path == storage::PATH);
        let Some(Original { blueprint: node, image, .. }) = originals.all.iter().find(has_storage) else {
            return Ok(None);
        };
        let (cluster, disk) = (&originals.cluster_id, &storage::volume_name(&originals.cluster_id));
        let job = CopyJob { snapshot, cluster, archive: STORAGE, node, image, disk, direction: Direction::FromDisk };
        Copier::start(self, job).await.map(Some)
    }

    async fn commit(&self, id: &str, original: &Original) -> Result<()> {
        let Container { id: container, name, .. } = &original.container;
        let options = CommitContainerOptionsBuilder::new().container(container).pause(false);
        let options = options.repo(&self.repository()).tag(&image_tag(id, name)).build();
        // An image hands its labels down, and can only blank them. Or else a copier would pass for a node.
        let labels = original.blueprint.labels().into_keys().map(|key| (key, String::new())).collect();
        let config = ContainerConfig { labels: Some(labels), ..Default::default() };
        self.containers.docker.commit_container(options, config).await.map_err(failed_to(format!("save {name}")))?;
        Ok(())
    }
}

/// Like `try_join_all`, but a failure leaves no call running in the engine, behind the back of the clean-up.
pub(super) async fn whole<T>(calls: impl IntoIterator<Item = impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    join_all(calls).await.into_iter().collect()
}

/// Containers that may be frozen. They thaw when it is dropped, as by Ctrl-C.
struct PauseGuard<'a> {
    containers: &'a Containers,
    running: Vec<&'a Container>,
}

impl<'a> PauseGuard<'a> {
    fn over(containers: &'a Containers, all: impl Iterator<Item = &'a Container>) -> Self {
        Self { containers, running: all.filter(|container| container.life == Life::Running).collect() }
    }

    /// The order does not matter: what one container has received, another had sent before it froze.
    async fn freeze(&self) -> Result<()> {
        self.set_paused(true).await
    }

    async fn thaw(mut self) -> Result<()> {
        let thawed = self.set_paused(false).await;
        self.running.clear();
        thawed
    }

    async fn set_paused(&self, paused: bool) -> Result<()> {
        let docker = &self.containers.docker;
        let calls = self.running.iter().map(async |container| {
            let (outcome, verb) = match paused {
                true => (docker.pause_container(&container.id).await, "pause"),
                false => (docker.unpause_container(&container.id).await, "unpause"),
            };
            // A save that was killed leaves them paused.
            if outcome.is_err() && self.containers.state(container).await?.paused == Some(paused) {
                return Ok(());
            }
            Ok(outcome.map_err(failed_to(format!("{verb} {}", container.name)))?)
        });
        whole(calls).await.map(drop)
    }
}

impl Drop for PauseGuard<'_> {
    fn drop(&mut self) {
        if !self.running.is_empty() {
            // Whatever cut the save short is the error to report, and `capdock start` thaws too.
            let _ = tokio::task::block_in_place(|| Handle::current().block_on(self.set_paused(false)));
        }
    }
}
