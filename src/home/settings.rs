//! What a home remembers from one command to the next.

use std::fmt;
use std::num::NonZeroU16;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::DaemonOptions;
use crate::api::provider::Providers;
use crate::host::VERSION;

/// The choices that `init` made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Settings {
    /// Random. It tells this home's containers, volumes and lease from every other home's.
    #[serde(deserialize_with = "home_id")]
    pub(crate) id: String,
    pub(crate) api: ManagementApi,
    /// The Docker network that the machines of this home's clusters join.
    pub(crate) network: String,
    /// The network was there before this home, and so outlasts it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) network_is_borrowed: bool,
    /// The network of the container in which the API server of a cluster that the user brought runs, if it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) api_network: Option<String>,
    /// Where the API server finds the daemon's webhooks. Chosen once the network exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) webhook_port: Option<u16>,
    /// The relay's, where it can be pinned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) webhook_address: Option<std::net::Ipv4Addr>,
    #[serde(flatten)]
    pub(crate) daemon: DaemonOptions,
    /// Left out, the daemon runs on this machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) in_cluster: Option<DeploymentOptions>,
    /// The fingerprint of what `init` put into the API, or was about to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) components: Option<String>,
    /// The version of capdock whose `init` ran to its end with these settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) installed: Option<String>,
    /// `up` has told the user how to have the daemon started at login.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) service_was_offered: bool,
}

/// An empty ID would pass for the start of every other home's.
fn home_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Some(String::deserialize(deserializer)?)
        .filter(|id| !id.is_empty())
        .ok_or_else(|| D::Error::custom("its ID is empty"))
}

impl Settings {
    /// The settings of a home whose `init` has made no other choice yet.
    pub(crate) fn new(id: String, api: ManagementApi, network: String) -> Self {
        Self {
            id,
            api,
            network,
            network_is_borrowed: false,
            api_network: None,
            webhook_port: None,
            webhook_address: None,
            daemon: DaemonOptions::default(),
            in_cluster: None,
            components: None,
            installed: None,
            service_was_offered: false,
        }
    }

    pub(crate) fn providers(&self) -> Providers {
        self.daemon.providers()
    }

    /// Installing over a newer version would drop the fields that only its CRDs know.
    pub(crate) fn newer_installation(&self) -> Option<&str> {
        let parse = |version| semver::Version::parse(version).ok();
        self.installed.as_deref().filter(|installed| parse(installed) > parse(VERSION))
    }
}

/// The API server that holds a home's Cluster API objects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "type")]
pub(crate) enum ManagementApi {
    /// The home's own containers, published on this port of 127.0.0.1.
    Embedded { port: u16 },
    /// A cluster that the user brought. The home keeps a copy of this context.
    External { context: String },
}

impl fmt::Display for ManagementApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Embedded { .. } => f.write_str("the embedded API"),
            Self::External { context } => write!(f, "the cluster of context \"{context}\""),
        }
    }
}

/// The network of a home that is given no other.
pub(crate) fn default_network(id: &str) -> String {
    format!("capdock-{id}")
}

pub(crate) fn random_id() -> String {
    hex::encode(rand::random::<[u8; 6]>())
}

#[cfg(test)]
impl Settings {
    pub(crate) fn example() -> Self {
        let id = "0123456789ab";
        Self::new(id.into(), ManagementApi::Embedded { port: 20443 }, default_network(id))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DeploymentOptions {
    /// Left out, it is made of the running binary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) image: Option<String>,
    pub(crate) replicas: NonZeroU16,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn stored_settings_keep_their_choices() {
        let stored = json!({
            "id": "0123456789ab",
            "api": {"type": "external", "context": "kind-kind"},
            "network": "kind",
            "webhookPort": 20444,
            "concurrency": 3,
            "installed": VERSION,
        });
        let settings: Settings = serde_json::from_value(stored.clone()).unwrap();

        assert_eq!((json!(settings), settings.providers()), (stored, Providers::ALL));
    }
}
