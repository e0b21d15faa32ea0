//! Waiting for something that sends no event.

use std::time::Duration;

use tokio::time::Instant;

use super::{Error, Result};

/// Start-up is a chain of such waits, so each one's delay adds up.
const POLL: Duration = Duration::from_millis(25);

/// How long a step that takes seconds may take on a machine that is very busy.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// How long an API server may take to restart.
const OUTAGE: Duration = Duration::from_secs(60);

/// Repeats `check` until it says yes or fails, through a restart of the API server. `what` completes "waiting for ...".
pub(crate) async fn until(what: &str, limit: Duration, mut check: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let polling = async {
        let mut lost_at = None;
        loop {
            match check().await {
                Ok(true) => return Ok(()),
                Ok(false) => lost_at = None,
                // An API server that is just back refuses everybody until it has read its roles.
                Err(Error::Api { doing, source }) if is_lost_connection(&source) || lost_at.is_some() => {
                    if lost_at.get_or_insert_with(Instant::now).elapsed() >= OUTAGE {
                        return Err(Error::Api { doing, source });
                    }
                }
                Err(error) => return Err(error),
            }
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::time::timeout(limit, polling).await.unwrap_or_else(|_| Err(Error::Timeout(what.to_owned())))
}

fn is_lost_connection(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Service(_) | kube::Error::HyperError(_))
}

#[cfg(test)]
mod tests {
    use std::io;

    use kube::core::Status;

    use super::*;
    use crate::home::error::Doing;

    fn reset() -> Result<bool> {
        Err(kube::Error::Service(io::Error::from(io::ErrorKind::ConnectionReset).into())).doing("connect")
    }

    fn forbidden() -> Result<bool> {
        Err(kube::Error::Api(Status::failure("no role", "Forbidden").with_code(403).boxed())).doing("read")
    }

    async fn wait_through(answers: impl IntoIterator<Item = Result<bool>>) -> Result<(), String> {
        let mut answers = answers.into_iter();
        until("it", PATIENCE, async || answers.next().unwrap()).await.map_err(|error| error.to_string())
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_outlasts_a_restart_of_the_api_server() {
        assert_eq!(wait_through([Ok(false), reset(), reset(), forbidden(), Ok(true)]).await, Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_by_a_server_that_is_up_ends_the_wait() {
        assert_eq!(wait_through([forbidden()]).await, Err("cannot read".into()));
        assert_eq!(wait_through([reset(), Ok(false), forbidden()]).await, Err("cannot read".into()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_stays_away_is_named_as_the_cause() {
        assert_eq!(wait_through(std::iter::repeat_with(reset)).await, Err("cannot connect".into()));
    }
}
