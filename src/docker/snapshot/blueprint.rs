//! The options that make a container again, at its address and with its ports.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use bollard::models::{
    ContainerConfig, ContainerCreateBody, ContainerInspectResponse, EndpointIpamConfig, EndpointSettings, HostConfig,
    Mount, MountType, MountVolumeOptions, NetworkingConfig,
};
use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::docker::storage;

/// Where a node has its volume.
pub(super) const DISK: &str = "/var";

/// In the terms of the engine's API.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Blueprint {
    pub(super) name: String,
    pub(super) config: ContainerConfig,
    pub(super) host_config: HostConfig,
    pub(super) network: String,
    pinned: EndpointIpamConfig,
}

impl Blueprint {
    pub(super) fn of(name: &str, inspected: ContainerInspectResponse) -> Result<Self> {
        let container = name.to_owned();
        if let Some((path, _)) = volumes(&inspected).find(|(path, _)| ![DISK, storage::PATH].contains(path)) {
            return Err(Error::OtherVolume { container, path: path.to_owned() });
        }
        let mut host_config = inspected.host_config.unwrap_or_default();
        // What an earlier restore has added.
        if let Some(mounts) = &mut host_config.mounts {
            mounts.retain(|mount| mount.target.as_deref() != Some(DISK));
        }
        let network = host_config.network_mode.clone().unwrap_or_default();
        let endpoint = inspected.network_settings.and_then(|settings| settings.networks?.remove(&network));
        let is_pinned = |ipam: &EndpointIpamConfig| ipam.ipv4_address.as_ref().is_some_and(|it| !it.is_empty());
        match endpoint.and_then(|endpoint| endpoint.ipam_config).filter(is_pinned) {
            Some(pinned) => {
                Ok(Self { name: container, config: inspected.config.unwrap_or_default(), host_config, network, pinned })
            }
            None => Err(Error::NotPinned { container, network }),
        }
    }

    pub(super) fn labels(&self) -> HashMap<String, String> {
        self.config.labels.clone().unwrap_or_default()
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        addresses_in(&self.pinned)
    }

    pub(super) fn moved_to(&self, network: &str, pinned: EndpointIpamConfig) -> Self {
        let host_config = HostConfig { network_mode: Some(network.to_owned()), ..self.host_config.clone() };
        Self { host_config, network: network.to_owned(), pinned, ..self.clone() }
    }

    /// Where the host listens for it.
    pub(super) fn published(&self) -> impl Iterator<Item = SocketAddr> {
        let bindings = self.host_config.port_bindings.iter().flat_map(HashMap::values).flatten().flatten();
        bindings.filter_map(|binding| {
            let address = binding.host_ip.as_ref().and_then(|address| address.parse().ok());
            let port = binding.host_port.as_ref()?.parse().ok()?;
            Some(SocketAddr::new(address.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), port))
        })
    }

    /// With an empty disk, if any. That has no name, so it goes when the container does.
    pub(super) fn request(&self, image: String, with_disk: bool) -> ContainerCreateBody {
        let Self { config, mut host_config, network, pinned, .. } = self.clone();
        if with_disk {
            host_config.mounts.get_or_insert_default().push(volume_mount(None, DISK));
        }
        let endpoint = EndpointSettings { ipam_config: Some(pinned), ..Default::default() };
        // The rest of `config` is in the image.
        ContainerCreateBody {
            image: Some(image),
            hostname: config.hostname,
            labels: config.labels,
            tty: config.tty,
            stop_signal: config.stop_signal,
            stop_timeout: config.stop_timeout,
            exposed_ports: config.exposed_ports,
            host_config: Some(host_config),
            networking_config: Some(NetworkingConfig { endpoints_config: Some([(network, endpoint)].into()) }),
            ..Default::default()
        }
    }
}

pub(super) fn addresses_in(pinned: &EndpointIpamConfig) -> impl Iterator<Item = IpAddr> {
    [&pinned.ipv4_address, &pinned.ipv6_address].into_iter().filter_map(|it| it.as_ref()?.parse().ok())
}

/// The name of a node's volume.
pub(super) fn disk_of(inspected: &ContainerInspectResponse) -> Option<String> {
    volumes(inspected).find(|(path, _)| *path == DISK).map(|(_, name)| name.to_owned())
}

/// The path and the name of each.
fn volumes(inspected: &ContainerInspectResponse) -> impl Iterator<Item = (&str, &str)> {
    let volumes = inspected.mounts.iter().flatten().filter(|mount| mount.typ.as_deref() == Some("volume"));
    volumes.filter_map(|mount| Some((mount.destination.as_deref()?, mount.name.as_deref()?)))
}

/// Docker does not fill it with the image's files first.
pub(super) fn volume_mount(name: Option<&str>, path: &str) -> Mount {
    Mount {
        typ: Some(MountType::VOLUME),
        source: name.map(str::to_owned),
        target: Some(path.to_owned()),
        volume_options: Some(MountVolumeOptions { no_copy: Some(true), ..Default::default() }),
        ..Default::default()
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// A node that a restore has made.
    fn inspected() -> Value {
        json!({
            "Config": {"Hostname": "demo-a", "Tty": true, "Labels": {"capdock.machine": "a"}},
            "HostConfig": {
                "NetworkMode": "home",
                "MaskedPaths": [],
                "Mounts": [{"Type": "bind", "Source": "/out", "Target": "/var/in"}, {"Type": "volume", "Target": "/var"}],
                "PortBindings": {"6443/tcp": [{"HostIp": "127.0.0.1", "HostPort": "11001"}]},
            },
            "Mounts": [{"Type": "bind", "Destination": "/var/in"}, {"Type": "volume", "Name": "v", "Destination": "/var"}],
            "NetworkSettings": {"Networks": {"home": {"IPAMConfig": {"IPv4Address": "172.29.0.7"}}, "other": {}}},
        })
    }

    fn read(inspected: Value) -> Result<Blueprint> {
        Blueprint::of("demo-a", serde_json::from_value(inspected).unwrap())
    }

    pub(in super::super) fn blueprint() -> Blueprint {
        read(inspected()).unwrap()
    }

    #[test]
    fn a_copy_has_the_address_ports_and_mounts_of_the_original_and_one_empty_disk() {
        let stored: Blueprint = serde_json::from_value(json!(blueprint())).unwrap();

        let request = json!(stored.request("saved".into(), true));

        let mut expected = inspected()["HostConfig"].clone();
        expected["Mounts"][1]["VolumeOptions"] = json!({"NoCopy": true});
        assert_eq!(request["HostConfig"], expected);
        let endpoints = json!({"home": {"IPAMConfig": {"IPv4Address": "172.29.0.7"}}});
        assert_eq!(request["NetworkingConfig"]["EndpointsConfig"], endpoints);
        assert_eq!((&request["Hostname"], &request["Tty"]), (&json!("demo-a"), &json!(true)));
    }

    #[test]
    fn a_container_that_could_not_be_made_again_is_refused() {
        let mut on_kinds_network = inspected();
        on_kinds_network["NetworkSettings"]["Networks"]["home"] = json!({"IPAddress": "172.18.0.3"});
        assert!(matches!(read(on_kinds_network), Err(Error::NotPinned { .. })));

        let mut with_two_volumes = inspected();
        with_two_volumes["Mounts"][0] = json!({"Type": "volume", "Name": "w", "Destination": "/data"});
        assert!(matches!(read(with_two_volumes), Err(Error::OtherVolume { path, .. }) if path == "/data"));
    }
}
