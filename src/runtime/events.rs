//! Kubernetes events. They are informational, so a pass never waits for one and never fails by one.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::mpsc;
use tokio::time::Instant;

const BACKLOG: usize = 1024;
const REPEAT_AFTER: Duration = Duration::from_secs(600);
const DEADLINE: Duration = Duration::from_secs(10);
const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub(super) enum Severity {
    Normal,
    Warning,
}

#[derive(Clone)]
pub(super) struct Recorder {
    controller: &'static str,
    backlog: mpsc::Sender<Event>,
}

impl Recorder {
    /// The recorder, and the work of publishing what it records.
    pub(super) fn new(client: Client, controller: &'static str) -> (Self, impl Future<Output = ()> + use<>) {
        let (backlog, events) = mpsc::channel(BACKLOG);
        (Self { controller, backlog }, publish(client, events))
    }

    pub(super) fn record(&self, subject: ObjectReference, severity: Severity, reason: &str, message: String) {
        let mut message = crate::render::redact::redact_urls(message);
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        let now = Some(Time(Timestamp::now()));
        let event = Event {
            metadata: ObjectMeta {
                generate_name: subject.name.as_ref().map(|name| format!("{name}-")),
                ..Default::default()
            },
            involved_object: subject,
            type_: Some(format!("{severity:?}")),
            reason: Some(reason.to_owned()),
            message: Some(message),
            source: Some(EventSource { component: Some(format!("{}-controller", self.controller)), host: None }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..Default::default()
        };
        if self.backlog.try_send(event).is_err() {
            tracing::warn!(reason, "dropped an event: too many are waiting");
        }
    }
}

async fn publish(client: Client, mut events: mpsc::Receiver<Event>) {
    let mut recent = HashMap::<_, Instant>::new();
    let mut swept = Instant::now();
    while let Some(event) = events.recv().await {
        let subject = &event.involved_object;
        let identity = (subject.uid.clone(), event.reason.clone(), event.message.clone());
        if recent.get(&identity).is_some_and(|sent| sent.elapsed() < REPEAT_AFTER) {
            continue;
        }
        if swept.elapsed() >= REPEAT_AFTER {
            recent.retain(|_, sent| sent.elapsed() < REPEAT_AFTER);
            swept = Instant::now();
        }
        recent.insert(identity, Instant::now());

        let namespace = subject.namespace.as_deref().unwrap_or("default");
        let [kind, name, reason, message] = [&subject.kind, &subject.name, &event.reason, &event.message]
            .map(|text| text.as_deref().unwrap_or_default());
        tracing::info!("{kind} {namespace}/{name}: {reason}: {message}");
        let api = Api::<Event>::namespaced(client.clone(), namespace);
        if !matches!(tokio::time::timeout(DEADLINE, api.create(&PostParams::default(), &event)).await, Ok(Ok(_))) {
            tracing::debug!(reason, "an event was not stored");
        }
    }
}
