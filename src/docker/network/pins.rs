//! Picking addresses and host ports that a container keeps for life.
//!
//! The engine forgets what a stopped container held, so its settings are consulted instead. Between the pick and the
//! creation of a container nothing records the pick; a [`Cursor`] keeps this process from offering it again.

use std::{
    collections::HashSet,
    net::{IpAddr, Ipv4Addr, TcpListener, UdpSocket},
    ops::Range,
    os::fd::OwnedFd,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use bollard::models::{ContainerSummary, ContainerSummaryStateEnum as State, EndpointIpamConfig};

use super::{Network, NetworkError, failed_to, subnets};
use crate::docker::containers::Containers;
use crate::docker::engine::{Engine, is_not_found};
use crate::docker::label;
use crate::docker::snapshot::Reserved;

/// Below the ports that the kernel and the engine give out by themselves, and below those of in-memory clusters.
const PORTS: Range<u32> = 11_000..20_000;
/// Between the pick and the start of a container, an image may have to be pulled or built.
const EARMARK_LIFE: Duration = Duration::from_secs(600);

static NEXT_ADDRESS: LazyLock<Cursor> = LazyLock::new(Cursor::anywhere);
static NEXT_PORT: LazyLock<Cursor> = LazyLock::new(Cursor::anywhere);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    Tcp,
    Udp,
}

impl Network {
    /// Addresses that no container, running, stopped or saved, has on this network. `None` if it allows no pinning.
    pub(crate) async fn free_address(&self, engine: &Engine) -> Result<Option<EndpointIpamConfig>, NetworkError> {
        if !self.ours {
            return Ok(None);
        }
        let mut taken = addresses_on(&self.name, &containers(engine).await?);
        taken.extend(reserved(engine).await?.addresses.iter().map(ToString::to_string));
        let ipv4_at = |position| subnets::address_at(self.ipv4.range, position).to_string();
        let position = NEXT_ADDRESS
            .lap(subnets::PINNED)
            .find(|position| !taken.contains(&ipv4_at(*position)))
            .ok_or_else(|| NetworkError::NoFreeAddress(self.name.clone()))?;
        Ok(Some(EndpointIpamConfig {
            ipv4_address: Some(ipv4_at(position)),
            ipv6_address: self.ipv6.map(|subnet| subnets::address_at(subnet.range, position).to_string()),
            link_local_ips: None,
        }))
    }

    /// Whether a container could have this address here.
    pub(crate) fn could_give(&self, address: IpAddr) -> bool {
        self.ipv6.iter().chain([&self.ipv4]).any(|subnet| {
            let is_special = [subnet.gateway, subnet.range.network(), subnet.range.broadcast()].contains(&address);
            subnet.range.contains(&address) && !is_special
        })
    }

    /// The `free` addresses, with the last of each family among the `wanted` in their place, where that could be given.
    pub(crate) fn preferring(
        &self,
        mut free: EndpointIpamConfig,
        wanted: impl IntoIterator<Item = IpAddr>,
    ) -> EndpointIpamConfig {
        for address in wanted.into_iter().filter(|address| self.could_give(*address)) {
            let place = if address.is_ipv4() { &mut free.ipv4_address } else { &mut free.ipv6_address };
            *place = Some(address.to_string());
        }
        free
    }
}

/// A TCP port on 127.0.0.1 that nothing listens on and no stopped container or snapshot will want back.
pub(crate) async fn free_port(engine: &Engine) -> Result<u16, NetworkError> {
    free_port_for(engine, Protocol::Tcp).await
}

pub(crate) async fn free_port_for(engine: &Engine, protocol: Protocol) -> Result<u16, NetworkError> {
    let mut promised = ports_of_containers(engine).await?;
    promised.extend(reserved(engine).await?.ports);
    NEXT_PORT
        .lap(PORTS)
        .filter_map(|port| u16::try_from(port).ok())
        .find(|port| !promised.contains(port) && earmark(*port, protocol))
        .ok_or(NetworkError::NoFreePort)
}

async fn reserved(engine: &Engine) -> Result<Reserved, NetworkError> {
    Reserved::read(engine).await.map_err(failed_to("list volumes"))
}

/// Whether nothing listens on the port and no other process has just picked it. Holding the other protocol's port of
/// the same number tells the others, is in nobody's way, and ends with this process.
fn earmark(port: u16, protocol: Protocol) -> bool {
    let address = (Ipv4Addr::LOCALHOST, port);
    let Ok(udp) = UdpSocket::bind(address) else { return false };
    let Ok(tcp) = TcpListener::bind(address) else { return false };
    let marker: OwnedFd = if protocol == Protocol::Tcp { udp.into() } else { tcp.into() };
    tokio::spawn(async move {
        tokio::time::sleep(EARMARK_LIFE).await;
        drop(marker);
    });
    true
}

async fn containers(engine: &Engine) -> Result<Vec<ContainerSummary>, NetworkError> {
    Containers::new(engine).summaries(None).await.map_err(failed_to("list containers"))
}

fn addresses_on(network: &str, containers: &[ContainerSummary]) -> HashSet<String> {
    let lists = containers.iter().filter_map(|container| container.labels.as_ref()).flat_map(|labels| {
        [label::FENCED_ADDRESSES, label::RESERVED_ADDRESSES].into_iter().filter_map(|key| labels.get(key))
    });
    containers
        .iter()
        .filter_map(|container| container.network_settings.as_ref()?.networks.as_ref()?.get(network))
        .flat_map(|endpoint| {
            let pinned = endpoint.ipam_config.as_ref().and_then(|pinned| pinned.ipv4_address.clone());
            [pinned, endpoint.ip_address.clone()]
        })
        .flatten()
        .chain(lists.flat_map(|list| list.split(',')).map(str::to_owned))
        .collect()
}

async fn ports_of_containers(engine: &Engine) -> Result<HashSet<u16>, NetworkError> {
    let (running, stopped): (Vec<_>, Vec<_>) =
        containers(engine).await?.into_iter().partition(|it| matches!(it.state, Some(State::RUNNING | State::PAUSED)));
    // If the engine is elsewhere, these may well be free here.
    let mut ports: HashSet<_> =
        running.into_iter().flat_map(|it| it.ports).flatten().filter_map(|it| it.public_port).collect();
    for id in stopped.into_iter().filter_map(|container| container.id) {
        let container = match Containers::new(engine).inspection(&id).await {
            Err(error) if is_not_found(&error) => continue,
            result => result.map_err(failed_to(format!("inspect the container {id}")))?,
        };
        let bindings = container.host_config.and_then(|config| config.port_bindings).unwrap_or_default();
        ports.extend(bindings.into_values().flatten().flatten().filter_map(|to| to.host_port?.parse::<u16>().ok()));
    }
    Ok(ports)
}

/// Goes round a range, carrying on where its last user stopped. It starts at random, to miss other processes.
struct Cursor(AtomicU32);

impl Cursor {
    fn anywhere() -> Self {
        Self(AtomicU32::new(rand::random::<u16>().into()))
    }

    fn lap(&self, range: Range<u32>) -> impl Iterator<Item = u32> {
        let (first, length) = (range.start, range.end - range.start);
        range.map(move |_| first + self.0.fetch_add(1, Ordering::Relaxed) % length)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stopped_container_still_holds_its_address() {
        let on = |network: &str, endpoint| json!({"NetworkSettings": {"Networks": {network: endpoint}}});
        let containers: Vec<ContainerSummary> = serde_json::from_value(json!([
            on("home", json!({"IPAMConfig": {"IPv4Address": "172.29.0.2"}})),
            on("home", json!({"IPAddress": "172.29.2.1"})),
            on("other", json!({"IPAddress": "172.29.4.2"})),
        ]))
        .unwrap();
        assert_eq!(addresses_on("home", &containers), HashSet::from(["172.29.0.2".into(), "172.29.2.1".into()]));
    }

    #[tokio::test]
    async fn a_port_is_earmarked_once_and_can_still_be_listened_on() {
        let [tcp, udp] = [Protocol::Tcp, Protocol::Udp]
            .map(|protocol| (11_000..20_000).find(|port| earmark(*port, protocol)).unwrap());
        for protocol in [Protocol::Tcp, Protocol::Udp] {
            assert!(!earmark(tcp, protocol) && !earmark(udp, protocol));
        }
        TcpListener::bind((Ipv4Addr::LOCALHOST, tcp)).unwrap();
        UdpSocket::bind((Ipv4Addr::LOCALHOST, udp)).unwrap();
    }

    #[test]
    fn a_pick_is_not_offered_again_until_all_others_were() {
        let cursor = Cursor::anywhere();
        let mut picks: Vec<_> = (0..5).filter_map(|_| cursor.lap(10..15).next()).collect();
        picks.sort_unstable();
        assert_eq!(picks, [10, 11, 12, 13, 14]);
    }
}
