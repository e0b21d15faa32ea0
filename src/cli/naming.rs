//! How every command is told which cluster it is about.

use anyhow::Result;
use clap::Args;
use kube::Client;

use super::arguments::Namespace;
use crate::client::ClusterName;
use crate::client::only::Candidates;

pub(super) const HELP: &str = "The cluster's name [default: the only cluster]";
/// The ID of [`NameFlag`]'s argument.
pub(super) const FLAG: &str = "name_flag";

#[derive(Args)]
pub(super) struct NameFlag {
    /// The cluster's name, as a flag
    #[arg(id = FLAG, long = "name", value_name = "NAME", alias = "cluster")]
    pub(super) name: Option<String>,
}

/// A name as the first argument, or as a flag.
#[derive(Args)]
pub(super) struct Name {
    #[arg(help = HELP, conflicts_with = FLAG)]
    name: Option<String>,
    #[command(flatten)]
    flag: NameFlag,
}

impl Name {
    pub(super) fn given(&self) -> Option<&str> {
        self.name.as_deref().or(self.flag.name.as_deref())
    }
}

impl NameFlag {
    /// The name, and the `first` argument if the flag has left that to be the next one.
    pub(super) fn before<'a>(&'a self, first: Option<&'a str>) -> (Option<&'a str>, Option<&'a str>) {
        if self.name.is_some() { (self.name.as_deref(), first) } else { (first, None) }
    }
}

impl Namespace {
    /// The cluster of this name, or else the only one.
    pub(super) async fn to_read(&self, name: Option<&str>, client: &Client) -> Result<ClusterName> {
        let Some(name) = name else { return Ok(Candidates::find(client, self.given()).await?.only()?) };
        Ok(self.cluster(name))
    }

    /// The same, but a cluster of another provider must be named.
    pub(super) async fn to_change(&self, name: Option<&str>, client: &Client) -> Result<ClusterName> {
        let Some(name) = name else { return Ok(Candidates::find(client, self.given()).await?.only_ours()?) };
        Ok(self.cluster(name))
    }

    /// For a command whose name has a default: that cluster if it exists, else the only one, else the default again.
    pub(super) async fn usual(&self, default: &str, client: &Client) -> Result<ClusterName> {
        let (candidates, default) = (Candidates::find(client, self.given()).await?, self.cluster(default));
        Ok(candidates.only_ours().ok().filter(|_| !candidates.contains(&default)).unwrap_or(default))
    }
}
