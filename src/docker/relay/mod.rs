//! Connections between this machine and the engine's networks, carried by the engine's own API.
//!
//! That API is the one way that every engine offers, be it local, rootless, in a virtual machine or far away, and no
//! firewall stands in it. A relay is a container that only sleeps. Whoever needs a link runs `relay.pl` in it.

mod link;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::net::SocketAddr;
use std::time::Duration;

use bollard::models::{ContainerCreateBody, EndpointIpamConfig, EndpointSettings, HostConfig, NetworkingConfig};
use futures::Stream;
use tokio::io::DuplexStream;
use tokio::net::TcpStream;

pub(crate) use self::link::Link;
use super::config::on_loopback;
use super::containers::{Container, Containers};
use super::engine::Engine;
use super::image::{ImageError, Images, OnStep};
use super::{Error, label};
use crate::host::digest;

const FORMAT: &str = "1";
/// A command and the daemon may both be at it.
const TURNS: usize = 5;
const RECONNECT_AFTER: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub(crate) enum RelayError {
    #[error("cannot use the relay {name}: {cause}")]
    Link { name: String, cause: std::io::Error },
    #[error("the relay {0} does not stay up. See `docker logs {0}`")]
    Restless(String),
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error(transparent)]
    Docker(#[from] Error),
}

#[derive(Clone)]
pub(crate) struct Relay {
    engine: Engine,
    home_id: String,
    side: Side,
}

#[derive(Clone, serde::Serialize)]
enum Side {
    /// It takes connections on this network and port, which it also publishes.
    Inward { network: String, address: Option<Ipv4Addr>, port: u16 },
    /// It makes connections from the engine's own host.
    Outward,
}

impl Relay {
    /// The one by which containers on `network` reach this machine.
    pub(crate) fn inward(engine: &Engine, home_id: &str, network: &str, address: Option<Ipv4Addr>, port: u16) -> Self {
        let side = Side::Inward { network: network.into(), address, port };
        Self { engine: engine.clone(), home_id: home_id.into(), side }
    }

    /// The one by which this machine reaches the ports that the engine has published.
    pub(crate) fn outward(engine: &Engine, home_id: &str) -> Self {
        Self { engine: engine.clone(), home_id: home_id.into(), side: Side::Outward }
    }

    pub(crate) fn name(&self) -> String {
        let job = if matches!(self.side, Side::Outward) { "forwarder" } else { "relay" };
        format!("capdock-{}-{job}", self.home_id)
    }

    /// Its name on its network. kind's nodes and ours use no proxy for names with this ending.
    pub(crate) fn host(&self) -> String {
        format!("{}.svc", self.name())
    }

    fn containers(&self) -> Containers {
        Containers::new(&self.engine)
    }

    /// Its container, if there is one with these settings.
    pub(crate) async fn find(&self) -> Result<Option<Container>, Error> {
        let found = self.containers().named(&self.name()).await?;
        Ok(found.filter(|container| container.label(label::RELAY_SPEC_DIGEST) == Some(&digest(&self.side))))
    }

    /// Makes it run. Nothing else does: it has no restart policy, and so takes no node's address after a reboot.
    pub(crate) async fn start(&self, progress: OnStep<'_>) -> Result<Container, RelayError> {
        let containers = self.containers();
        for turn in 0..TURNS {
            let step = match self.find().await? {
                Some(found) if found.is_active() => return Ok(found),
                Some(found) if found.is_paused => containers.unpause(&found).await,
                Some(found) => match containers.start(&found).await {
                    // It keeps nothing, and a new one gets over a network that was made anew.
                    Err(_) if turn == 0 => containers.remove_and_wait(&[found]).await,
                    started => started,
                },
                None => self.replace(Images::new(self.engine.clone()).relay(progress).await?).await,
            };
            match step {
                Err(error) if matches!(error.refusal(), Some(404 | 409)) => {}
                step => step?,
            }
        }
        Err(RelayError::Restless(self.name()))
    }

    async fn replace(&self, image: String) -> Result<(), Error> {
        let (containers, name) = (self.containers(), self.name());
        let wanted = digest(&self.side);
        let outdated = containers.named(&name).await?.filter(|it| it.label(label::RELAY_SPEC_DIGEST) != Some(&wanted));
        containers.remove_and_wait(outdated.as_slice()).await?;
        containers.start(&containers.create(&name, self.config(image)).await?).await
    }

    fn config(&self, image: String) -> ContainerCreateBody {
        let labels = [
            (label::RELAY_FORMAT, FORMAT),
            (label::CREATED_BY, &self.home_id),
            (label::RELAY_SPEC_DIGEST, &digest(&self.side)),
        ];
        let mut config = ContainerCreateBody {
            image: Some(image),
            labels: Some(label::set(labels)),
            entrypoint: Some(["sleep", "infinity"].map(String::from).into()),
            user: Some("65534:65534".into()),
            stop_signal: Some("SIGKILL".into()),
            ..Default::default()
        };
        let mut host = HostConfig { cap_drop: Some(vec!["ALL".into()]), init: Some(false), ..Default::default() };
        match &self.side {
            Side::Inward { network, address, port } => {
                let pin = |address: Ipv4Addr| EndpointIpamConfig {
                    ipv4_address: Some(address.to_string()),
                    ..Default::default()
                };
                let endpoint = EndpointSettings {
                    ipam_config: address.map(pin),
                    aliases: Some(vec![self.host()]),
                    ..Default::default()
                };
                config.networking_config =
                    Some(NetworkingConfig { endpoints_config: Some([(network.clone(), endpoint)].into()) });
                config.exposed_ports = Some(vec![format!("{port}/tcp")]);
                (host.network_mode, host.port_bindings) = (Some(network.clone()), Some(on_loopback(&[(*port, *port)])));
            }
            Side::Outward => {
                host.network_mode = Some("host".into());
                host.userns_mode = self.engine.facts().userns_remap.then(|| "host".into());
            }
        }
        ContainerCreateBody { host_config: Some(host), ..config }
    }

    pub(crate) async fn link(&self) -> Result<Link, RelayError> {
        let container = self.start(&|step| tracing::info!("{step}")).await?;
        let argv = link::command(if let Side::Inward { port, .. } = self.side { Some(port) } else { None });
        let (containers, argv) = (self.containers(), Vec::from_iter(argv.iter().map(String::as_str)));
        let (output, input) = containers.exec(&container, "run the relay", &argv).attach().await?;
        Link::over(output, input).await.map_err(|cause| RelayError::Link { name: container.name, cause })
    }

    /// Runs the `link`, and a new one whenever that breaks. It outlasts a restart of the engine.
    pub(crate) async fn carry(
        &self,
        mut link: Link,
        mut outgoing: impl Stream<Item = (SocketAddr, TcpStream)> + Unpin,
        mut on_incoming: impl FnMut(DuplexStream),
    ) -> Infallible {
        loop {
            let broken = link.run(&mut outgoing, &mut on_incoming).await;
            link = self.link_again(broken).await;
        }
    }

    async fn link_again(&self, cause: std::io::Error) -> Link {
        let mut trouble = RelayError::Link { name: self.name(), cause }.to_string();
        tracing::warn!("{trouble}");
        loop {
            tokio::time::sleep(RECONNECT_AFTER).await;
            match self.link().await.map_err(|error| error.to_string()) {
                Ok(link) => return link,
                Err(error) if error == trouble => {}
                Err(error) => {
                    tracing::warn!("{error}");
                    trouble = error;
                }
            }
        }
    }

    pub(crate) async fn remove(&self) -> Result<(), Error> {
        self.containers().remove_and_wait(&[Container::called(&self.name())]).await
    }
}
