//! How the API server reaches the daemon's webhooks, and the ports that a home remembers.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};

use ipnet::IpNet;
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;

use super::{Error, Home, Result, Settings};
use crate::docker::engine::Engine;
use crate::docker::network::{Network, free_port};

const PORT_ATTEMPTS: usize = 20;

/// Docker Desktop forwards this name to the loopback interface of the user's machine.
const DESKTOP_HOST: &str = "host.docker.internal";

pub(crate) const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// The way from a container on the home's network to the daemon. It never involves a public interface.
pub(crate) struct Route {
    /// Where the daemon listens.
    pub(crate) listen: SocketAddr,
    /// What the API server dials.
    pub(crate) host: String,
    /// Where the API server's calls come from.
    pub(crate) subnet: IpNet,
}

impl Route {
    pub(crate) fn new(engine: &Engine, network: &Network, port: u16) -> Self {
        let address = listen_address(engine, network);
        let host = if engine.facts().desktop { DESKTOP_HOST.to_owned() } else { address.to_string() };
        Self { listen: SocketAddr::new(address, port), host, subnet: network.ipv4.range }
    }

    /// The route that `init` chose.
    pub(crate) async fn of(home: &Home, engine: &Engine, settings: &Settings) -> Result<Self> {
        let port = settings.webhook_port.ok_or_else(|| home.not_initialised())?;
        let network = Network::find(engine, &settings.network).await?;
        Ok(Self::new(engine, &network.ok_or_else(|| Error::NoNetwork(settings.network.clone()))?, port))
    }

    pub(crate) fn url(&self) -> String {
        format!("https://{}:{}", self.host, self.listen.port())
    }

    pub(crate) fn webhook_server(&self) -> WebhookClientConfig {
        WebhookClientConfig { url: Some(self.url()), ..Default::default() }
    }

    pub(crate) async fn listen(&self) -> Result<tokio::net::TcpListener> {
        tokio::net::TcpListener::bind(self.listen).await.map_err(|error| cannot_listen(self.listen, error))
    }
}

pub(crate) fn listen_address(engine: &Engine, network: &Network) -> IpAddr {
    if engine.facts().desktop { LOOPBACK } else { network.ipv4.gateway }
}

/// Whether this is one of the networks that every engine has.
pub(crate) fn is_built_in(network: &str) -> bool {
    ["bridge", "host", "none"].contains(&network)
}

/// The `remembered` port, unless something listens there at `address`; or else a new one.
pub(crate) async fn usable_port(engine: &Engine, address: IpAddr, remembered: Option<u16>) -> Result<u16> {
    let mut port = match remembered {
        Some(port) => port,
        None => free_port(engine).await?,
    };
    for _ in 0..PORT_ATTEMPTS {
        match require_free(SocketAddr::new(address, port)) {
            Err(Error::PortTaken(_)) => port = free_port(engine).await?,
            outcome => return outcome.map(|()| port),
        }
    }
    Err(Error::PortTaken(SocketAddr::new(address, port)))
}

fn require_free(address: SocketAddr) -> Result<()> {
    TcpListener::bind(address).map(drop).map_err(|error| cannot_listen(address, error))
}

fn cannot_listen(address: SocketAddr, source: io::Error) -> Error {
    match source.kind() {
        io::ErrorKind::AddrInUse => Error::PortTaken(address),
        _ => Error::Listen { address, source },
    }
}
