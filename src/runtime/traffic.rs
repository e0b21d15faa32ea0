//! Lets the writes that nobody waits for give way to those that somebody does.
//!
//! The API server's time is what limits how many clusters come up at once, and most of what happens to a new object
//! is progress that the next moment outdates.

use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

const SHORTEST_HOLD: Duration = Duration::from_millis(500);
const LONGEST_HOLD: Duration = Duration::from_secs(30);
/// Between two held writes, so that one lull does not release them all.
const SPACING: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Traffic {
    writes_underway: watch::Sender<usize>,
    queue: Mutex<()>,
}

/// Counts as a write that is underway, until it is dropped.
pub(super) struct Writing<'a>(&'a Traffic);

impl Traffic {
    pub(super) fn writing(&self) -> Writing<'_> {
        self.writes_underway.send_modify(|count| *count += 1);
        Writing(self)
    }

    /// Returns when it is the turn of a write that has been held `since` then.
    pub(super) async fn turn(&self, since: Instant) {
        sleep_until(since + SHORTEST_HOLD).await;
        let lull = async {
            let _first_in_line = self.queue.lock().await;
            sleep(SPACING).await;
            drop(self.writes_underway.subscribe().wait_for(|count| *count == 0).await);
        };
        let _ = timeout_at(since + LONGEST_HOLD, lull).await;
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.0.writes_underway.send_modify(|count| *count -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn wait(traffic: &Traffic) -> Duration {
        let since = Instant::now();
        traffic.turn(since).await;
        since.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn held_writes_go_one_at_a_time() {
        let traffic = Traffic::default();
        let (a, b) = tokio::join!(wait(&traffic), wait(&traffic));
        assert_eq!((a.min(b), a.max(b)), (SHORTEST_HOLD + SPACING, SHORTEST_HOLD + 2 * SPACING));
    }

    #[tokio::test(start_paused = true)]
    async fn a_held_write_waits_for_a_lull_but_not_for_ever() {
        let traffic = Traffic::default();
        let writing = traffic.writing();
        assert_eq!(wait(&traffic).await, LONGEST_HOLD);

        let busy_for = Duration::from_secs(3);
        let (waited, ()) = tokio::join!(wait(&traffic), async {
            sleep(busy_for).await;
            drop(writing);
        });
        assert_eq!(waited, busy_for);
    }
}
