//! What the user of one `up` wants of the host.

use crate::api::host::{HostOptions, Mount, Port, RegistryChoice};
use crate::api::node_size::NodeSize;
use crate::api::record::Record;
use crate::api::registry_mirror::RegistryMirror;
use crate::backend::Proxy;
use crate::client::{ClusterName, Refusal};

/// What is `None` stays as it is.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct HostFlags {
    pub(crate) publish: Option<Vec<Port>>,
    pub(crate) mounts: Option<Vec<Mount>>,
    pub(crate) registry: Option<RegistryChoice>,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) registry_mirrors: Option<Vec<RegistryMirror>>,
    pub(crate) ca_certificates: Option<Vec<String>>,
    pub(crate) node_size: NodeSize,
}

impl HostFlags {
    /// Flags win over the record that a manifest has `written`, and that over the `current` one.
    pub(crate) fn over(&self, written: Option<HostOptions>, current: &HostOptions) -> Result<HostOptions, Refusal> {
        let base = written.unwrap_or_else(|| current.clone());
        let mut wanted = HostOptions {
            publish: self.publish.clone().unwrap_or(base.publish),
            mounts: self.mounts.clone().unwrap_or(base.mounts),
            registry: self.registry.clone().or(base.registry),
            proxy_secret: base.proxy_secret.or(current.proxy_secret.clone()),
            registry_mirrors: self.registry_mirrors.clone().unwrap_or(base.registry_mirrors),
            ca_certificates: self.ca_certificates.clone().unwrap_or(base.ca_certificates),
            node_size: self.node_size.or(base.node_size),
        };
        // Asking for any registry, of a cluster that has one, asks for nothing new.
        if wanted.registry == Some(RegistryChoice::default()) && current.registry.is_some() {
            wanted.registry.clone_from(&current.registry);
        }
        if wanted.mounts.len() == current.mounts.len() && current.mounts.iter().all(|it| wanted.mounts.contains(it)) {
            wanted.mounts.clone_from(&current.mounts);
        }
        wanted.check().map_err(Refusal::HostOptions).map(|()| wanted)
    }

    /// For a cluster with no containers. A proxy is only in the environment, and so is passed over.
    pub(super) fn expect_none(&self, cluster: ClusterName) -> Result<(), Refusal> {
        let flags = [
            (self.publish.is_some(), "--publish"),
            (self.mounts.is_some(), "--mount"),
            (self.registry.is_some(), "--registry"),
            (self.registry_mirrors.is_some(), "--registry-mirror"),
            (self.ca_certificates.is_some(), "--ca-cert"),
            (self.node_size.cpus.is_some(), "--cpus"),
            (self.node_size.memory.is_some(), "--memory"),
        ];
        let given = flags.into_iter().find(|(is_given, _)| *is_given);
        given.map_or(Ok(()), |(_, option)| Err(Refusal::NoContainers { cluster, option }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mount(path: &str) -> Mount {
        Mount { host_path: path.into(), container_path: path.into(), read_only: false }
    }

    fn current() -> HostOptions {
        HostOptions {
            publish: vec!["80:30080".parse().unwrap()],
            mounts: vec![mount("/a"), mount("/b")],
            registry: Some(RegistryChoice { container: Some("lent".into()) }),
            proxy_secret: Some("proxy".into()),
            registry_mirrors: vec!["https://mirror.example".parse().unwrap()],
            ca_certificates: Vec::new(),
            node_size: NodeSize { cpus: "2".parse().ok(), memory: "4Gi".parse().ok() },
        }
    }

    #[test]
    fn what_is_left_out_or_said_again_stays() {
        let again = HostFlags {
            mounts: Some(vec![mount("/b"), mount("/a")]),
            registry: Some(RegistryChoice::default()),
            ..HostFlags::default()
        };
        assert_eq!(HostFlags::default().over(None, &current()), Ok(current()));
        assert_eq!(again.over(None, &current()), Ok(current()));
    }

    #[test]
    fn a_flag_replaces_its_whole_list_and_wins_over_a_manifest() {
        let flags = HostFlags { publish: Some(vec!["81:30081".parse().unwrap()]), ..HostFlags::default() };
        let written = HostOptions { publish: vec!["82:30082".parse().unwrap()], ..HostOptions::default() };

        let wanted = flags.over(Some(written), &current()).unwrap();

        let (publish, proxy_secret) = (flags.publish.unwrap(), current().proxy_secret);
        assert_eq!(wanted, HostOptions { publish, proxy_secret, ..HostOptions::default() });
    }
}
