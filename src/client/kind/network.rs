//! The address ranges, the search domains and the ports of a configuration.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::IpNet;
use serde_json::{Value, json};

use super::config::{Config, IpFamily, Networking, PortMapping};
use super::findings::Findings;
use super::patches::Patched;
use crate::api::bootstrap::{File, KubeadmConfigSpec};
use crate::api::host::Port;
use crate::api::naming;
use crate::client::template::nodes::file;

pub(super) const API_PORT: u16 = 6443;
/// The load balancer keeps the API's own port for itself, so a published one leads here, and from here to the API.
const API_RELAY_PORT: u16 = 16443;
/// kind's defaults, for IPv4 and for IPv6.
const PODS: [&str; 2] = ["10.244.0.0/16", "fd00:10:244::/56"];
const SERVICES: [&str; 2] = ["10.96.0.0/16", "fd00:10:96::/112"];

pub(super) struct Subnets {
    family: IpFamily,
    pub(super) pods: Vec<String>,
    pub(super) services: Vec<String>,
    domain: Option<Value>,
}

impl Subnets {
    pub(super) fn of(networking: &Networking, findings: &mut Findings<'_>) -> Self {
        let family = networking.ip_family;
        let mut read = |field: &str, given: &str, defaults: [&str; 2]| {
            let default = match family {
                IpFamily::Ipv4 => &defaults[..1],
                IpFamily::Ipv6 => &defaults[1..],
                IpFamily::Dual => &defaults[..],
            };
            let given = (!given.is_empty()).then(|| findings.accept(field, ranges(given, family))).flatten();
            given.unwrap_or_else(|| default.iter().map(|&range| range.to_owned()).collect())
        };
        let pods = read("networking.podSubnet", &networking.pod_subnet, PODS);
        Self {
            family,
            pods,
            services: read("networking.serviceSubnet", &networking.service_subnet, SERVICES),
            domain: None,
        }
    }

    /// Takes them out of a ClusterConfiguration, since Cluster API has them in the Cluster.
    pub(super) fn patched(mut self, document: &mut Patched, findings: &mut Findings<'_>) -> Self {
        for (path, subnets) in
            [("networking.podSubnet", &mut self.pods), ("networking.serviceSubnet", &mut self.services)]
        {
            match document.take(path).map(|text| ranges(text.as_str().unwrap_or_default(), self.family)) {
                Some(Ok(patched)) => *subnets = patched,
                Some(Err(why)) => document.refuse(path, why, findings),
                None => {}
            }
        }
        self.domain = document.take("networking.dnsDomain");
        if let Some(Value::Object(rest)) = document.take("networking") {
            rest.keys().for_each(|key| document.refuse(&format!("networking.{key}"), "unknown field", findings));
        }
        self
    }

    pub(super) fn cluster_network(&self) -> Value {
        json!({"pods": {"cidrBlocks": self.pods}, "services": {"cidrBlocks": self.services}, "serviceDomain": self.domain})
    }
}

fn ranges(list: &str, family: IpFamily) -> Result<Vec<String>, &'static str> {
    let ranges: Result<Vec<IpNet>, _> = list.split(',').map(|range| range.trim().parse()).collect();
    let ranges = ranges.map_err(|_| "must be a range such as 10.244.0.0/16")?;
    match (family, ranges.as_slice()) {
        (IpFamily::Ipv4, [IpNet::V4(_)])
        | (IpFamily::Ipv6, [IpNet::V6(_)])
        | (IpFamily::Dual, [_] | [IpNet::V4(_), IpNet::V6(_)] | [IpNet::V6(_), IpNet::V4(_)]) => {
            Ok(ranges.iter().map(IpNet::to_string).collect())
        }
        _ => Err("must have one range for each family of networking.ipFamily"),
    }
}

/// The first range of the Services decides which family the API server and the Nodes name first.
pub(super) fn prefers_ipv6(networking: &Networking) -> bool {
    networking.ip_family == IpFamily::Ipv6 || networking.service_subnet.split(',').take(1).any(|it| it.contains(':'))
}

/// The engine writes a node's resolv.conf anew at each start, so the kubelet's unit changes it each time.
pub(super) fn search_domains(networking: &Networking, findings: &mut Findings<'_>) -> Option<File> {
    let domains = networking.dns_search.as_ref()?;
    if !domains.iter().all(|domain| naming::is_subdomain(domain.to_lowercase().trim_end_matches('.'))) {
        findings.refuse("networking.dnsSearch", "must be a list of domain names");
    }
    let search = if domains.is_empty() { String::new() } else { format!("search {}", domains.join(" ")) };
    // Written in place, since the file is a mount. capdock's own image has a second one for pods.
    let script = format!(
        "for file in /etc/resolv.conf /run/pod-resolv.conf; do [ -f $$file ] || continue; \
         rest=$$(grep -v ^search $$file); {{ echo \"{search}\"; echo \"$$rest\"; }} >$$file; done"
    );
    let unit = format!("[Service]\nExecStartPre=/bin/sh -c '{script}'\n");
    Some(file("/etc/systemd/system/kubelet.service.d/20-dns-search.conf", unit))
}

/// The nodes' port mappings. A published port leads to whichever node answers on it.
pub(super) fn ports(config: &Config, findings: &mut Findings<'_>) -> Vec<Port> {
    let mut found: Vec<(usize, Port)> = Vec::new();
    for (position, node) in config.nodes.iter().enumerate() {
        for (at, mapping) in node.extra_port_mappings.iter().enumerate() {
            let field = format!("nodes[{position}].extraPortMappings[{at}]");
            let port = port(mapping).map_err(|(name, why)| findings.refuse(&format!("{field}.{name}"), why));
            let Ok(port) = port else { continue };
            if found.iter().any(|(_, earlier)| earlier.overlaps(&port)) {
                findings.refuse(&format!("{field}.hostPort"), "is mapped twice");
            } else if let Some((other, _)) = found.iter().find(|(of, it)| *of != position && it.node == port.node) {
                let why = format!("nodes[{other}] maps it too, and a port leads to any node that answers. Map it once");
                findings.refuse(&format!("{field}.containerPort"), why);
            }
            found.push((position, port));
        }
    }
    found.into_iter().map(|(_, port)| port).collect()
}

/// The error names the mapping's field.
fn port(mapping: &PortMapping) -> Result<Port, (&'static str, String)> {
    if !["", "tcp"].contains(&mapping.protocol.to_lowercase().as_str()) {
        return Err(("protocol", "only TCP ports can be published".into()));
    }
    let address = address(&mapping.listen_address).map_err(|why| ("listenAddress", why.into()))?;
    let host = u16::try_from(mapping.host_port).ok().filter(|port| *port != 0);
    let host = host.ok_or(("hostPort", "must be from 1 to 65535: capdock picks none at random".into()))?;
    if mapping.container_port == 0 {
        return Err(("containerPort", "must be from 1 to 65535".into()));
    }
    let text = format!("{}:{}", SocketAddr::new(address, host), mapping.container_port);
    text.parse().map_err(|why| ("containerPort", why))
}

/// kind would listen on every address unless told otherwise.
fn address(text: &str) -> Result<IpAddr, &'static str> {
    if text.is_empty() { Ok(Ipv4Addr::LOCALHOST.into()) } else { text.parse().map_err(|_| "must be an IP address") }
}

/// The port to publish, if the API is wanted at a certain place. Has the `control_plane` answer on it.
pub(super) fn publish_api(
    networking: &Networking,
    control_plane: &mut KubeadmConfigSpec,
    findings: &mut Findings<'_>,
) -> Option<Port> {
    let address = findings.accept("networking.apiServerAddress", address(&networking.api_server_address))?;
    let port = match networking.api_server_port {
        -1 | 0 if address.is_loopback() => return None,
        -1 | 0 => API_PORT,
        port => findings.accept("networking.apiServerPort", u16::try_from(port).or(Err("must be from 1 to 65535")))?,
    };
    let socket = format!("[Socket]\nListenStream={API_RELAY_PORT}\n\n[Install]\nWantedBy=sockets.target\n");
    let service = format!("[Service]\nExecStart=/lib/systemd/systemd-socket-proxyd 127.0.0.1:{API_PORT}\n");
    control_plane.files.push(file("/etc/systemd/system/capdock-api.socket", socket));
    control_plane.files.push(file("/etc/systemd/system/capdock-api.service", service));
    control_plane.post_kubeadm_commands.push("systemctl --quiet enable --now capdock-api.socket".to_owned());
    Some(Port { host: SocketAddr::new(address, port), node: API_RELAY_PORT })
}
