//! Getting images into a node's containerd.

use std::time::Duration;

use futures::future::join_all;

use super::loaded_images;
use crate::api::host::RegistryChoice;
use crate::api::identity::ClusterRef;
use crate::api::loaded_images::LoadedImage;
use crate::backend::docker::Docker;
use crate::backend::{MachineSpec, NodeOptions, Progress, Role};
use crate::docker::containers::{Container, Containers, Life};
use crate::docker::error::Result;
use crate::docker::exec::Input;
use crate::docker::load::{LoadError, Shipment, Source, Store};
use crate::docker::ownership::{self};
use crate::docker::registry::{self, Registries};
use crate::docker::{Error, label};
use crate::host::wait;
use crate::runtime::Pass;

const DEADLINE: Duration = Duration::from_secs(300);
const NAMESPACE: &str = "--namespace=k8s.io";

#[derive(Clone)]
pub(super) struct Wanted {
    cluster: ClusterRef,
    role: Role,
    from_host: Vec<String>,
    loaded: Vec<LoadedImage>,
    addons: Vec<String>,
    registry: Option<RegistryChoice>,
}

/// What a node was given of its cluster's loaded images.
#[derive(Clone)]
pub(in crate::backend::docker) struct Stocked {
    asked: Vec<LoadedImage>,
    lost: Vec<String>,
}

/// Succeeds once the node has what is wanted.
pub(super) fn stock(docker: &Docker, pass: &Pass, node: &Container, wanted: Wanted) -> Result<(), Progress> {
    if wanted.is_empty() {
        return Ok(());
    }
    // Boxed, or each step on its way to a task would hold a copy of this large future.
    let load = || Box::pin(wanted.clone().load(docker.containers.clone(), docker.registries(), node.clone()));
    let stocked = docker.image_loads.poll(pass, &node.id, "Loading images", load)?;
    // Another image was loaded meanwhile, perhaps under the same name.
    if stocked.asked != wanted.loaded {
        docker.image_loads.forget(&node.id);
        return stock(docker, pass, node, wanted);
    }
    if !stocked.lost.is_empty() {
        let (node, lost) = (&node.name, stocked.lost.join(", "));
        pass.warn(
            "ImagesLost",
            format!("{node} lacks {lost}, which no other node has. Run `capdock image load` again"),
        );
    }
    Ok(())
}

impl Wanted {
    pub(super) fn new(machine: &MachineSpec, options: &NodeOptions) -> Self {
        Self {
            cluster: machine.cluster(),
            role: machine.role,
            from_host: machine.container.pre_load_images.clone(),
            loaded: options.images.clone(),
            addons: options.addon_images.clone(),
            registry: options.registry.clone(),
        }
    }

    fn is_empty(&self) -> bool {
        self.from_host.is_empty() && self.loaded.is_empty() && self.addons.is_empty() && self.registry.is_none()
    }

    async fn load(self, containers: Containers, registries: Registries, node: Container) -> Result<Stocked, Progress> {
        let load = async {
            self.introduce_registry(&registries, &node).await;
            preload(&containers, &node, &self.from_host).await?;
            let peers = self.peers(&containers, &node).await.map_err(as_progress)?;
            // After `preLoadImages`, whose tags may have moved since the other nodes got them.
            let store = Store { containers: &containers, node: &node };
            let lost = loaded_images::fetch(store, &self.loaded, &peers).await.map_err(as_progress)?;
            self.exchange_with_peers(&containers, &node, &peers).await.map_err(as_progress)?;
            Ok(Stocked { asked: self.loaded.clone(), lost })
        };
        let too_slow = || Progress::Underway(format!("Loading the images has stalled for {} s", DEADLINE.as_secs()));
        wait::unless_stalled(DEADLINE, load).await.ok_or_else(too_slow)?
    }

    /// So that the bootstrap can pull from it. A failure holds nothing back: the cluster's condition reports it.
    async fn introduce_registry(&self, registries: &Registries, node: &Container) {
        if let Some(choice) = &self.registry
            && let Ok(found) = registries.inspect(&registries.name_of(choice)).await
            && let Err(error) = registry::introduce(registries, &found, node).await
        {
            tracing::warn!("{error}");
        }
    }

    /// The oldest are the likeliest to have an image, and none that is still booting is disturbed.
    async fn peers(&self, containers: &Containers, node: &Container) -> Result<Vec<Container>> {
        let mut peers = ownership::namesakes(containers, &self.cluster.name).await?;
        peers.retain(|peer| {
            peer.is_in(&self.cluster) && peer.life == Life::Running && peer.label(label::MACHINE).is_some()
        });
        peers.retain(|peer| peer.created < node.created);
        peers.sort_by_key(|peer| peer.created);
        Ok(peers)
    }

    /// Evens out the add-on images, which a node may be unable to pull. In an upgrade, the new node lacks those that
    /// the cluster still runs, and the old workers lack the kube-proxy that it is about to.
    async fn exchange_with_peers(&self, containers: &Containers, node: &Container, peers: &[Container]) -> Result<()> {
        if self.addons.is_empty() {
            return Ok(());
        }
        let present = list(containers, node).await?;
        let missing = self.addons.iter().filter(|image| !present.contains(image)).collect();
        let mut offers = Vec::new();
        if let Some(proxy) = next_proxy(&self.addons, &present).filter(|_| self.role == Role::ControlPlane) {
            let workers = peers.iter().filter(|peer| peer.label(label::KIND_ROLE) == Some("worker"));
            offers.extend(workers.map(|worker| offer(containers, proxy, node, worker)));
        }
        tokio::join!(collect(containers, missing, peers, node), join_all(offers));
        Ok(())
    }
}

/// The kube-proxy image among those `present`, unless it is one of the `running`, or none of those is kube-proxy.
fn next_proxy<'a>(running: &[String], present: &'a [String]) -> Option<&'a String> {
    let is_proxy = |image: &&String| image.contains("/kube-proxy:");
    let old = running.iter().find(is_proxy)?;
    present.iter().find(is_proxy).filter(|_| !present.contains(old))
}

async fn collect(containers: &Containers, mut missing: Vec<&String>, peers: &[Container], node: &Container) {
    for peer in peers {
        if missing.is_empty() {
            break;
        }
        // A peer may go at any time, and another may do instead.
        let theirs = list(containers, peer).await.unwrap_or_default();
        for image in missing.extract_if(.., |image| theirs.contains(image)).collect::<Vec<_>>() {
            if !copy(containers, image, peer, node).await {
                missing.push(image);
            }
        }
    }
}

async fn offer(containers: &Containers, image: &String, node: &Container, peer: &Container) {
    if list(containers, peer).await.is_ok_and(|theirs| !theirs.contains(image)) {
        copy(containers, image, node, peer).await;
    }
}

/// Says whether it worked. A node can still try to pull the image, so a failure holds nothing back.
async fn copy(containers: &Containers, image: &str, from: &Container, to: &Container) -> bool {
    let export = ["ctr", NAMESPACE, "images", "export", "-", image];
    let copied =
        async { import(containers, to, containers.exec(from, "export an image", &export).stream().await?).await };
    let warn = |error: &Error| tracing::warn!("{image} was not copied from {} to {}: {error}", from.name, to.name);
    copied.await.inspect_err(warn).is_ok()
}

fn as_progress(error: Error) -> Progress {
    Progress::Underway(error.to_string())
}

async fn preload(containers: &Containers, node: &Container, images: &[String]) -> Result<(), Progress> {
    if images.is_empty() {
        return Ok(());
    }
    let sources: Vec<_> = images.iter().cloned().map(Source::Engine).collect();
    let load = async {
        let mut shipment = Shipment::gather_with(containers.clone(), &sources).await?;
        shipment.deliver(std::slice::from_ref(&node.name)).await?.complete()
    };
    load.await.map_err(|error| match error {
        LoadError::Docker(error) => as_progress(error),
        LoadError::Missing(image) => Progress::Failed(format!(
            "{image} of preLoadImages is not in Docker. Get it with `docker pull` or `docker load`"
        )),
        other => Progress::Failed(format!("preLoadImages: {other}")),
    })
}

async fn import(containers: &Containers, node: &Container, archive: Input<'_>) -> Result<()> {
    containers.exec(node, "import an image", &["ctr", NAMESPACE, "images", "import", "-"]).pipe(archive).await.map(drop)
}

async fn list(containers: &Containers, node: &Container) -> Result<Vec<String>> {
    let names = containers.exec(node, "list images", &["ctr", NAMESPACE, "images", "list", "--quiet"]).run().await?;
    Ok(names.lines().map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_brings_the_next_kube_proxy_only_if_the_cluster_runs_another() {
        let [old, new, dns] = ["k8s/kube-proxy:v1.33.4", "k8s/kube-proxy:v1.34.3", "k8s/coredns:v1"].map(String::from);
        let present = [dns.clone(), "k8s/kube-proxy@sha256:00".to_owned(), new.clone()];

        assert_eq!(next_proxy(&[old, dns.clone()], &present), Some(&new));
        assert_eq!(next_proxy(&[new, dns.clone()], &present), None);
        assert_eq!(next_proxy(&[dns], &present), None);
    }
}
