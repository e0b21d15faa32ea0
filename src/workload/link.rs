//! The task that keeps one cluster's connection, so that no pass has to wait for it.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::core::ApiResource;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Address, Unreachable, Workload};
use crate::api::core::Cluster;
use crate::object::Object;
use crate::runtime::{Cache, Error, GroupBy, Result, Scope, Waker, Wakers};

const PROBE_DEADLINE: Duration = Duration::from_secs(5);
const PROBE_EVERY: Duration = Duration::from_secs(5);
const RETRY_EVERY: Duration = Duration::from_millis(500);
/// One API server of several may fail a probe while the balancer has yet to notice.
const FAILURES_TOLERATED: u32 = 2;
/// A longer gap between probes means that this process was suspended, and its caches are old.
const LONGEST_GAP: SignedDuration = SignedDuration::from_secs(30);
/// Longer than the time between two resyncs, so only a link that has outlived its Cluster gets there.
const ABANDONED_AFTER: Duration = Duration::from_secs(1800);

pub(super) struct Link {
    pub(super) address: Address,
    cluster_uid: String,
    shared: Arc<Shared>,
    task: AbortOnDropHandle<()>,
}

struct Shared {
    state: Mutex<Result<Session, Unreachable>>,
    last_used: Mutex<Instant>,
    wakers: Wakers<()>,
}

#[derive(Clone)]
struct Session {
    client: Client,
    cache: Arc<Cache>,
    since: Timestamp,
    probed_at: Timestamp,
}

impl Session {
    fn has_gap(&self) -> bool {
        Timestamp::now().duration_since(self.probed_at) > LONGEST_GAP
    }
}

impl Link {
    pub(super) fn open(cluster: &Cluster, address: Address) -> Arc<Self> {
        let shared = Arc::new(Shared {
            state: Mutex::new(Err(Unreachable::Connecting)),
            last_used: Mutex::new(Instant::now()),
            wakers: Wakers::default(),
        });
        let task = AbortOnDropHandle::new(tokio::spawn(shared.clone().keep(address.clone())));
        Arc::new(Self { address, cluster_uid: cluster.uid().to_owned(), shared, task })
    }

    pub(super) fn serves(&self, cluster: &Cluster) -> bool {
        self.cluster_uid == cluster.uid() && !self.task.is_finished()
    }

    pub(super) fn workload(&self, waker: &Waker) -> Result<Workload, Unreachable> {
        *self.shared.last_used.lock() = Instant::now();
        self.shared.wakers.subscribe((), waker);
        let session = self.shared.state.lock().clone()?;
        // After a suspension a pass may run before the task does.
        if session.has_gap() {
            return Err(Unreachable::Connecting);
        }
        Ok(Workload { client: session.client, cache: session.cache.reader(waker), connected_since: session.since })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.shared.wakers.wake_all();
    }
}

impl Shared {
    async fn keep(self: Arc<Self>, address: Address) {
        while self.is_wanted() {
            let client = match address.client().await {
                Ok(client) => client,
                Err(bad_kubeconfig) => {
                    self.announce(Err(bad_kubeconfig));
                    // Only another kubeconfig helps, and that gets another link.
                    return std::future::pending().await;
                }
            };
            let Err(error) = self.hold_session(client).await else { continue };
            if !matches!(*self.state.lock(), Err(Unreachable::Down { .. })) {
                self.announce(Err(Unreachable::Down { cause: error.to_string(), since: Timestamp::now() }));
            }
            sleep(RETRY_EVERY).await;
        }
    }

    /// Lasts while the cluster answers. Each session has fresh caches, as a watch may hang unnoticed in an outage.
    async fn hold_session(&self, client: Client) -> Result<()> {
        probe(&client).await?;
        let cache = Cache::new(client.clone(), scope_of);
        let reader = cache.reader(&Waker::default());
        tokio::try_join!(reader.list::<Node>(), reader.list::<Pod>())?;
        let now = Timestamp::now();
        self.announce(Ok(Session { client: client.clone(), cache, since: now, probed_at: now }));

        let mut failures = 0;
        while self.is_wanted() {
            sleep(if failures == 0 { PROBE_EVERY } else { RETRY_EVERY }).await;
            let outcome = probe(&client).await;
            match &mut *self.state.lock() {
                Ok(session) if !session.has_gap() => session.probed_at = Timestamp::now(),
                _ => break,
            }
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            if failures > FAILURES_TOLERATED {
                return outcome;
            }
        }
        Ok(())
    }

    fn announce(&self, state: Result<Session, Unreachable>) {
        *self.state.lock() = state;
        self.wakers.wake_all();
    }

    fn is_wanted(&self) -> bool {
        self.last_used.lock().elapsed() < ABANDONED_AFTER
    }
}

/// A list proves more than a health endpoint does: our credentials, and etcd's quorum. It asks for a name that is
/// nobody's, since a server may ignore a limit.
async fn probe(client: &Client) -> Result<()> {
    let (nodes, none) = (Api::<Node>::all(client.clone()), ListParams::default().fields("metadata.name=-"));
    match timeout(PROBE_DEADLINE, nodes.list(&none)).await {
        Ok(answer) => answer.map(drop).map_err(|cause| Error::api("list Nodes", cause)),
        Err(_) => Err(Error::Timeout { action: "list Nodes".into(), after: PROBE_DEADLINE }),
    }
}

fn scope_of(resource: &ApiResource) -> Scope {
    let everything = Scope::grouped_by(GroupBy::Field("/spec/providerID"));
    match resource.kind.as_str() {
        "Pod" => Scope { only_namespace: Some("kube-system"), only_labelled: Some("tier"), ..everything },
        _ => everything,
    }
}
