//! Making a cluster's containers again. They are built beside the present ones, which go only once that has worked.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};

use bollard::models::ContainerSummary;
use bollard::query_parameters::RenameContainerOptionsBuilder;

use super::blueprint::{self, Blueprint};
use super::copier::{Checksum, Copier, CopyJob, Direction};
use super::save::whole;
use super::{Disks, Error, Result, STAGED, STORAGE, Saved, SavedContainer, volume_name};
use crate::api::identity::{ClusterId, ClusterRef};
use crate::docker::containers::Container;
use crate::docker::engine::is_not_found;
use crate::docker::error::failed_to;
use crate::docker::network::Network;
use crate::docker::ownership::{self};
use crate::docker::{Error as DockerError, label, storage};

/// Containers that are ready to take the place of the cluster's. A sweep removes them.
pub(crate) struct Staged {
    cluster: ClusterRef,
    containers: Vec<Container>,
    /// It has unpacked the PersistentVolumes beside the present ones.
    storage: Option<Copier>,
}

impl Disks {
    /// Fails unless Docker still has the volume and every image.
    pub(crate) async fn check_complete(&self, saved: &Saved) -> Result<()> {
        let docker = &self.containers.docker;
        let judge = |what: String, found: Result<(), _>| match found {
            Err(error) if is_not_found(&error) => Err(Error::Missing(format!("the {what} is gone"))),
            found => Ok(found.map_err(failed_to(format!("inspect the {what}")))?),
        };
        let volume = volume_name(&saved.id);
        judge(format!("volume {volume}"), docker.inspect_volume(&volume).await.map(drop))?;
        for container in saved.containers.iter().filter(|it| it.disk.is_some() || !saved.imported) {
            let image = self.image(&saved.id, &container.blueprint.name);
            judge(format!("image {image}"), docker.inspect_image(&image).await.map(drop))?;
        }
        Ok(())
    }

    /// Whether [`Self::swap`] would destroy the containers of another cluster than the saved one.
    pub(crate) async fn has_another(&self, saved: &Saved) -> Result<bool> {
        Ok(self.present().await?.iter().any(|it| it.label(label::CLUSTER_ID) != Some(&saved.cluster_id)))
    }

    /// Does all that can fail for a damaged snapshot, a full disk or a place that is taken. The cluster runs on.
    pub(crate) async fn stage(&self, saved: &Saved) -> Result<Staged> {
        let cluster = self.cluster_with(&saved.cluster_id).ok_or_else(|| Error::Damaged(self.cluster.clone()))?;
        self.check_complete(saved).await?;
        self.check_room(saved).await?;
        let containers =
            whole(saved.containers.iter().map(|container| self.stage_one(saved, &cluster, container))).await?;
        match ownership::claim(&self.containers, &self.home, &cluster).await? {
            Some(refusal) => Err(Error::InTheWay(refusal)),
            // Only now is the volume known to be this home's.
            None => Ok(Staged { containers, storage: self.stage_storage(saved, &cluster).await?, cluster }),
        }
    }

    /// Destroys the present containers, and starts the staged ones in their place.
    pub(crate) async fn swap(&self, staged: Staged) -> Result<()> {
        let mut doomed = self.present().await?;
        doomed.retain(|container| !container.name.ends_with(STAGED));
        // The containers of a later cluster of this name go with their claim.
        let (own, later): (Vec<_>, Vec<_>) = doomed.into_iter().partition(|it| it.is_in(&staged.cluster));
        self.remove_containers(&own).await?;
        for cluster in later.iter().filter_map(|it| self.cluster_with(it.label(label::CLUSTER_ID)?)) {
            let _ = ownership::remove_cluster(&self.containers, &self.home, &cluster).await?;
        }
        self.remove_containers(&later).await?;
        whole(staged.storage.iter().map(Copier::swap)).await?;

        let started = staged.containers.iter().map(async |container| {
            let name = container.name.trim_end_matches(STAGED);
            let options = RenameContainerOptionsBuilder::new().name(name).build();
            let renamed = self.containers.docker.rename_container(&container.id, options).await;
            renamed.map_err(failed_to(format!("rename {}", container.name)))?;
            Ok(self.containers.start(&Container { name: name.to_owned(), ..container.clone() }).await?)
        });
        whole(started).await.map(drop)
    }

    fn cluster_with(&self, id: &str) -> Option<ClusterRef> {
        Some(ClusterRef { namespace: self.namespace.clone(), name: self.cluster.clone(), id: ClusterId::parse(id)? })
    }

    async fn stage_one(&self, saved: &Saved, cluster: &ClusterRef, one: &SavedContainer) -> Result<Container> {
        let node = &one.blueprint;
        let mut request = node.request(self.image(&saved.id, &node.name), one.disk.is_some());
        // The original's maker may be a home that the cluster was moved from.
        request.labels.get_or_insert_default().insert(label::CREATED_BY.to_owned(), self.home.clone());
        let container = self.containers.create(&format!("{}{STAGED}", node.name), request).await?;
        if let Some(checksum) = &one.disk {
            self.fill(saved, cluster, node, &container, checksum).await?;
        }
        Ok(container)
    }

    /// Unpacks the saved disk of `node` into that of a new container.
    pub(super) async fn fill(
        &self,
        saved: &Saved,
        cluster: &ClusterRef,
        node: &Blueprint,
        container: &Container,
        checksum: &Checksum,
    ) -> Result<()> {
        let disk = blueprint::disk_of(&self.containers.inspect(container).await?);
        let disk = disk.ok_or_else(|| Error::Missing(format!("the new disk of {} is gone", node.name)))?;
        self.copier_to(saved, cluster, node, (&node.name, &disk)).await?.restore(checksum).await
    }

    /// The staged nodes have made the volume, if it was gone.
    async fn stage_storage(&self, saved: &Saved, cluster: &ClusterRef) -> Result<Option<Copier>> {
        let (Some(checksum), Some(node)) = (&saved.storage, saved.node_blueprints().next()) else { return Ok(None) };
        let copier = self.copier_to(saved, cluster, node, (STORAGE, &storage::volume_name(&saved.cluster_id))).await?;
        copier.stage(checksum).await.map(|()| Some(copier))
    }

    /// It runs from the image of `node`.
    pub(super) async fn copier_to(
        &self,
        Saved { id: snapshot, .. }: &Saved,
        cluster: &ClusterRef,
        node: &Blueprint,
        (archive, disk): (&str, &str),
    ) -> Result<Copier> {
        let (image, cluster) = (&self.image(snapshot, &node.name), cluster.id.as_str());
        Copier::start(self, CopyJob { snapshot, cluster, archive, node, image, disk, direction: Direction::ToDisk })
            .await
    }

    /// Fails if anything but the cluster's present containers holds a name, an address or a port of the saved ones.
    async fn check_room(&self, saved: &Saved) -> Result<()> {
        let present = self.present().await?;
        let listed = self.containers.summaries(None).await.map_err(failed_to("list containers"))?;
        let (own, others): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|it| present.iter().any(|own| it.id.as_ref() == Some(&own.id)));
        let freed: Vec<_> = own.into_iter().flat_map(|it| it.ports).flatten().filter_map(|it| it.public_port).collect();

        for SavedContainer { blueprint, .. } in &saved.containers {
            self.check_network(blueprint).await?;
            let taken = |address: &SocketAddr| !freed.contains(&address.port()) && is_listened_on(*address);
            let port = blueprint.published().find(taken).map(|address| {
                format!("{address}, a host port of {}, is in use\nStop the program that listens there.", blueprint.name)
            });
            if let Some(obstacle) = others.iter().find_map(|other| clash(&self.cluster, blueprint, other)).or(port) {
                return Err(Error::InTheWay(obstacle));
            }
        }
        Ok(())
    }

    async fn check_network(&self, blueprint: &Blueprint) -> Result<()> {
        let Blueprint { name, network, .. } = blueprint;
        let found = Network::find(&self.engine, network).await.map_err(DockerError::from)?;
        let subnets: Vec<_> = found.into_iter().flat_map(|found| [Some(found.ipv4), found.ipv6]).flatten().collect();
        match blueprint.addresses().find(|address| !subnets.iter().any(|subnet| subnet.range.contains(address))) {
            Some(address) => Err(Error::InTheWay(format!(
                "the network {network} is gone or was made anew, and has no room for {address}, the address of {name}"
            ))),
            None => Ok(()),
        }
    }
}

fn is_listened_on(address: SocketAddr) -> bool {
    TcpListener::bind(address).is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
}

/// Why a container that is to stay, running or not, keeps a saved one from coming back.
fn clash(cluster: &str, saved: &Blueprint, other: &ContainerSummary) -> Option<String> {
    let endpoint = other.network_settings.as_ref().and_then(|settings| settings.networks.as_ref()?.get(&saved.network));
    let held: Vec<_> = endpoint
        .into_iter()
        .flat_map(|endpoint| {
            let pinned = endpoint.ipam_config.iter().flat_map(|pinned| [&pinned.ipv4_address, &pinned.ipv6_address]);
            pinned.chain([&endpoint.ip_address, &endpoint.global_ipv6_address])
        })
        .filter_map(|address| address.as_ref()?.parse().ok())
        .collect();
    let other = Container::from(other.clone());
    let name = &other.name;

    if *name == saved.name || other.label(label::KIND_CLUSTER) == Some(cluster) {
        return Some(format!(
            "the container {name} has the cluster's name, but another owner\n\
             If the cluster was moved, move it back. Or else delete the cluster that this container belongs to."
        ));
    }
    let address = saved.addresses().find(|address| held.contains(address))?;
    Some(format!(
        "the container {name} has {address}, the address of {}\nRemove it, or disconnect it from {}.",
        saved.name, saved.network
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::blueprint::tests::blueprint;
    use super::*;

    #[test]
    fn a_container_is_in_the_way_by_its_name_its_cluster_or_its_address() {
        let on =
            |network: &str, endpoint| json!({"Names": ["/x"], "NetworkSettings": {"Networks": {network: endpoint}}});
        let cases = [
            (json!({"Names": ["/demo-a"]}), Some("another owner")),
            (json!({"Names": ["/x"], "Labels": {label::KIND_CLUSTER: "demo"}}), Some("another owner")),
            (on("home", json!({"IPAddress": "172.29.0.7"})), Some("x has 172.29.0.7")),
            (on("home", json!({"IPAMConfig": {"IPv4Address": "172.29.0.7"}})), Some("x has 172.29.0.7")),
            (on("home", json!({"IPAddress": "172.29.0.8"})), None),
            (on("other", json!({"IPAddress": "172.29.0.7"})), None),
        ];
        for (other, expected) in cases {
            let found = clash("demo", &blueprint(), &serde_json::from_value(other.clone()).unwrap());
            match (found, expected) {
                (Some(found), Some(expected)) => assert!(found.contains(expected), "{found}"),
                (found, expected) => assert_eq!(found.as_deref(), expected, "{other}"),
            }
        }
    }
}
