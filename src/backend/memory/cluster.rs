//! A simulated cluster at run time: its world behind a lock, its journal, and the clock that moves it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Error;
use super::journal::{Directory, Journal};
use super::world::{Reach, World};
use crate::runtime::Wakers;

/// When a cluster has been quiet for this long, a watch that has yet to catch up has to list again.
const KEEP_CHANGES: Duration = Duration::from_secs(30);

pub(super) struct Cluster {
    /// `None` once the cluster is removed.
    state: Mutex<Option<(World, Journal)>>,
    pub(super) reach: watch::Sender<Reach>,
    pub(super) revision: watch::Sender<u64>,
    deadline: watch::Sender<Option<Timestamp>>,
    /// The key is a machine's name.
    pub(super) wakers: Wakers<String>,
    stop: CancellationToken,
}

impl Cluster {
    /// Stores the world, lets it catch up with the present, and keeps it moving.
    pub(super) fn start(directory: &Directory, name: &str, world: World) -> Result<Arc<Self>, Error> {
        let cluster = Arc::new(Self {
            reach: watch::Sender::new(world.reach()),
            revision: watch::Sender::new(world.store.revision()),
            deadline: watch::Sender::new(None),
            state: Mutex::new(Some((world, Journal::new(directory, name)))),
            wakers: Wakers::default(),
            stop: CancellationToken::new(),
        });
        cluster.write(|_, _| ())?;
        cluster.spawn(cluster.clone().keep_time());
        cluster.spawn(cluster.clone().compact());
        Ok(cluster)
    }

    pub(super) fn read<T>(&self, look: impl FnOnce(&World) -> T) -> Result<T, Error> {
        self.state.lock().as_ref().map(|(world, _)| look(world)).ok_or(Error::NoCluster)
    }

    /// Makes a change, with all that follows from it. It is in the journal when this returns `Ok`.
    pub(super) fn write<T>(&self, change: impl FnOnce(&mut World, Timestamp) -> T) -> Result<T, Error> {
        let mut state = self.state.lock();
        let (world, journal) = state.as_mut().ok_or(Error::NoCluster)?;
        let now = Timestamp::now();
        let result = change(world, now);
        world.settle(now);
        let delta = world.commit();
        let saved = journal.save(world, delta.as_ref());

        announce(&self.reach, world.reach());
        announce(&self.revision, world.store.revision());
        announce(&self.deadline, world.deadline());
        for (machine, _) in delta.iter().flat_map(|delta| &delta.machines) {
            self.wakers.wake(machine);
        }
        saved?;
        Ok(result)
    }

    /// Runs a task for as long as the cluster does.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    /// Ends its tasks, and lets nothing write to its files again.
    pub(super) fn stop(&self) {
        self.state.lock().take();
        self.stop.cancel();
        self.wakers.wake_all();
    }

    /// The past versions of a new cluster's objects take as much memory as the present ones.
    async fn compact(self: Arc<Self>) {
        let mut revision = self.revision.subscribe();
        while revision.changed().await.is_ok() {
            tokio::time::sleep(KEEP_CHANGES).await;
            if let Some((world, _)) = self.state.lock().as_mut().filter(|_| matches!(revision.has_changed(), Ok(false)))
            {
                world.store.forget_changes();
            }
        }
    }

    async fn keep_time(self: Arc<Self>) {
        let mut deadline = self.deadline.subscribe();
        loop {
            let next = *deadline.borrow_and_update();
            let left = next.map(|next| next.duration_since(Timestamp::now()).try_into().unwrap_or_default());
            tokio::select! {
                _ = deadline.changed() => {}
                () = tokio::time::sleep(left.unwrap_or_default()), if left.is_some() => {
                    if let Err(error) = self.write(|_, _| ()) {
                        tracing::warn!(%error, "cannot store an in-memory cluster");
                    }
                }
            }
        }
    }
}

fn announce<T: PartialEq>(channel: &watch::Sender<T>, value: T) {
    channel.send_if_modified(|current| std::mem::replace(current, value) != *current);
}
