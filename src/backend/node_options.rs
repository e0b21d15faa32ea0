//! What every new machine of a cluster gets, whatever its template says.

use std::fmt;
use std::net::IpAddr;

use crate::api::feature::Feature;
use crate::api::host::{Mount, RegistryChoice};
use crate::api::loaded_images::LoadedImage;
use crate::api::node_size::NodeSize;
use crate::api::registry_mirror::RegistryMirror;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct NodeOptions {
    pub(crate) features: Vec<Feature>,
    pub(crate) images: Vec<LoadedImage>,
    /// The images of kube-proxy and CoreDNS, if the cluster already runs them.
    pub(crate) addon_images: Vec<String>,
    pub(crate) mounts: Vec<Mount>,
    pub(crate) registry: Option<RegistryChoice>,
    pub(crate) proxy: Proxy,
    /// Names of the cluster's own that the backend does not know, and that no proxy does either.
    pub(crate) own_names: Vec<String>,
    pub(crate) registry_mirrors: Vec<RegistryMirror>,
    pub(crate) ca_certificates: Vec<String>,
    /// Its pods have IPv6 addresses.
    pub(crate) has_ipv6: bool,
    /// Of all these, only this may be the machine's own.
    pub(crate) size: NodeSize,
}

impl NodeOptions {
    /// Whether the nodes have anything of their host that must be kept up.
    pub(crate) fn needs_host(&self) -> bool {
        let has_feature = [Feature::HostName, Feature::HostImages].iter().any(|it| self.features.contains(it));
        has_feature || !self.registry_mirrors.is_empty() || !self.ca_certificates.is_empty()
    }
}

/// How a cluster's nodes stand with their host.
#[derive(Debug)]
pub(crate) struct HostReport {
    /// What keeps a node from having all that it should, if anything does.
    pub(crate) hindrance: Option<String>,
    /// The host's, as the nodes reach it. Empty unless it has a name.
    pub(crate) addresses: Vec<IpAddr>,
}

/// An empty field is not set. The URLs may hold passwords.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Proxy {
    pub(crate) http: String,
    pub(crate) https: String,
    pub(crate) bypassed: String,
}

impl Proxy {
    /// Reads the usual variables in either case. `None` unless that of a URL is set, if only to nothing.
    pub(crate) fn read(lookup: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let setting = |name: &str| {
            [lookup(name), lookup(&name.to_lowercase())].into_iter().flatten().min_by_key(String::is_empty)
        };
        let (http, https) = (setting("HTTP_PROXY"), setting("HTTPS_PROXY"));
        (http.is_some() || https.is_some()).then(|| Self {
            http: http.unwrap_or_default(),
            https: https.unwrap_or_default(),
            bypassed: setting("NO_PROXY").unwrap_or_default(),
        })
    }

    pub(crate) fn of_this_process() -> Option<Self> {
        Self::read(|name| std::env::var(name).ok())
    }

    /// Those that are set, in upper case. With no URL, there are none.
    pub(crate) fn variables(&self) -> Vec<(&'static str, &str)> {
        let has_url = !self.http.is_empty() || !self.https.is_empty();
        let all = [("HTTP_PROXY", &*self.http), ("HTTPS_PROXY", &*self.https), ("NO_PROXY", &*self.bypassed)];
        all.into_iter().filter(|(_, value)| has_url && !value.is_empty()).collect()
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("bypassed", &self.bypassed).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(variables: &[(&str, &str)]) -> Option<Proxy> {
        Proxy::read(|name| variables.iter().find(|(set, _)| *set == name).map(|(_, value)| (*value).to_owned()))
    }

    #[test]
    fn upper_case_wins_unless_it_is_empty() {
        let proxy = given(&[("HTTP_PROXY", "a"), ("http_proxy", "b"), ("HTTPS_PROXY", ""), ("https_proxy", "c")]);
        assert_eq!(proxy.unwrap().variables(), [("HTTP_PROXY", "a"), ("HTTPS_PROXY", "c")]);
    }

    #[test]
    fn an_empty_url_says_no_proxy_and_a_missing_one_says_nothing() {
        assert_eq!(given(&[("https_proxy", ""), ("NO_PROXY", "corp")]).unwrap().variables(), []);
        assert_eq!(given(&[("NO_PROXY", "corp")]), None);
    }

    #[test]
    fn a_log_would_not_show_the_password() {
        assert!(!format!("{:?}", given(&[("HTTPS_PROXY", "http://user:hunter2@proxy")])).contains("hunter2"));
    }
}
