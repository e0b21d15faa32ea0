//! Why a call to the engine failed. What only the user can mend is not an error here, but a state.

use bollard::errors::Error as DockerError;

use super::engine::explain;
use super::network::NetworkError;
use crate::host::wait::CheckError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("Docker could not {action}: {}", explain(cause))]
    Docker { action: String, cause: DockerError },
    #[error("cannot {action} in {container} (exit code {code}): {output}")]
    Command { action: String, container: String, code: i64, output: String },
    #[error("the bootstrap record in {0} is in an unknown format. Use the capdock version that created the node")]
    UnknownRecord(String),
    #[error("Docker is still removing {}. Try again", .0.join(", "))]
    StillThere(Vec<String>),
    #[error(
        "{container} needs its address {address}, which another container has taken. Stop that one, and try again. \
         `docker network inspect` lists each container's address"
    )]
    AddressTaken { container: String, address: std::net::IpAddr },
    #[error(transparent)]
    Network(#[from] NetworkError),
}

/// `action` completes "Docker could not ...".
pub(crate) fn failed_to(action: impl Into<String>) -> impl FnOnce(DockerError) -> Error {
    |cause| Error::Docker { action: action.into(), cause }
}

impl CheckError for Error {}

impl Error {
    /// Someone else holds the name, or uses the thing.
    pub(crate) fn is_conflict(&self) -> bool {
        self.refusal() == Some(409)
    }

    /// The HTTP status, if the engine answered and said no.
    pub(crate) fn refusal(&self) -> Option<u16> {
        match self {
            Self::Docker { cause: DockerError::DockerResponseServerError { status_code, .. }, .. } => {
                Some(*status_code)
            }
            _ => None,
        }
    }
}
