//! Getting containers their former addresses on a network that allows no pinning, such as kind's.
//!
//! The engine gives out the lowest address that is free. So containers start in the order of their addresses, and
//! idle ones fill the gaps meanwhile.

use std::cmp::Ordering;
use std::net::IpAddr;
use std::time::Duration;

use bollard::models::{ContainerCreateBody, HostConfig};

use crate::api::identity::ClusterRef;
use crate::docker::containers::{Container, Containers};
use crate::docker::error::Result;
use crate::docker::label::PLACEHOLDER_FOR;
use crate::docker::{Error, label, ownership};

/// After this many seconds, one that an interrupted command has left removes itself.
const LIFETIME: &str = "300";

pub(super) async fn start_at(
    containers: &Containers,
    cluster: &ClusterRef,
    mut wanted: Vec<(IpAddr, &Container)>,
) -> Result<()> {
    let members = super::originals(containers, cluster).await?;
    // A load balancer's image may have no `sleep`.
    let Some(model) = members.iter().find(|member| !member.is_balancer()).filter(|_| !wanted.is_empty()) else {
        return Ok(());
    };
    let details = containers.inspect(model).await?;
    let config = ContainerCreateBody {
        image: details.image,
        entrypoint: Some(vec!["sleep".to_owned(), LIFETIME.to_owned()]),
        labels: Some([(label::PLACEHOLDER_FOR.to_owned(), cluster.id.to_string())].into()),
        host_config: Some(HostConfig {
            network_mode: details.host_config.and_then(|config| config.network_mode),
            auto_remove: Some(true),
            ..HostConfig::default()
        }),
        ..ContainerCreateBody::default()
    };
    let placeholders = Placeholders { containers, cluster, config };

    placeholders.clear().await?;
    wanted.sort_by_key(|(address, _)| *address);
    let started = async {
        for (address, container) in wanted {
            placeholders.fill_up_to(address, container).await?;
            containers.start(container).await?;
        }
        Ok(())
    };
    started.await.and(placeholders.clear().await)
}

struct Placeholders<'a> {
    containers: &'a Containers,
    cluster: &'a ClusterRef,
    config: ContainerCreateBody,
}

impl Placeholders<'_> {
    /// Makes `wanted` the next address that the engine gives out.
    ///
    /// This is found out without the node itself, because kind's image discards its API server's certificate when it
    /// boots at another address.
    async fn fill_up_to(&self, wanted: IpAddr, container: &Container) -> Result<()> {
        let taken = || Error::AddressTaken { container: container.name.clone(), address: wanted };
        loop {
            let name = format!("capdock-placeholder-{:08x}", rand::random::<u32>());
            self.containers.start(&self.containers.create(&name, self.config.clone()).await?).await?;
            let placeholder = self.containers.named(&name).await?.ok_or_else(taken)?;
            let given = placeholder.addresses.iter().find(|given| given.is_ipv4() == wanted.is_ipv4());
            match given.ok_or_else(taken)?.cmp(&wanted) {
                Ordering::Less => {}
                // A stop returns once the address is free again.
                Ordering::Equal => return self.containers.stop(&placeholder, Duration::ZERO).await,
                Ordering::Greater => return Err(taken()),
            }
        }
    }

    async fn clear(&self) -> Result<()> {
        let found = self.containers.labelled(vec![format!("{PLACEHOLDER_FOR}={}", self.cluster.id)]).await?;
        ownership::remove_all(self.containers, &found).await.map(drop)
    }
}
