//! What this process tells Prometheus.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus_client::encoding::{EncodeLabelSet, EncodeLabelValue, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::time::Instant;

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EncodeLabelValue)]
pub(crate) enum Ending {
    Success,
    /// The pass acted on a stale read, and a precondition stopped it.
    Stale,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct PassLabels {
    controller: &'static str,
    result: Ending,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct QueueLabels {
    controller: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct CallLabels {
    operation: String,
    code: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct LeaderLabels {
    share: &'static str,
}

pub(crate) struct Metrics {
    registry: Registry,
    passes: Family<PassLabels, Histogram>,
    objects_read: Family<QueueLabels, Counter>,
    queue_depth: Family<QueueLabels, Gauge>,
    queue_wait: Family<QueueLabels, Histogram>,
    docker_calls: Family<CallLabels, Histogram>,
    leader: Family<LeaderLabels, Gauge>,
}

impl Metrics {
    pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

    fn new() -> Self {
        let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 8));
        let mut this = Self {
            registry: Registry::with_prefix("capdock"),
            passes: Family::new_with_constructor(seconds),
            objects_read: Family::default(),
            queue_depth: Family::default(),
            queue_wait: Family::new_with_constructor(seconds),
            docker_calls: Family::new_with_constructor(seconds),
            leader: Family::default(),
        };
        let registry = &mut this.registry;
        registry.register("reconcile_seconds", "Duration of one pass over one object", this.passes.clone());
        registry.register("objects_read", "Objects that passes have read", this.objects_read.clone());
        registry.register("queue_depth", "Objects that are due and wait for a worker", this.queue_depth.clone());
        registry.register("queue_wait_seconds", "How long an object waited for a worker", this.queue_wait.clone());
        registry.register("docker_request_seconds", "Time until Docker began to answer", this.docker_calls.clone());
        registry.register("leader", "Whether this process runs the controllers of a provider", this.leader.clone());
        this
    }

    pub(crate) fn count(&self, controller: &'static str, result: Ending, took: Duration, objects_read: usize) {
        self.objects_read.get_or_create(&QueueLabels { controller }).inc_by(objects_read as u64);
        self.passes.get_or_create(&PassLabels { controller, result }).observe(took.as_secs_f64());
    }

    /// Counts an object as queued until `turn` comes.
    pub(crate) async fn queued<T>(&self, controller: &'static str, turn: impl Future<Output = T>) -> T {
        let (labels, since) = (QueueLabels { controller }, Instant::now());
        let _waiting = Counted::in_gauge(self.queue_depth.get_or_create(&labels).clone());
        let turn = turn.await;
        self.queue_wait.get_or_create(&labels).observe(since.elapsed().as_secs_f64());
        turn
    }

    /// `code` is the HTTP status, or 0 if there was no answer.
    pub(crate) fn count_docker_call(&self, operation: String, code: u16, took: Duration) {
        self.docker_calls.get_or_create(&CallLabels { operation, code }).observe(took.as_secs_f64());
    }

    pub(crate) fn set_leader(&self, share: &'static str, leads: bool) {
        self.leader.get_or_create(&LeaderLabels { share }).set(leads.into());
    }

    pub(crate) fn as_text(&self) -> String {
        let mut text = String::new();
        text::encode(&mut text, &self.registry).map(|()| text).unwrap_or_default()
    }
}

/// Leaves the count also when its task is cancelled.
struct Counted(Gauge);

impl Counted {
    fn in_gauge(gauge: Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test]
    async fn an_object_is_in_the_queue_until_its_wait_ends_in_any_way() {
        let metrics = Metrics::new();
        let has_depth = |depth| metrics.as_text().contains(&format!("capdock_queue_depth{{controller=\"a\"}} {depth}"));
        let mut waiting = Box::pin(metrics.queued("a", pending::<()>()));
        assert!(futures::poll!(&mut waiting).is_pending());

        metrics.queued("a", async {}).await;
        assert!(has_depth(1));
        drop(waiting);
        assert!(has_depth(0));
    }
}
