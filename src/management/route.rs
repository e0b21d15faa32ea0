//! How the API server reaches the daemon's webhooks, and the ports that a home remembers.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;

use ipnet::IpNet;

use super::{Error, Home, Result, Settings};
use crate::backend::docker::engine::Engine;
use crate::backend::docker::network::Network;

/// Below the ports that any system hands to outgoing connections, one of which could take ours while we are down.
const PORTS: Range<u16> = 20_000..30_000;
const PORT_ATTEMPTS: usize = 100;

/// Docker Desktop forwards this name to the loopback interface of the user's machine.
const DESKTOP_HOST: &str = "host.docker.internal";

pub(super) const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// The way from a container on the home's network to the daemon. It never involves a public interface.
pub(super) struct Route {
    /// Where the daemon listens.
    pub(super) listen: SocketAddr,
    /// What the API server dials.
    pub(super) host: String,
    /// Where the API server's calls come from.
    pub(super) subnet: IpNet,
}

impl Route {
    pub(super) fn new(engine: &Engine, network: &Network, port: u16) -> Self {
        let address = listen_address(engine, network);
        let host = if engine.facts().desktop { DESKTOP_HOST.to_owned() } else { address.to_string() };
        Self { listen: SocketAddr::new(address, port), host, subnet: network.ipv4.range }
    }

    /// The route that `init` chose.
    pub(super) async fn of(home: &Home, engine: &Engine, settings: &Settings) -> Result<Self> {
        let port = settings.webhook_port.ok_or_else(|| home.not_initialised())?;
        Ok(Self::new(engine, &Network::ensure(engine, &settings.network).await?, port))
    }

    pub(super) fn url(&self) -> String {
        format!("https://{}:{}", self.host, self.listen.port())
    }

    pub(super) async fn listen(&self) -> Result<tokio::net::TcpListener> {
        tokio::net::TcpListener::bind(self.listen).await.map_err(|error| cannot_listen(self.listen, error))
    }
}

pub(super) fn listen_address(engine: &Engine, network: &Network) -> IpAddr {
    if engine.facts().desktop { LOOPBACK } else { network.ipv4.gateway }
}

/// Whether this is one of the networks that every engine has.
pub(super) fn is_built_in(network: &str) -> bool {
    ["bridge", "host", "none"].contains(&network)
}

/// A port on which nothing listens at `address`: the `remembered` one if possible.
pub(super) fn free_port(address: IpAddr, remembered: Option<u16>) -> Result<u16> {
    let random = || rand::random_range(PORTS);
    let mut port = remembered.unwrap_or_else(random);
    for _ in 0..PORT_ATTEMPTS {
        match require_free(SocketAddr::new(address, port)) {
            Err(Error::PortTaken(_)) => port = random(),
            outcome => return outcome.map(|()| port),
        }
    }
    Err(Error::PortTaken(SocketAddr::new(address, port)))
}

pub(super) fn require_free(address: SocketAddr) -> Result<()> {
    TcpListener::bind(address).map(drop).map_err(|error| cannot_listen(address, error))
}

fn cannot_listen(address: SocketAddr, source: io::Error) -> Error {
    match source.kind() {
        io::ErrorKind::AddrInUse => Error::PortTaken(address),
        _ => Error::Listen { address, source },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remembered_port_that_another_program_took_is_replaced() {
        let other_program = TcpListener::bind((LOOPBACK, 0)).unwrap();
        let taken = other_program.local_addr().unwrap().port();

        let port = free_port(LOOPBACK, Some(taken)).unwrap();

        assert!(port != taken && PORTS.contains(&port));
    }
}
