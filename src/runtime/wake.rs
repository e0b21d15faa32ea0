//! Asking for another pass.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// What an object sleeps on after a pass. Each pass has its own, so old subscriptions lapse by themselves.
pub(super) struct Alarm {
    bell: Notify,
    due: Mutex<Instant>,
    objects_read: AtomicUsize,
}

impl Alarm {
    pub(super) fn new(at_the_latest: Duration) -> Arc<Self> {
        let due = Mutex::new(Instant::now() + at_the_latest);
        Arc::new(Self { bell: Notify::new(), due, objects_read: AtomicUsize::new(0) })
    }

    /// By the pass, from any API.
    pub(super) fn objects_read(&self) -> usize {
        self.objects_read.load(Relaxed)
    }

    pub(super) fn waker(self: &Arc<Self>) -> Waker {
        Waker(Arc::downgrade(self))
    }

    /// Returns at once if it was woken while the pass still ran.
    pub(super) async fn rung(&self) {
        let due = *self.due.lock();
        let _ = tokio::time::timeout_at(due, self.bell.notified()).await;
    }
}

/// Wakes one object, unless a later pass has begun. The default wakes nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Waker(Weak<Alarm>);

impl Waker {
    pub(crate) fn wake(&self) {
        if let Some(alarm) = self.0.upgrade() {
            alarm.bell.notify_one();
        }
    }

    /// Has an effect only while the pass runs.
    pub(super) fn wake_after(&self, delay: Duration) {
        if let (Some(alarm), Some(then)) = (self.0.upgrade(), Instant::now().checked_add(delay)) {
            let mut due = alarm.due.lock();
            *due = then.min(*due);
        }
    }

    pub(super) fn count_read(&self, objects: usize) {
        if let Some(alarm) = self.0.upgrade() {
            alarm.objects_read.fetch_add(objects, Relaxed);
        }
    }

    fn is_live(&self) -> bool {
        self.0.strong_count() > 0
    }
}

/// Who waits for news of what. Subscribe before you look, so that no change falls in between.
pub(crate) struct Wakers<Topic>(Mutex<Subscriptions<Topic>>);

struct Subscriptions<Topic> {
    waiting: HashMap<Topic, Vec<Waker>>,
    sweep_at: usize,
}

impl<Topic> Default for Wakers<Topic> {
    fn default() -> Self {
        Self(Mutex::new(Subscriptions { waiting: HashMap::new(), sweep_at: 0 }))
    }
}

impl<Topic: Eq + Hash> Wakers<Topic> {
    /// Holds for one wake-up. The next pass subscribes again if it still cares.
    pub(crate) fn subscribe(&self, topic: Topic, waker: &Waker) {
        let mut this = self.0.lock();
        // Topics that are never woken would pile up.
        if this.waiting.len() >= this.sweep_at {
            this.waiting.retain(|_, wakers| wakers.iter().any(Waker::is_live));
            this.sweep_at = 2 * this.waiting.len() + 16;
        }
        let wakers = this.waiting.entry(topic).or_default();
        // Every Machine of a cluster waits on its Cluster, so one more must not cost a look at all the others.
        if wakers.len() == wakers.capacity() {
            wakers.retain(Waker::is_live);
            wakers.sort_unstable_by_key(|other| other.0.as_ptr());
            wakers.dedup_by_key(|other| other.0.as_ptr());
            wakers.reserve(wakers.len());
        }
        wakers.push(waker.clone());
    }

    pub(crate) fn wake(&self, topic: &Topic) {
        let wakers = self.0.lock().waiting.remove(topic);
        wakers.iter().flatten().for_each(Waker::wake);
    }

    pub(crate) fn wake_all(&self) {
        let waiting = std::mem::take(&mut self.0.lock().waiting);
        waiting.values().flatten().for_each(Waker::wake);
    }
}

#[cfg(test)]
impl Alarm {
    pub(super) fn has_rung(&self) -> bool {
        futures::FutureExt::now_or_never(self.bell.notified()).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn only_subscribers_of_the_topic_are_woken_and_only_once() {
        let (wakers, a, b) = (Wakers::default(), Alarm::new(HOUR), Alarm::new(HOUR));
        wakers.subscribe("a", &a.waker());
        wakers.subscribe("b", &b.waker());

        wakers.wake(&"a");
        assert_eq!((a.has_rung(), b.has_rung()), (true, false));
        wakers.wake(&"a");
        assert!(!a.has_rung());
    }

    #[test]
    fn subscriptions_of_finished_passes_do_not_pile_up() {
        let wakers = Wakers::default();
        for topic in 0..10_000 {
            wakers.subscribe(topic, &Alarm::new(HOUR).waker());
        }
        assert!(wakers.0.lock().waiting.len() <= 20);
    }

    #[test]
    fn a_topic_that_is_never_woken_keeps_its_live_subscribers_and_little_else() {
        let (wakers, alarms) = (Wakers::default(), [(); 100].map(|()| Alarm::new(HOUR)));
        for alarm in alarms.iter().cycle().take(10_000) {
            wakers.subscribe("a", &alarm.waker());
            wakers.subscribe("a", &Alarm::new(HOUR).waker());
        }
        assert!(wakers.0.lock().waiting["a"].len() <= 400);

        wakers.wake(&"a");
        assert!(alarms.iter().all(|alarm| alarm.has_rung()));
    }

    #[tokio::test(start_paused = true)]
    async fn the_earliest_timer_wins() {
        let (alarm, start) = (Alarm::new(HOUR), Instant::now());
        for delay in [Duration::from_secs(9), Duration::from_secs(5), Duration::MAX] {
            alarm.waker().wake_after(delay);
        }
        alarm.rung().await;
        assert_eq!(start.elapsed(), Duration::from_secs(5));
    }
}
