//! Which controllers and backends each provider runs.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::sync::Arc;

use kube::Client;

use crate::api::provider::Provider;
use crate::backend::Backends;
use crate::backend::docker::{Docker, DockerOptions};
use crate::backend::memory::Memory;
use crate::controllers::{self, Filter};
use crate::docker::engine::Engine;
use crate::home::{DaemonOptions, Error};
use crate::install::Owner;
use crate::runtime::{Cache, Reader, Tenure, Waker};
use crate::workload::Workloads;

const DEFAULT_CONCURRENCY: NonZeroUsize = NonZeroUsize::new(10).unwrap();

/// What the docker provider needs, and no other does.
pub(crate) struct BackendOptions {
    pub(super) engine: Engine,
    pub(super) docker: DockerOptions,
    /// On a host the in-memory machines run whoever leads, like real ones. Of several pods, only the leader runs them.
    pub(super) memory: Arc<Memory>,
}

impl BackendOptions {
    pub(super) fn owner(&self) -> Owner {
        Owner { id: self.docker.home_id.clone(), network: self.docker.network.clone() }
    }
}

/// Providers in one process have caches and connections in common. That saves work, and none depends on it.
pub(crate) struct Controllers {
    client: Client,
    cache: Arc<Cache>,
    workloads: Workloads,
    options: DaemonOptions,
    backends: Option<BackendOptions>,
}

impl Controllers {
    pub(super) fn new(
        client: Client,
        workloads: Workloads,
        options: DaemonOptions,
        backends: Option<BackendOptions>,
    ) -> Self {
        options.identify_to_extensions();
        Self { cache: controllers::cache(client.clone()), client, workloads, options, backends }
    }

    /// For reads outside any pass. They wake nothing.
    pub(super) fn reader(&self) -> Reader {
        self.cache.reader(&Waker::default())
    }

    pub(super) async fn tidy(&self) -> Infallible {
        self.workloads.disconnect_deleted(&self.reader()).await
    }

    /// Runs until something vital dies. Dropping it ends all of the provider's work.
    pub(super) async fn run(&self, provider: Provider, tenure: Tenure) -> Error {
        let DaemonOptions { namespace, watch_filter, concurrency, settings, .. } = self.options.clone();
        let filter = Filter { namespace, watch_filter, tenure };
        let mut manager = controllers::manager(self.cache.clone(), concurrency.unwrap_or(DEFAULT_CONCURRENCY), filter);
        let workloads = &self.workloads;
        match provider {
            Provider::Core => {
                controllers::core::register(&mut manager, workloads, &settings);
                controllers::addons::register(&mut manager, workloads);
                controllers::extension::register(&mut manager);
                controllers::topology::register(&mut manager);
            }
            Provider::KubeadmBootstrap => controllers::kubeadm::register_bootstrap(&mut manager, workloads, &settings),
            Provider::KubeadmControlPlane => controllers::kubeadm::register_control_plane(&mut manager, workloads),
            Provider::Docker => {
                let Some(backends) = &self.backends else { return Error::TaskDied("the connection to Docker") };
                backends.memory.resume();
                let docker = Docker::new(backends.engine.clone(), backends.docker.clone());
                let backends = Backends { docker: docker.clone(), memory: backends.memory.clone() };
                controllers::infrastructure::register(&mut manager, workloads, backends);
                return tokio::select! {
                    died = manager.run() => died.into(),
                    never = docker.follow_events() => match never {},
                    never = controllers::infrastructure::follow_departures(&self.client, &docker) => match never {},
                };
            }
        }
        manager.run().await.into()
    }
}
