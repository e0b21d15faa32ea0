//! Keeping a cluster's registry running, and its nodes told of it.

use std::collections::BTreeSet;

use crate::api::host::RegistryChoice;
use crate::api::identity::ClusterRef;
use crate::backend::Progress;
use crate::backend::docker::events::Topic;
use crate::backend::docker::launch::log_image_step;
use crate::backend::docker::{Docker, upkeep};
use crate::docker::containers::Life;
use crate::docker::error::Result;
use crate::docker::ownership;
use crate::docker::registry::Registry;
use crate::docker::registry::container::{Registries, RegistryError};
use crate::docker::registry::nodes::introduce;
use crate::host::bounded::join_all;
use crate::runtime::Pass;

impl Docker {
    pub(crate) fn registries(&self) -> Registries {
        Registries::new(&self.engine, &self.home_id, &self.network)
    }

    pub(super) async fn keep_registry(
        &self,
        pass: &Pass,
        cluster: &ClusterRef,
        choice: &RegistryChoice,
        nodes: &[String],
    ) -> Result<Result<Registry, String>> {
        let registry = match self.running_registry(pass, choice).await? {
            Ok(registry) => registry,
            Err(why) => return Ok(Err(why)),
        };
        self.wakers.subscribe(Topic::Cluster(cluster.name.clone()), pass.waker());
        let mut found = ownership::namesakes(&self.containers, &cluster.name).await?;
        found.retain(|node| {
            node.is_in(cluster) && node.life == Life::Running && nodes.iter().any(|it| it == node.original_name())
        });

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
            // Someone has stopped it on purpose.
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
