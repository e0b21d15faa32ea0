//! Many in-memory clusters, and what they cost the API server and the daemon.

use std::time::{Duration, Instant};

use futures::StreamExt;
use tokio::time::sleep;

use crate::figures::{Figure, Samples};
use crate::support::*;
use crate::watch::until;
use crate::{memory, script};

/// Longer than a new CRD slows each create, and than the daemon takes to fill its caches.
const SETTLE: Duration = Duration::from_secs(6);
/// Longer than the interval at which a settled control plane's etcd is asked.
const IDLE: Duration = Duration::from_secs(65);
const APPLIED_AT_ONCE: usize = 10;

pub async fn measure(samples: &mut Samples) {
    samples.time(Figure::Script, script::measure().await);
    let ns = fresh_home().await;
    samples.amount(Figure::IdleMemory, memory::of_daemon(ns.home()).await);
    samples.time(Figure::TenClusters, bring_up(&ns, 10).await);
    drop(ns);

    let (ns, count) = (fresh_home().await, 100);
    let is_cluster_api = |line: &str| line.contains("cluster.x-k8s.io\"");
    let before = writes(&ns, is_cluster_api).await;
    samples.time(Figure::HundredClusters, bring_up(&ns, count).await);
    samples.amount(Figure::WritesPerCluster, (writes(&ns, is_cluster_api).await - before) / count as f64);

    ns.goes_quiet().await;
    let is_no_lease = |line: &str| !line.contains("resource=\"leases\"");
    let before = writes(&ns, is_no_lease).await;
    sleep(IDLE).await;
    samples.amount(Figure::LoadedMemory, memory::of_daemon(ns.home()).await);
    samples.amount(Figure::IdleWrites, writes(&ns, is_no_lease).await - before);
}

async fn fresh_home() -> Namespace {
    let ns = Home::private(&[]).await.namespace().await;
    sleep(SETTLE).await;
    ns
}

async fn bring_up(ns: &Namespace, count: usize) -> Duration {
    let clusters = (0..count).map(|index| Cluster::in_memory(&format!("c{index}")).workers(3));
    let began = Instant::now();
    let apply = async |cluster: Cluster| {
        for object in cluster.objects() {
            ns.create(&object).await;
        }
    };
    futures::stream::iter(clusters).for_each_concurrent(APPLIED_AT_ONCE, apply).await;
    until(ns, "Cluster", count, |cluster| cluster.is("Available")).await;
    began.elapsed()
}

/// The API server's own count of requests to change something, refused ones included and dry runs aside.
async fn writes(ns: &Namespace, counts: impl Fn(&str) -> bool) -> f64 {
    let metrics = ns.client().request_text(http::Request::get("/metrics").body(Vec::new()).unwrap()).await.unwrap();
    let changes = |line: &str| {
        let has = |verb| line.contains(&format!("verb=\"{verb}\""));
        line.contains("dry_run=\"\"") && ["POST", "PUT", "PATCH", "APPLY", "DELETE"].into_iter().any(has)
    };
    let lines = metrics.lines().filter(|line| line.starts_with("apiserver_request_total{"));
    let counted = lines.filter(|line| changes(line) && counts(line));
    counted.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}
