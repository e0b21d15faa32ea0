//! The configuration that every container on a home's network starts from.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use bollard::models::{
    ContainerCreateBody, EndpointIpamConfig, EndpointSettings, HostConfig, NetworkingConfig, PortBinding, PortMap,
};

use super::network::Network;
use super::{IpFamily, power};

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
    ports.iter().map(|&(inside, outside)| (format!("{inside}/tcp"), loopback_binding(outside))).collect()
}

pub(crate) fn loopback_binding(port: u16) -> Option<Vec<PortBinding>> {
    Some(vec![PortBinding { host_ip: Some(Ipv4Addr::LOCALHOST.to_string()), host_port: Some(port.to_string()) }])
}

/// The sysctls of a container that passes on the packets of others.
pub(crate) fn forwarding(family: IpFamily) -> HashMap<String, String> {
    let ipv6 = [("net.ipv6.conf.all.disable_ipv6", "0"), ("net.ipv6.conf.all.forwarding", "1")];
    let sysctls = [("net.ipv4.ip_forward", "1")].into_iter().chain(ipv6.into_iter().filter(|_| family != IpFamily::V4));
    sysctls.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}
