//! The flags that say what a cluster is to be like.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;

use crate::api::feature::Feature;
use crate::cli::arguments::{self, Namespace};
pub(super) use crate::client::DEFAULT_NAME;
use crate::client::kind::KindConfig;
use crate::client::manifest::Manifest;
use crate::client::snapshots::{Source, Tag};
use crate::client::template::{Features, Flavor, Shape};
use crate::client::{input, version};
use crate::commands::up::{HostFlags, Request};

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
    /// Apply a manifest with one Cluster, or a configuration of kind's, in place of a flavour: a file, a folder, a
    /// URL, or - for standard input; may be repeated
    #[arg(short, long, conflicts_with_all = ["control_planes", "workers", "flavor"])]
    file: Vec<PathBuf>,
    /// Do not give the manifest's cluster a pod network, and wait only until its Nodes have joined
    #[arg(long, requires = "file", conflicts_with_all = ["control_planes", "workers", "flavor"])]
    no_cni: bool,
    #[command(flatten)]
    settings: Settings,
}

/// A copy is as its snapshot was, so this goes with no flag that shapes a cluster.
#[derive(Args)]
pub(super) struct FromSnapshot {
    /// Make a copy of this snapshot, with addresses and ports of its own. TAG is latest if it is left out
    #[arg(long, value_name = "CLUSTER:TAG", value_parser = snapshot, conflicts_with_all = SHAPING)]
    from: Option<(String, Tag)>,
}

const SHAPING: [&str; 17] = [
    "control_planes",
    "workers",
    "kubernetes_version",
    "flavor",
    "file",
    "no_cni",
    "image",
    "feature_gates",
    "enable",
    "disable",
    "registry",
    "publish",
    "mount",
    "registry_mirror",
    "ca_cert",
    "cpus",
    "memory",
];

fn snapshot(text: &str) -> Result<(String, Tag), &'static str> {
    let (cluster, tag) = text.split_once(':').unwrap_or((text, Tag::DEFAULT));
    Ok((cluster.to_owned(), tag.parse()?))
}

impl FromSnapshot {
    pub(super) fn is_given(&self) -> bool {
        self.from.is_some()
    }

    pub(super) fn source(self, namespace: &Namespace) -> Option<Source> {
        self.from.map(|(cluster, tag)| Source { cluster: namespace.cluster(&cluster), tag })
    }
}

/// What `up` and `generate cluster` spell alike.
#[derive(Args)]
pub(super) struct Settings {
    /// The image of every node, such as kindest/node:v1.34.3. Its tag gives the version
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// Feature gates for every component of Kubernetes
    #[arg(long, value_name = "GATE=BOOL,...", value_delimiter = ',', value_parser = feature_gate)]
    feature_gates: Vec<(String, bool)>,
    /// Turn on features of capdock's. A flavour has all of them, and a manifest those that it asks for
    #[arg(long, value_name = "FEATURE,...", value_delimiter = ',', value_parser = feature())]
    enable: Vec<Feature>,
    /// Turn them off
    #[arg(long, value_name = "FEATURE,...", value_delimiter = ',', value_parser = feature(), hide_possible_values = true)]
    disable: Vec<Feature>,
}

fn feature() -> impl TypedValueParser<Value = Feature> {
    let named = |name: String| Feature::ALL.into_iter().find(|it| it.name() == name).ok_or("no such feature");
    PossibleValuesParser::new(Feature::ALL.map(Feature::name)).try_map(named)
}

fn feature_gate(text: &str) -> Result<(String, bool), &'static str> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric());
    let gate = text.trim().split_once('=').filter(|(name, _)| is_name(name));
    gate.and_then(|(name, is_on)| Some((name.to_owned(), is_on.parse().ok()?)))
        .ok_or("expected GATE=true or GATE=false")
}

/// For wrong usage that the parser cannot see.
pub(super) fn wrong_usage(kind: ErrorKind, message: impl std::fmt::Display) -> ! {
    clap::Error::raw(kind, format!("{message}\n")).exit()
}

impl Settings {
    pub(super) fn shape(&self) -> Shape {
        let features = Features::new(&self.enable, &self.disable).unwrap_or_else(|feature| {
            wrong_usage(ErrorKind::ArgumentConflict, format!("{feature} is in both --enable and --disable"))
        });
        let feature_gates = self.feature_gates.iter().cloned().collect();
        Shape { image: self.image.clone(), feature_gates, features, ..Shape::default() }
    }
}

impl Wanted {
    pub(super) async fn request(
        self,
        name: Option<&str>,
        namespace: &Namespace,
        mut flags: HostFlags,
    ) -> Result<(Request, HostFlags)> {
        let Self { control_planes, workers, kubernetes_version, flavor, file, no_cni, settings } = self;
        let mut shape = Shape { flavor, control_planes, workers, kubernetes_version, ..settings.shape() };
        if file.is_empty() {
            let cluster = namespace.cluster(name.unwrap_or(DEFAULT_NAME));
            return Ok((Request::Shaped { cluster, shape: shape.with_version_of_image()? }, flags));
        }
        let sources = input::read(file).await?;
        if let Some(mut config) = KindConfig::among(&input::documents(sources.clone())?)? {
            config.absorb(&mut shape, no_cni)?;
            let cluster = namespace.cluster(name.or(config.name()).unwrap_or(DEFAULT_NAME));
            flags.publish.get_or_insert_default().extend(config.convert(&cluster, &shape, None)?.ports);
            return Ok((Request::Kind { cluster, config: Box::new(config), shape }, flags));
        }
        if let Some(flag) = shape.node_flag().or(shape.kubernetes_version.as_ref().map(|_| "--kubernetes-version")) {
            wrong_usage(ErrorKind::ArgumentConflict, format!("{flag} cannot be used with a manifest: set it there"));
        }
        let manifest = Manifest::parse(sources, namespace.given())?;
        manifest.expect_name(name)?;
        let (manifest, features) = (Box::new(manifest), shape.features);
        Ok((Request::Manifest { manifest, builtin_network: !no_cni, features }, flags))
    }
}
