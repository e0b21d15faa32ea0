//! One pass over one object: its reads, writes, events and timers.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::Preconditions;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::events::{Recorder, Severity};
use super::manager::StatusRule;
use super::rest::Part;
use super::{Error, Reader, Result};
use crate::object::{Object, patch};

const OUTSIDE_DEADLINE: Duration = Duration::from_secs(30);

/// It reads as a [`Reader`] of the object's namespace.
pub(crate) struct Pass {
    reader: Reader,
    subject: ObjectReference,
    /// The object as the API server last showed it.
    stored: Mutex<Value>,
    slot: Slot,
    recorder: Recorder,
    status_rule: StatusRule,
    now: Timestamp,
}

impl Deref for Pass {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

impl Pass {
    pub(super) fn new(
        reader: Reader,
        object: &impl Object,
        slot: Slot,
        recorder: Recorder,
        status_rule: StatusRule,
    ) -> Result<Self> {
        let stored = Mutex::new(object.encode()?);
        Ok(Self { reader, subject: reference_to(object), stored, slot, recorder, status_rule, now: Timestamp::now() })
    }

    /// When the pass began. Planners take it as an input.
    pub(crate) fn now(&self) -> Timestamp {
        self.now
    }

    /// For a user's deadline, or for what no watch reports. The earliest request wins.
    pub(crate) fn wake_after(&self, delay: Duration) {
        self.waker().wake_after(delay);
    }

    pub(crate) fn wake_at(&self, time: Timestamp) {
        self.wake_after(time.duration_since(Timestamp::now()).try_into().unwrap_or_default());
    }

    /// Awaits something other than the management API, without holding up the controller's other objects.
    /// `action` completes "cannot ...", should the deadline pass.
    pub(crate) async fn outside<T>(&self, action: &str, call: impl Future<Output = T>) -> Result<T> {
        self.outside_within(OUTSIDE_DEADLINE, action, call).await
    }

    pub(crate) async fn outside_within<T>(
        &self,
        limit: Duration,
        action: &str,
        call: impl Future<Output = T>,
    ) -> Result<T> {
        let outcome = self.slot.lend(tokio::time::timeout(limit, call)).await;
        outcome.map_err(|_| Error::Timeout { action: action.to_owned(), after: limit })
    }

    /// Lets the controller's other objects that are due go first, between the steps of a long pass.
    pub(crate) async fn give_way(&self) {
        self.slot.lend(std::future::ready(())).await;
    }

    /// Creates the object, in this pass's namespace unless it names one.
    pub(crate) async fn create<O: Object>(&self, mut object: O) -> Result<O> {
        object.metadata_mut().namespace.get_or_insert_with(|| self.namespace().to_owned());
        let resource = object.resource();
        Ok(O::decode(&resource, &self.rest.create(&resource, &object.key(), &object.encode()?).await?)?)
    }

    /// Writes what `change` alters, status included, and nothing if it alters nothing.
    /// Fails with a conflict if the object has changed since it was read.
    pub(crate) async fn edit<O: Object>(&self, object: &mut O, change: impl FnOnce(&mut O)) -> Result<()> {
        if self.subject.uid.as_deref() == Some(object.uid()) {
            change(object);
            return self.save(object).await;
        }
        let original = object.clone();
        change(object);
        if *object == original {
            return Ok(());
        }
        let (before, after) = (original.encode()?, object.encode()?);
        self.write(object, before, after, |_, _| {}).await.map(drop)
    }

    /// Writes the pass's own object now, for a step that must be on record before the next is taken.
    pub(crate) async fn save<O: Object>(&self, object: &mut O) -> Result<()> {
        self.save_with(object, |_, _| {}).await
    }

    /// `finish` adds to the status, given the generation that the object has by then.
    pub(super) async fn save_with<O: Object>(
        &self,
        object: &mut O,
        finish: impl FnOnce(&mut Value, Option<i64>),
    ) -> Result<()> {
        let (before, after) = (self.stored.lock().clone(), object.encode()?);
        if self.write(object, before, after, finish).await? {
            *self.stored.lock() = object.encode()?;
        }
        Ok(())
    }

    /// Ends a pass without writing its status, and tells whether that has changed.
    pub(super) async fn save_but_status<O: Object>(
        &self,
        object: &mut O,
        finish: impl FnOnce(&mut Value, Option<i64>),
    ) -> Result<bool> {
        let (before, after) = (self.stored.lock().clone(), object.encode()?);
        Ok(self.write_main(object, before, after, finish).await?.1.is_some())
    }

    /// Tells whether anything was written.
    async fn write<O: Object>(
        &self,
        object: &mut O,
        before: Value,
        after: Value,
        finish: impl FnOnce(&mut Value, Option<i64>),
    ) -> Result<bool> {
        let (wrote, status_patch) = self.write_main(object, before, after, finish).await?;
        let Some(patch) = status_patch else { return Ok(wrote) };
        self.patch(object, Part::Status, json!({"status": patch})).await.map(|()| true)
    }

    /// Tells whether anything was written, and gives the patch that the status still needs.
    async fn write_main<O: Object>(
        &self,
        object: &mut O,
        mut before: Value,
        mut after: Value,
        finish: impl FnOnce(&mut Value, Option<i64>),
    ) -> Result<(bool, Option<Value>)> {
        let (old_status, mut status) = (patch::take_status(&mut before), patch::take_status(&mut after));
        let main_patch = patch::between(&before, &after);
        if let Some(patch) = &main_patch {
            self.patch(object, Part::Main, patch.clone()).await?;
        }

        let generation = object.metadata().generation;
        finish(&mut status, generation);
        patch::stamp_conditions(&mut status, generation, Timestamp::now());
        if status != old_status {
            (self.status_rule)(&after, &mut status, Timestamp::now());
        }
        Ok((main_patch.is_some(), patch::between(&old_status, &status)))
    }

    pub(super) async fn patch<O: Object>(&self, object: &mut O, part: Part, patch: Value) -> Result<()> {
        let resource = object.resource();
        let patch = patch::only_at(object.metadata().resource_version.as_deref(), patch);
        *object = O::decode(&resource, &self.rest.patch(&resource, &object.key(), part, &patch).await?)?;
        Ok(())
    }

    /// Deletes this very object, never a later one of its name. Does nothing if it is going or gone.
    pub(crate) async fn delete(&self, object: &impl Object) -> Result<()> {
        self.delete_at(object, None).await
    }

    /// The same, but it fails with a conflict if the object has changed since it was read.
    pub(crate) async fn delete_unchanged(&self, object: &impl Object) -> Result<()> {
        self.delete_at(object, object.metadata().resource_version.clone()).await
    }

    async fn delete_at(&self, object: &impl Object, resource_version: Option<String>) -> Result<()> {
        if object.is_deleting() {
            return Ok(());
        }
        let preconditions = Preconditions { uid: object.metadata().uid.clone(), resource_version };
        match self.rest.delete(&object.resource(), &object.key(), preconditions).await {
            Err(error) if error.is_not_found() => Ok(()),
            outcome => outcome,
        }
    }

    /// Records a Normal event on the pass's object. A repeat of a recent event is dropped.
    pub(crate) fn note(&self, reason: &str, message: impl Into<String>) {
        self.recorder.record(self.subject.clone(), Severity::Normal, reason, message.into());
    }

    pub(crate) fn warn(&self, reason: &str, message: impl Into<String>) {
        self.recorder.record(self.subject.clone(), Severity::Warning, reason, message.into());
    }

    /// Records a Normal event on another object.
    pub(crate) fn note_on(&self, object: &impl Object, reason: &str, message: impl Into<String>) {
        self.recorder.record(reference_to(object), Severity::Normal, reason, message.into());
    }
}

fn reference_to(object: &impl Object) -> ObjectReference {
    let (resource, metadata) = (object.resource(), object.metadata());
    ObjectReference {
        api_version: Some(resource.api_version),
        kind: Some(resource.kind),
        namespace: metadata.namespace.clone(),
        name: metadata.name.clone(),
        uid: metadata.uid.clone(),
        ..Default::default()
    }
}

/// One of a controller's `--concurrency` places.
pub(super) struct Slot {
    slots: Arc<Semaphore>,
    held: Mutex<Option<OwnedSemaphorePermit>>,
    calls_outside: AtomicUsize,
}

impl Slot {
    pub(super) async fn take(slots: &Arc<Semaphore>) -> Self {
        let held = Mutex::new(slots.clone().acquire_owned().await.ok());
        Self { slots: slots.clone(), held, calls_outside: AtomicUsize::new(0) }
    }

    /// Lets others have the place until `call`, and any call that runs beside it, has ended.
    async fn lend<T>(&self, call: impl Future<Output = T>) -> T {
        self.calls_outside.fetch_add(1, Relaxed);
        *self.held.lock() = None;
        let outcome = call.await;
        if self.calls_outside.fetch_sub(1, Relaxed) == 1 {
            let permit = self.slots.clone().acquire_owned().await.ok();
            *self.held.lock() = permit;
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_place_is_free_until_the_last_outside_call_ends() {
        let slots = Arc::new(Semaphore::new(1));
        let slot = Slot::take(&slots).await;
        assert_eq!(slots.available_permits(), 0);

        let slow = slot.lend(async {
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
            slots.available_permits()
        });
        let (free_meanwhile, ()) = tokio::join!(slow, slot.lend(tokio::task::yield_now()));

        assert_eq!((free_meanwhile, slots.available_permits()), (1, 0));
    }
}
