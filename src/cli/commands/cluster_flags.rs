//! The flags that say what a cluster is to be like.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::cli::arguments::{self, Namespace};
use crate::client::manifest::Manifest;
use crate::client::template::{Flavor, Shape};
use crate::client::{input, version};
use crate::commands::up::{HostFlags, Request};

pub(super) const DEFAULT_NAME: &str = "capdock";

#[derive(Args)]
pub(super) struct Wanted {
    /// How many control-plane nodes, an odd number [default: 1]
    #[arg(long, value_name = "N", value_parser = arguments::control_planes, allow_negative_numbers = true)]
    control_planes: Option<u16>,
    /// How many workers [default: 1]
    #[arg(long, value_name = "N", value_parser = arguments::workers, allow_negative_numbers = true)]
    workers: Option<u16>,
    #[arg(long, value_name = "VERSION", value_parser = version::as_asked, help = super::VERSION_HELP)]
    kubernetes_version: Option<String>,
    /// The built-in template to make the cluster from [default: default]
    #[arg(long, alias = "flavour")]
    flavor: Option<Flavor>,
    /// Apply a manifest with one Cluster in place of a flavour: a file, a folder, a URL, or - for standard input;
    /// may be repeated
    #[arg(short, long, conflicts_with_all = ["control_planes", "workers", "kubernetes_version", "flavor"])]
    file: Vec<PathBuf>,
    /// Do not give the manifest's cluster a pod network, and wait only until its Nodes have joined
    #[arg(long, requires = "file", conflicts_with_all = ["control_planes", "workers", "kubernetes_version", "flavor"])]
    no_cni: bool,
}

impl Wanted {
    pub(super) async fn request(
        self,
        name: Option<&str>,
        namespace: &Namespace,
        flags: HostFlags,
    ) -> Result<(Request, HostFlags)> {
        let Self { control_planes, workers, kubernetes_version, flavor, file, no_cni } = self;
        if file.is_empty() {
            let cluster = namespace.cluster(name.unwrap_or(DEFAULT_NAME));
            let shape = Shape { flavor, control_planes, workers, kubernetes_version };
            return Ok((Request::Shaped { cluster, shape }, flags));
        }
        let manifest = Manifest::parse(input::read(file).await?, namespace.given())?;
        manifest.expect_name(name)?;
        Ok((Request::Manifest { manifest: Box::new(manifest), builtin_network: !no_cni }, flags))
    }
}
