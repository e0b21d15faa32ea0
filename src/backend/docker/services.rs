//! The load balancers of Services: a container for each, which holds an address on the nodes' network.
//!
//! So the engine keeps that address from all others, brings it back after a reboot, and publishes its ports.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use bollard::models::{ContainerCreateBody, EndpointIpamConfig, HostConfig, PortMap};

use super::Docker;
use super::events::Topic;
use super::launch::Halt;
use crate::api::identity::ClusterRef;
use crate::backend::{ServicePort, ServiceSpec, ServiceState};
use crate::docker::config::{base_config, forwarding, loopback_binding};
use crate::docker::containers::{Container, Life};
use crate::docker::error::Result;
use crate::docker::network::{Network, Protocol, free_port_for};
use crate::docker::power::originals;
use crate::docker::{IpFamily, Removal, label, ownership};
use crate::host::bounded::join_all;
use crate::host::digest;
use crate::runtime::Pass;

const SCRIPT: &str = include_str!("service_balancer.pl");
const NODES_FILE: &str = "/etc/capdock-nodes";
const ROLE: &str = "service-load-balancer";

/// A cluster's containers at one moment.
struct Members {
    cluster: ClusterRef,
    /// In the order in which they are to be tried.
    nodes: Vec<Container>,
    balancers: Vec<Container>,
}

impl Docker {
    /// Gives the state of each of the `services`, and removes the load balancers of all others.
    pub(super) async fn keep_service_balancers(
        &self,
        pass: &Pass,
        cluster: &ClusterRef,
        services: &[ServiceSpec],
        hosts: &[String],
    ) -> Result<Vec<ServiceState>> {
        self.wakers.subscribe(Topic::Cluster(cluster.name.clone()), pass.waker());
        let all = originals(&self.containers, cluster).await?;
        let members = Members {
            cluster: cluster.clone(),
            nodes: hosts.iter().filter_map(|host| all.iter().find(|it| it.original_name() == host)).cloned().collect(),
            balancers: all.iter().filter(|it| it.label(label::SERVICE).is_some()).cloned().collect(),
        };
        let is_wanted = |it: &Container| services.iter().any(|service| it.name == name(cluster, service));
        let unwanted: Vec<_> = members.balancers.iter().filter(|it| !is_wanted(it)).cloned().collect();
        if services.is_empty() && unwanted.is_empty() {
            return Ok(Vec::new());
        }
        if let Some(refusal) = ownership::claim(&self.containers, &self.home_id, cluster).await? {
            return Ok(vec![ServiceState::Unavailable(refusal); services.len()]);
        }
        let _ = ownership::remove_all(&self.containers, &unwanted).await?;

        let passes: Vec<_> = services.iter().map(|service| self.serve_service(pass, &members, service)).collect();
        let halted = |halt: Halt| halt.into_state(pass, ServiceState::Starting, ServiceState::Unavailable);
        join_all(passes).await.into_iter().map(|outcome| outcome.or_else(halted)).collect()
    }

    async fn serve_service(&self, pass: &Pass, members: &Members, service: &ServiceSpec) -> Result<ServiceState, Halt> {
        let name = name(&members.cluster, service);
        let balancer = match members.balancers.iter().find(|it| it.name == name) {
            Some(found) if found.label(label::SERVICE_SPEC_DIGEST) == Some(&spec_digest(service)) => found.clone(),
            outdated => self.replace_service_balancer(pass, members, service, outdated).await?,
        };
        let nodes: String = members.nodes.iter().filter_map(|node| line_of(node, service.family)).collect();
        if self.known(&balancer.id, |known| known.service_nodes.as_ref() != Some(&nodes)) {
            self.containers.write_file(&balancer, NODES_FILE, &nodes).await?;
            self.known(&balancer.id, |known| known.service_nodes = Some(nodes));
        }
        match balancer.life {
            Life::Running => self.keep_over_restarts(&balancer).await?,
            // Someone has stopped it on purpose, or the whole cluster is stopping.
            Life::Stopped => return Err(Halt::failed(format!("{name} is stopped. Run `docker start {name}`"))),
            Life::NeverStarted => return Err(self.start_or_discard(pass, &balancer).await?.into()),
        }
        let addresses: Vec<_> = balancer.addresses_of(service.family).collect();
        if addresses.is_empty() {
            return Err(Halt::failed(format!("{name} has no address of the Service's IP family")));
        }
        Ok(ServiceState::Serving { addresses, published: published_by(&balancer) })
    }

    /// A container's ports are fixed, so other ones take another container. It inherits what it can.
    async fn replace_service_balancer(
        &self,
        pass: &Pass,
        members: &Members,
        service: &ServiceSpec,
        outdated: Option<&Container>,
    ) -> Result<Container, Halt> {
        let Some(model) = members.nodes.last() else { return Err(Halt::starting()) };
        let image = self.containers.inspect(model).await?.image.unwrap_or_default();
        let network = Network::ensure(&self.engine, &self.network_of(&members.cluster).await?).await?;
        let pinned = self.service_address(&network, model, service, outdated).await?;
        let published = self.host_ports(service, outdated).await?;
        if let Some(outdated) = outdated
            && self.containers.remove(outdated).await? == Removal::Underway
        {
            return Err(Halt::starting());
        }

        let name = name(&members.cluster, service);
        let labels = [
            (label::CREATED_BY, self.home_id.as_str()),
            (label::KIND_ROLE, ROLE),
            (label::SERVICE, &service.key.to_string()),
            (label::SERVICE_SPEC_DIGEST, &spec_digest(service)),
            (label::SERVICE_PORTS, &port_list(&published)),
        ];
        let labels = ownership::labels(&members.cluster, &labels);
        let mut config = ContainerCreateBody {
            entrypoint: Some(command(service, &published)),
            stop_signal: Some("SIGKILL".into()),
            // The name may be too long for one.
            hostname: None,
            ..base_config(&name, &image, labels, (&network, pinned), &[], host_config(service.family))
        };
        let bindings = bindings(&published);
        config.exposed_ports = Some(bindings.keys().cloned().collect());
        config.host_config.get_or_insert_default().port_bindings = Some(bindings);
        self.create(pass, &name, &name, config).await
    }

    /// The port of the host for each of the Service's that has a node port. The container listens on the same number.
    async fn host_ports(
        &self,
        service: &ServiceSpec,
        outdated: Option<&Container>,
    ) -> Result<Vec<(ServicePort, u16)>, Halt> {
        let kept = outdated.map(published_by).unwrap_or_default();
        let mut published = Vec::new();
        for port in publishable(service) {
            let protocol = if port.protocol == "UDP" { Protocol::Udp } else { Protocol::Tcp };
            let mut choice = kept.iter().find(|(same, _)| same == port).map(|(_, address)| address.port());
            while choice.is_none_or(|choice| service.ports.keys().any(|own| own.number == choice)) {
                choice = Some(free_port_for(&self.engine, protocol).await?);
            }
            published.extend(choice.map(|on_host| (port.clone(), on_host)));
        }
        Ok(published)
    }

    async fn service_address(
        &self,
        network: &Network,
        model: &Container,
        service: &ServiceSpec,
        outdated: Option<&Container>,
    ) -> Result<Option<EndpointIpamConfig>, Halt> {
        let pinned = network.free_address(&self.engine).await?;
        let mut others = self.containers.list("network", vec![network.name.clone()]).await?;
        others.retain(|other| outdated.is_none_or(|it| it.id != other.id));
        let holder = |address: &IpAddr| others.iter().find(|other| other.addresses.contains(address));

        if let Some(address) = service.requested {
            let obstacle = match holder(&address) {
                Some(holder) => Some(format!("{} has it", holder.name)),
                None if pinned.is_none() => Some(format!("the network {} allows no choice", network.name)),
                None => (!network.could_give(address)).then(|| format!("the nodes' network is {}", network.ipv4.range)),
            };
            if let Some(obstacle) = obstacle {
                return Err(Halt::failed(format!("loadBalancerIP cannot be {address}: {obstacle}")));
            }
        }
        // A copy of a cluster finds the original's addresses in its Services.
        let is_free = |address: &&IpAddr| holder(address).is_none() && !model.fences_off(**address);
        let former = service.former.iter().filter(is_free);
        Ok(pinned.map(|free| network.preferring(free, former.chain(&service.requested).copied())))
    }
}

/// Hyphens could make one name of two Services' namespaces and names.
fn name(cluster: &ClusterRef, service: &ServiceSpec) -> String {
    let hash = digest(&(cluster.id.as_str(), service.key.to_string()));
    format!("{}-svc-{}", cluster.name, hash.split_at(10).0)
}

fn publishable(service: &ServiceSpec) -> impl Iterator<Item = &ServicePort> {
    let ports = service.ports.iter().filter(|(_, node_port)| node_port.is_some() && service.family != IpFamily::V6);
    // Not every engine can publish SCTP.
    ports.map(|(port, _)| port).filter(|port| port.protocol != "SCTP")
}

/// Of all that a container is created from. The pattern has no `..`, so that no new field is forgotten.
fn spec_digest(service: &ServiceSpec) -> String {
    let ServiceSpec { key: _, former: _, ports, family, health_port, requested } = service;
    let ports: Vec<_> = ports.iter().map(|(port, node_port)| (port.to_string(), node_port)).collect();
    digest(&(ports, family, health_port, requested))
}

fn command(service: &ServiceSpec, published: &[(ServicePort, u16)]) -> Vec<String> {
    let mut words = ["perl", "-e", SCRIPT, NODES_FILE, &service.health_port.to_string()].map(String::from).to_vec();
    let ports = published
        .iter()
        .filter_map(|(port, on_host)| Some(format!("{},{on_host},{}", port.protocol, service.ports[port]?)));
    words.extend(ports.map(|port| port.to_lowercase()));
    words
}

fn line_of(node: &Container, family: IpFamily) -> Option<String> {
    let addresses: Vec<_> = node.addresses_of(family).map(|address| address.to_string()).collect();
    (!addresses.is_empty()).then(|| addresses.join(" ") + "\n")
}

fn host_config(family: IpFamily) -> HostConfig {
    HostConfig {
        cap_drop: Some(vec!["ALL".into()]),
        cap_add: Some(vec!["NET_ADMIN".into()]),
        sysctls: Some(forwarding(family)),
        // Or else the image of a node that was restored would bring a volume.
        tmpfs: Some(HashMap::from([("/var".to_owned(), String::new())])),
        ..HostConfig::default()
    }
}

fn bindings(published: &[(ServicePort, u16)]) -> PortMap {
    let inside = |port: &ServicePort, on_host: &u16| format!("{on_host}/{}", port.protocol.to_lowercase());
    published.iter().map(|(port, on_host)| (inside(port, on_host), loopback_binding(*on_host))).collect()
}

/// Such as `80/TCP=11001,53/UDP=11002`. Unlike the engine's own list, a label also says so while the container is stopped.
fn port_list(published: &[(ServicePort, u16)]) -> String {
    published.iter().map(|(port, on_host)| format!("{port}={on_host}")).collect::<Vec<_>>().join(",")
}

fn published_by(balancer: &Container) -> Vec<(ServicePort, SocketAddr)> {
    let parse = |item: &str| {
        let (number, rest) = item.split_once('/')?;
        let (protocol, on_host) = rest.split_once('=')?;
        let port = ServicePort { number: number.parse().ok()?, protocol: protocol.to_owned() };
        Some((port, SocketAddr::from((Ipv4Addr::LOCALHOST, on_host.parse().ok()?))))
    };
    balancer.label(label::SERVICE_PORTS).unwrap_or_default().split(',').filter_map(parse).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::object::Key;

    #[test]
    fn any_change_to_what_a_container_is_made_from_takes_another_one() {
        let ports = |node_ports: [Option<u16>; 2]| {
            [80, 443].map(|number| ServicePort { number, protocol: "TCP".into() }).into_iter().zip(node_ports).collect()
        };
        let first = ServiceSpec {
            key: Key { namespace: "shop".into(), name: "web".into() },
            ports: ports([Some(30000), None]),
            family: IpFamily::V6,
            health_port: 10256,
            requested: None,
            former: Vec::new(),
        };
        let address = IpAddr::from([172, 29, 0, 9]);
        let all = [
            first.clone(),
            ServiceSpec { family: IpFamily::Dual, ..first.clone() },
            ServiceSpec { family: IpFamily::V4, ..first.clone() },
            ServiceSpec { ports: ports([None, Some(30000)]), ..first.clone() },
            ServiceSpec { health_port: 31000, ..first.clone() },
            ServiceSpec { requested: Some(address), ..first.clone() },
        ];

        assert_eq!(all.iter().map(spec_digest).collect::<HashSet<_>>().len(), all.len());
        assert_eq!(spec_digest(&ServiceSpec { former: vec![address], ..first.clone() }), spec_digest(&first));
    }

    #[test]
    fn one_number_can_be_published_for_both_protocols_and_is_read_back() {
        let port = |protocol: &str| ServicePort { number: 53, protocol: protocol.into() };
        let published = [(port("TCP"), 11001), (port("UDP"), 11002)];
        let balancer = Container {
            labels: label::set([(label::SERVICE_PORTS, port_list(&published).as_str())]),
            ..Default::default()
        };

        assert_eq!(bindings(&published)["11002/udp"].as_ref().unwrap()[0].host_port.as_deref(), Some("11002"));
        assert_eq!(published_by(&balancer), published.map(|(port, at)| (port, (Ipv4Addr::LOCALHOST, at).into())));
    }
}
