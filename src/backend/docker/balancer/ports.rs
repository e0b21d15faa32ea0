//! The host's ports that lead through the balancer to the nodes.
//!
//! The balancer listens on the same port as the nodes. A container's published ports are fixed, so other ones take
//! another container.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use bollard::models::{ContainerCreateBody, PortBinding};

use crate::api::host::Port;
use crate::backend::docker::Docker;
use crate::backend::{BalancerSpec, Progress};
use crate::docker::containers::{Container, Containers};
use crate::docker::engine::Engine;
use crate::docker::error::Result;
use crate::docker::label;
use crate::docker::network::Network;

/// A `defaults` section of its own, so that nothing is inherited from a custom template. Few nodes may answer on a
/// port, and the checks find those. After a reload all count as up, so a refused connection tries another.
const DEFAULTS: &str = "
defaults
  mode tcp
  retries 3
  option redispatch 1
  timeout connect 2s
  timeout client 1h
  timeout server 1h
  default-server check inter 5s downinter 500ms rise 1 fall 1
";

pub(super) fn add_to(config: &mut ContainerCreateBody, ports: &[Port]) {
    let Some(list) = Port::list(ports) else { return };
    config.labels.get_or_insert_default().insert(label::PUBLISHED_PORTS.to_owned(), list);
    let bindings = config.host_config.get_or_insert_default().port_bindings.get_or_insert_default();
    for Port { host, node } in ports {
        let binding = PortBinding { host_ip: Some(host.ip().to_string()), host_port: Some(host.port().to_string()) };
        bindings.entry(format!("{node}/tcp")).or_default().get_or_insert_default().push(binding);
    }
    config.exposed_ports = Some(bindings.keys().cloned().collect());
}

pub(super) fn are_published_by(balancer: &Container, ports: &[Port]) -> bool {
    balancer.label(label::PUBLISHED_PORTS) == Port::list(ports).as_deref()
}

/// Whether a successor to the cluster's balancer might get another address than the one that certificates name.
pub(crate) async fn has_fixed_ports(engine: &Engine, cluster: &str) -> Result<bool> {
    let balancer = Containers::new(engine).named(&format!("{cluster}-lb")).await?;
    let Some(network) = balancer.and_then(|balancer| balancer.network) else { return Ok(false) };
    Ok(Network::ensure(engine, &network).await?.free_address(engine).await?.is_none())
}

/// Removes a balancer that publishes the wrong ports, so that the next pass makes another.
pub(super) async fn make_way(docker: &Docker, spec: &BalancerSpec, balancer: &Container) -> Result<Progress> {
    if spec.host.is_some() && has_fixed_ports(&docker.engine, &spec.cluster.name).await? {
        return Ok(Progress::Failed(format!(
            "the published ports cannot change, because a new {} might get another address. Restore them",
            balancer.name
        )));
    }
    let _ = docker.containers.remove(balancer).await?;
    Ok(Progress::Underway("Replacing the load balancer, to publish other ports".to_owned()))
}

/// A port that capdock picked is soon picked anew, but one that the user chose stays taken.
pub(super) fn blame_taken(progress: Progress, ports: &[Port]) -> Progress {
    let Progress::Underway(why) = &progress else { return progress };
    let is_named = |port: &&Port| [' ', ':'].iter().any(|end| why.contains(&format!(":{}{end}", port.host.port())));
    match ports.iter().find(is_named) {
        Some(port) => Progress::Failed(format!("{} is in use. Free it, or publish another port", port.host)),
        None => progress,
    }
}

/// What follows the rest of HAProxy's configuration. `nodes` is by container name.
pub(super) fn sections(ports: &[Port], nodes: &BTreeMap<String, IpAddr>, ipv6: bool) -> String {
    let section = |port: u16| {
        let server =
            |(name, address): (&String, &IpAddr)| format!("  server {name} {}\n", SocketAddr::new(*address, port));
        let servers: String = nodes.iter().map(server).collect();
        let bind_ipv6 = if ipv6 { format!("  bind :::{port} v6only\n") } else { String::new() };
        format!("\nlisten capdock-published-{port}\n  bind *:{port}\n{bind_ipv6}{servers}")
    };
    let ports: BTreeSet<_> = ports.iter().map(|port| port.node).collect();
    let defaults = (!ports.is_empty()).then(|| DEFAULTS.to_owned());
    defaults.into_iter().chain(ports.into_iter().map(section)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ports() -> Vec<Port> {
        ["8080:30080", "0.0.0.0:80:30080"].map(|port| port.parse().unwrap()).into()
    }

    #[test]
    fn host_ports_that_share_a_node_port_share_a_listener() {
        let nodes = [("a", "172.30.0.2"), ("b", "fd00::3")].map(|(name, at)| (name.to_owned(), at.parse().unwrap()));
        let mut config = ContainerCreateBody::default();
        add_to(&mut config, &ports());

        let text = sections(&ports(), &nodes.into(), false);

        let listener = "\nlisten capdock-published-30080\n  bind *:30080\n  server a 172.30.0.2:30080\n  server b [fd00::3]:30080\n";
        assert_eq!(text, format!("{DEFAULTS}{listener}"));
        assert_eq!(config.host_config.unwrap().port_bindings.unwrap()["30080/tcp"].as_ref().unwrap().len(), 2);
    }

    #[test]
    fn a_balancer_of_an_earlier_release_stays_as_it_is() {
        assert!(are_published_by(&Container::default(), &[]));
        assert!(!are_published_by(&Container::default(), &ports()));
        assert_eq!(sections(&[], &BTreeMap::new(), true), "");
    }

    #[test]
    fn only_a_port_that_the_user_chose_is_blamed() {
        let cases = [
            ("Bind for 127.0.0.1:8080 failed: port is already allocated", true),
            ("listen tcp4 0.0.0.0:80: bind: address already in use", true),
            ("Bind for 127.0.0.1:18080 failed: port is already allocated", false),
        ];
        for (why, is_blamed) in cases {
            let progress = blame_taken(Progress::Underway(why.into()), &ports());
            assert_eq!(matches!(progress, Progress::Failed(_)), is_blamed, "{why}");
        }
    }
}
