//! Turns the engine's events into passes.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use bollard::models::EventMessage;
use bollard::query_parameters::EventsOptionsBuilder;
use futures::TryStreamExt;
use jiff::Timestamp;

use super::Docker;
use crate::docker::label;

const RECONNECT_AFTER: Duration = Duration::from_secs(2);
/// How far back a new stream reaches, so that nothing falls between a look at a container and the connection.
const OVERLAP: Duration = Duration::from_secs(5);

/// These go by name alone, so that the removal of another owner's container wakes whoever waits for its name.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Container(String),
    /// Any container of a cluster.
    Cluster(String),
}

impl Docker {
    /// Runs until it is dropped, and outlives a restart of the engine.
    pub(crate) async fn follow_events(&self) -> Infallible {
        loop {
            self.follow_one_stream().await;
            tokio::time::sleep(RECONNECT_AFTER).await;
            self.wakers.wake_all();
        }
    }

    async fn follow_one_stream(&self) {
        // Podman says "remove" for "destroy".
        let actions = vec!["start", "die", "destroy", "remove", "rename", "unpause", "connect", "disconnect"];
        let filters = HashMap::from([("type", vec!["container", "network"]), ("event", actions)]);
        let since = (Timestamp::now() - OVERLAP).as_second().to_string();
        let options = EventsOptionsBuilder::new().since(&since).filters(&filters).build();
        let events = self.engine.docker().events(Some(options));
        let followed = events.try_for_each_concurrent(None, |event| async move {
            if let Some("connect" | "disconnect") = event.action.as_deref() {
                self.take_note_of_link(event).await;
            } else {
                self.await_record(&event).await;
                self.take_note(event);
            }
            Ok(())
        });
        if let Err(error) = followed.await {
            tracing::warn!("cannot follow Docker's events: {error}");
        }
    }

    /// The engine tells of a death before its list does. An inspection returns only once the two agree.
    async fn await_record(&self, event: &EventMessage) {
        let id = event.actor.as_ref().and_then(|container| container.id.as_deref());
        if let Some(id) = id.filter(|_| event.action.as_deref() == Some("die")) {
            // It may be gone by now, and that has an event of its own.
            let _ = self.containers.inspection(id).await;
        }
    }

    /// A network's event has only the ID of the container. The inspection also waits until the list has the change.
    async fn take_note_of_link(&self, event: EventMessage) {
        // To Podman, the actor is the container itself.
        let Some(id) = event.actor.and_then(|actor| actor.attributes?.remove("container").or(actor.id)) else { return };
        if let Ok(container) = self.containers.inspection(&id).await {
            let labels = container.config.and_then(|config| config.labels).unwrap_or_default();
            self.wake_for(labels.into_iter().chain(container.name.map(|name| ("name".to_owned(), name))));
        }
    }

    fn take_note(&self, event: EventMessage) {
        let Some(container) = event.actor else { return };
        if matches!(event.action.as_deref(), Some("destroy" | "remove")) {
            self.forget(container.id.as_deref().unwrap_or_default());
        }
        self.wake_for(container.attributes.into_iter().flatten());
    }

    fn wake_for(&self, attributes: impl Iterator<Item = (String, String)>) {
        for (key, value) in attributes {
            match key.as_str() {
                "name" | "oldName" => self.wakers.wake(&Topic::Container(value.trim_start_matches('/').to_owned())),
                label::KIND_CLUSTER => self.wakers.wake(&Topic::Cluster(value)),
                _ => {}
            }
        }
    }
}
