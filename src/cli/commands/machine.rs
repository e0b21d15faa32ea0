//! `shell` and `fault`.

use std::io::{self, IsTerminal};
use std::pin::pin;

use anyhow::Result;
use bollard::container::LogOutput;
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use futures::TryStreamExt;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};

use crate::api::core;
use crate::api::fault::Outage;
use crate::cli::Exit;
use crate::cli::arguments::{Namespace, Timeout};
use crate::cli::console::Console;
use crate::client::machine::{self, Scope};
use crate::client::{self, Session};
use crate::commands::{fault, shell};
use crate::docker::exec::{Interactive, Process};
use crate::home::Home;
use crate::object::Object;
use crate::setup;

#[derive(Args)]
struct Machine {
    /// The name of a Machine, or of its Node
    machine: String,
    /// The cluster that it is in, where several have that name
    #[arg(short, long, value_name = "NAME", alias = "name")]
    cluster: Option<String>,
    #[command(flatten)]
    namespace: Namespace,
}

impl Machine {
    async fn find(&self, client: &kube::Client) -> client::Result<core::Machine> {
        let scope = Scope { namespace: self.namespace.given(), cluster: self.cluster.as_deref() };
        machine::find(client, scope, &self.machine).await
    }
}

#[derive(Args)]
pub(crate) struct Fault {
    /// What to do to the machine
    #[arg(value_parser = outage())]
    fault: std::option::Option<Outage>,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    timeout: Timeout,
}

fn outage() -> impl TypedValueParser<Value = Option<Outage>> {
    let outages = <Outage as clap::ValueEnum>::value_variants().iter().filter_map(clap::ValueEnum::to_possible_value);
    let heal = PossibleValue::new("heal").help("End its fault");
    PossibleValuesParser::new(outages.chain([heal])).map(|name| Outage::named(&name))
}

impl Fault {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let home = Home::locate()?;
        let client = setup::connect(&home, console).await?.client;
        let machine = self.machine.find(&client).await?;
        let session = Session { home: &home, client: &client, observer: console, timeout: self.timeout.limit() };
        fault::set(&session, &machine, self.fault).await?;
        Ok(format!("Machine {} is {}.\n", machine.name(), self.fault.map_or("healed", Outage::state)))
    }
}

#[derive(Args)]
pub(crate) struct Shell {
    #[command(flatten)]
    machine: Machine,
    /// A command to run in place of a shell. capdock exits with its code
    #[arg(last = true)]
    command: Vec<String>,
}

impl Shell {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let management = setup::connect_api(&Home::locate()?, console).await?;
        let machine = self.machine.find(&management.client).await?;
        let terminal = (io::stdin().is_terminal() && io::stdout().is_terminal())
            .then(|| std::env::var("TERM").unwrap_or("xterm".to_owned()));
        let Interactive { mut output, mut input, process } =
            shell::open(&management, &machine, &self.command, terminal.as_deref()).await?;
        console.close(true);
        let _raw = terminal.is_some().then(Raw::enter).transpose()?;

        let show = async {
            while let Some(chunk) = output.try_next().await? {
                match chunk {
                    LogOutput::StdErr { message } => pass_on(tokio::io::stderr(), &message).await?,
                    other => pass_on(tokio::io::stdout(), &other.into_bytes()).await?,
                }
            }
            anyhow::Ok(())
        };
        let feed = async {
            // A command that stops reading explains itself by its exit code.
            let _ = tokio::io::copy(&mut tokio::io::stdin(), &mut input).await;
            input.shutdown().await
        };
        let mut show = pin!(show);
        tokio::select! {
            shown = &mut show => shown?,
            _ = feed => show.await?,
            Err(error) = follow_size(&process), if terminal.is_some() => return Err(error.into()),
        }
        Exit::with(process.exit_code().await?.try_into().unwrap_or(u8::MAX))
    }
}

async fn pass_on(mut stream: impl AsyncWrite + Unpin, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}

async fn follow_size(process: &Process) -> io::Result<()> {
    let mut changes = signal(SignalKind::window_change())?;
    loop {
        let size = tcgetwinsize(io::stdout())?;
        process.resize(size.ws_col, size.ws_row).await;
        changes.recv().await;
    }
}

/// While it lives, each key goes to the machine as it is, Ctrl-C too.
struct Raw(Termios);

impl Raw {
    fn enter() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
