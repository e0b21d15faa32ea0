//! Why a command failed. The first line says what happened, and the last what to do.

use super::status::Failure;
use super::{ClusterName, doctor, graph, input, kubeconfig, leftovers, manifest, snapshots, template};
use crate::api::record::Unreadable;
use crate::docker::engine::EngineError;
use crate::docker::image::ImageError;
use crate::docker::load::LoadError;
use crate::docker::network::NetworkError;
use crate::docker::registry::RegistryError;
use crate::host::wait::{CheckError, Limit, Outage, TimedOut};
use crate::object::Malformed;
use crate::{client, docker, home};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Home(#[from] home::Error),
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error(transparent)]
    Docker(#[from] docker::Error),
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Registry(#[from] RegistryError),
    #[error(transparent)]
    Network(#[from] NetworkError),
    #[error(transparent)]
    Record(#[from] Unreadable),
    #[error(transparent)]
    Kubeconfig(#[from] kubeconfig::Error),
    #[error(transparent)]
    Manifest(#[from] manifest::Error),
    #[error(transparent)]
    Power(#[from] super::power::PowerError),
    #[error(transparent)]
    Unnamed(#[from] super::only::Unnamed),
    #[error(transparent)]
    Unfit(#[from] doctor::Unfit),
    #[error(transparent)]
    Refused(#[from] client::Refusal),
    #[error(transparent)]
    Failed(#[from] Failure),
    #[error(transparent)]
    Graph(#[from] graph::Error),
    #[error(transparent)]
    Snapshot(#[from] snapshots::Error),
    #[error(transparent)]
    Disks(#[from] docker::snapshot::Error),
    #[error(transparent)]
    Prune(#[from] leftovers::Error),
    #[error(transparent)]
    Template(#[from] template::Error),
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("{cause}\n{aftermath}")]
    Stopped { cause: Box<Self>, aftermath: &'static str },
    #[error("the process that keeps the cluster has failed: {0}")]
    Keeper(String),
    /// What another process has failed with.
    #[error("{0}")]
    Relayed(String),
    #[error("the management API does not answer: {0}")]
    Watch(String),
    #[error(
        "the management API serves no kind {kind} in {api}\nCheck its spelling and version, or install its provider."
    )]
    UnknownKind { kind: String, api: String },
    #[error("there is no {what}\n{hint}")]
    NotFound { what: String, hint: String },
    #[error("cluster {0} was deleted meanwhile")]
    Vanished(ClusterName),
    #[error(
        "timed out after {after}, waiting for {awaited}\nThe daemon carries on. `capdock describe cluster {}` shows how far it is.",
        cluster.arguments()
    )]
    TimedOut { cluster: ClusterName, after: Limit, awaited: String },
}

impl Error {
    /// Adds what state the failure has left behind.
    pub(crate) fn leaving(self, aftermath: &'static str) -> Self {
        Self::Stopped { cause: Box::new(self), aftermath }
    }

    /// The HTTP status, if the management API answered and said no.
    pub(crate) fn refusal(&self) -> Option<u16> {
        let Self::Home(home::Error::Api { cause, .. }) = self else { return None };
        if let kube::Error::Api(status) = &**cause { Some(status.code) } else { None }
    }
}

impl From<input::Error> for Error {
    fn from(error: input::Error) -> Self {
        Self::Manifest(error.into())
    }
}

impl From<TimedOut> for Error {
    fn from(error: TimedOut) -> Self {
        Self::Home(error.into())
    }
}

impl CheckError for Error {
    fn outage(&self) -> Option<Outage> {
        if let Self::Home(error) = self { error.outage() } else { None }
    }
}
