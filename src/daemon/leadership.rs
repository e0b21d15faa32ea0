//! One Lease for each provider, in the same place wherever the daemon runs.

use futures::future::{join_all, select_all};
use kube::Client;

use super::Fault;
use super::controllers::Controllers;
use crate::api::provider::{Provider, Providers};
use crate::home::Error;
use crate::host::METRICS;
use crate::install::leases::leases;
use crate::install::{Owner, owner};
use crate::runtime::{Lease, Loss};

/// A daemon's bid for its providers.
pub(crate) struct Leadership {
    leases: Vec<(Provider, Lease)>,
}

impl Leadership {
    /// A lease that `identity` holds is taken at once: the caller knows that whoever last used it is dead.
    pub(super) fn new(client: &Client, identity: &str, providers: Providers, owner: Option<Owner>) -> Self {
        let lease = |provider: Provider| {
            let mut lease = Lease::new(leases(client), provider.object_name(), identity);
            if let Some(owner) = owner.as_ref().filter(|_| provider == Provider::Docker) {
                lease.annotate(owner::ANNOTATION, owner.encode());
            }
            (provider, lease)
        };
        Self { leases: providers.iter().map(lease).collect() }
    }

    /// Runs each provider while its lease is ours. Returns if a controller dies or another daemon takes over.
    pub(super) async fn lead(&mut self, controllers: &Controllers) -> Error {
        let terms = self.leases.iter_mut().map(|(provider, lease)| Box::pin(lead(*provider, lease, controllers)));
        select_all(terms).await.0
    }

    /// Only once [`Self::lead`] has been dropped.
    pub(super) async fn resign(&self) {
        self.leases.iter().for_each(|(provider, _)| METRICS.set_leader(provider.name(), false));
        join_all(self.leases.iter().map(|(_, lease)| lease.release())).await;
    }
}

async fn lead(provider: Provider, lease: &mut Lease, controllers: &Controllers) -> Error {
    loop {
        METRICS.set_leader(provider.name(), false);
        let tenure = lease.acquire().await;
        METRICS.set_leader(provider.name(), true);
        tracing::info!("leading {provider}");
        let loss = tokio::select! {
            loss = lease.keep() => loss,
            died = controllers.run(provider, tenure) => return died,
        };
        match loss {
            Loss::TakenBy(holder) => return Fault::Deposed { provider, holder }.into(),
            // An API that is down, or a laptop that sleeps, is no reason to exit.
            Loss::NotRenewed => tracing::warn!("the {provider} controllers stand still until their lease is renewed"),
        }
    }
}
