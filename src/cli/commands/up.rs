//! `up`.

use std::fmt::Write;

use anyhow::Result;
use clap::Args;

use super::cluster_flags::Wanted;
use super::host_flags::Host;
use crate::api::host::Port;
use crate::cli::arguments::{Namespace, Timeout};
use crate::cli::console::Console;
use crate::client::kubeconfig::Contexts;
use crate::commands::up;
use crate::home::Home;

#[derive(Args)]
#[command(after_help = "The defaults are for a new cluster. In one that exists, what you leave out stays as it is.")]
pub(crate) struct Up {
    /// The cluster's name [default: capdock]
    name: Option<String>,
    #[command(flatten)]
    wanted: Wanted,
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

impl Up {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let Self { name, wanted, timings, host, namespace, timeout } = self;
        let (request, flags) = wanted.request(name.as_deref(), &namespace, host.flags()).await?;
        let home = Home::locate()?;
        let up = up::run(&home, request, &flags, Contexts::locate(&home), timeout.limit(), console).await?;
        let advice = how_to_use(&up)?;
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
