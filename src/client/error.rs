//! Why a command on a cluster failed. The first line says what happened, and the last what to do.

use std::time::Duration;

use jiff::SignedDuration;

use super::status::Failure;
use super::{ClusterName, diagnosis, kubeconfig, manifest};
use crate::api::record::Unreadable;
use crate::docker::engine::EngineError;
use crate::docker::image::ImageError;
use crate::docker::load::LoadError;
use crate::docker::network::NetworkError;
use crate::docker::registry::RegistryError;
use crate::{client, docker, home, object};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Management(#[from] home::Error),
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
    Unfit(#[from] diagnosis::Unfit),
    #[error(transparent)]
    Refused(#[from] client::Refusal),
    #[error(transparent)]
    Failed(#[from] Failure),
    #[error("cannot {action}: {}", explain(cause))]
    Api { action: String, cause: Box<kube::Error> },
    #[error("{object}: {cause}")]
    Malformed { object: String, cause: String },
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
        "timed out after {:#}, waiting for {awaited}\nThe daemon carries on. `capdock describe cluster {}` shows how far it is.",
        SignedDuration::try_from(*after).unwrap_or(SignedDuration::MAX),
        cluster.arguments()
    )]
    TimedOut { cluster: ClusterName, after: Duration, awaited: String },
}

/// A webhook's name tells the user nothing.
fn explain(error: &kube::Error) -> String {
    let said = object::explain(error);
    said.split_once("denied the request: ").map_or(&*said, |(_, why)| why).to_owned()
}

/// Says what an API call was for.
pub(crate) trait Doing<T> {
    /// `action` completes "cannot ...".
    fn doing(self, action: impl FnOnce() -> String) -> Result<T>;
}

impl<T> Doing<T> for kube::Result<T> {
    fn doing(self, action: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| Error::Api { action: action(), cause: Box::new(cause) })
    }
}
