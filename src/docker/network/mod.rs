//! The network that a home's containers share, and the addresses and ports that they keep over a restart.

mod pins;
mod subnets;

use std::{collections::HashMap, net::IpAddr};

use bollard::{
    errors::Error as DockerError,
    models::{self, Ipam, IpamConfig, NetworkCreateRequest},
};
use ipnet::IpNet;

pub(crate) use self::pins::{Protocol, free_port, free_port_for};
pub(crate) use self::subnets::host_routes;
use super::engine::{Engine, explain, is_conflict, is_not_found};
use crate::docker::label;

const FORMAT: &str = "1";
const MTU_OPTION: &str = "com.docker.network.driver.mtu";

#[derive(Debug, thiserror::Error)]
pub(crate) enum NetworkError {
    #[error("Docker could not {action}: {}", explain(cause))]
    Docker { action: String, cause: DockerError },
    #[error(
        "no subnet for the network {0} is clear of this host's routes and Docker's other networks. Create a network \
         yourself, and name it in `capdock init --network`"
    )]
    NoFreeSubnet(String),
    #[error("the network {0} has no IPv4 subnet. Name a bridge network in `capdock init --network`")]
    NoIpv4(String),
    #[error("the network {0} has no free address left. Delete a cluster, or remove stopped containers")]
    NoFreeAddress(String),
    #[error("no free port is left on 127.0.0.1")]
    NoFreePort,
}

fn failed_to(action: impl Into<String>) -> impl FnOnce(DockerError) -> NetworkError {
    |cause| NetworkError::Docker { action: action.into(), cause }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Network {
    pub(crate) name: String,
    pub(crate) ipv4: Subnet,
    pub(crate) ipv6: Option<Subnet>,
    /// Whether capdock made it. Only then are some addresses kept from the engine, to be pinned.
    ours: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Subnet {
    pub(crate) range: IpNet,
    pub(crate) gateway: IpAddr,
}

impl Network {
    /// The network of this name, whoever made it; or else a new one. Safe to call from many processes at once.
    pub(crate) async fn ensure(engine: &Engine, name: &str) -> Result<Self, NetworkError> {
        let mut refused = Vec::new();
        let mut with_ipv6 = true;
        loop {
            let networks = list(engine).await?;
            if let Some(network) = oldest_named(&networks, name) {
                return Self::read(name, network);
            }
            let taken = [taken(&networks), refused.clone()].concat();
            let layout = subnets::choose(&taken).ok_or_else(|| NetworkError::NoFreeSubnet(name.into()))?;
            match engine.docker().create_network(request(name, &layout, with_ipv6, &networks)).await {
                Ok(created) => withdraw_duplicate(engine, name, &created.id).await?,
                Err(error) if is_conflict(&error) || error.to_string().contains("overlap") => {
                    refused.push(layout.ipv4);
                }
                // Hosts without IPv6 refuse in many different words.
                Err(_) if with_ipv6 => with_ipv6 = false,
                Err(error) => return Err(failed_to(format!("create the network {name}"))(error)),
            }
        }
    }

    pub(crate) async fn find(engine: &Engine, name: &str) -> Result<Option<Self>, NetworkError> {
        oldest_named(&list(engine).await?, name).map(|network| Self::read(name, network)).transpose()
    }

    /// Whether a new network would find a subnet.
    pub(crate) async fn has_room(engine: &Engine) -> Result<bool, NetworkError> {
        Ok(subnets::choose(&taken(&list(engine).await?)).is_some())
    }

    /// Removes the network of this name if capdock made it.
    pub(crate) async fn remove(engine: &Engine, name: &str) -> Result<(), NetworkError> {
        for network in named(&list(engine).await?, name).filter(|network| is_ours(network)) {
            remove_by_id(engine, name, network.id.as_deref().unwrap_or(name)).await?;
        }
        Ok(())
    }

    fn read(name: &str, network: &models::Network) -> Result<Self, NetworkError> {
        let subnet = |ipv4: bool| subnets_of(network).find(|subnet| subnet.gateway.is_ipv4() == ipv4);
        Ok(Self {
            name: name.into(),
            ipv4: subnet(true).ok_or_else(|| NetworkError::NoIpv4(name.into()))?,
            ipv6: subnet(false),
            ours: is_ours(network),
        })
    }
}

async fn list(engine: &Engine) -> Result<Vec<models::Network>, NetworkError> {
    engine.docker().list_networks(None).await.map_err(failed_to("list networks"))
}

fn taken(networks: &[models::Network]) -> Vec<IpNet> {
    networks.iter().flat_map(subnets_of).map(|subnet| subnet.range).chain(host_routes()).collect()
}

fn named<'a>(networks: &'a [models::Network], name: &str) -> impl Iterator<Item = &'a models::Network> {
    networks.iter().filter(move |network| network.name.as_deref() == Some(name))
}

fn oldest_named<'a>(networks: &'a [models::Network], name: &str) -> Option<&'a models::Network> {
    let created = |network: &models::Network| network.created.as_ref()?.parse::<jiff::Timestamp>().ok();
    named(networks, name).min_by_key(|network| (created(network), &network.id))
}

fn is_ours(network: &models::Network) -> bool {
    network.labels.as_ref().is_some_and(|labels| labels.contains_key(label::NETWORK_FORMAT))
}

fn subnets_of(network: &models::Network) -> impl Iterator<Item = Subnet> {
    network.ipam.iter().flat_map(|ipam| ipam.config.iter().flatten()).filter_map(|config| {
        let range: IpNet = config.subnet.as_ref()?.parse().ok()?;
        // Some engines leave out a gateway that they chose themselves: the subnet's first address.
        let stated = config.gateway.as_ref().and_then(|gateway| gateway.parse().ok());
        Some(Subnet { range, gateway: stated.unwrap_or_else(|| subnets::address_at(range, 1)) })
    })
}

fn request(name: &str, layout: &subnets::Layout, with_ipv6: bool, others: &[models::Network]) -> NetworkCreateRequest {
    let ranges = [layout.ipv4].into_iter().chain(with_ipv6.then_some(layout.ipv6));
    let pools = ranges.map(|range| IpamConfig {
        subnet: Some(range.to_string()),
        gateway: Some(subnets::address_at(range, 1).to_string()),
        ip_range: subnets::dynamic_part(range).map(|part| part.to_string()),
        ..IpamConfig::default()
    });
    // The engine's --mtu reaches only its default bridge.
    let mtu = oldest_named(others, "bridge").and_then(|bridge| bridge.options.as_ref()?.get(MTU_OPTION));
    NetworkCreateRequest {
        name: name.into(),
        driver: Some("bridge".into()),
        enable_ipv6: Some(with_ipv6),
        ipam: Some(Ipam { config: Some(pools.collect()), ..Ipam::default() }),
        options: mtu.map(|mtu| HashMap::from([(MTU_OPTION.into(), mtu.clone())])),
        labels: Some(HashMap::from([(label::NETWORK_FORMAT.into(), FORMAT.into())])),
        ..NetworkCreateRequest::default()
    }
}

/// Engines before version 25 let two networks share a name. The younger one's maker takes it back.
async fn withdraw_duplicate(engine: &Engine, name: &str, id: &str) -> Result<(), NetworkError> {
    match oldest_named(&list(engine).await?, name) {
        Some(oldest) if oldest.id.as_deref() != Some(id) => remove_by_id(engine, name, id).await,
        _ => Ok(()),
    }
}

async fn remove_by_id(engine: &Engine, name: &str, id: &str) -> Result<(), NetworkError> {
    match engine.docker().remove_network(id).await {
        Err(error) if !is_not_found(&error) => Err(failed_to(format!("remove the network {name}"))(error)),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_network_made_by_kind_is_read_but_not_ours() {
        let pools =
            json!([{"Subnet": "fc00:f853:ccd:e793::/64"}, {"Subnet": "172.18.0.0/16", "Gateway": "172.18.0.9"}]);
        let listed = serde_json::from_value(json!({"IPAM": {"Config": pools}})).unwrap();
        let network = Network::read("kind", &listed).unwrap();
        assert_eq!(network.ipv4.gateway.to_string(), "172.18.0.9");
        assert_eq!(network.ipv6.unwrap().gateway.to_string(), "fc00:f853:ccd:e793::1");
        assert!(!network.ours);
    }

    #[test]
    fn a_new_network_has_the_default_bridges_mtu_and_keeps_half_its_addresses_from_the_engine() {
        let bridge = serde_json::from_value(json!({"Name": "bridge", "Options": {MTU_OPTION: "1400"}})).unwrap();
        let request = request("home", &subnets::choose(&[]).unwrap(), false, &[bridge]);
        assert_eq!(request.options.unwrap()[MTU_OPTION], "1400");
        assert_eq!(
            json!(request.ipam.unwrap().config),
            json!([{"Subnet": "172.29.0.0/22", "Gateway": "172.29.0.1", "IPRange": "172.29.2.0/23"}])
        );
    }

    #[test]
    fn of_two_networks_with_one_name_everyone_takes_the_older() {
        let networks: Vec<models::Network> = serde_json::from_value(json!([
            {"Name": "home", "Id": "a", "Created": "2026-01-01T00:00:00.25Z"},
            {"Name": "home", "Id": "b", "Created": "2026-01-01T00:00:00.2Z"},
            {"Name": "home-2", "Id": "c", "Created": "2025-01-01T00:00:00Z"},
        ]))
        .unwrap();
        assert_eq!(oldest_named(&networks, "home").unwrap().id.as_deref(), Some("b"));
    }
}
