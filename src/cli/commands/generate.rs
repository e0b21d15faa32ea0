//! `generate`.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::error::ErrorKind;
use clap::{Args, Subcommand};

use super::cluster_flags::{Settings, wrong_usage};
use super::host_flags::Host;
use crate::api;
use crate::api::host::HostOptions;
use crate::cli::arguments::{self, ManagementCluster};
use crate::cli::console::Console;
use crate::cli::naming::{self, NameFlag};
use crate::client::template::Shape;
use crate::client::{self, DEFAULT_NAMESPACE, version};
use crate::commands::generate::{self, Configuration, Origin, Request, Variables};
use crate::home::Home;
use crate::render::yaml;

#[derive(Subcommand)]
pub(crate) enum Generate {
    /// Print the manifest of a cluster, for `capdock up -f` or kubectl
    Cluster(Box<Cluster>),
    /// Print a file with each ${VAR} and ${VAR:=default} filled in
    Yaml {
        /// The template: a file, a folder, a URL, or - for standard input
        #[arg(long, value_name = "FILE", default_value = "-")]
        from: PathBuf,
        #[command(flatten)]
        filling: Filling,
    },
    /// Print the CustomResourceDefinitions of every kind that capdock serves
    Crds,
    /// Print the manifests that run capdock in a cluster, or write a clusterctl provider repository
    Provider(Box<super::in_cluster::ProviderArguments>),
}

#[derive(Args)]
pub(crate) struct Filling {
    /// Print the template's variables, and fill in nothing
    #[arg(long)]
    list_variables: bool,
    /// clusterctl's configuration, a file or a URL
    /// [default: clusterctl.yaml in ~/.config/cluster-api or ~/.cluster-api]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Args)]
#[command(after_help = "A template's variables come from these flags, then the environment, then the configuration.")]
pub(crate) struct Cluster {
    /// The cluster's name. A configuration of kind's may bring its own
    #[arg(required_unless_present_any = ["from", naming::FLAG], conflicts_with = naming::FLAG)]
    name: Option<String>,
    #[command(flatten)]
    name_flag: NameFlag,
    /// How many control-plane nodes, an odd number [default: 1]
    #[arg(long, value_name = "N", visible_alias = "control-planes", value_parser = arguments::control_planes)]
    control_plane_machine_count: Option<u16>,
    /// How many workers [default: 1]
    #[arg(long, value_name = "N", visible_alias = "workers", value_parser = arguments::workers)]
    worker_machine_count: Option<u16>,
    #[arg(long, value_name = "VERSION", value_parser = version::as_asked, help = super::VERSION_HELP)]
    kubernetes_version: Option<String>,
    /// The provider's template to use. Built in: default, in-memory, development, development-mp
    #[arg(short, long, alias = "flavour")]
    flavor: Option<String>,
    /// A template of your own, or a configuration of kind's: a file, a folder, a URL, or - for standard input
    #[arg(long, value_name = "FILE", conflicts_with = "flavor")]
    from: Option<PathBuf>,
    /// The namespace to write into every object [default: none]
    #[arg(short = 'n', long, value_name = "NAMESPACE", visible_alias = "namespace", value_parser = arguments::namespace)]
    target_namespace: Option<String>,
    /// The provider of the flavour: docker, or one with a local repository in the configuration
    #[arg(short, long, value_name = "NAME[:VERSION]", conflicts_with = "from")]
    infrastructure: Option<String>,
    /// A template of your own, in a ConfigMap of the management API
    #[arg(long, value_name = "NAME", conflicts_with_all = ["from", "flavor", "infrastructure"])]
    from_config_map: Option<String>,
    /// The ConfigMap's namespace [default: that of a context that a flag names, else default]
    #[arg(long, value_name = "NAMESPACE", requires = "from_config_map", value_parser = arguments::namespace)]
    from_config_map_namespace: Option<String>,
    /// The template's key in the ConfigMap
    #[arg(long, value_name = "KEY", requires = "from_config_map", default_value = "template")]
    from_config_map_key: String,
    /// Write the manifest to this file, in place of standard output
    #[arg(long, value_name = "FILE", conflicts_with = "list_variables")]
    write_to: Option<PathBuf>,
    /// Give the cluster no pod network
    #[arg(long)]
    no_cni: bool,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    host: Host,
    #[command(flatten)]
    filling: Filling,
    #[command(flatten)]
    api: ManagementCluster,
}

impl Generate {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        match self {
            Self::Cluster(cluster) => cluster.run(console).await,
            Self::Yaml { from, filling } if filling.list_variables => Ok(names(&generate::variables(from).await?)),
            Self::Yaml { from, filling } => {
                Ok(generate::yaml(from, &Configuration::load(filling.config.as_deref()).await?).await?)
            }
            Self::Provider(provider) => provider.run(console).await,
            Self::Crds => {
                let crds =
                    api::crds_without_webhook().iter().map(serde_json::to_value).collect::<Result<Vec<_>, _>>()?;
                Ok(yaml::write_all(&crds))
            }
        }
    }
}

impl Cluster {
    async fn run(self, console: &Console) -> Result<String> {
        let configuration = Configuration::load(self.filling.config.as_deref()).await?;
        let origin = self.origin(&configuration, console).await?;
        let (api, home) = (self.api.named().await?, Home::locate().ok());
        let flags = self.host.flags();
        let request = Request {
            name: self.name.as_deref().or(self.name_flag.name.as_deref()),
            namespace: self.target_namespace.as_deref().or(api.as_ref().and_then(|api| api.namespace.as_deref())),
            shape: Shape {
                flavor: if let Origin::BuiltIn(flavor) = origin { Some(flavor) } else { None },
                control_planes: self.control_plane_machine_count,
                workers: self.worker_machine_count,
                kubernetes_version: self.kubernetes_version.clone(),
                ..self.settings.shape()
            },
            no_cni: self.no_cni,
            host: &|written| flags.over(written, &HostOptions::default()),
            origin,
            configuration: &configuration,
            api: api.as_ref().map(|api| &api.client),
            home: home.as_ref(),
        };
        if self.filling.list_variables {
            return Ok(defaults(&request.variables(console).await?));
        }
        let manifest = request.manifest(console).await?;
        match self.write_to.as_deref().filter(|file| *file != "-") {
            Some(file) => write(file, &manifest).map(|()| String::new()),
            None => Ok(manifest),
        }
    }

    async fn origin(&self, configuration: &Configuration, console: &Console) -> Result<Origin> {
        if let Some(from) = &self.from {
            return Ok(Origin::Own(from.clone()));
        }
        if let Some(name) = &self.from_config_map {
            let api = super::get::api(&self.api, console).await?;
            let namespace = self.from_config_map_namespace.as_deref().or(api.namespace.as_deref());
            let namespace = namespace.unwrap_or(DEFAULT_NAMESPACE);
            return Ok(Origin::of_config_map(&api.client, namespace, name, &self.from_config_map_key).await?);
        }
        match Origin::of_flavor(self.infrastructure.as_deref(), self.flavor.as_deref(), configuration) {
            // Wrong usage, though the parser cannot know: the configuration may bring other flavours.
            Err(client::Error::Template(error @ client::template::Error::UnknownFlavor(_))) => {
                wrong_usage(ErrorKind::InvalidValue, error)
            }
            origin => Ok(origin?),
        }
    }
}

/// A new file is private: variables may hold credentials.
fn write(file: &Path, text: &str) -> Result<()> {
    let opened = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(file);
    opened.and_then(|mut it| it.write_all(text.as_bytes())).with_context(|| format!("cannot write {}", file.display()))
}

/// This and the following print what clusterctl does, for the scripts that read it.
fn names(variables: &Variables) -> String {
    section("Variables:\n", variables.keys().cloned())
}

fn defaults(variables: &Variables) -> String {
    let required = variables.iter().filter(|(_, default)| default.is_none()).map(|(name, _)| name.clone());
    let optional = variables.iter().filter_map(|(name, default)| Some((name, default.as_ref()?)));
    let width = optional.clone().map(|(name, _)| name.len()).max().unwrap_or_default();
    let optional = optional.map(|(name, default)| format!("{name:width$}  (defaults to {default})"));
    section("Required Variables:\n", required) + &section("\nOptional Variables:\n", optional)
}

fn section(heading: &str, entries: impl Iterator<Item = String>) -> String {
    let lines: String = entries.map(|entry| format!("  - {entry}\n")).collect();
    if lines.is_empty() { lines } else { format!("{heading}{lines}") }
}
