//! Work that outlasts a pass.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Waker, Wakers};

/// At most one background task for each key. Its end wakes whoever asked for it.
pub(crate) struct Tasks<K, T>(Mutex<HashMap<K, Task<T>>>);

struct Task<T> {
    result: oneshot::Receiver<T>,
    waiting: Arc<Wakers<()>>,
    running: AbortOnDropHandle<()>,
}

impl<K, T> Default for Tasks<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, T: Send + 'static> Tasks<K, T> {
    /// Starts the task unless it runs. Gives its result once, after which the next call starts it anew.
    pub(crate) fn poll<F>(&self, key: &K, waker: &Waker, start: impl FnOnce() -> F) -> Option<T>
    where
        F: Future<Output = T> + Send + 'static,
    {
        let mut tasks = self.0.lock();
        let task = tasks.entry(key.clone()).or_insert_with(|| Task::spawn(start()));
        task.waiting.subscribe((), waker);
        let result = task.result.try_recv();
        if !matches!(result, Err(TryRecvError::Empty)) {
            tasks.remove(key);
        }
        result.ok()
    }

    /// Whether the task has yet to end. If so, its end wakes this waker too.
    pub(crate) fn is_running(&self, key: &K, waker: &Waker) -> bool {
        self.0.lock().get(key).is_some_and(|task| {
            task.waiting.subscribe((), waker);
            task.result.is_empty() && !task.running.is_finished()
        })
    }

    /// Stops the task, or forgets its result.
    pub(crate) fn cancel(&self, key: &K) {
        self.0.lock().remove(key);
    }
}

impl<T: Send + 'static> Task<T> {
    fn spawn(work: impl Future<Output = T> + Send + 'static) -> Self {
        let (sender, result) = oneshot::channel();
        let waiting = Arc::<Wakers<()>>::default();
        let to_wake = waiting.clone();
        let run = async move {
            let _ = sender.send(work.await);
            to_wake.wake(&());
        };
        Self { result, waiting, running: AbortOnDropHandle::new(tokio::spawn(run.in_current_span())) }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::wake::Alarm;
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_starts_once_and_its_end_wakes_the_latest_pass() {
        let (tasks, (finish, finished)) = (Tasks::default(), oneshot::channel());
        let (first, second) = (Alarm::new(Duration::from_secs(60)), Alarm::new(Duration::from_secs(60)));
        let start = tokio::time::Instant::now();

        assert_eq!(tasks.poll(&"key", &first.waker(), || async { finished.await.unwrap() }), None);
        assert_eq!(tasks.poll(&"key", &second.waker(), || async { 2 }), None);
        assert!(tasks.is_running(&"key", &second.waker()));
        finish.send(1).unwrap();
        second.rung().await;
        assert!(!tasks.is_running(&"key", &second.waker()));

        assert_eq!(start.elapsed(), Duration::ZERO);
        assert_eq!(tasks.poll(&"key", &Waker::default(), || async { 3 }), Some(1));
    }
}
