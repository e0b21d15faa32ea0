//! `up`.

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use clap::error::ErrorKind;
use serde_json::{Value, json};

use super::cluster_flags::{FromSnapshot, Wanted, wrong_usage};
use super::host_flags::Host;
use crate::api::host::Port;
use crate::cli::arguments::{Namespace, Output, Timeout};
use crate::cli::console::Console;
use crate::cli::naming::Name;
use crate::cli::terminal::prose;
use crate::client::kubeconfig::Contexts;
use crate::commands::up;
use crate::home::Home;
use crate::host::Progress;
use crate::render::shell;
use crate::setup;

#[derive(Args)]
#[command(after_help = "The defaults are for a new cluster. In one that exists, what you leave out stays as it is.")]
#[command(mut_arg("name", |name| name.help("The cluster's name [default: the only cluster, or else capdock]")))]
pub(crate) struct Up {
    #[command(flatten)]
    name: Name,
    #[command(flatten)]
    from: FromSnapshot,
    #[command(flatten)]
    wanted: Wanted,
    /// Leave kubectl's current context as it is
    #[arg(long)]
    keep_context: bool,
    /// Print where the time went, phase by phase
    #[arg(long, conflicts_with = "output")]
    timings: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    host: Host,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    timeout: Timeout,
}

impl Up {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let Self { name, from, wanted, keep_context, timings, output, host, namespace, timeout } = self;
        let home = Home::locate()?;
        let contexts = Contexts::locate(&home).keeping_current(keep_context);
        let up = if let Some(source) = from.source(&namespace) {
            let missing = || wrong_usage(ErrorKind::MissingRequiredArgument, "--from needs a NAME for the copy");
            up::copy(&home, &source, name.given().unwrap_or_else(missing), &contexts, timeout.limit(), console).await?
        } else {
            let (mut request, flags) = wanted.request(name.given(), &namespace, host.flags()).await?;
            if let (up::Request::Shaped { cluster, .. }, None) = (&mut request, name.given())
                && home.settings()?.is_some_and(|settings| settings.is_installed())
            {
                let meant = namespace.usual(&cluster.name, &setup::connect_api(&home, console).await?.client).await?;
                if std::mem::replace(cluster, meant) != *cluster {
                    console.note(&format!("Taking {cluster}, the only cluster. `capdock up NAME` creates another"));
                }
            }
            up::run(&home, request, &flags, contexts.clone(), timeout.limit(), console).await?
        };
        let management = contexts.adopt_management(&home).await?;
        let offers_service = setup::service::offer(&home, console).await?;

        let timings = timings.then(|| console.timings());
        let advice = (!console.is_quiet())
            .then(|| how_to_use(&up, management.as_deref(), offers_service))
            .transpose()?
            .map(prose);
        let for_people = timings.into_iter().chain(advice).collect::<Vec<_>>().join("\n");
        output.render(&facts(&up, management.as_deref()), |_| for_people)
    }

    pub(super) fn after_interruption(&self) -> &'static str {
        match self.from.is_given() {
            true => "\n`capdock down` removes what there is of the copy.",
            false => "\nThe same command picks up from here, and `capdock down` removes what there is.",
        }
    }
}

/// Its fields are part of the command line's promise.
fn facts(up: &up::Up, management_context: Option<&str>) -> Value {
    let ports = up.ports.iter().map(|Port { host, node }| json!({"host": host, "node": node}));
    json!({
        "namespace": up.cluster.namespace,
        "name": up.cluster.name,
        "nodesReady": up.nodes_ready,
        "kubeconfig": up.context.as_ref().map(|added| added.file.to_string_lossy()),
        "context": up.context.as_ref().map(|added| &added.context),
        "managementContext": management_context,
        "registry": up.registry,
        "ports": ports.collect::<Vec<_>>(),
    })
}

fn how_to_use(up: &up::Up, management_context: Option<&str>, offers_service: bool) -> Result<String, std::fmt::Error> {
    let (cluster, arguments) = (&up.cluster, up.cluster.arguments());
    let mut text = String::new();
    if up.nodes_ready {
        writeln!(text, "Cluster {cluster} is ready.")?;
    } else {
        writeln!(text, "Cluster {cluster} is up. Its Nodes become Ready once you install a pod network.")?;
    }
    if up.only_control_plane {
        writeln!(text, "It has no workers, so only pods that tolerate the control plane's taint run.")?;
    }
    if let Some(registry) = &up.registry {
        let push = if up.is_podman { "podman push --tls-verify=false" } else { "docker push" };
        writeln!(text, "Its registry is {registry}, for `{push}` and for pods.")?;
    }
    for Port { host, node } in &up.ports {
        writeln!(text, "{host} leads to port {node} of its nodes.")?;
    }
    if offers_service {
        writeln!(text, "After a reboot nothing heals until a command runs.\n`capdock daemon enable` changes that.")?;
    }
    let with_context = |context: &str| format!("kubectl --context {}", shell::quote(context));
    let kubectl = match &up.context {
        Some(added) => {
            writeln!(text, "{added}")?;
            if added.is_current { "kubectl".to_owned() } else { with_context(&added.context) }
        }
        None => format!("kubectl --kubeconfig <(capdock get kubeconfig {arguments})"),
    };
    writeln!(text, "\n  {kubectl} get nodes")?;
    if let Some(context) = management_context {
        writeln!(text, "  {} {}", with_context(context), cluster.scoped("get machines"))?;
    }
    writeln!(text, "  capdock describe {arguments}\n  capdock down {arguments}")?;
    Ok(text)
}
