//! What capdock adds to a cluster beyond Cluster API. A Cluster asks for each by a label.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::keys::label::{CNI, CNI_BUILTIN};

/// The values of a feature's label.
pub(crate) const ON: &str = CNI_BUILTIN;
pub(crate) const OFF: &str = "none";

/// Conditions of the infrastructure cluster.
pub(crate) const POD_NETWORK_READY: &str = "PodNetworkReady";
pub(crate) const STORAGE_READY: &str = "StorageReady";
pub(crate) const LOAD_BALANCERS_READY: &str = "LoadBalancersReady";
/// A condition of a LoadBalancer Service. While it is true, its message is such as `80/TCP at 127.0.0.1:12345, ...`.
pub(crate) const PUBLISHED: &str = "capdock/Published";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Feature {
    Storage,
    LoadBalancer,
    NetworkPolicy,
    SingleNode,
    HostName,
    HostImages,
}

impl Feature {
    pub(crate) const ALL: [Self; 6] =
        [Self::Storage, Self::LoadBalancer, Self::NetworkPolicy, Self::SingleNode, Self::HostName, Self::HostImages];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Storage => "storage",
            Self::LoadBalancer => "load-balancer",
            Self::NetworkPolicy => "network-policy",
            Self::SingleNode => "single-node",
            Self::HostName => "host-name",
            Self::HostImages => "host-images",
        }
    }

    pub(crate) fn label(self) -> String {
        format!("capdock/{self}")
    }

    /// Whether the Cluster with this metadata has it.
    pub(crate) fn is_on(self, cluster: &ObjectMeta) -> bool {
        let label = |key: &str| cluster.labels.as_ref()?.get(key).map(String::as_str);
        match self {
            // A network that accepts a policy and lets everything through would give wrong results.
            Self::NetworkPolicy => label(CNI) == Some(CNI_BUILTIN) && label(&self.label()) != Some(OFF),
            _ => label(&self.label()) == Some(ON),
        }
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn features(labels: &[(&str, &str)]) -> Vec<Feature> {
        let labels = Some(labels.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect());
        let cluster = ObjectMeta { labels, ..ObjectMeta::default() };
        Feature::ALL.into_iter().filter(|feature| feature.is_on(&cluster)).collect()
    }

    #[test]
    fn a_cluster_has_what_it_asks_for_and_the_built_in_network_brings_its_policies() {
        assert_eq!(features(&[]), []);
        assert_eq!(features(&[("capdock/storage", ON), ("capdock/host-name", OFF)]), [Feature::Storage]);
        assert_eq!(features(&[(CNI, ON)]), [Feature::NetworkPolicy]);
        assert_eq!(features(&[(CNI, ON), ("capdock/network-policy", OFF)]), []);
        assert_eq!(features(&[("capdock/network-policy", ON)]), []);
    }
}
