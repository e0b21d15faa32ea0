//! How the API server reaches the daemon's webhooks, and the ports that a home remembers.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};

use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use tokio::net::TcpSocket;

use super::{ManagementApi, Result, Settings};
use crate::docker::containers::Containers;
use crate::docker::engine::Engine;
use crate::docker::network::{Network, free_port};
use crate::docker::relay::Relay;

pub(crate) const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// The way from the API server to a daemon on this machine: through a relay on the API server's network.
#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) relay: Relay,
    /// What the API server dials.
    pub(crate) host: String,
    port: u16,
}

impl Route {
    /// The route that `init` chose. A daemon in the cluster has none.
    pub(crate) fn of(engine: &Engine, settings: &Settings) -> Option<Self> {
        settings.in_cluster.is_none().then(|| Self::on_port(engine, settings))?
    }

    /// The route that a daemon on this machine has or had.
    pub(crate) fn on_port(engine: &Engine, settings: &Settings) -> Option<Self> {
        let port = settings.webhook_port?;
        let network = match settings.api {
            ManagementApi::Embedded { .. } => Some(&settings.network),
            ManagementApi::External { .. } => settings.api_network.as_ref(),
        };
        let address = settings.webhook_address;
        let relay = Relay::inward(engine, &settings.id, network.unwrap_or(&settings.network), address, port);
        let host = match (network, address) {
            // Unlike the name, it also serves a tool on the engine's host that follows the URL in a CRD.
            (Some(_), Some(address)) => address.to_string(),
            (Some(_), None) => relay.host(),
            // An API server that is in no container finds the relay where the engine has published it.
            (None, _) => LOOPBACK.to_string(),
        };
        Some(Self { relay, host, port })
    }

    pub(crate) fn url(&self) -> String {
        format!("https://{}:{}", self.host, self.port)
    }

    pub(crate) fn webhook_server(&self) -> WebhookClientConfig {
        WebhookClientConfig { url: Some(self.url()), ..Default::default() }
    }

    pub(crate) async fn is_open(&self) -> Result<bool> {
        Ok(self.relay.find().await?.is_some_and(|relay| relay.is_active()))
    }

    /// Whether what the engine publishes on 127.0.0.1 is there on this machine too, as the port of an open route shows.
    pub(crate) fn ports_arrive(&self) -> bool {
        // Unlike a listener's, this socket is not let in beside one that is merely bound.
        TcpSocket::new_v4().is_ok_and(|socket| socket.bind(SocketAddr::new(LOOPBACK, self.port)).is_err())
    }
}

/// Whether this is one of the networks that every engine has.
pub(crate) fn is_built_in(network: &str) -> bool {
    ["bridge", "host", "none", "podman"].contains(&network)
}

/// The `remembered` port, unless something has it here or in the engine; or else a new one.
pub(crate) async fn usable_port(engine: &Engine, remembered: Option<u16>) -> Result<u16> {
    if let Some(port) = remembered.filter(|port| TcpListener::bind((LOOPBACK, *port)).is_ok())
        && !Containers::new(engine).all().await?.iter().flat_map(|it| &it.published).any(|(_, at)| at.port() == port)
    {
        return Ok(port);
    }
    Ok(free_port(engine).await?)
}

/// The address for the embedded API's relay, if the network can pin one. A stopped relay still holds its own.
pub(crate) async fn usable_address(
    engine: &Engine,
    settings: &Settings,
    network: &Network,
) -> Result<Option<Ipv4Addr>> {
    if let Some(route) = Route::on_port(engine, settings)
        && settings.webhook_address.is_some_and(|address| network.ipv4.range.contains(&IpAddr::V4(address)))
        && route.relay.find().await?.is_some()
    {
        return Ok(settings.webhook_address);
    }
    let is_embedded = matches!(settings.api, ManagementApi::Embedded { .. });
    Ok(network.free_address(engine).await?.and_then(|free| free.ipv4_address?.parse().ok()).filter(|_| is_embedded))
}
