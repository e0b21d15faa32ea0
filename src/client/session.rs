//! Following a cluster until it is as wanted, or gone.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;

use super::status::{self, Failure, Goal, Readiness, Step};
use super::view::{View, Watch};
use super::{ClusterName, Error, Result};
use crate::home::Home;
use crate::host::Progress;
use crate::host::wait::{self, Limit};
use crate::setup;
use crate::setup::placement;

/// Nothing announces that another process has ended.
const DAEMON_CHECK: Duration = Duration::from_secs(2);

/// Hears how clusters are getting on.
pub(crate) trait Observer: Progress {
    /// The present state of a cluster. It replaces the one before, and may equal it.
    fn cluster(&self, cluster: &ClusterName, awaited: Option<&str>, machines: &[Step]);

    /// The same, with the machines as they were.
    fn awaiting(&self, _: &ClusterName, _awaited: Option<&str>) {}
}

/// What a command that waits works with.
#[derive(Clone, Copy)]
pub(crate) struct Session<'a> {
    pub(crate) home: &'a Home,
    pub(crate) client: &'a Client,
    pub(crate) observer: &'a dyn Observer,
    /// For each wait.
    pub(crate) timeout: Limit,
}

/// What the judge of a wait makes of one view.
pub(crate) enum WaitOutcome<T> {
    Done(T),
    Awaiting(String),
}

impl Session<'_> {
    /// Waits until the goal is reached, or cannot be without the user.
    pub(crate) async fn until_settled(&self, cluster: &ClusterName, goal: &Goal) -> Result<View> {
        let mut earlier_attempts: Option<Vec<Failure>> = None;
        self.follow(cluster, async |view| {
            let vanished = || Error::Vanished(cluster.clone());
            let view = view.ok_or_else(vanished)?;

            // An attempt that had failed before this wait began is not its outcome: another is coming.
            let attempts = status::failed_attempts(view, Timestamp::now());
            let earlier =
                earlier_attempts.get_or_insert_with(|| attempts.iter().map(|it| it.failure.clone()).collect());
            if let Some(attempt) = attempts.into_iter().find(|it| it.is_current && !earlier.contains(&it.failure)) {
                self.observer.cluster(cluster, None, &status::steps(view, goal));
                return Err(attempt.failure.into());
            }

            let judge = |view: &View| status::judge(view, goal, Timestamp::now());
            if let Readiness::Awaiting(awaited) = judge(view) {
                self.observer.cluster(cluster, Some(&awaited), &status::steps(view, goal));
                return Ok(WaitOutcome::Awaiting(awaited));
            }
            // Each kind has a watch of its own, and one may lag behind another. Only a fresh read ends the wait.
            let view = View::find(self.client, cluster).await?.ok_or_else(vanished)?;
            let verdict = judge(&view);
            self.observer.cluster(cluster, verdict.awaited(), &status::steps(&view, goal));
            match verdict {
                Readiness::Settled => Ok(WaitOutcome::Done(view)),
                Readiness::Awaiting(awaited) => Ok(WaitOutcome::Awaiting(awaited)),
                Readiness::Failed(failure) => Err(failure.into()),
            }
        })
        .await
    }

    /// Waits until `awaited`, which completes "waiting for ...", names nothing more.
    pub(crate) async fn until(&self, cluster: &ClusterName, awaited: impl Fn(&View) -> Option<String>) -> Result<View> {
        self.follow(cluster, async |view| {
            let view = view.ok_or_else(|| Error::Vanished(cluster.clone()))?;
            let awaited = awaited(view);
            self.observer.cluster(cluster, awaited.as_deref(), &[]);
            Ok(awaited.map_or_else(|| WaitOutcome::Done(view.clone()), WaitOutcome::Awaiting))
        })
        .await
    }

    /// Waits until this Cluster is gone. Another of its name does not count.
    pub(crate) async fn until_gone(&self, doomed: &View) -> Result<()> {
        let cluster = doomed.name();
        self.follow(&cluster, async |view| {
            let Some(view) = view.filter(|view| view.cluster.metadata.uid == doomed.cluster.metadata.uid) else {
                self.observer.cluster(&cluster, None, &[]);
                return Ok(WaitOutcome::Done(()));
            };
            let awaited = status::deletion(view);
            self.observer.cluster(&cluster, Some(&awaited), &status::steps(view, &Goal::default()));
            Ok(WaitOutcome::Awaiting(awaited))
        })
        .await
    }

    pub(crate) async fn follow<T>(
        &self,
        cluster: &ClusterName,
        mut judge: impl AsyncFnMut(Option<&View>) -> Result<WaitOutcome<T>>,
    ) -> Result<T> {
        let mut awaited = "the management API".to_owned();
        let mut watch = Watch::new(self.client, cluster);
        let mut reached = HashSet::new();
        let mut note_progress = |view: &View| {
            let before = reached.len();
            reached.extend(status::steps(view, &Goal::default()).into_iter().map(|step| (step.machine, step.doing)));
            if reached.len() > before {
                wait::advance();
            }
        };
        let following = async {
            loop {
                match watch.next().await.inspect(|view| view.iter().copied().for_each(&mut note_progress)) {
                    Ok(view) => match judge(view).await? {
                        WaitOutcome::Done(outcome) => return Ok(outcome),
                        WaitOutcome::Awaiting(next) => awaited = next,
                    },
                    Err(Error::Watch(cause)) => {
                        awaited = format!("the management API: {cause}");
                        self.observer.cluster(cluster, Some(&awaited), &[]);
                    }
                    Err(other) => return Err(other),
                }
            }
        };
        let outcome = self.supervise(following).await;
        outcome.unwrap_or_else(|| Err(Error::TimedOut { cluster: cluster.clone(), after: self.timeout, awaited }))
    }

    /// Runs work that depends on the daemon. `None` if it takes too long.
    pub(crate) async fn supervise<T>(&self, work: impl Future<Output = Result<T>>) -> Option<Result<T>> {
        tokio::select! {
            outcome = self.timeout.bound(work) => outcome,
            Err(error) = self.keep_daemon_running() => Some(Err(error)),
        }
    }

    async fn keep_daemon_running(&self) -> Result<Infallible> {
        loop {
            tokio::time::sleep(DAEMON_CHECK).await;
            // A Deployment restarts its pods by itself.
            if !setup::status::status(self.home)?.running && !placement::is_in_cluster(self.home) {
                self.observer.note(&format!("The daemon has stopped. Its log is {}", self.home.log_path().display()));
                setup::status::start(self.home, self.observer).await?;
            }
        }
    }
}
