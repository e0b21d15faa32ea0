//! Slow steps that are tried until they succeed.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::backend::Progress;
use crate::runtime::{Pass, Tasks};

const FIRST_RETRY: Duration = Duration::from_secs(2);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

/// Tasks whose outcome is remembered: a success for good, and a failure until a later try has ended.
pub(super) struct Jobs<T> {
    tasks: Tasks<String, Result<T, Progress>>,
    outcomes: Mutex<HashMap<String, Result<T, Failure>>>,
}

struct Failure {
    progress: Progress,
    pause: Duration,
    until: Instant,
}

impl<T> Default for Jobs<T> {
    fn default() -> Self {
        Self { tasks: Tasks::default(), outcomes: Mutex::default() }
    }
}

impl<T: Clone + Send + 'static> Jobs<T> {
    /// The job's result, or how it stands. `doing` is what it says during its first try.
    pub(super) fn poll<F>(&self, pass: &Pass, key: &str, doing: &str, start: impl FnOnce() -> F) -> Result<T, Progress>
    where
        F: Future<Output = Result<T, Progress>> + Send + 'static,
    {
        let key = key.to_owned();
        let mut outcomes = self.outcomes.lock();
        let (standing, pause) = match outcomes.get(&key) {
            None => (Progress::Underway(doing.to_owned()), FIRST_RETRY),
            Some(Ok(value)) => return Ok(value.clone()),
            Some(Err(failure)) if failure.until > Instant::now() => {
                pass.wake_after(failure.until - Instant::now());
                return Err(failure.progress.clone());
            }
            Some(Err(failure)) => (failure.progress.clone(), SLOWEST_RETRY.min(failure.pause * 2)),
        };
        let outcome = self.tasks.poll(&key, pass.waker(), start).ok_or(standing)?;
        let failed = |progress| {
            pass.wake_after(pause);
            Failure { progress, pause, until: Instant::now() + pause }
        };
        outcomes.insert(key, outcome.clone().map_err(failed));
        outcome
    }

    /// Stops the job, or drops its outcome.
    pub(super) fn forget(&self, key: &str) {
        self.tasks.cancel(&key.to_owned());
        self.outcomes.lock().remove(key);
    }
}
