//! Making the nodes of a snapshot again as another cluster, which can run beside the original.
//!
//! To Kubernetes they are the same Nodes, at new addresses. Load balancers hold no state, so the daemon makes new ones.

mod changes;
mod files;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use bollard::models::{ContainerCreateBody, EndpointIpamConfig};

pub(crate) use self::changes::Changes;
use super::blueprint::{Blueprint, addresses_in};
use super::copier::Checksum;
use super::save::whole;
use super::{Disks, Error, Result, STORAGE, Saved};
use crate::api::identity::ClusterRef;
use crate::docker::config::loopback_binding;
use crate::docker::containers::{Container, Containers};
use crate::docker::network::{Network, free_port};
use crate::docker::{Error as DockerError, label, ownership, storage};

/// Where everything of a copy goes. Its addresses are nobody's until its containers exist.
pub(crate) struct Layout<'a> {
    saved: &'a Saved,
    pub(crate) cluster: ClusterRef,
    pub(crate) changes: Changes,
    network: Network,
    nodes: Vec<Place<'a>>,
    /// The addresses of the load balancer.
    balancer: Vec<IpAddr>,
    fenced: BTreeSet<IpAddr>,
}

struct Place<'a> {
    saved: &'a Blueprint,
    disk: &'a Checksum,
    pinned: EndpointIpamConfig,
}

impl Layout<'_> {
    pub(crate) fn host_names(&self) -> impl Iterator<Item = String> {
        self.nodes.iter().map(|node| self.changes.name(&node.saved.name))
    }

    /// What becomes of an address, if the saved load balancer had it.
    pub(crate) fn endpoint(&self, old: IpAddr) -> Option<IpAddr> {
        self.changes.addresses.get(&old).copied().filter(|new| self.balancer.contains(new))
    }
}

impl Disks {
    /// Changes nothing.
    pub(crate) async fn lay_out<'a>(&self, saved: &'a Saved, cluster: ClusterRef, network: &str) -> Result<Layout<'a>> {
        self.check_complete(saved).await?;
        let network = Network::ensure(&self.engine, network).await.map_err(DockerError::from)?;
        let blueprints = || saved.containers.iter().map(|container| &container.blueprint);
        // The snapshot may be of a copy.
        let inherited = blueprints().filter_map(|it| it.config.labels.as_ref()?.get(label::FENCED_ADDRESSES));
        let inherited = inherited.flat_map(|list| list.split(',')).flat_map(str::parse::<IpAddr>);
        let fenced: BTreeSet<_> = blueprints().flat_map(Blueprint::addresses).chain(inherited).collect();

        let (mut addresses, mut nodes, mut balancer) = (BTreeMap::new(), Vec::new(), Vec::new());
        for container in saved.containers.iter().filter(|it| !it.blueprint.labels().contains_key(label::SERVICE)) {
            let pinned = self.free_address(&network, &fenced).await?;
            let same_family =
                |old: IpAddr| Some((old, addresses_in(&pinned).find(|new| new.is_ipv4() == old.is_ipv4())?));
            addresses.extend(container.blueprint.addresses().filter_map(same_family));
            match &container.disk {
                Some(disk) => nodes.push(Place { saved: &container.blueprint, disk, pinned }),
                None => balancer.extend(addresses_in(&pinned)),
            }
        }
        let changes = Changes { from: self.cluster.clone(), to: cluster.name.clone(), addresses };
        Ok(Layout { saved, cluster, changes, network, nodes, balancer, fenced })
    }

    async fn free_address(&self, network: &Network, fenced: &BTreeSet<IpAddr>) -> Result<EndpointIpamConfig> {
        for _ in 0..=fenced.len() {
            let free = network.free_address(&self.engine).await.map_err(DockerError::from)?;
            if let Some(free) = free.filter(|free| !addresses_in(free).any(|it| fenced.contains(&it))) {
                return Ok(free);
            }
        }
        Err(Error::NotCopyable(format!("the network {} gives it no fixed addresses", network.name)))
    }

    /// The containers, with empty disks.
    pub(crate) async fn create_copies(&self, layout: &Layout<'_>) -> Result<Vec<Container>> {
        if let Some(refusal) = ownership::claim(&self.containers, &self.home, &layout.cluster).await? {
            return Err(Error::InTheWay(refusal));
        }
        whole(layout.nodes.iter().map(async |node| {
            let request = self.request_for_copy(layout, node).await?;
            Ok(self.containers.create(&layout.changes.name(&node.saved.name), request).await?)
        }))
        .await
    }

    /// Fills the containers of [`Self::create_copies`], and starts them.
    pub(crate) async fn start_copies(&self, layout: &Layout<'_>, created: &[Container]) -> Result<()> {
        let Layout { saved, cluster, changes, .. } = layout;
        let fill = async |(node, container): (&Place<'_>, &Container)| {
            self.fill(saved, cluster, node.saved, container, node.disk).await?;
            let own: Vec<_> = addresses_in(&node.pinned).collect();
            let host_name = node.saved.config.hostname.as_ref().unwrap_or(&node.saved.name);
            let mut files = files::for_any_node(changes, &layout.fenced, host_name, &own);
            if container.is_control_plane() {
                files.extend(files::for_control_plane(&self.containers, container, changes).await?);
            }
            let files: Vec<_> = files.iter().map(|(path, text)| (path.clone(), text.as_str())).collect();
            Ok(self.containers.write_files(container, &files, 0o644).await?)
        };
        let fill_storage = saved.storage.iter().zip(&layout.nodes).map(async |(checksum, node)| {
            let volume = storage::volume_name(cluster.id.as_str());
            self.copier_to(saved, cluster, node.saved, (STORAGE, &volume)).await?.restore(checksum).await
        });
        let (nodes, storage) = tokio::join!(whole(layout.nodes.iter().zip(created).map(fill)), whole(fill_storage));
        nodes.and(storage)?;
        whole(created.iter().map(async |container| Ok(self.containers.start(container).await?))).await.map(drop)
    }

    async fn request_for_copy(&self, layout: &Layout<'_>, node: &Place<'_>) -> Result<ContainerCreateBody> {
        let Layout { saved, changes, network, .. } = layout;
        let mut blueprint = node.saved.moved_to(&network.name, node.pinned.clone());
        // The engine's name server would give the original's host name both addresses.
        blueprint.config.hostname = Some(changes.name(&node.saved.name));
        blueprint.config.labels = Some(self.labels_of_copy(layout, node.saved));

        let host = &mut blueprint.host_config;
        for binding in host.port_bindings.iter_mut().flat_map(|bindings| bindings.values_mut()) {
            *binding = loopback_binding(free_port(&self.engine).await.map_err(DockerError::from)?);
        }
        for mount in host.mounts.iter_mut().flatten().filter(|it| it.target.as_deref() == Some(storage::PATH)) {
            *mount = storage::mount(&self.home, &layout.cluster);
        }
        let siblings = saved.containers.iter().filter_map(|container| {
            let address = changes.addresses.get(&container.blueprint.addresses().next()?)?;
            Some(format!("{}:{address}", container.blueprint.name))
        });
        host.extra_hosts = Some(host.extra_hosts.iter().flatten().map(|it| changes.text(it)).chain(siblings).collect());

        // Another home has another network, which must not be reached through a proxy either.
        let subnets: String = [network.ipv4].iter().chain(&network.ipv6).map(|it| format!(",{}", it.range)).collect();
        let is_bypass = |variable: &&String| {
            variable
                .split_once('=')
                .is_some_and(|(name, list)| name.eq_ignore_ascii_case("no_proxy") && !list.is_empty())
        };
        let env = node.saved.config.env.iter().flatten().filter(is_bypass).map(|it| format!("{it}{subnets}"));
        let request = blueprint.request(self.image(&saved.id, &node.saved.name), true);
        Ok(ContainerCreateBody { env: Some(env.collect()), ..request })
    }

    fn labels_of_copy(&self, layout: &Layout<'_>, saved: &Blueprint) -> label::Labels {
        let mut labels = saved.labels();
        labels.remove(label::PODMAN_REQUEST);
        labels.entry(label::ORIGINAL_NAME.to_owned()).or_insert_with(|| saved.name.clone());
        for (_, name) in labels.iter_mut().filter(|(key, _)| *key == label::MACHINE || key.ends_with("/machine-pool")) {
            *name = layout.changes.name(name);
        }
        let (fenced, reserved) = (label::list(&layout.fenced), label::list(&layout.balancer));
        let own = [
            (label::CREATED_BY, &*self.home),
            (label::FENCED_ADDRESSES, &fenced),
            (label::RESERVED_ADDRESSES, &reserved),
        ];
        labels.extend(ownership::labels(&layout.cluster, &own));
        labels
    }
}

/// The control-plane nodes of a copy that have yet to put their new addresses in the cluster's data.
pub(crate) async fn unfinished(containers: &Containers, cluster: &ClusterRef) -> Result<Vec<String>> {
    let mut nodes = ownership::members(containers, cluster).await?;
    nodes.retain(Container::is_control_plane);
    let marks = whole(nodes.iter().map(async |node| Ok(containers.has_file(node, files::UNFINISHED).await?))).await?;
    Ok(nodes.into_iter().zip(marks).filter(|(_, is_marked)| *is_marked).map(|(node, _)| node.name).collect())
}

/// Removes all that Docker has of a copy that was not finished.
pub(crate) async fn discard(containers: &Containers, home: &str, cluster: &ClusterRef) -> Result<()> {
    // Copiers first: a disk goes with its node only if nothing else uses it.
    let mut copiers = containers.labelled(ownership::filter(&[(label::SNAPSHOT_OF, home)])).await?;
    copiers.retain(|copier| copier.name.ends_with(cluster.id.as_str()));
    containers.remove_and_wait(&copiers).await?;
    let nodes = ownership::owned(containers, home, ownership::members(containers, cluster).await?).await?;
    containers.remove_and_wait(&nodes).await?;
    Ok(ownership::remove_cluster(containers, home, cluster).await.map(drop)?)
}
