//! Which controllers and backends a daemon runs.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use kube::Client;

use crate::backend::docker::engine::Engine;
use crate::backend::docker::{Docker, DockerOptions};
use crate::backend::memory::Memory;
use crate::controllers;
use crate::management::home::Entry;
use crate::management::{Error, Home, Result, Settings};
use crate::runtime::Manager;
use crate::webhooks;
use crate::workload::Workloads;

const DEFAULT_CONCURRENCY: NonZeroUsize = NonZeroUsize::new(10).unwrap();

pub(super) struct Controllers {
    manager: Manager,
    workloads: Workloads,
    docker: Arc<Docker>,
    memory_dir: PathBuf,
}

impl Controllers {
    pub(super) fn new(
        home: &Home,
        settings: &Settings,
        options: &super::Options,
        engine: &Engine,
        client: &Client,
    ) -> Result<Self> {
        let mut manager = controllers::manager(client.clone(), options.concurrency.unwrap_or(DEFAULT_CONCURRENCY));
        let workloads = Workloads::default();
        controllers::addons::register(&mut manager, &workloads);
        controllers::core::register(&mut manager, &workloads);
        controllers::kubeadm::register(&mut manager, &workloads);
        controllers::extension::register(&mut manager);
        controllers::topology::register(&mut manager);
        let options = DockerOptions {
            home_id: settings.id.clone(),
            network: settings.network.clone(),
            failures_dir: home.directory(Entry::Failures)?,
        };
        let docker = Docker::new(engine.clone(), options);
        Ok(Self { manager, workloads, docker, memory_dir: home.directory(Entry::Memory)? })
    }

    /// The webhooks and the metrics.
    pub(super) fn router(&self) -> Router {
        webhooks::router(self.manager.reader()).merge(self.manager.metrics())
    }

    /// Runs until dropped, or until something vital dies. Only the leader may call it.
    pub(super) async fn run(mut self) -> Error {
        // Opening the in-memory clusters sets them going, so it waits until now.
        let memory = Memory::open(self.memory_dir);
        controllers::infrastructure::register(&mut self.manager, &self.workloads, self.docker.clone(), memory);
        tokio::select! {
            died = self.manager.run() => died.into(),
            never = self.docker.follow_events() => match never {},
        }
    }
}
