//! `up`.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::api::host::{Mount, Port, RegistryChoice};
use crate::backend::Proxy;
use crate::cli::arguments::{self, Namespace, Timeout};
use crate::cli::console::Console;
use crate::client::manifest::Manifest;
use crate::client::template::{Flavor, Shape};
use crate::client::{input, version};
use crate::commands::up::{self, HostFlags, Request};
use crate::home::Home;

pub(super) const DEFAULT_NAME: &str = "capdock";

#[derive(Args)]
#[command(after_help = "The defaults are for a new cluster. In one that exists, what you leave out stays as it is.")]
pub(crate) struct Up {
    /// The cluster's name [default: capdock]
    name: Option<String>,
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
    /// Print where the time went, phase by phase
    #[arg(long)]
    timings: bool,
    #[command(flatten)]
    host: Host,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    timeout: Timeout,
}

#[derive(Args)]
struct Host {
    /// Give the cluster a local registry: capdock's own, or this container of yours
    #[arg(long, value_name = "CONTAINER", num_args = 0..=1, require_equals = true)]
    registry: Option<Option<String>>,
    /// Forward a TCP port of 127.0.0.1, or of ADDRESS, to a port of the nodes; may be repeated; `none` removes all
    #[arg(short, long, value_name = "[ADDRESS:]HOST_PORT:NODE_PORT", value_parser = published)]
    publish: Vec<Published>,
    /// Mount a folder or file of the host in every node; may be repeated
    #[arg(long, value_name = "HOST_PATH[:NODE_PATH][:ro]", value_parser = up::parse_mount)]
    mount: Vec<Mount>,
}

#[derive(Clone)]
struct Published(Option<Port>);

fn published(text: &str) -> Result<Published, String> {
    (text != "none").then(|| text.parse()).transpose().map(Published)
}

impl Host {
    fn flags(self) -> HostFlags {
        HostFlags {
            publish: (!self.publish.is_empty()).then(|| self.publish.iter().filter_map(|port| port.0).collect()),
            mounts: Some(self.mount).filter(|mounts| !mounts.is_empty()),
            registry: self.registry.map(|container| RegistryChoice { container }),
            proxy: Proxy::of_this_process(),
        }
    }
}

impl Up {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let Self {
            name,
            control_planes,
            workers,
            kubernetes_version,
            flavor,
            file,
            no_cni,
            timings,
            host,
            namespace,
            timeout,
        } = self;
        let request = if file.is_empty() {
            let cluster = namespace.cluster(name.as_deref().unwrap_or(DEFAULT_NAME));
            Request::Shaped { cluster, shape: Shape { flavor, control_planes, workers, kubernetes_version } }
        } else {
            let manifest = Manifest::parse(input::read(file).await?, namespace.given())?;
            manifest.expect_name(name.as_deref())?;
            Request::Manifest { manifest: Box::new(manifest), builtin_network: !no_cni }
        };
        let advice = how_to_use(&up::run(&Home::locate()?, request, &host.flags(), timeout.limit(), console).await?)?;
        Ok(if timings { format!("{}\n{advice}", console.timings()) } else { advice })
    }
}

fn how_to_use(up: &up::Up) -> Result<String, std::fmt::Error> {
    let (cluster, arguments) = (&up.cluster, up.cluster.arguments());
    let mut text = String::new();
    if up.nodes_ready {
        writeln!(text, "Cluster {cluster} is ready.")?;
    } else {
        writeln!(text, "Cluster {cluster} is up. Its Nodes become Ready once you install a pod network.")?;
    }
    if up.only_control_plane {
        writeln!(text, "It has no workers, so only pods that tolerate the control plane's taint will run.")?;
    }
    if let Some(registry) = &up.registry {
        let push = if up.is_podman { "podman push --tls-verify=false" } else { "docker push" };
        writeln!(text, "Its registry is {registry}, for `{push}` and for pods.")?;
    }
    for Port { host, node } in &up.ports {
        writeln!(text, "{host} leads to port {node} of its nodes.")?;
    }
    if up.offers_service {
        writeln!(text, "After a reboot nothing heals until a command runs. `capdock daemon enable` changes that.")?;
    }
    let kubectl = match &up.context {
        Some(added) => {
            writeln!(text, "{added}")?;
            "kubectl".to_owned()
        }
        None => format!("kubectl --kubeconfig <(capdock get kubeconfig {arguments})"),
    };
    writeln!(text, "\n  {kubectl} get nodes\n  capdock describe cluster {arguments}\n  capdock down {arguments}")?;
    Ok(text)
}
