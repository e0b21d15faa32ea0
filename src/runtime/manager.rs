//! The controllers that start and stop together, and what they share.

use std::num::NonZeroUsize;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::ApiResource;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::controller::{Driver, StatusFields};
use super::events::Recorder;
use super::rest::Rest;
use super::{Cache, Controller, Error, Reader, Result};

/// Says why an object is paused, if it is.
pub(crate) type PauseRule =
    for<'a> fn(&'a Reader, &'a ApiResource, &'a ObjectMeta) -> BoxFuture<'a, Result<Option<String>>>;

/// Says whether an object is this manager's business. If not, it is left exactly as it is.
#[async_trait::async_trait]
pub(crate) trait ObjectFilter: Send + Sync {
    async fn covers(&self, reader: &Reader, object: &ObjectMeta) -> Result<bool>;
}

pub(crate) struct Manager {
    cache: Arc<Cache>,
    concurrency: NonZeroUsize,
    pause_rule: PauseRule,
    filter: Option<Arc<dyn ObjectFilter>>,
    work: Vec<BoxFuture<'static, &'static str>>,
}

impl Manager {
    /// Each controller works on up to `concurrency` objects at a time.
    pub(crate) fn new(cache: Arc<Cache>, concurrency: NonZeroUsize, pause_rule: PauseRule) -> Self {
        Self { cache, concurrency, pause_rule, filter: None, work: Vec::new() }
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
            pause_rule: self.pause_rule,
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
