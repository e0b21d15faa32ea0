//! What can go wrong with a daemon as such, wherever it runs.

use std::io;
use std::net::SocketAddr;

use crate::api::provider::Provider;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{holder} took over the lease of the {provider} controllers")]
    Deposed { provider: Provider, holder: String },
    #[error("cannot serve {what} on {address}")]
    Listen { what: &'static str, address: SocketAddr, source: io::Error },
    #[error("{kind} {name} does not exist yet")]
    NotInstalled { kind: String, name: String },
    #[error("this command runs in a pod with a service account. On a host, use `capdock run`")]
    NotInPod(#[source] kube::config::InClusterError),
    #[error("cannot tell which Docker network the machines should join, since {0}: pass --network")]
    UnknownNetwork(String),
}

impl From<Fault> for crate::home::Error {
    fn from(error: Fault) -> Self {
        Self::Other(error.into())
    }
}
