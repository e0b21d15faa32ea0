//! A registry's container: one that capdock makes, or one that it is lent and never replaces.

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};

use bollard::models::{
    ContainerCreateBody, EndpointSettings, HostConfig, NetworkConnectRequest, NetworkDisconnectRequest, PortMap,
    RestartPolicy, RestartPolicyNameEnum,
};

use super::Registry;
use crate::api::host::RegistryChoice;
use crate::docker::config::base_config;
use crate::docker::containers::{Container, Containers, Life};
use crate::docker::engine::{Engine, is_not_found};
use crate::docker::error::failed_to;
use crate::docker::image::{ImageError, Images, OnStep};
use crate::docker::label::CREATED_BY;
use crate::docker::label::REGISTRY_FORMAT;
use crate::docker::network::{Network, free_port};
use crate::docker::{Error, label};

/// With a home's ID, the name of its registry and of that one's volume.
const PREFIX: &str = "capdock-registry-";
const FORMAT: &str = "1";
const PORT: u16 = 5000;
/// The one of kind's guide, which many manifests name.
const USUAL_HOST_PORT: u16 = 5001;
/// Several commands may be at it at once, and a port may be taken between the pick and the start.
const TURNS: usize = 10;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RegistryError {
    #[error("there is no container {0} to be the registry. Run one, or name another in `capdock up --registry`")]
    Missing(String),
    #[error("{0} must run, and publish port {PORT} or only one port, to be a registry. See `docker port {0}`")]
    NoPort(String),
    #[error("a newer capdock made the registry {0}. Use that version")]
    Newer(String),
    #[error("the registry {0} does not stay up. See `docker logs {0}`")]
    Restless(String),
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error(transparent)]
    Docker(#[from] Error),
}

/// The registries that a home may use.
#[derive(Clone)]
pub(crate) struct Registries {
    pub(super) engine: Engine,
    pub(super) containers: Containers,
    home_id: String,
    pub(super) network: String,
}

impl Registries {
    pub(crate) fn new(engine: &Engine, home_id: &str, network: &str) -> Self {
        let (home_id, network) = (home_id.to_owned(), network.to_owned());
        Self { engine: engine.clone(), containers: Containers::new(engine), home_id, network }
    }

    fn own(&self) -> String {
        format!("{PREFIX}{}", self.home_id)
    }

    pub(crate) fn name_of(&self, choice: &RegistryChoice) -> String {
        choice.container.clone().unwrap_or_else(|| self.own())
    }

    /// Makes it run. One of capdock's is created if it is missing, even if it was another home's.
    pub(crate) async fn start(&self, choice: &RegistryChoice, progress: OnStep<'_>) -> Result<Registry, RegistryError> {
        let name = self.name_of(choice);
        let mut usual_port_is_free = TcpListener::bind((Ipv4Addr::LOCALHOST, USUAL_HOST_PORT)).is_ok();
        for _ in 0..TURNS {
            let step = match self.containers.named(&name).await? {
                Some(found) if found.label(label::REGISTRY_FORMAT).is_some_and(|format| format != FORMAT) => {
                    return Err(RegistryError::Newer(name));
                }
                Some(found) if found.life == Life::Running => return self.inspect(&name).await,
                Some(found) => self.start_or_discard(&found).await,
                None if name.starts_with(PREFIX) => {
                    let image = Images::new(self.engine.clone()).registry(progress).await?;
                    self.create(&name, &image.name, std::mem::take(&mut usual_port_is_free)).await
                }
                None => return Err(RegistryError::Missing(name)),
            };
            match step {
                // Another command has made or discarded it meanwhile.
                Err(error) if matches!(error.refusal(), Some(404 | 409)) => {}
                step => step?,
            }
        }
        Err(RegistryError::Restless(name))
    }

    async fn start_or_discard(&self, container: &Container) -> Result<(), Error> {
        let is_new = container.life == Life::NeverStarted && container.label(label::REGISTRY_FORMAT).is_some();
        match self.containers.start(container).await {
            Err(error) if is_new && error.to_string().contains("already") => {
                self.containers.remove(container).await.map(drop)
            }
            started => started,
        }
    }

    async fn create(&self, name: &str, image: &str, on_usual_port: bool) -> Result<(), Error> {
        let labels = label::set([(label::REGISTRY_FORMAT, FORMAT), (CREATED_BY, &self.home_id)]);
        self.containers.create_volume(name, labels.clone()).await?;

        let network = Network::ensure(&self.engine, &self.network).await?;
        let pinned = network.free_address(&self.engine).await?;
        let host_port = if on_usual_port { USUAL_HOST_PORT } else { free_port(&self.engine).await? };
        let host = HostConfig { binds: Some(vec![format!("{name}:/var/lib/registry")]), ..HostConfig::default() };
        let mut config = ContainerCreateBody {
            env: Some(vec!["REGISTRY_STORAGE_DELETE_ENABLED=true".to_owned()]),
            ..base_config(name, image, labels, (&network, pinned), &[(PORT, host_port)], host)
        };
        let policy = RestartPolicy { name: Some(RestartPolicyNameEnum::UNLESS_STOPPED), maximum_retry_count: None };
        config.host_config.get_or_insert_default().restart_policy = Some(policy);
        self.containers.create(name, config).await.map(drop)
    }

    pub(crate) async fn inspect(&self, name: &str) -> Result<Registry, RegistryError> {
        let found = match self.containers.inspection(name).await {
            Err(error) if is_not_found(&error) => return Err(RegistryError::Missing(name.to_owned())),
            found => found.map_err(failed_to(format!("inspect {name}")))?,
        };
        let ports = found.network_settings.and_then(|settings| settings.ports).unwrap_or_default();
        let (port, published) = service_port(&ports).ok_or_else(|| RegistryError::NoPort(name.to_owned()))?;
        Ok(Registry { id: found.id.unwrap_or_default(), container: name.to_owned(), port, published })
    }

    /// Joins the registry to a network, unless it is on it. The alias records which home did that.
    pub(crate) async fn connect(&self, registry: &Registry, network: &str) -> Result<(), Error> {
        if self.networks_of(&registry.id).await?.contains_key(network) {
            return Ok(());
        }
        let ipam_config = Network::ensure(&self.engine, network).await?.free_address(&self.engine).await?;
        let endpoint = EndpointSettings { ipam_config, aliases: Some(vec![self.guest_alias()]), ..Default::default() };
        let request = NetworkConnectRequest { container: registry.id.clone(), endpoint_config: Some(endpoint) };
        match self.containers.docker.connect_network(network, request).await {
            Err(error) if error.to_string().contains("already exists") => Ok(()),
            connected => connected.map_err(failed_to(format!("connect {} to {network}", registry.container))),
        }
    }

    fn guest_alias(&self) -> String {
        format!("guest-of-{}", self.home_id)
    }

    async fn networks_of(&self, id: &str) -> Result<HashMap<String, EndpointSettings>, Error> {
        match self.containers.inspection(id).await {
            Err(error) if is_not_found(&error) => Ok(HashMap::new()),
            found => {
                let settings = found.map_err(failed_to(format!("inspect the container {id}")))?.network_settings;
                Ok(settings.and_then(|settings| settings.networks).unwrap_or_default())
            }
        }
    }

    /// Removes the registries that the home made, with their contents, and takes those it was lent off its network.
    pub(crate) async fn remove(&self) -> Result<(), Error> {
        let docker = &self.containers.docker;
        let made_here = vec![format!("{REGISTRY_FORMAT}={FORMAT}"), format!("{CREATED_BY}={}", self.home_id)];
        for container in self.containers.labelled(made_here.clone()).await? {
            let _ = self.containers.remove(&container).await?;
        }
        for volume in self.containers.volumes(made_here).await? {
            match self.containers.remove_volume(&volume.name).await {
                // The home that a cluster has moved to serves it now.
                Err(error) if error.is_conflict() => {}
                removed => removed?,
            }
        }

        for container in self.containers.list("network", vec![self.network.clone()]).await? {
            let aliases = self.networks_of(&container.id).await?.remove(&self.network).and_then(|it| it.aliases);
            if aliases.is_some_and(|aliases| aliases.contains(&self.guest_alias())) {
                let request = NetworkDisconnectRequest { container: container.id, force: Some(true) };
                let left = docker.disconnect_network(&self.network, request).await;
                left.map_err(failed_to(format!("disconnect {} from {}", container.name, self.network)))?;
            }
        }
        Ok(())
    }
}

/// The port in the container, and the host's.
fn service_port(ports: &PortMap) -> Option<(u16, u16)> {
    let published: HashMap<u16, u16> = ports
        .iter()
        .filter_map(|(port, bindings)| {
            let on_host = bindings.iter().flatten().find_map(|binding| binding.host_port.as_ref()?.parse().ok());
            Some((port.strip_suffix("/tcp")?.parse().ok()?, on_host?))
        })
        .collect();
    let only = published.iter().next().filter(|_| published.len() == 1);
    published.get_key_value(&PORT).or(only).map(|(inside, outside)| (*inside, *outside))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lent_registry_serves_on_the_usual_port_or_on_its_only_one() {
        let to = |port: &str| json!([{"HostIp": "127.0.0.1", "HostPort": port}]);
        let cases = [
            (json!({"5000/tcp": to("5001"), "5001/tcp": to("9000")}), Some((5000, 5001))),
            (json!({"5000/tcp": null, "80/tcp": to("8080")}), Some((80, 8080))),
            (json!({"80/tcp": to("8080"), "81/tcp": to("8081")}), None),
            (json!({"5000/tcp": null}), None),
        ];
        for (ports, expected) in cases {
            assert_eq!(service_port(&serde_json::from_value(ports.clone()).unwrap()), expected, "{ports}");
        }
    }
}
