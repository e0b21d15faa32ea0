//! Clients of the management API.

use std::path::Path;
use std::time::Duration;

use kube::Client;
use kube::config::Kubeconfig;

use super::error::Doing;
use super::{Error, Result, kubeconfigs};
use crate::runtime::client_config;

/// How long an API server that is supposed to be up may take to say so.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

/// The first minor version of Kubernetes 1 with stable match conditions for webhooks, and aggregated discovery.
const OLDEST_MINOR: u32 = 30;

/// A client for the current context of a file.
pub(crate) async fn from_file(path: &Path) -> Result<Client> {
    from_kubeconfig(kubeconfigs::read(path)?).await
}

pub(crate) async fn from_kubeconfig(kubeconfig: Kubeconfig) -> Result<Client> {
    let mut config = client_config::config(&kubeconfig).map_err(unusable)?;
    // Compressing gains nothing within this machine.
    config.disable_compression |= is_loopback(&config.cluster_url);
    // This may run a credential program, and wait for it.
    tokio::task::spawn_blocking(|| Client::try_from(config)).await.map_err(unusable)?.map_err(unusable)
}

pub(crate) fn is_loopback(url: &http::Uri) -> bool {
    matches!(url.host(), Some("127.0.0.1" | "localhost" | "[::1]" | "0.0.0.0"))
}

/// Fails unless the API server of `context` answers.
pub(crate) async fn ping(client: &Client, context: &str) -> Result<()> {
    let source = match tokio::time::timeout(ANSWER_WITHIN, client.apiserver_version()).await {
        Ok(Ok(_)) => return Ok(()),
        Ok(Err(error)) => error.into(),
        Err(elapsed) => elapsed.into(),
    };
    Err(Error::Unreachable { context: context.to_owned(), source })
}

pub(crate) async fn require_recent(client: &Client) -> Result<()> {
    let found = client.apiserver_version().await.doing("ask for the cluster's version")?;
    // Some distributions write "29+".
    match found.minor.trim_end_matches('+').parse::<u32>() {
        Ok(minor) if found.major == "1" && minor < OLDEST_MINOR => {
            Err(Error::OlderKubernetes { found: found.git_version, needed: format!("v1.{OLDEST_MINOR}") })
        }
        _ => Ok(()),
    }
}

pub(crate) fn unusable(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Kubeconfig(cause.into())
}
