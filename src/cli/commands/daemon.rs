//! `daemon`, and the flags of every command that starts one.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};

use super::with::Launch;
use crate::api::naming;
use crate::api::provider::Providers;
use crate::cli::arguments::{self, Output, Timeout};
use crate::cli::console::Console;
use crate::cli::terminal::prose;
use crate::client::throwaway::{self, Ticket};
use crate::controllers::settings::{Patterns, PreflightChecks, Settings, TokenLifetime};
use crate::daemon;
use crate::daemon::pod::Pod;
use crate::home::{DaemonOptions, Home, LogFormat};
use crate::setup::{placement, service, status};

#[derive(Args)]
pub(crate) struct Flags {
    /// Run only these controllers: core, kubeadm-bootstrap, kubeadm-control-plane, kubeadm (both of those), docker
    #[arg(long, value_name = "LIST")]
    controllers: Option<Providers>,
    /// How many objects each controller works on at once [default: 10]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    /// Reconcile only the objects of this namespace; "" for all
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
    /// Reconcile only what has this value for the label cluster.x-k8s.io/watch-filter; "" for all
    #[arg(long, value_name = "VALUE", value_parser = label_value)]
    watch_filter: Option<String>,
    /// The form of the daemon's log: text or json [default: text]
    #[arg(long, value_name = "FORMAT", alias = "logging-format", value_parser = log_format)]
    log_format: Option<LogFormat>,
    /// Serve /healthz, /readyz and /metrics over plain HTTP here, such as 127.0.0.1:9440; "" for nowhere
    #[arg(long, value_name = "ADDRESS", value_parser = socket_address)]
    diagnostics_address: Option<String>,
    /// Also copy the labels of a Machine whose keys match one of these regular expressions to its Node
    #[arg(long, value_name = "LIST", value_parser = setting::<Patterns>)]
    additional_sync_machine_labels: Option<Patterns>,
    /// Also copy the annotations of a Machine whose keys match one of these regular expressions to its Node
    #[arg(long, value_name = "LIST", value_parser = setting::<Patterns>)]
    additional_sync_machine_annotations: Option<Patterns>,
    /// The preflight checks that MachineSets run; "" for none [default: All]
    #[arg(long, value_name = "LIST", value_parser = setting::<PreflightChecks>)]
    machineset_preflight_checks: Option<PreflightChecks>,
    /// For how long a join token is valid [default: 15m]
    #[arg(long, value_name = "DURATION", value_parser = setting::<TokenLifetime>)]
    bootstrap_token_ttl: Option<TokenLifetime>,
    /// Present this PEM certificate to runtime extensions; "" for none
    #[arg(long, value_name = "FILE", value_parser = file, requires = "runtime_extension_client_key_file")]
    runtime_extension_client_cert_file: Option<String>,
    /// The PEM key of that certificate
    #[arg(long, value_name = "FILE", value_parser = file, requires = "runtime_extension_client_cert_file")]
    runtime_extension_client_key_file: Option<String>,
}

impl Flags {
    pub(super) fn options(self) -> DaemonOptions {
        DaemonOptions {
            controllers: self.controllers,
            concurrency: self.concurrency,
            namespace: self.namespace,
            watch_filter: self.watch_filter,
            log_format: self.log_format,
            diagnostics_address: self.diagnostics_address,
            runtime_extension_client_cert_file: self.runtime_extension_client_cert_file,
            runtime_extension_client_key_file: self.runtime_extension_client_key_file,
            settings: Settings {
                additional_sync_machine_labels: self.additional_sync_machine_labels,
                additional_sync_machine_annotations: self.additional_sync_machine_annotations,
                machineset_preflight_checks: self.machineset_preflight_checks,
                bootstrap_token_ttl: self.bootstrap_token_ttl,
            },
        }
    }
}

fn setting<T: TryFrom<String>>(text: &str) -> Result<T, T::Error> {
    text.to_owned().try_into()
}

/// The daemon runs in another folder.
fn file(text: &str) -> std::io::Result<String> {
    Ok(if text.is_empty() { String::new() } else { std::path::absolute(text)?.display().to_string() })
}

fn namespace(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Ok(String::new()) } else { arguments::namespace(text) }
}

fn name(text: &str) -> Result<String, &'static str> {
    naming::is_subdomain(text).then(|| text.to_owned()).ok_or("expected lower-case letters, digits, dashes and dots")
}

fn label_value(text: &str) -> Result<String, &'static str> {
    let is_inner = |character: char| "-_.".contains(character);
    let is_valid = text.len() <= naming::MAX_LABEL_LENGTH
        && text.chars().all(|character| character.is_ascii_alphanumeric() || is_inner(character))
        && text.trim_matches(is_inner) == text;
    is_valid.then(|| text.to_owned()).ok_or("a label's value has up to 63 letters, digits and inner -, _ or .")
}

fn log_format(text: &str) -> Result<LogFormat, &'static str> {
    LogFormat::ALL.into_iter().find(|format| format.name() == text).ok_or("expected text or json")
}

fn socket_address(text: &str) -> Result<String, &'static str> {
    let is_valid = text.is_empty() || text.parse::<SocketAddr>().is_ok_and(|address| address.port() != 0);
    is_valid.then(|| text.to_owned()).ok_or("expected an IP address and a port, such as 127.0.0.1:9440")
}

#[derive(Subcommand)]
pub(crate) enum Daemon {
    /// Say whether the daemon is running, and where its log is
    Status(Output),
    /// Start the daemon, and the embedded API if that has stopped
    Start,
    /// Stop the daemon. Clusters keep running
    Stop,
    /// Start the daemon now and at each login, as a user service of systemd or launchd
    Enable,
    /// Remove that service. The daemon keeps running
    Disable,
    /// Forward the ports of an engine that is elsewhere
    #[command(hide = true)]
    Forward,
    /// See to it that a cluster of `with` goes
    #[command(hide = true)]
    Keep { ticket: PathBuf },
    /// Become the command of `with`
    #[command(hide = true)]
    Launch(Launch),
    /// What `start` runs
    #[command(hide = true)]
    Serve,
    /// Be the daemon in a Deployment's container
    #[command(hide = true)]
    Pod(Box<InPod>),
}

#[derive(Args)]
pub(crate) struct InPod {
    /// The Service in the pod's namespace that leads to its webhooks
    #[arg(long, value_name = "NAME", value_parser = name)]
    webhook_service: String,
    /// Where to serve the webhooks [default: port 9443 of every address]
    #[arg(long, value_name = "ADDRESS")]
    webhook_address: Option<SocketAddr>,
    /// In whose name clusters are claimed in Docker [default: the last daemon's, or else kube-system's UID]
    #[arg(long, value_name = "ID", value_parser = name)]
    owner_id: Option<String>,
    /// The Docker network for the clusters' containers [default: that of the pod's node]
    #[arg(long, value_name = "NAME")]
    network: Option<String>,
    /// The name by which other pods reach this one's in-memory clusters [default: it makes none]
    #[arg(long, value_name = "HOST", value_parser = name)]
    in_memory_host: Option<String>,
    #[arg(long, value_name = "NAME", env = "POD_NAME", value_parser = name)]
    pod_name: String,
    #[arg(long, value_name = "NAME", env = "POD_NAMESPACE", value_parser = arguments::namespace)]
    pod_namespace: String,
    #[arg(long, value_name = "NAME", env = "NODE_NAME", value_parser = name)]
    node_name: Option<String>,
    #[command(flatten)]
    daemon: Flags,
}

impl InPod {
    async fn run(self) -> Result<String> {
        let pod = Pod {
            name: self.pod_name,
            namespace: self.pod_namespace,
            node: self.node_name,
            service: self.webhook_service,
            webhook_address: self.webhook_address,
            owner_id: self.owner_id,
            network: self.network,
            in_memory_host: self.in_memory_host,
            options: self.daemon.options().or(DaemonOptions::default()),
        };
        Ok(pod.run().await.map(|()| String::new())?)
    }
}

impl Daemon {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        // A pod has none.
        let home = Home::locate;
        Ok(match self {
            Self::Status(output) => output.render(&placement::report(&home()?).await?, describe)?,
            Self::Start => describe(&status::start(&home()?, console).await?),
            Self::Stop if placement::halt(&home()?).await? => "The daemon has stopped.\n".to_owned(),
            Self::Stop => "The daemon is not running.\n".to_owned(),
            Self::Enable => {
                let path = service::enable(&home()?, console).await?;
                let hint = "To have it start at boot, and outlast a logout, run `loginctl enable-linger`.\n";
                let hint = if cfg!(target_os = "linux") { hint } else { "" };
                prose(format!("The daemon now starts at each login, by {}\n{hint}", path.display()))
            }
            Self::Disable if service::disable(&home()?.require_settings()?.id)? => {
                "The daemon no longer starts at login.\n".to_owned()
            }
            Self::Disable => "The daemon has no service.\n".to_owned(),
            Self::Forward => daemon::forwarder::run(&home()?).await.map(|()| String::new())?,
            Self::Keep { ticket } => {
                let ticket = Ticket::at(ticket).context("that is no ticket")?;
                throwaway::keep(&home()?, &ticket, Timeout::USUAL, &Console::quiet()).await.map(|()| String::new())?
            }
            Self::Launch(launch) => launch.run(console)?,
            Self::Serve => daemon::serve(&home()?).await.map(|()| String::new())?,
            Self::Pod(pod) => pod.run().await?,
        })
    }
}

fn describe(status: &status::Status) -> String {
    if let Some(deployment) = &status.in_cluster {
        return prose(super::in_cluster::describe(deployment));
    }
    let state = match (status.running, status.pid) {
        (false, _) => "not running".to_owned(),
        (true, None) => "running".to_owned(),
        (true, Some(pid)) => format!("running as process {pid}"),
    };
    let log = status.log.exists().then(|| format!(" Its log is {}", status.log.display()));
    prose(format!("The daemon is {state}.{}\n", log.unwrap_or_default()))
}
