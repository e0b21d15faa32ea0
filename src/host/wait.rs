//! Waiting for something that sends no event, through a restart of the server that is asked.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use tokio::time::Instant;

/// Start-up is a chain of waits, so each one's delay adds up.
pub(crate) const OFTEN: Duration = Duration::from_millis(25);

/// How long a step that takes seconds may take on a machine that is very busy.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// How long a server may take to restart.
const OUTAGE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
#[error("gave up waiting for {0}")]
pub(crate) struct TimedOut(pub(crate) String);

/// How a request to a server failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outage {
    NoAnswer,
    Refusal,
}

/// The error of a check.
pub(crate) trait CheckError {
    /// `None` if no restart of a server could have caused it.
    fn outage(&self) -> Option<Outage> {
        None
    }
}

/// Repeats `check` until it gives a value or fails.
pub(crate) async fn poll<T, E: CheckError>(
    every: Duration,
    mut check: impl AsyncFnMut() -> Result<Option<T>, E>,
) -> Result<T, E> {
    let mut lost_at = None;
    loop {
        match check().await {
            Ok(Some(value)) => return Ok(value),
            Ok(None) => lost_at = None,
            Err(error) => {
                // A server that is just back refuses everybody until it has read its roles.
                let is_restart = error.outage().is_some_and(|outage| outage == Outage::NoAnswer || lost_at.is_some());
                if !is_restart || lost_at.get_or_insert_with(Instant::now).elapsed() >= OUTAGE {
                    return Err(error);
                }
            }
        }
        tokio::time::sleep(every).await;
    }
}

tokio::task_local! {
    static ADVANCED_AT: Cell<Instant>;
}

/// Tells the nearest [`unless_stalled`] around the caller that the work is getting on.
pub(crate) fn advance() {
    let _ = ADVANCED_AT.try_with(|at| at.set(Instant::now()));
}

/// `None` if the work has gone for `limit` without a call to [`advance`].
pub(crate) async fn unless_stalled<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let stalled = async {
        while let Some(left) = limit.checked_sub(ADVANCED_AT.with(Cell::get).elapsed()).filter(|it| !it.is_zero()) {
            tokio::time::sleep(left).await;
        }
    };
    let race = async {
        tokio::select! {
            biased;
            done = work => Some(done),
            () = stalled => None,
        }
    };
    ADVANCED_AT.scope(Cell::new(Instant::now()), race).await
}

/// How long a command waits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Limit {
    /// The user's, which holds whatever happens.
    InAll(Duration),
    WithoutProgress(Duration),
    None,
}

impl Limit {
    pub(crate) async fn bound<T>(self, work: impl Future<Output = T>) -> Option<T> {
        match self {
            Self::InAll(limit) => tokio::time::timeout(limit, work).await.ok(),
            Self::WithoutProgress(limit) => unless_stalled(limit, work).await,
            Self::None => Some(work.await),
        }
    }

    pub(crate) fn extended(self, by: Duration) -> Self {
        match self {
            Self::InAll(limit) => Self::InAll(limit.saturating_add(by)),
            Self::WithoutProgress(limit) => Self::WithoutProgress(limit.saturating_add(by)),
            Self::None => Self::None,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let span = |limit: &Duration| jiff::SignedDuration::try_from(*limit).unwrap_or(jiff::SignedDuration::MAX);
        match self {
            Self::InAll(limit) => write!(f, "{:#}", span(limit)),
            Self::WithoutProgress(limit) => write!(f, "{:#} without progress", span(limit)),
            Self::None => f.write_str("no limit"),
        }
    }
}

/// Polls often until `check` says yes, or nothing advances for `limit`. `what` completes "waiting for ...".
pub(crate) async fn until<E: CheckError + From<TimedOut>>(
    what: &str,
    limit: Duration,
    mut check: impl AsyncFnMut() -> Result<bool, E>,
) -> Result<(), E> {
    let polling = poll(OFTEN, async || check().await.map(|is_done| is_done.then_some(())));
    unless_stalled(limit, polling).await.unwrap_or_else(|| Err(TimedOut(what.to_owned()).into()))
}

#[cfg(test)]
mod tests {
    use super::Outage::{NoAnswer, Refusal};
    use super::*;

    impl CheckError for Outage {
        fn outage(&self) -> Option<Outage> {
            Some(*self)
        }
    }

    async fn wait_through(answers: impl IntoIterator<Item = Result<Option<()>, Outage>>) -> Result<(), Outage> {
        let mut answers = answers.into_iter();
        poll(OFTEN, async || answers.next().unwrap()).await
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_users_limit_ends_work_that_is_getting_on() {
        let minutes = |count: u64| Duration::from_secs(60 * count);
        let work = async |pauses: &[u64]| {
            for &pause in pauses {
                tokio::time::sleep(minutes(pause)).await;
                advance();
            }
        };

        assert_eq!(Limit::WithoutProgress(minutes(5)).bound(work(&[4, 4, 4])).await, Some(()));
        assert_eq!(Limit::WithoutProgress(minutes(5)).bound(work(&[4, 6])).await, None);
        assert_eq!(Limit::InAll(minutes(5)).bound(work(&[4, 4])).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_outlasts_a_restart_of_the_server() {
        assert_eq!(wait_through([Ok(None), Err(NoAnswer), Err(NoAnswer), Err(Refusal), Ok(Some(()))]).await, Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_by_a_server_that_is_up_ends_the_wait() {
        assert_eq!(wait_through([Err(Refusal)]).await, Err(Refusal));
        assert_eq!(wait_through([Err(NoAnswer), Ok(None), Err(Refusal)]).await, Err(Refusal));
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_stays_away_is_named_as_the_cause() {
        assert_eq!(wait_through(std::iter::repeat(Err(NoAnswer))).await, Err(NoAnswer));
    }
}
