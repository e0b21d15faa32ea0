//! Why a pass failed.

use std::time::Duration;

use crate::object::{Malformed, explain};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot {action}: {}", explain(cause))]
    Api { action: String, cause: Box<kube::Error> },
    #[error("cannot watch {kind}: {cause}")]
    Watch { kind: String, cause: String },
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("cannot {action}: no answer within {} s", after.as_secs())]
    Timeout { action: String, after: Duration },
    /// A controller's own error.
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// A failed request. `action` completes "cannot ...".
    pub(crate) fn api(action: impl Into<String>, cause: kube::Error) -> Self {
        Self::Api { action: action.into(), cause: Box::new(cause) }
    }

    pub(crate) fn other(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(cause.into())
    }

    /// What the API server answered, if it answered.
    pub(crate) fn status(&self) -> Option<&kube::core::Status> {
        match self {
            Self::Api { cause, .. } => match cause.as_ref() {
                kube::Error::Api(status) => Some(status),
                _ => None,
            },
            _ => None,
        }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.status().is_some_and(|status| status.code == 404)
    }

    /// Someone else wrote first: a failed precondition, or a name that exists.
    pub(crate) fn is_conflict(&self) -> bool {
        self.status().is_some_and(|status| status.code == 409)
    }
}
