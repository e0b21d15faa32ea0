//! Getting images into a node's containerd.

use std::time::Duration;

use futures::StreamExt;

use crate::api::infrastructure::DockerMachineBackendSpec;
use crate::backend::docker::containers::{Container, Containers, Life};
use crate::backend::docker::error::{Error, Result};
use crate::backend::docker::exec::Input;
use crate::backend::docker::ownership::{self, label};
use crate::backend::{ClusterRef, MachineSpec, Progress};

const DEADLINE: Duration = Duration::from_secs(300);
const NAMESPACE: &str = "--namespace=k8s.io";

pub(super) struct Wanted {
    cluster: ClusterRef,
    from_host: Vec<String>,
    from_peers: Vec<String>,
}

impl Wanted {
    pub(super) fn new(machine: &MachineSpec, settings: &DockerMachineBackendSpec) -> Self {
        Self {
            cluster: machine.cluster(),
            from_host: settings.pre_load_images.clone(),
            from_peers: machine.addon_images.clone(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.from_host.is_empty() && self.from_peers.is_empty()
    }

    pub(super) async fn load(self, containers: Containers, node: Container) -> Result<(), Progress> {
        let load = async {
            for image in &self.from_host {
                preload(&containers, &node, image).await?;
            }
            self.copy_from_peers(&containers, &node).await.map_err(setback)
        };
        let too_slow = |_| Progress::Underway(format!("The images were not loaded within {} s", DEADLINE.as_secs()));
        tokio::time::timeout(DEADLINE, load).await.map_err(too_slow)?
    }

    /// Gives the node the add-on images that it lacks, which it may be unable to pull. After an upgrade, its own
    /// image has a newer CoreDNS than the one that the cluster still runs.
    async fn copy_from_peers(&self, containers: &Containers, node: &Container) -> Result<()> {
        let present = list(containers, node).await?;
        let mut missing: Vec<_> = self.from_peers.iter().filter(|image| !present.contains(image)).collect();
        let mut peers = ownership::namesakes(containers, &self.cluster.name).await?;
        peers.retain(|peer| {
            peer.is_in(&self.cluster) && peer.life == Life::Running && peer.label(label::MACHINE).is_some()
        });
        // The oldest are the likeliest to have them, and none that is still booting is disturbed.
        peers.retain(|peer| peer.created < node.created);
        peers.sort_by_key(|peer| peer.created);

        for peer in &peers {
            if missing.is_empty() {
                break;
            }
            // A peer may go at any time, and another may do instead.
            let offered = list(containers, peer).await.unwrap_or_default();
            for image in missing.extract_if(.., |image| offered.contains(image)).collect::<Vec<_>>() {
                let export = ["ctr", NAMESPACE, "images", "export", "-", image];
                let copied = async {
                    import(containers, node, containers.exec(peer, "export an image", &export).stream().await?).await
                };
                // The node can still try to pull it, so this is no reason to hold it back.
                if let Err(error) = copied.await {
                    tracing::warn!("{image} was not copied from {}: {error}", peer.name);
                    missing.push(image);
                }
            }
        }
        Ok(())
    }
}

fn setback(error: Error) -> Progress {
    Progress::Underway(error.to_string())
}

async fn preload(containers: &Containers, node: &Container, image: &str) -> Result<(), Progress> {
    let id = match containers.docker.inspect_image(image).await {
        Ok(found) => found.id,
        Err(bollard::errors::Error::DockerResponseServerError { .. }) => None,
        Err(error) => return Err(Progress::Underway(format!("Docker could not inspect {image}: {error}"))),
    };
    if id.is_none() {
        return Err(Progress::Failed(format!(
            "{image} of preLoadImages is not in Docker. Get it with `docker pull` or `docker load`"
        )));
    }
    match import(containers, node, containers.docker.export_images(&[image]).boxed()).await {
        Err(error @ Error::Command { .. }) => Err(Progress::Failed(format!("{image}: {error}"))),
        imported => imported.map_err(setback),
    }
}

async fn import(containers: &Containers, node: &Container, archive: Input<'_>) -> Result<()> {
    containers.exec(node, "import an image", &["ctr", NAMESPACE, "images", "import", "-"]).pipe(archive).await.map(drop)
}

async fn list(containers: &Containers, node: &Container) -> Result<Vec<String>> {
    let names = containers.exec(node, "list images", &["ctr", NAMESPACE, "images", "list", "--quiet"]).run().await?;
    Ok(names.lines().map(str::to_owned).collect())
}
