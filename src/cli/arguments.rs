//! The flags and values that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::api::{duration, naming};
use crate::client::{ClusterName, DEFAULT_NAMESPACE};
use crate::home::Reading;
use crate::host::wait::Limit;
use crate::render::yaml;

#[derive(Args)]
pub(super) struct Namespace {
    /// The namespace in the management API. Without it: that of a manifest or a named context, or else default
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<String>,
}

impl Namespace {
    pub(super) fn given(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub(super) fn or_default(&self) -> &str {
        self.given().unwrap_or(DEFAULT_NAMESPACE)
    }

    pub(super) fn cluster(&self, name: &str) -> ClusterName {
        ClusterName { namespace: self.or_default().to_owned(), name: name.to_owned() }
    }

    /// Falls back on the namespace of the context that is read.
    pub(super) fn or_that_of(&self, api: &Reading) -> Self {
        Self { namespace: self.namespace.clone().or_else(|| api.namespace.clone()) }
    }
}

/// Lets a command that only reads look at any management cluster.
#[derive(Args)]
pub(super) struct ManagementCluster {
    /// Read the management cluster of this kubeconfig, in place of the one that `init` set up
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Read the management cluster of this context, in place of the one that `init` set up
    #[arg(long, value_name = "NAME", visible_alias = "context")]
    kubeconfig_context: Option<String>,
}

impl ManagementCluster {
    pub(super) fn is_named(&self) -> bool {
        self.kubeconfig.is_some() || self.kubeconfig_context.is_some()
    }

    /// `None` unless a flag names one.
    pub(super) async fn named(&self) -> crate::home::Result<Option<Reading>> {
        if !self.is_named() {
            return Ok(None);
        }
        Reading::of_context(self.kubeconfig.as_deref(), self.kubeconfig_context.as_deref()).await.map(Some)
    }
}

#[derive(Args)]
pub(super) struct Timeout {
    /// How long to wait, such as 90s or 5m; 0 for no limit [default: until nothing has happened for 15m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    timeout: Option<Duration>,
}

impl Timeout {
    pub(super) const USUAL: Limit = Limit::WithoutProgress(Duration::from_mins(15));

    pub(super) fn limit(&self) -> Limit {
        match self.timeout {
            None => Self::USUAL,
            Some(Duration::ZERO) => Limit::None,
            Some(limit) => Limit::InAll(limit),
        }
    }
}

#[derive(Args)]
pub(super) struct Output {
    /// Print the result in this format, for programs
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    Json,
    Yaml,
}

impl Format {
    pub(super) fn render(self, value: &impl Serialize) -> Result<String> {
        Ok(match self {
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
            Self::Yaml => yaml::write(&serde_json::to_value(value)?),
        })
    }
}

impl Output {
    pub(super) fn render<T: Serialize>(&self, value: &T, for_people: impl FnOnce(&T) -> String) -> Result<String> {
        self.output.map_or_else(|| Ok(for_people(value)), |format| format.render(value))
    }
}

pub(super) fn namespace(text: &str) -> Result<String, &'static str> {
    let rule = "a namespace has up to 63 lower-case letters, digits and inner dashes";
    let is_label = naming::is_subdomain(text) && !text.contains('.') && text.len() <= naming::MAX_LABEL_LENGTH;
    is_label.then(|| text.to_owned()).ok_or(rule)
}

pub(super) fn workers(text: &str) -> Result<u16, &'static str> {
    text.parse().map_err(|_| "expected a whole number, such as 0 or 2")
}

pub(super) fn control_planes(text: &str) -> Result<u16, &'static str> {
    text.parse::<u16>().ok().filter(|count| count % 2 == 1).ok_or("etcd's quorum needs an odd number, such as 1 or 3")
}
