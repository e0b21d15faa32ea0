//! A container registry that the host and the nodes know by one name, `localhost:<port>`.
//!
//! To a node that name is itself, so its containerd is told to go to the container instead.

mod container;
mod nodes;

use std::collections::BTreeSet;

pub(super) use self::container::FORMAT_LABEL;
pub(crate) use self::container::{Registries, RegistryError};
pub(super) use self::nodes::introduce;
use super::containers::Life;
use super::error::Result;
use super::events::Topic;
use super::launch::log_image_step;
use super::{Docker, ownership, upkeep};
use crate::api::host::RegistryChoice;
use crate::backend::{ClusterRef, Progress};
use crate::runtime::Pass;
use crate::runtime::bounded::join_all;

/// A registry that runs.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Registry {
    id: String,
    pub(crate) container: String,
    /// Where it listens in its container.
    port: u16,
    published: u16,
}

impl Registry {
    /// What the names of its images begin with.
    pub(crate) fn host(&self) -> String {
        format!("localhost:{}", self.published)
    }
}

impl Docker {
    pub(super) fn registries(&self) -> Registries {
        Registries::new(&self.engine, &self.home_id, &self.network)
    }

    /// Makes the registry exist, and these of the cluster's containers pull from it. Otherwise says why not.
    pub(crate) async fn serve_registry(
        &self,
        pass: &Pass,
        cluster: &ClusterRef,
        choice: &RegistryChoice,
        nodes: &[String],
    ) -> Result<Result<Registry, String>> {
        let registry = match self.running_registry(pass, choice).await? {
            Ok(registry) => registry,
            setback => return Ok(setback),
        };
        self.wakers.subscribe(Topic::Cluster(cluster.name.clone()), pass.waker());
        let mut found = ownership::namesakes(&self.containers, &cluster.name).await?;
        found.retain(|node| node.is_in(cluster) && node.life == Life::Running && nodes.contains(&node.name));

        let registries = self.registries();
        // It may have been taken off a network since a node was told of it.
        for network in found.iter().filter_map(|node| node.network.as_deref()).collect::<BTreeSet<_>>() {
            registries.connect(&registry, network).await?;
        }
        let wanted = format!("{} {} {}", registry.container, registry.port, registry.host());
        let tell = |node| self.keep_up(pass, node, ("registry", &wanted), introduce(&registries, &registry, node));
        let hindrance = upkeep::worst(join_all(found.iter().map(tell)).await)?;
        Ok(hindrance.map_or(Ok(registry), Err))
    }

    async fn running_registry(&self, pass: &Pass, choice: &RegistryChoice) -> Result<Result<Registry, String>> {
        let registries = self.registries();
        let name = registries.name_of(choice);
        self.wakers.subscribe(Topic::Container(name.clone()), pass.waker());
        match self.containers.named(&name).await?.map(|container| container.life) {
            Some(Life::Running) => {}
            // That is someone's doing.
            Some(Life::Stopped) => return Ok(Err(format!("{name} is stopped. Run `docker start {name}`"))),
            Some(Life::NeverStarted) | None => {
                let (registries, choice) = (registries.clone(), choice.clone());
                let start = || async move {
                    let started = registries.start(&choice, &log_image_step).await;
                    started.map(drop).map_err(|error| Progress::Failed(error.to_string()))
                };
                if let Err(Progress::Failed(why) | Progress::Underway(why)) =
                    self.registry_starts.poll(pass, &name, "Starting the registry", start)
                {
                    return Ok(Err(why));
                }
            }
        }
        self.registry_starts.forget(&name);
        match registries.inspect(&name).await {
            Err(RegistryError::Docker(error)) => Err(error),
            found => Ok(found.map_err(|error| error.to_string())),
        }
    }
}
