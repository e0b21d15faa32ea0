//! Providers as `clusterctl init` names them: which of them capdock stands in for, and which are left to clusterctl.

use std::fmt;

use super::ApiChoice;
use crate::api::provider::{Provider, Providers};
use crate::home::{Error, Result};
use crate::install::inventory::UPSTREAM_VERSION;

/// The name that asks for no provider of a type.
const NONE: &str = "-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProviderType {
    Core,
    Bootstrap,
    ControlPlane,
    Infrastructure,
    Ipam,
    RuntimeExtension,
    Addon,
}

impl ProviderType {
    fn flag(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Bootstrap => "bootstrap",
            Self::ControlPlane => "control-plane",
            Self::Infrastructure => "infrastructure",
            Self::Ipam => "ipam",
            Self::RuntimeExtension => "runtime-extension",
            Self::Addon => "addon",
        }
    }

    /// The provider of this type that capdock has.
    fn provider(self) -> Option<Provider> {
        match self {
            Self::Core => Some(Provider::Core),
            Self::Bootstrap => Some(Provider::KubeadmBootstrap),
            Self::ControlPlane => Some(Provider::KubeadmControlPlane),
            Self::Infrastructure => Some(Provider::Docker),
            Self::Ipam | Self::RuntimeExtension | Self::Addon => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct NamedProvider {
    type_: ProviderType,
    name: String,
    version: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BadProvider {
    #[error("expected a provider such as docker, or docker:{UPSTREAM_VERSION}")]
    Malformed,
    #[error(
        "capdock stands in for {UPSTREAM_VERSION} of this provider, and no other minor version: leave out the version"
    )]
    OtherVersion,
    #[error("capdock's core provider is cluster-api. To run beside another, leave core out of --controllers")]
    OtherCore,
}

impl NamedProvider {
    /// Reads `name` or `name:version`.
    pub(crate) fn parse(type_: ProviderType, text: &str) -> Result<Self, BadProvider> {
        let (name, version) = text.split_once(':').map_or((text, None), |(name, version)| (name, Some(version)));
        let is_word =
            |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-.+".contains(c));
        if !is_word(name) || !version.is_none_or(is_word) {
            return Err(BadProvider::Malformed);
        }
        let named = Self { type_, name: name.to_ascii_lowercase(), version: version.map(str::to_owned) };
        match named.provider() {
            None if type_ == ProviderType::Core => Err(BadProvider::OtherCore),
            Some(_) if version.is_some_and(|version| series(version) != series(UPSTREAM_VERSION)) => {
                Err(BadProvider::OtherVersion)
            }
            _ => Ok(named),
        }
    }

    fn provider(&self) -> Option<Provider> {
        self.type_.provider().filter(|provider| provider.upstream().name == self.name)
    }
}

fn series(version: &str) -> Option<(u64, u64)> {
    let version = semver::Version::parse(version.strip_prefix('v').unwrap_or(version)).ok()?;
    Some((version.major, version.minor))
}

/// As an argument of clusterctl, in which no character means anything to a shell.
impl fmt::Display for NamedProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--{} {}", self.type_.flag(), self.name)?;
        self.version.iter().try_for_each(|version| write!(f, ":{version}"))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct NamedProviders(pub(crate) Vec<NamedProvider>);

impl NamedProviders {
    /// The API that is meant if no flag chooses one. With an infrastructure provider the command is clusterctl's own,
    /// and must mean the cluster that the job's next `kubectl` means.
    pub(crate) fn api(&self) -> Option<ApiChoice> {
        if self.has(ProviderType::Infrastructure) {
            return Some(ApiChoice::External { kubeconfig: None, context: None });
        }
        (!self.0.is_empty()).then_some(ApiChoice::RememberedOrCurrent)
    }

    /// The named providers that capdock does not have.
    pub(crate) fn others(&self) -> impl Iterator<Item = &NamedProvider> {
        self.0.iter().filter(|named| named.provider().is_none() && named.name != NONE)
    }

    /// The providers to run, if the user says anything about them: `chosen` by --controllers, or else as clusterctl would
    /// have it. That adds to what is `served` already, and on a first run fills in each type of which none is named.
    pub(crate) fn providers(&self, chosen: Option<Providers>, served: Option<Providers>) -> Result<Option<Providers>> {
        let mut named = self.0.iter().filter_map(|named| Some((named.provider()?, named.type_.flag())));
        if let Some(chosen) = chosen {
            return match named.find(|(provider, _)| !chosen.contains(*provider)) {
                Some((provider, flag)) => Err(Error::ProviderLeftOut { provider, flag }),
                None => Ok(Some(chosen)),
            };
        }
        let defaults = || {
            let types = [ProviderType::Bootstrap, ProviderType::ControlPlane, ProviderType::Infrastructure];
            let unnamed = types.into_iter().filter(|&type_| !self.has(type_));
            unnamed.filter_map(ProviderType::provider).fold(Provider::Core.into(), Providers::with)
        };
        let providers = named.map(|(provider, _)| provider).fold(served.unwrap_or_else(defaults), Providers::with);
        Ok((!self.0.is_empty()).then_some(providers))
    }

    fn has(&self, type_: ProviderType) -> bool {
        self.0.iter().any(|named| named.type_ == type_)
    }
}

#[cfg(test)]
mod tests {
    use super::ProviderType::*;
    use super::*;

    fn named(named: &[(ProviderType, &str)]) -> NamedProviders {
        NamedProviders(named.iter().map(|&(type_, text)| NamedProvider::parse(type_, text).unwrap()).collect())
    }

    fn providers(list: &str) -> Option<Providers> {
        list.parse().ok()
    }

    #[test]
    fn a_first_run_fills_in_what_is_not_named_and_a_later_one_only_adds() {
        let cases: [(&[_], _, _); 7] = [
            (&[], "", ""),
            (&[(Infrastructure, "docker:v1.14.2")], "", "core,kubeadm,docker"),
            (&[(Infrastructure, "docker"), (Bootstrap, "k3s"), (ControlPlane, "k3s")], "", "core,docker"),
            (&[(Bootstrap, "kubeadm"), (Bootstrap, "k3s"), (ControlPlane, "-")], "", "core,kubeadm-bootstrap,docker"),
            (&[(Infrastructure, "aws")], "", "core,kubeadm"),
            (&[(Bootstrap, "k3s")], "core,kubeadm,docker", "core,kubeadm,docker"),
            (&[(Infrastructure, "docker")], "core", "core,docker"),
        ];
        for (flags, served, want) in cases {
            assert_eq!(named(flags).providers(None, providers(served)).unwrap(), providers(want), "{flags:?}");
        }
    }

    #[test]
    fn the_controllers_flag_decides_but_may_not_contradict_a_named_provider() {
        let docker = named(&[(Infrastructure, "docker")]);
        assert_eq!(docker.providers(providers("docker"), None).unwrap(), providers("docker"));
        let refusal = docker.providers(providers("core"), None).unwrap_err().to_string();
        assert_eq!(refusal, "--controllers leaves out docker, which --infrastructure asks for");
    }

    #[test]
    fn only_providers_that_capdock_lacks_are_left_to_clusterctl() {
        let named = named(&[(Infrastructure, "docker"), (Bootstrap, "-"), (Addon, "helm:v0.4.1"), (Ipam, "docker")]);
        let others: Vec<String> = named.others().map(ToString::to_string).collect();
        assert_eq!(others, ["--addon helm:v0.4.1", "--ipam docker"]);
    }

    #[test]
    fn what_cannot_be_honoured_is_refused() {
        let cases = [
            (Infrastructure, "docker:v1.9.0", "leave out the version"),
            (Core, "cluster-api:banana", "leave out the version"),
            (Core, "other", "--controllers"),
            (Addon, "helm:", "expected a provider"),
            (Addon, "a b", "expected a provider"),
            (Addon, "", "expected a provider"),
        ];
        for (type_, text, want) in cases {
            assert!(NamedProvider::parse(type_, text).unwrap_err().to_string().contains(want), "{text}");
        }
    }
}
