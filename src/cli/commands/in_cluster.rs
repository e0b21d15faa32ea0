//! The daemon in a cluster: its flags of `init`, its status, and `generate provider`.

use std::num::NonZeroU16;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::cli::console::Console;
use crate::docker::image::daemon_name;
use crate::docker::load::in_full;
use crate::home;
use crate::install::manifests;
use crate::install::manifests::repository;
use crate::render::yaml;
use crate::setup::in_cluster::{self, Placement};

#[derive(Args)]
pub(crate) struct Whereabouts {
    /// Run the daemon as a Deployment in the management cluster; only for `init`
    #[arg(long, conflicts_with_all = ["embedded", "on_host"])]
    in_cluster: bool,
    /// Bring a daemon that runs in the cluster back to this machine
    #[arg(long)]
    on_host: bool,
    /// The daemon's image [default: one made of this binary]
    #[arg(long, requires = "in_cluster", value_parser = image)]
    image: Option<String>,
    /// How many pods run the daemon; those that do not lead serve webhooks and stand by [default: 1]
    #[arg(long, value_name = "N", requires = "in_cluster")]
    replicas: Option<NonZeroU16>,
}

impl Whereabouts {
    pub(super) fn placement(self) -> Option<Placement> {
        let Self { in_cluster, on_host, image, replicas } = self;
        let options = home::DeploymentOptions { image, replicas: replicas.unwrap_or(NonZeroU16::MIN) };
        if in_cluster { Some(Placement::InCluster(options)) } else { on_host.then_some(Placement::Host) }
    }
}

pub(super) fn describe(status: &in_cluster::Status) -> String {
    let in_cluster::Status { namespace, name, .. } = status;
    let state = match status.ready_replicas.zip(status.replicas) {
        None => "belongs in a cluster that does not answer".to_owned(),
        Some((0, 0)) => "is not running".to_owned(),
        Some((0, wanted)) => format!("is not ready, with 0 of {wanted} pods"),
        Some((ready, wanted)) => format!("is running, with {ready} of {wanted} pods ready"),
    };
    format!("The daemon {state}. It is the Deployment {namespace}/{name}\n")
}

#[derive(Args)]
pub(crate) struct ProviderArguments {
    /// The daemon's image [default: the one that `capdock image build --daemon` makes]
    #[arg(long, value_parser = image)]
    image: Option<String>,
    /// How many pods each Deployment has
    #[arg(long, value_name = "N", default_value = "1")]
    replicas: NonZeroU16,
    /// The Docker network for the clusters' containers [default: that of the management cluster's nodes]
    #[arg(long, value_name = "NAME")]
    network: Option<String>,
    #[command(flatten)]
    daemon: super::daemon::Flags,
    /// Add clusterctl's inventory. kubectl then needs a second apply, once the inventory's CRD is served
    #[arg(long, conflicts_with = "repository")]
    inventory: bool,
    /// Write a clusterctl provider repository, with a Deployment for each of upstream's providers
    #[arg(long, value_name = "DIR")]
    repository: Option<PathBuf>,
    /// Lay the repository out for clusterctl to read from disk, and add a clusterctl.yaml that names it
    #[arg(long, requires = "repository")]
    local: bool,
    /// Overwrite files in the repository's directory that capdock did not write, or that were edited
    #[arg(long, requires = "repository")]
    force: bool,
}

impl ProviderArguments {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let Self { image, replicas, network, daemon, inventory, repository, local, force } = self;
        let daemon = daemon.options().or(Default::default());
        crate::setup::in_cluster::check_options(&daemon)?;
        let image = match image {
            Some(image) => image,
            None => daemon_name().await.inspect(|image| {
                console.say(&format!(
                    "The cluster needs the image {image}. For kind: kind load docker-image $(capdock image build --daemon)"
                ));
            })?,
        };
        let options = manifests::Options { image, replicas, daemon, network, local: manifests::Local::of_this_shell() };
        let Some(directory) = repository else {
            return Ok(yaml::write_all(&manifests::manifests(&options, inventory)));
        };
        let layout = if local { repository::Layout::Local } else { repository::Layout::Release };
        Ok(repository::write(&options, layout, &directory, force)?
            .iter()
            .map(|file| format!("{}\n", file.display()))
            .collect())
    }
}

fn image(text: &str) -> Result<String, &'static str> {
    in_full(text).map(|_| text.to_owned()).ok_or("expected an image's name, such as example.com/capdock:v1")
}
