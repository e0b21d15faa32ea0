//! The four providers into which the kinds, controllers and webhooks divide. Each stands in for one of upstream's.

use std::fmt;
use std::str::FromStr;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::{Deserialize, Serialize};

use super::{KINDS, Served, conversion};

/// The name by which a list asks for both kubeadm providers.
const KUBEADM: &str = "kubeadm";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Provider {
    /// With topologies, add-ons, runtime extensions and IPAM.
    Core,
    KubeadmBootstrap,
    KubeadmControlPlane,
    Docker,
}

/// The names under which clusterctl and providers' test suites know one of upstream's providers.
#[derive(Debug)]
pub(crate) struct Upstream {
    /// The value of `cluster.x-k8s.io/upstream`, and the name of the inventory object.
    pub(crate) label: &'static str,
    pub(crate) name: &'static str,
    pub(crate) type_: &'static str,
    pub(crate) namespace: &'static str,
    pub(crate) deployment: &'static str,
    /// The Service of its webhooks.
    pub(crate) service: &'static str,
    pub(crate) components_file: &'static str,
}

impl Provider {
    pub(crate) const ALL: [Self; 4] = [Self::Core, Self::KubeadmBootstrap, Self::KubeadmControlPlane, Self::Docker];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::KubeadmBootstrap => "kubeadm-bootstrap",
            Self::KubeadmControlPlane => "kubeadm-control-plane",
            Self::Docker => "docker",
        }
    }

    /// The name of its Lease and of its two webhook configurations.
    pub(crate) fn object_name(self) -> &'static str {
        match self {
            Self::Core => "capdock",
            Self::KubeadmBootstrap => "capdock-kubeadm-bootstrap",
            Self::KubeadmControlPlane => "capdock-kubeadm-control-plane",
            Self::Docker => "capdock-docker",
        }
    }

    pub(crate) fn upstream(self) -> &'static Upstream {
        match self {
            Self::Core => &Upstream {
                label: "cluster-api",
                name: "cluster-api",
                type_: "CoreProvider",
                namespace: "capi-system",
                deployment: "capi-controller-manager",
                service: "capi-webhook-service",
                components_file: "core-components.yaml",
            },
            Self::KubeadmBootstrap => &Upstream {
                label: "bootstrap-kubeadm",
                name: "kubeadm",
                type_: "BootstrapProvider",
                namespace: "capi-kubeadm-bootstrap-system",
                deployment: "capi-kubeadm-bootstrap-controller-manager",
                service: "capi-kubeadm-bootstrap-webhook-service",
                components_file: "bootstrap-components.yaml",
            },
            Self::KubeadmControlPlane => &Upstream {
                label: "control-plane-kubeadm",
                name: "kubeadm",
                type_: "ControlPlaneProvider",
                namespace: "capi-kubeadm-control-plane-system",
                deployment: "capi-kubeadm-control-plane-controller-manager",
                service: "capi-kubeadm-control-plane-webhook-service",
                components_file: "control-plane-components.yaml",
            },
            Self::Docker => &Upstream {
                label: "infrastructure-docker",
                name: "docker",
                type_: "InfrastructureProvider",
                namespace: "capd-system",
                deployment: "capd-controller-manager",
                service: "capd-webhook-service",
                components_file: "infrastructure-components.yaml",
            },
        }
    }

    /// The provider that serves capdock's kinds of an API group.
    fn of_group(group: &str) -> Option<Self> {
        match group.strip_suffix("cluster.x-k8s.io")? {
            "" | "addons." | "ipam." | "runtime." => Some(Self::Core),
            "bootstrap." => Some(Self::KubeadmBootstrap),
            "controlplane." => Some(Self::KubeadmControlPlane),
            "infrastructure." => Some(Self::Docker),
            _ => None,
        }
    }

    pub(crate) fn kinds(self) -> impl Iterator<Item = &'static Served> {
        KINDS.iter().filter(move |kind| Self::of_group(kind.group) == Some(self))
    }

    /// With every version, and no word on how they are converted.
    pub(crate) fn crds(self) -> Vec<CustomResourceDefinition> {
        self.kinds().map(|kind| conversion::with_older_versions((kind.crd)())).collect()
    }

    const fn bit(self) -> u8 {
        1 << self as u8
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One provider or more. As text, their names with commas between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Providers(u8);

#[derive(Debug, thiserror::Error)]
#[error(
    "there are no controllers named {0:?}: choose from core, kubeadm-bootstrap, kubeadm-control-plane, kubeadm and docker"
)]
pub(crate) struct UnknownProvider(String);

impl Providers {
    pub(crate) const ALL: Self = Self((1 << Provider::ALL.len()) - 1);

    pub(crate) fn contains(self, provider: Provider) -> bool {
        self.0 & provider.bit() != 0
    }

    pub(crate) fn with(self, provider: Provider) -> Self {
        Self(self.0 | provider.bit())
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Provider> {
        Provider::ALL.into_iter().filter(move |provider| self.contains(*provider))
    }

    pub(crate) fn crds(self) -> Vec<CustomResourceDefinition> {
        self.iter().flat_map(Provider::crds).collect()
    }
}

impl Default for Providers {
    fn default() -> Self {
        Self::ALL
    }
}

impl From<Provider> for Providers {
    fn from(provider: Provider) -> Self {
        Self(provider.bit())
    }
}

impl FromStr for Providers {
    type Err = UnknownProvider;

    fn from_str(list: &str) -> Result<Self, UnknownProvider> {
        let bits_of = |name: &str| match Provider::ALL.into_iter().find(|provider| provider.name() == name) {
            Some(provider) => Ok(provider.bit()),
            None if name == KUBEADM => Ok(Provider::KubeadmBootstrap.bit() | Provider::KubeadmControlPlane.bit()),
            None => Err(UnknownProvider(name.to_owned())),
        };
        list.split(',').try_fold(0, |bits, name| Ok(bits | bits_of(name.trim())?)).map(Self)
    }
}

impl fmt::Display for Providers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Provider::name).collect::<Vec<_>>().join(","))
    }
}

impl TryFrom<String> for Providers {
    type Error = UnknownProvider;

    fn try_from(list: String) -> Result<Self, UnknownProvider> {
        list.parse()
    }
}

impl From<Providers> for String {
    fn from(providers: Providers) -> Self {
        providers.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_belongs_to_one_provider() {
        let counts = Provider::ALL.map(|provider| provider.kinds().count());
        assert_eq!(counts, [13, 2, 2, 12]);
        assert_eq!(counts.iter().sum::<usize>(), KINDS.len());
    }

    #[test]
    fn a_list_is_read_in_any_order_and_kubeadm_means_both_of_its_parts() {
        let read = |list: &str| list.parse::<Providers>().unwrap();
        assert_eq!(read("docker, core,docker").to_string(), "core,docker");
        assert_eq!(read("kubeadm").to_string(), "kubeadm-bootstrap,kubeadm-control-plane");
        assert_eq!(read("core,kubeadm,docker"), Providers::ALL);
    }

    #[test]
    fn an_empty_or_unknown_name_is_refused() {
        for list in ["", "core,", "capd"] {
            assert!(list.parse::<Providers>().unwrap_err().to_string().contains("choose from core"), "{list}");
        }
    }
}
