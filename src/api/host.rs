//! What a cluster has of its host: ports, folders, a registry, a proxy, mirrors, CAs, and a share for each node.
//!
//! It is an annotation on the Cluster, so it holds for every kind of machine, and a change to it replaces none.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::naming;
use super::node_size::NodeSize;
use super::record::Record;
use super::registry_mirror::RegistryMirror;
use crate::pki::Certificate;

/// On an infrastructure cluster whose Cluster has a registry. While it is true, its message begins with the container.
pub(crate) const REGISTRY_READY: &str = "RegistryReady";
/// On an infrastructure cluster whose nodes have the host's name or images, mirrors or CAs.
pub(crate) const HOST_READY: &str = "HostReady";
/// What nodes and pods call the host.
pub(crate) const HOST_NAME: &str = "host.docker.internal";

/// An object's annotations may have 256 KiB in all, and `kubectl apply` keeps a copy among them.
const MAX_CA_BYTES: usize = 64 << 10;
/// The ports of the API and of the load balancer's statistics.
const BALANCERS_OWN_PORTS: [u16; 2] = [6443, 8404];
/// A node does not boot without these.
const NODES_OWN_FOLDERS: [&str; 13] =
    ["/", "/bin", "/dev", "/etc", "/kind", "/lib", "/proc", "/run", "/sbin", "/sys", "/tmp", "/usr", "/var"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct HostOptions {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) publish: Vec<Port>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) mounts: Vec<Mount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) registry: Option<RegistryChoice>,
    /// The Secret with the nodes' proxy variables, whose URLs may hold passwords.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) proxy_secret: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) registry_mirrors: Vec<RegistryMirror>,
    /// Each is one certificate in PEM.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) ca_certificates: Vec<String>,
    /// For the machines that ask for none of their own.
    #[serde(skip_serializing_if = "NodeSize::is_unset")]
    pub(crate) node_size: NodeSize,
}

/// A TCP port of the host that leads to a port of the nodes. Written `[ADDRESS:]HOST_PORT:NODE_PORT`, or `PORT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Port {
    pub(crate) host: SocketAddr,
    pub(crate) node: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Mount {
    pub(crate) host_path: String,
    pub(crate) container_path: String,
    #[serde(default)]
    pub(crate) read_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RegistryChoice {
    /// `None` is the home's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) container: Option<String>,
}

impl Record for HostOptions {
    const ANNOTATION: &'static str = "capdock/host";
    const VERSION: u64 = 1;

    fn check(&self) -> Result<(), String> {
        for (at, port) in self.publish.iter().enumerate() {
            if self.publish[..at].iter().any(|earlier| earlier.overlaps(port)) {
                return Err(format!("the host's port {} is published twice", port.host.port()));
            }
        }
        for (at, Mount { host_path, container_path, .. }) in self.mounts.iter().enumerate() {
            let is_target = |path: &str| Path::new(path) == Path::new(container_path);
            if let Some(path) = [host_path, container_path].into_iter().find(|path| !is_absolute(path)) {
                return Err(format!("the path {path:?} of a mount must be absolute, with no `..`"));
            } else if NODES_OWN_FOLDERS.into_iter().any(is_target) {
                return Err(format!("a mount at {container_path} would hide the node's own files"));
            } else if self.mounts[..at].iter().any(|earlier| is_target(&earlier.container_path)) {
                return Err(format!("two folders are mounted at {container_path}"));
            }
        }
        for (at, RegistryMirror { registry, .. }) in self.registry_mirrors.iter().enumerate() {
            if self.registry_mirrors[..at].iter().any(|earlier| earlier.registry == *registry) {
                return Err(format!("{registry} has two mirrors"));
            }
        }
        if self.ca_certificates.iter().map(String::len).sum::<usize>() > MAX_CA_BYTES {
            return Err(format!("the CA certificates exceed {} KiB. Leave the public ones out", MAX_CA_BYTES >> 10));
        } else if !self.ca_certificates.iter().all(|pem| is_one_certificate(pem)) {
            return Err("each of caCertificates must be one certificate in PEM".into());
        }
        let container = self.registry.as_ref().and_then(|registry| registry.container.as_deref());
        match (container, &self.proxy_secret) {
            (Some(name), _) if !is_container_name(name) => Err(format!("{name:?} is no container's name")),
            (_, Some(name)) if !naming::is_subdomain(name) => Err(format!("{name:?} is no Secret's name")),
            _ => Ok(()),
        }
    }
}

fn is_one_certificate(pem: &str) -> bool {
    pem.matches("-----BEGIN").count() == 1 && !pem.contains('\0') && Certificate::from_pem(pem).is_ok()
}

fn is_absolute(path: &str) -> bool {
    path.starts_with('/') && path.split('/').all(|part| part != "..")
}

fn is_container_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

impl Port {
    /// Whether the host cannot listen on both.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let (one, other) = (self.host, other.host);
        let share_an_address = one.ip() == other.ip() || one.ip().is_unspecified() || other.ip().is_unspecified();
        one.port() == other.port() && one.is_ipv4() == other.is_ipv4() && share_an_address
    }

    /// The same text for the same ports in any order. `None` for none.
    pub(crate) fn list(ports: &[Self]) -> Option<String> {
        let mut texts: Vec<_> = ports.iter().map(Self::to_string).collect();
        texts.sort();
        (!texts.is_empty()).then(|| texts.join(","))
    }
}

impl FromStr for Port {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.strip_suffix("/tcp").unwrap_or(text);
        if text.contains('/') {
            return Err("only TCP ports can be published".into());
        }
        let number = |text: &str| text.parse::<NonZeroU16>().ok().map(NonZeroU16::get);
        let (host, node) = text.rsplit_once(':').unwrap_or((text, text));
        let on_loopback = number(host).map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        match (on_loopback.or(host.parse().ok()).filter(|host| host.port() != 0), number(node)) {
            (Some(_), Some(node)) if BALANCERS_OWN_PORTS.contains(&node) => {
                Err(format!("the load balancer uses port {node} itself"))
            }
            (Some(host), Some(node)) => Ok(Self { host, node }),
            _ => Err("expected [ADDRESS:]HOST_PORT:NODE_PORT, such as 8080:30080 or 0.0.0.0:8080:30080".into()),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.node)
    }
}

impl TryFrom<String> for Port {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Port> for String {
    fn from(port: Port) -> Self {
        port.to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::record::read;

    #[test]
    fn a_port_is_on_loopback_unless_it_says_otherwise() {
        let cases = [
            ("30080", Ok("127.0.0.1:30080:30080")),
            ("8080:80/tcp", Ok("127.0.0.1:8080:80")),
            ("0.0.0.0:8080:30080", Ok("0.0.0.0:8080:30080")),
            ("[::1]:8080:30080", Ok("[::1]:8080:30080")),
            ("53:30053/udp", Err("only TCP")),
            ("8443:6443", Err("uses port 6443 itself")),
            ("127.0.0.1:0:30080", Err("expected")),
            ("127.0.0.1:30080", Err("expected")),
            ("8080:65536", Err("expected")),
            ("", Err("expected")),
        ];
        for (text, expected) in cases {
            match (text.parse::<Port>(), expected) {
                (Err(error), Err(reason)) => assert!(error.contains(reason), "{error}"),
                (found, _) => assert_eq!(found.unwrap().to_string(), expected.unwrap()),
            }
        }
    }

    #[test]
    fn the_stored_form_is_read_and_written_back() {
        let stored = json!({
            "version": 1,
            "publish": ["127.0.0.1:80:30080", "[::1]:80:30080"],
            "mounts": [{"hostPath": "/a: b", "containerPath": "/var/www", "readOnly": true}],
            "registry": {},
            "proxySecret": "demo-proxy-env",
            "registryMirrors": ["docker.io=https://mirror.example"],
            "nodeSize": {"cpus": 2, "memory": "4Gi"},
        });
        let written = read::<HostOptions>(&stored.to_string()).unwrap().to_annotation();
        assert_eq!(written.parse::<serde_json::Value>().unwrap(), stored);
    }

    #[test]
    fn what_could_not_work_is_refused_with_the_reason() {
        let mount = |host: &str, container: &str| json!({"hostPath": host, "containerPath": container});
        let cases = [
            ("publish", json!(["80:30080", "0.0.0.0:80:30081"]), "published twice"),
            ("mounts", json!([mount("data", "/data")]), "must be absolute"),
            ("mounts", json!([mount("/data", "/data/..")]), "must be absolute"),
            ("mounts", json!([mount("/data", "/var/")]), "would hide"),
            ("mounts", json!([mount("/a", "/data"), mount("/b", "/data/")]), "two folders"),
            ("registry", json!({"container": "a\"\nb"}), "no container's name"),
            ("proxySecret", json!("../a"), "no Secret's name"),
            ("registryMirrors", json!(["https://a.example", "docker.io=https://b.example"]), "two mirrors"),
            ("caCertificates", json!(["ca.crt"]), "one certificate in PEM"),
            ("caCertificates", json!(["a".repeat(70_000)]), "exceed 64 KiB"),
            ("nodeSize", json!({"memory": "4"}), "at least 256Mi"),
            ("ports", json!([]), "unknown field"),
        ];
        for (field, value, reason) in cases {
            let error = read::<HostOptions>(&json!({"version": 1, field: value}).to_string()).unwrap_err();
            assert!(error.contains(reason), "{error}");
        }
    }
}
