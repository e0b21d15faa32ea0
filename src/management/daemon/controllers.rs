//! Which controllers and backends a daemon runs.

use std::num::NonZeroUsize;

use axum::Router;
use kube::Client;

use crate::backend::docker::engine::Engine;
use crate::management::pending::controllers;
use crate::management::{Error, Home, Result, Settings};
use crate::runtime::Manager;

const DEFAULT_CONCURRENCY: NonZeroUsize = NonZeroUsize::new(10).unwrap();

pub(super) struct Controllers {
    manager: Manager,
}

impl Controllers {
    pub(super) fn new(home: &Home, settings: &Settings, engine: &Engine, client: &Client) -> Result<Self> {
        let manager = controllers::manager(client.clone(), settings.concurrency.unwrap_or(DEFAULT_CONCURRENCY));
        Ok(Self { manager })
    }

    pub(super) fn metrics(&self) -> Router {
        self.manager.metrics()
    }

    /// Runs until dropped, or until something vital dies. Only the leader may call it.
    pub(super) async fn run(self) -> Error {
        // Until a controller is registered.
        std::future::pending::<()>().await;
        self.manager.run().await.into()
    }
}
