//! All the containers, volumes and networks of the engine, and what their labels say about whose they are.

use std::collections::HashMap;
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::containers::{Container, Containers, Life};
use super::engine::{Engine, is_not_found};
use super::error::{Result, failed_to};
use super::ownership::FORMAT;
use crate::docker::label;

/// In the order of removal: a container holds on to the other two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Kind {
    #[default]
    Container,
    Volume,
    Network,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Container => "container",
            Self::Volume => "volume",
            Self::Network => "network",
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Item {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    /// A volume's is its name.
    pub(crate) id: String,
    pub(crate) labels: HashMap<String, String>,
    /// This and the following are of a container.
    pub(crate) is_running: bool,
    pub(crate) created: Timestamp,
    pub(crate) networks: Vec<String>,
}

/// The place of a node, a load balancer or a claim.
pub(crate) struct Membership<'a> {
    pub(crate) cluster_id: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) cluster: &'a str,
    /// The name and the UID of a node's infrastructure machine.
    pub(crate) machine: Option<(&'a str, &'a str)>,
}

/// Which home a cluster's items belong to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Title<'a> {
    ClaimedBy(&'a str),
    /// Its claim is gone. The cluster may have been moved since this home created it.
    CreatedBy(&'a str),
    /// It is changing hands.
    Open,
}

impl Item {
    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// `None` for what is not capdock's, and for what a newer version made.
    pub(crate) fn membership(&self) -> Option<Membership<'_>> {
        self.label(label::FORMAT).filter(|format| *format == FORMAT)?;
        Some(Membership {
            cluster_id: self.label(label::CLUSTER_ID)?,
            namespace: self.label(label::NAMESPACE)?,
            cluster: self.label(label::KIND_CLUSTER)?,
            machine: self.label(label::MACHINE).zip(self.label(label::MACHINE_UID)),
        })
    }

    /// The ID of the home, if this is a part of its registry, or one of its relays.
    pub(crate) fn helper_of(&self) -> Option<&str> {
        self.label(label::REGISTRY_FORMAT).or(self.label(label::RELAY_FORMAT)).and(self.label(label::CREATED_BY))
    }

    /// The ID of the home, if this is a part of one of its snapshots.
    pub(crate) fn snapshot_of(&self) -> Option<&str> {
        self.label(label::SNAPSHOT_OF)
    }

    /// `inventory` holds the claims.
    pub(crate) fn title<'a>(&'a self, inventory: &'a [Self]) -> Title<'a> {
        let siblings = inventory.iter().filter(|other| other.label(label::CLUSTER_ID) == self.label(label::CLUSTER_ID));
        let mut claimants = siblings.filter_map(|other| other.label(label::CLAIMED_BY));
        match (claimants.next(), self.label(label::CREATED_BY)) {
            (Some(home), _) if !home.is_empty() && claimants.all(|other| other == home) => Title::ClaimedBy(home),
            (None, Some(home)) => Title::CreatedBy(home),
            _ => Title::Open,
        }
    }

    /// Enough of it for the calls on a container.
    pub(crate) fn container(&self) -> Container {
        Container { id: self.id.clone(), name: self.name.clone(), ..Container::default() }
    }

    /// A container takes its anonymous volumes along. What is gone already is no error.
    pub(crate) async fn remove(&self, engine: &Engine) -> Result<()> {
        let containers = Containers::new(engine);
        match self.kind {
            Kind::Container => containers.remove_and_wait(&[self.container()]).await,
            Kind::Volume => containers.remove_volume(&self.id).await,
            Kind::Network => match engine.docker().remove_network(&self.id).await {
                Err(error) if is_not_found(&error) => Ok(()),
                removed => removed.map_err(failed_to(format!("remove the network {}", self.name))),
            },
        }
    }
}

/// By kind, then by name.
pub(crate) async fn take(engine: &Engine) -> Result<Vec<Item>> {
    let client = Containers::new(engine);
    // Containers first: the claim of each is older than it is, and so cannot be missed.
    let containers =
        client.all().await?.into_iter().map(|Container { id, name, labels, life, created, networks, .. }| Item {
            kind: Kind::Container,
            name,
            id,
            labels,
            is_running: life == Life::Running,
            created,
            networks,
        });
    let volumes = client.volumes(Vec::new()).await?.into_iter().map(|volume| Item {
        kind: Kind::Volume,
        id: volume.name.clone(),
        name: volume.name,
        labels: volume.labels,
        ..Item::default()
    });
    let networks = engine.docker().list_networks(None).await.map_err(failed_to("list networks"))?.into_iter();
    let networks = networks.map(|network| Item {
        kind: Kind::Network,
        name: network.name.unwrap_or_default(),
        id: network.id.unwrap_or_default(),
        labels: network.labels.unwrap_or_default(),
        ..Item::default()
    });
    let mut items: Vec<_> = containers.chain(volumes).chain(networks).collect();
    items.sort_by(|a, b| (a.kind, &a.name).cmp(&(b.kind, &b.name)));
    Ok(items)
}
