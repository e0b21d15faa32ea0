//! How many passes each controller makes, and how long they take.

use std::time::Duration;

use prometheus_client::encoding::{EncodeLabelSet, EncodeLabelValue, text};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EncodeLabelValue)]
pub(super) enum Ending {
    Success,
    /// The pass acted on a stale read, and a precondition stopped it.
    Stale,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Labels {
    controller: &'static str,
    result: Ending,
}

pub(super) struct Metrics {
    registry: Registry,
    passes: Family<Labels, Histogram>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let passes: Family<_, _> = Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 8)));
        let mut registry = Registry::with_prefix("capdock");
        registry.register("reconcile_seconds", "Duration of one pass over one object", passes.clone());
        Self { registry, passes }
    }

    pub(super) fn count(&self, controller: &'static str, result: Ending, took: Duration) {
        self.passes.get_or_create(&Labels { controller, result }).observe(took.as_secs_f64());
    }

    pub(super) fn as_text(&self) -> String {
        let mut text = String::new();
        text::encode(&mut text, &self.registry).map(|()| text).unwrap_or_default()
    }
}
