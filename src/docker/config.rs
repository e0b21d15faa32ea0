//! The configuration that every container on a home's network starts from.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use bollard::models::{
    ContainerCreateBody, EndpointIpamConfig, EndpointSettings, HostConfig, NetworkingConfig, PortBinding, PortMap,
};

use super::network::Network;
use super::power;

/// `ports` maps a port inside to one on the host.
pub(crate) fn base_config(
    name: &str,
    image: &str,
    labels: HashMap<String, String>,
    (network, pinned): (&Network, Option<EndpointIpamConfig>),
    ports: &[(u16, u16)],
    host: HostConfig,
) -> ContainerCreateBody {
    let endpoint = EndpointSettings { ipam_config: pinned, ..Default::default() };
    let bindings = on_loopback(ports);
    ContainerCreateBody {
        hostname: Some(name.to_owned()),
        image: Some(image.to_owned()),
        labels: Some(labels),
        exposed_ports: Some(bindings.keys().cloned().collect()),
        networking_config: Some(NetworkingConfig { endpoints_config: Some([(network.name.clone(), endpoint)].into()) }),
        host_config: Some(HostConfig {
            network_mode: Some(network.name.clone()),
            port_bindings: Some(bindings),
            restart_policy: Some(power::while_booting()),
            init: Some(false),
            ..host
        }),
        ..Default::default()
    }
}

pub(super) fn on_loopback(ports: &[(u16, u16)]) -> PortMap {
    let binding =
        |port: &u16| PortBinding { host_ip: Some(Ipv4Addr::LOCALHOST.to_string()), host_port: Some(port.to_string()) };
    ports.iter().map(|(inside, outside)| (format!("{inside}/tcp"), Some(vec![binding(outside)]))).collect()
}
