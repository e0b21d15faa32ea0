//! The controllers that start and stop together, and what they share.

use std::num::NonZeroUsize;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::ApiResource;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::driver::Driver;
use super::events::Recorder;
use super::rest::Rest;
use super::status_fields::StatusFields;
use super::{Cache, Controller, Error, Reader, Result};

/// Says why an object is paused, if it is.
pub(crate) type PauseRule =
    for<'a> fn(&'a Reader, &'a ApiResource, &'a ObjectMeta) -> BoxFuture<'a, Result<Option<String>>>;

/// Adds to a status what follows from it. It is given the rest of the object, and the time.
pub(crate) type StatusRule = fn(&Value, &mut Value, Timestamp);

/// What the runtime must be told about the kinds that it serves.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) pause: PauseRule,
    pub(crate) status: StatusRule,
}

/// Says whether an object is this manager's business. If not, it is left exactly as it is.
#[async_trait::async_trait]
pub(crate) trait ObjectFilter: Send + Sync {
    async fn covers(&self, reader: &Reader, object: &ObjectMeta) -> Result<bool>;
}

pub(crate) struct Manager {
    cache: Arc<Cache>,
    concurrency: NonZeroUsize,
    rules: Rules,
    filter: Option<Arc<dyn ObjectFilter>>,
    work: Vec<BoxFuture<'static, &'static str>>,
}

impl Manager {
    /// Each controller works on up to `concurrency` objects at a time.
    pub(crate) fn new(cache: Arc<Cache>, concurrency: NonZeroUsize, rules: Rules) -> Self {
        Self { cache, concurrency, rules, filter: None, work: Vec::new() }
    }

    pub(crate) fn limited_to(self, filter: impl ObjectFilter + 'static) -> Self {
        Self { filter: Some(Arc::new(filter)), ..self }
    }

    pub(crate) fn add<C: Controller>(&mut self, controller: C) {
        let (recorder, publishing) = Recorder::new(self.cache.client.clone(), C::NAME);
        let driver = Driver {
            controller,
            rest: Rest::new(self.cache.clone(), C::NAME),
            slots: Arc::new(Semaphore::new(self.concurrency.get().min(Semaphore::MAX_PERMITS))),
            recorder,
            filter: self.filter.clone(),
            rules: self.rules,
            status: if C::OWNS_STATUS { StatusFields::of::<C::Object>() } else { StatusFields::default() },
        };
        self.work.push(publishing.map(|()| C::NAME).boxed());
        self.work.push(driver.run().map(|()| C::NAME).boxed());
    }

    /// Runs until it is dropped. It returns only if a controller has died, and the process should then exit.
    pub(crate) async fn run(self) -> Error {
        let mut running: JoinSet<_> = self.work.into_iter().collect();
        match running.join_next().await {
            Some(Ok(name)) => Error::other(format!("the {name} controller stopped")),
            Some(Err(cause)) => Error::other(cause),
            None => Error::other("there is no controller to run"),
        }
    }
}
