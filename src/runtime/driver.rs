//! The loop that runs a controller, and the steps that all of them share: finalizer, pause, status, backoff.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::events::Recorder;
use super::failure::{self, Streak};
use super::manager::{ObjectFilter, Rules};
use super::pass::Slot;
use super::rest::{Part, Rest};
use super::status_fields::StatusFields;
use super::wake::Alarm;
use super::{Controller, Error, Outcome, Pass, Reader, Result, Waker, cooldown};
use crate::api::condition::reason;
use crate::host::METRICS;
use crate::host::metrics::Ending;
use crate::object::{Key, Kind, Object, patch};

const RESYNC: Duration = Duration::from_secs(600);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const SLOWEST_RETRY: Duration = Duration::from_secs(15);
/// For how long after an error an object may ignore being woken.
const LONGEST_QUIET_AFTER_ERROR: Duration = Duration::from_secs(1);

/// What has become of the status that a pass left.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Stored,
    Held,
}

/// Where an object stands with its routine status.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hold {
    Nothing,
    Since(Instant),
    /// Its turn has come, so the next pass writes it.
    Over,
}

/// Runs one controller.
pub(super) struct Driver<C> {
    pub(super) controller: C,
    pub(super) rest: Rest,
    pub(super) slots: Arc<Semaphore>,
    pub(super) recorder: Recorder,
    pub(super) filter: Option<Arc<dyn ObjectFilter>>,
    pub(super) rules: Rules,
    pub(super) status: StatusFields,
}

impl<C: Controller> Driver<C> {
    /// Keeps one task for each object, so two passes over one object never overlap.
    pub(super) async fn run(self) {
        let this = Arc::new(self);
        let store = this.rest.cache.store(&C::Object::api_resource());
        let mut arrivals = store.arrivals();
        let (mut running, mut tasks) = (HashSet::new(), JoinSet::new());
        loop {
            let key = tokio::select! {
                Some(key) = arrivals.recv() => key,
                Some(ended) = tasks.join_next() => {
                    let Ok(key) = ended else { return };
                    running.remove(&key);
                    key
                }
                else => return,
            };
            // An object may have come back while its task was ending.
            if store.contains(&key) && running.insert(key.clone()) {
                let span = tracing::info_span!("pass", controller = C::NAME, object = %key);
                tasks.spawn(this.clone().run_object(key).instrument(span));
            }
        }
    }

    async fn run_object(self: Arc<Self>, key: Key) -> Key {
        let (mut retry, mut hold) = (FIRST_RETRY, Hold::Nothing);
        let mut streak = None;
        loop {
            let slot = METRICS.queued(C::NAME, Slot::take(&self.slots)).await;
            let (alarm, started) = (Alarm::new(RESYNC), Instant::now());
            let reader = Reader::new(self.rest.clone(), &key.namespace, alarm.waker());
            let mut generation = None;
            // Boxed, or every sleeping object would keep room for a whole pass.
            let pass = Box::pin(async {
                let Some(mut object) = reader.get::<C::Object>(&key.name).await? else { return Ok(None) };
                let status = self.pass(&mut object, reader, slot, hold != Hold::Over).await;
                generation = object.metadata().generation;
                status.map(Some)
            });
            let outcome = AssertUnwindSafe(pass).catch_unwind().await;
            let outcome = outcome.unwrap_or_else(|_| Err(Error::other("the controller panicked")));
            match &outcome {
                Ok(_) => streak = None,
                Err(error) => Box::pin(self.write_error(&key, error, streak.get_or_insert_with(Streak::new))).await,
            }
            let ending = match outcome {
                Ok(None) => {
                    self.controller.forget(&key);
                    return key;
                }
                Ok(Some(status)) => {
                    hold = match (status, hold) {
                        (Status::Stored, _) => Hold::Nothing,
                        (Status::Held, Hold::Since(_)) => hold,
                        (Status::Held, _) => Hold::Since(started),
                    };
                    Ending::Success
                }
                Err(error) if is_stale(&error) => {
                    tracing::debug!("{error}");
                    Ending::Stale
                }
                Err(error) => {
                    tracing::warn!("{error}");
                    Ending::Error
                }
            };
            METRICS.count(C::NAME, ending, started.elapsed(), alarm.objects_read());

            if ending == Ending::Success {
                retry = FIRST_RETRY;
            } else {
                alarm.waker().wake_after(retry);
                if ending == Ending::Error {
                    // A failing pass that also writes would wake itself at once, over and over.
                    tokio::time::sleep(retry.min(LONGEST_QUIET_AFTER_ERROR)).await;
                }
                retry = SLOWEST_RETRY.min(retry * 2);
            }
            let pause = cooldown(alarm.objects_read());
            if !pause.is_zero() {
                let _ = tokio::time::timeout(pause, Box::pin(self.until_edited(&key, generation))).await;
            }
            match hold {
                Hold::Since(since) => tokio::select! {
                    biased;
                    () = self.rest.cache.traffic.turn(since) => hold = Hold::Over,
                    () = alarm.rung() => {}
                },
                Hold::Nothing | Hold::Over => alarm.rung().await,
            }
        }
    }

    /// A write of its own, since the pass may have failed before it began, or in writing what it had changed.
    async fn write_error(&self, key: &Key, error: &Error, streak: &mut Streak) {
        if !streak.is_due(is_stale(error)) || !StatusFields::of::<C::Object>().conditions {
            return;
        }
        let (reader, resource) =
            (Reader::new(self.rest.clone(), &key.namespace, Waker::default()), C::Object::api_resource());
        let telling = async {
            let Some(object) = reader.get_dynamic(&resource, &key.name).await? else { return Ok(()) };
            if let Some(filter) = &self.filter
                && !filter.covers(&reader, &object.metadata).await?
            {
                return Ok(());
            }
            let (conditions, metadata) = (object.field("status.conditions").unwrap_or_default(), &object.metadata);
            let type_ = failure::condition_type::<C>();
            let Some(change) = failure::telling(conditions, &type_, &error.to_string(), metadata.generation) else {
                return Ok(());
            };
            let change = patch::only_at(metadata.resource_version.as_deref(), change);
            self.rest.patch(&resource, key, Part::Status, &change).await.map(drop)
        };
        match telling.await {
            Ok(()) => streak.mark_told(),
            Err(error) => tracing::debug!("{error}"),
        }
    }

    /// Returns once another writer has changed the object's spec or deleted it. That need not wait for a cooldown.
    async fn until_edited(&self, key: &Key, generation: Option<i64>) {
        loop {
            let alarm = Alarm::new(RESYNC);
            let reader = Reader::new(self.rest.clone(), &key.namespace, alarm.waker()).ignoring_status();
            let found = reader.get::<C::Object>(&key.name).await;
            if found.ok().flatten().is_none_or(|object| object.metadata().generation != generation) {
                return;
            }
            alarm.rung().await;
        }
    }

    async fn pass(&self, object: &mut C::Object, reader: Reader, slot: Slot, may_hold: bool) -> Result<Status> {
        if let Some(filter) = &self.filter
            && !filter.covers(&reader, object.metadata()).await?
        {
            return Ok(Status::Stored);
        }
        let pass = Pass::new(reader, &*object, slot, self.recorder.clone(), self.rules.status)?;
        if let Some(ours) = C::FINALIZER.filter(|ours| !object.has_finalizer(ours)) {
            if object.is_deleting() || !C::needs_finalizer(object) {
                return Ok(Status::Stored);
            }
            object.metadata_mut().finalizers.get_or_insert_default().push(ours.to_owned());
            pass.save(object).await?;
        }

        let paused = (self.rules.pause)(&pass, &object.resource(), object.metadata()).await?;
        let before = object.clone();
        let outcome = match &paused {
            Some(cause) => {
                self.controller.paused(object, cause);
                Ok(Outcome::Idle)
            }
            None => self.controller.reconcile(object, &pass).await,
        };

        let released = matches!(outcome, Ok(Outcome::Released)) && object.is_deleting();
        let mut others = object.metadata().finalizers.clone().unwrap_or_default();
        others.retain(|finalizer| Some(finalizer.as_str()) != C::FINALIZER);
        // Nobody would see the last status of an object that is about to vanish.
        if !(released && others.is_empty()) {
            let held = C::FINALIZER.is_some() && object.is_deleting();
            let observed = paused.is_none() && outcome.is_ok();
            let has_failed = outcome.is_err();
            let finish = |status: &mut Value, generation: Option<i64>| {
                if !has_failed {
                    failure::clear(status, &failure::condition_type::<C>());
                }
                self.status.complete(status, paused, held, generation.filter(|_| observed));
            };
            let is_routine = match object.is_deleting() {
                true => C::DELETION_IS_ROUTINE && !released,
                false => C::is_routine(&before, object),
            };
            if may_hold && observed && is_routine {
                let changed = pass.save_but_status(object, finish).await.inspect_err(|error| report(&pass, error))?;
                return Ok(if changed { Status::Held } else { Status::Stored });
            }
            let saved = pass.save_with(object, finish).await;
            outcome.inspect_err(|error| report(&pass, error))?;
            saved.inspect_err(|error| report(&pass, error))?;
        }
        if released && C::FINALIZER.is_some() {
            pass.patch(object, Part::Main, json!({"metadata": {"finalizers": others}})).await?;
        }
        Ok(Status::Stored)
    }
}

/// The cache was behind. The change that it missed will wake the object.
fn is_stale(error: &Error) -> bool {
    error.is_conflict() || error.is_not_found()
}

fn report(pass: &Pass, error: &Error) {
    if !is_stale(error) {
        pass.warn(reason::RECONCILE_ERROR, error.to_string());
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use tokio::sync::mpsc;

    use super::*;
    use crate::runtime::fixture::Fixture;
    use crate::runtime::{GroupBy, Scope};

    /// Reports each pass, and panics in those over the object named `fatal`.
    struct Fragile(mpsc::UnboundedSender<String>);

    impl Controller for Fragile {
        type Object = ConfigMap;
        const NAME: &'static str = "fragile";
        const FINALIZER: Option<&'static str> = None;

        async fn reconcile(&self, object: &mut ConfigMap, _: &Pass) -> Result<Outcome> {
            self.0.send(object.name().to_owned()).unwrap();
            assert_ne!(object.name(), "fatal", "this panic is the test");
            Ok(Outcome::Idle)
        }
    }

    #[tokio::test]
    async fn a_pass_that_panics_is_retried_and_neither_it_nor_an_undecodable_object_keeps_the_only_place() {
        let fixture = Fixture::new(|_| Scope::grouped_by(GroupBy::Label("none")));
        let put = |name, data| fixture.put::<ConfigMap>(name, json!({"data": data}));
        put("fatal", json!({}));
        put("garbled", json!("no map"));

        let (passes, mut seen) = mpsc::unbounded_channel();
        let mut manager = fixture.manager();
        manager.add(Fragile(passes));
        let scenario = async {
            for _ in 0..2 {
                assert_eq!(seen.recv().await.unwrap(), "fatal");
            }
            put("sound", json!({}));
            while seen.recv().await.unwrap() != "sound" {}
        };

        tokio::select! {
            () = scenario => {}
            error = manager.run() => panic!("{error}"),
        }
    }
}
