//! What can go wrong with a home, and what to do about it.

use std::io;
use std::path::{Path, PathBuf};

use crate::api::provider::Provider;
use crate::docker::engine::EngineError;
use crate::docker::image::ImageError;
use crate::docker::network::NetworkError;
use crate::docker::relay::RelayError;
use crate::host::format;
use crate::host::wait::{CheckError, Outage, TimedOut};
use crate::{object, pki, runtime};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

const LOST_HOME: &str = ". If it was a home and has lost its settings.json, restore that file, or remove its clusters from \
    another home with `capdock prune --home ID`; the label capdock.created-by of their containers is the ID";

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("CAPDOCK_API_GOGC must be a percentage, such as 200, and is {0:?}")]
    BadGogc(String),
    #[error("cannot tell where to keep capdock's files: set CAPDOCK_HOME or HOME")]
    NoHome,
    #[error("capdock is not set up in {home}: run `capdock up` or `capdock init`")]
    NotInitialised { home: PathBuf },
    #[error("cannot {verb} {path}: {source}")]
    File { verb: &'static str, path: PathBuf, source: io::Error },
    #[error("{path} is damaged: restore it, or remove it and run `capdock init`")]
    DamagedFile { path: PathBuf, source: format::Error },
    #[error("{0} is missing: restore it, or run `capdock init`, which finds the installation again")]
    SettingsLost(PathBuf),
    #[error(
        "{home} holds {names}, which a capdock home would take for its own: set CAPDOCK_HOME to another directory, \
         or move them away{}",
        if *was_home { LOST_HOME } else { "" }
    )]
    FolderInUse { home: PathBuf, names: String, was_home: bool },
    #[error(
        "{path} is capdock's to rewrite, but has several clusters: {clusters}. Move the others to a kubeconfig of \
         your own, or move the file away and run `capdock init`"
    )]
    SharedKubeconfig { path: PathBuf, clusters: String },
    #[error(
        "{path} is missing or damaged: run `capdock init`, with --kubeconfig or --context if the context has moved"
    )]
    LostKubeconfig { path: PathBuf, source: Box<Self> },
    #[error("{path} is in the way, and is not as capdock wrote it: choose another directory, or pass --force")]
    ForeignFile { path: PathBuf },
    #[error("cannot read {path}: {cause}")]
    NewerFormat { path: PathBuf, cause: format::Error },
    #[error("this home was set up by capdock {installed}, which is newer than this one: upgrade capdock")]
    NewerInstallation { installed: String },
    #[error(
        "this home already uses {current}: run `capdock uninstall` first, or set CAPDOCK_HOME to another directory"
    )]
    AlreadyChosen { current: String },
    #[error(
        "Docker's built-in network \"{0}\" does not resolve container names: choose another, or leave out --network"
    )]
    BuiltInNetwork(String),

    #[error("cannot use the kubeconfig")]
    Kubeconfig(#[source] Cause),
    #[error("the kubeconfig has no context \"{0}\": name one with --context")]
    NoSuchContext(String),
    #[error("the kubeconfig has no current context: name one with --context, or use --embedded")]
    NoCurrentContext,
    #[error("the management API of context \"{context}\" does not answer")]
    Unreachable { context: String, source: Cause },
    #[error(
        "the management API of context \"{context}\" does not answer \
         (if its cluster was deleted or its credentials have expired, run `capdock init` for new ones, or `capdock uninstall`)"
    )]
    HomeUnreachable { context: String, source: Cause },
    #[error("cannot {doing}: {}", explain(cause))]
    Api { doing: String, cause: Box<kube::Error> },
    #[error(transparent)]
    Timeout(#[from] TimedOut),
    #[error("{what} was installed by something else, whose controllers would fight capdock's. {advice}")]
    ForeignInstallation { what: String, advice: String },
    #[error("this cluster's core provider does not serve v1beta2: upgrade it to Cluster API v1.11 or later")]
    OlderCore,
    #[error("this cluster runs Kubernetes {found}, and capdock needs {needed} or later")]
    OlderKubernetes { found: String, needed: String },
    #[error("--controllers leaves out {provider}, which --{flag} asks for")]
    ProviderLeftOut { provider: Provider, flag: &'static str },
    #[error("the daemon of another home ({holder}) manages this cluster: use that home, or stop its daemon")]
    OtherDaemon { holder: String },
    #[error("the Secret {0} is missing or damaged: delete it and run `capdock init`")]
    NoWebhookAuthority(String),

    #[error("container {container} of the embedded API exited. Its last output:\n{output}")]
    ContainerExited { container: String, output: String },
    #[error(
        "the management API cannot reach the daemon's webhooks at {url}. Its API server must run on the engine's host, \
         or in a container on a Docker network other than the built-in ones. Otherwise run the daemon inside the \
         cluster, with `capdock init --in-cluster`. If this has worked before, run `capdock daemon stop` and then \
         `capdock init`. The API server said: {answer}"
    )]
    WebhooksUnreachable { url: String, answer: String },
    #[error("the management API cannot reach the Service of the daemon's webhooks. It said: {answer}")]
    ServiceUnreachable { answer: String },

    #[error("a daemon is running for {home} already: `capdock daemon stop` ends it")]
    DaemonRunning { home: PathBuf },
    #[error("the daemon of {home} runs in another container: stop it there")]
    DaemonOutOfSight { home: PathBuf },
    #[error("cannot {doing}")]
    Process { doing: &'static str, source: io::Error },
    #[error("the daemon exited as it started ({status}; its log is {log}):\n{last_words}")]
    DaemonDied { status: std::process::ExitStatus, last_words: String, log: PathBuf },
    #[error("the forwarder of the engine's ports exited as it started ({status}; its log is {log})")]
    ForwarderDied { status: std::process::ExitStatus, log: PathBuf },
    #[error("this machine runs neither systemd nor launchd. Have its own start-up run `capdock daemon start`")]
    NoServiceManager,
    #[error("the home {0} has been removed or moved, so its daemon exits")]
    HomeRemoved(PathBuf),
    #[error("{0} stopped, so the daemon cannot go on")]
    TaskDied(&'static str),

    /// The error of a later layer, such as the daemon's.
    #[error(transparent)]
    Other(Cause),
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error(transparent)]
    Network(#[from] NetworkError),
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error(transparent)]
    Relay(#[from] RelayError),
    #[error(transparent)]
    Docker(#[from] crate::docker::Error),

    #[error(transparent)]
    Pki(#[from] pki::Error),
    #[error(transparent)]
    Runtime(#[from] runtime::Error),
}

/// A webhook's name tells the user nothing.
fn explain(error: &kube::Error) -> String {
    let said = object::explain(error);
    said.split_once("denied the request: ").map_or(&*said, |(_, why)| why).to_owned()
}

impl CheckError for Error {
    fn outage(&self) -> Option<Outage> {
        let Self::Api { cause, .. } = self else { return None };
        let is_lost = matches!(**cause, kube::Error::Service(_) | kube::Error::HyperError(_));
        Some(if is_lost { Outage::NoAnswer } else { Outage::Refusal })
    }
}

/// Says which file an operation failed on.
pub(crate) trait OnFile<T> {
    fn on_file(self, verb: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> OnFile<T> for Result<T, E> {
    fn on_file(self, verb: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::File { verb, path: path.into(), source: source.into() })
    }
}

/// Says what a failed call to the management API was for.
pub(crate) trait Doing<T> {
    /// `doing` completes "cannot ...".
    fn doing(self, doing: impl Into<String>) -> Result<T>;
}

impl<T> Doing<T> for kube::Result<T> {
    fn doing(self, doing: impl Into<String>) -> Result<T> {
        self.map_err(|source| Error::Api { doing: doing.into(), cause: source.into() })
    }
}
