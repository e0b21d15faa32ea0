//! What a user may choose about a daemon, wherever it runs.

use std::net::SocketAddr;
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use crate::api::provider::Providers;
use crate::controllers::settings::Settings;
use crate::extension;

/// What is `None` has not been chosen. An empty text undoes an earlier choice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct DaemonOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) controllers: Option<Providers>,
    /// How many objects each controller works on at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) concurrency: Option<NonZeroUsize>,
    /// The only namespace whose objects are reconciled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) namespace: Option<String>,
    /// The value of the watch-filter label on the objects that are reconciled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) watch_filter: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) log_format: Option<LogFormat>,
    /// Where the probes and metrics are served over plain HTTP: an IP address and a port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) diagnostics_address: Option<String>,
    /// The PEM files of the certificate that is presented to runtime extensions, and of its key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) runtime_extension_client_cert_file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) runtime_extension_client_key_file: Option<String>,
    #[serde(flatten)]
    pub(crate) settings: Settings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

impl LogFormat {
    pub(crate) const ALL: [Self; 2] = [Self::Text, Self::Json];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
        }
    }
}

impl DaemonOptions {
    /// Lays these choices over earlier ones.
    pub(crate) fn or(self, earlier: Self) -> Self {
        let text = |now: Option<String>, earlier| now.or(earlier).filter(|text| !text.is_empty());
        Self {
            controllers: self.controllers.or(earlier.controllers),
            concurrency: self.concurrency.or(earlier.concurrency),
            namespace: text(self.namespace, earlier.namespace),
            watch_filter: text(self.watch_filter, earlier.watch_filter),
            log_format: self.log_format.or(earlier.log_format),
            diagnostics_address: text(self.diagnostics_address, earlier.diagnostics_address),
            runtime_extension_client_cert_file: text(
                self.runtime_extension_client_cert_file,
                earlier.runtime_extension_client_cert_file,
            ),
            runtime_extension_client_key_file: text(
                self.runtime_extension_client_key_file,
                earlier.runtime_extension_client_key_file,
            ),
            settings: self.settings.or(earlier.settings),
        }
    }

    pub(crate) fn providers(&self) -> Providers {
        self.controllers.unwrap_or_default()
    }

    pub(crate) fn diagnostics(&self) -> Option<SocketAddr> {
        self.diagnostics_address.as_ref()?.parse().ok()
    }

    /// Makes this process call runtime extensions as the daemon does.
    pub(crate) fn identify_to_extensions(&self) {
        let files = (&self.runtime_extension_client_cert_file, &self.runtime_extension_client_key_file);
        if let (Some(certificate), Some(key)) = files {
            extension::present_client_certificate(certificate.into(), key.into());
        }
    }

    /// The flags that make these choices.
    pub(crate) fn arguments(&self) -> Vec<String> {
        let flags = [
            ("controllers", self.controllers.map(String::from)),
            ("concurrency", self.concurrency.map(|count| count.to_string())),
            ("namespace", self.namespace.clone()),
            ("watch-filter", self.watch_filter.clone()),
            ("log-format", self.log_format.map(|format| format.name().to_owned())),
            ("diagnostics-address", self.diagnostics_address.clone()),
            ("runtime-extension-client-cert-file", self.runtime_extension_client_cert_file.clone()),
            ("runtime-extension-client-key-file", self.runtime_extension_client_key_file.clone()),
        ];
        flags
            .into_iter()
            .chain(self.settings.clone().flags())
            .filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_lasts_until_it_is_changed_or_emptied() {
        let earlier = DaemonOptions {
            controllers: "docker".parse().ok(),
            namespace: Some("a".into()),
            watch_filter: Some("blue".into()),
            ..DaemonOptions::default()
        };
        let now = DaemonOptions {
            namespace: Some(String::new()),
            watch_filter: Some("red".into()),
            ..DaemonOptions::default()
        };

        assert_eq!(now.or(earlier).arguments(), ["--controllers=docker", "--watch-filter=red"]);
    }
}
