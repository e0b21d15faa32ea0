//! Leader election, so that one management API has one daemon.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{self as coordination, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout};

use super::Error;

const DURATION_SECONDS: u16 = 30;
const RENEW_EVERY: Duration = Duration::from_secs(10);
const RETRY_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Lease {
    api: Api<coordination::Lease>,
    name: String,
    identity: String,
    /// The version of another's lease, and when we first saw it. Our clock, not theirs, says when it has lapsed.
    unchanged_since: Option<(Option<String>, Instant)>,
}

enum Holder {
    Us,
    Other(String),
}

impl Lease {
    /// A lease that `identity` holds already is taken over at once, so only one process at a time may use it.
    pub(crate) fn new(client: Client, namespace: &str, name: &str, identity: &str) -> Self {
        let api = Api::namespaced(client, namespace);
        Self { api, name: name.to_owned(), identity: identity.to_owned(), unchanged_since: None }
    }

    /// Waits until the lease is ours.
    pub(crate) async fn acquire(&mut self) {
        let mut announced = None;
        loop {
            match self.claim().await {
                Some(Holder::Us) => return,
                Some(Holder::Other(holder)) if announced.as_ref() != Some(&holder) => {
                    tracing::info!("waiting for {holder} to give up the lease {}", self.name);
                    announced = Some(holder);
                }
                Some(Holder::Other(_)) | None => {}
            }
            sleep(RETRY_EVERY).await;
        }
    }

    /// Renews the lease until another daemon has it. An API that is down, or a laptop that sleeps, is no reason
    /// to exit: nothing can be written meanwhile.
    pub(crate) async fn keep(&mut self) -> Error {
        let mut pause = RENEW_EVERY;
        loop {
            sleep(pause).await;
            pause = match self.claim().await {
                Some(Holder::Us) => RENEW_EVERY,
                Some(Holder::Other(holder)) => {
                    return Error::other(format!("{holder} took over the lease {}", self.name));
                }
                None => RETRY_EVERY,
            };
        }
    }

    /// Spares the next daemon the wait. If this fails, the lease lapses.
    pub(crate) async fn release(self) {
        let release = async {
            let mut lease = self.api.get(&self.name).await.ok()?;
            lease.spec.take_if(|spec| spec.holder_identity.as_ref() == Some(&self.identity))?;
            self.api.replace(&self.name, &PostParams::default(), &lease).await.ok()
        };
        let _ = timeout(RETRY_EVERY, release).await;
    }

    /// `None` if the API did not say.
    async fn claim(&mut self) -> Option<Holder> {
        let outcome = timeout(RENEW_EVERY, self.try_claim()).await.ok()?;
        outcome.inspect_err(|error| tracing::debug!(%error, "cannot claim the lease")).ok()
    }

    async fn try_claim(&mut self) -> kube::Result<Holder> {
        let ours = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION_SECONDS.into()),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..Default::default()
        });
        let Some(mut lease) = self.api.get_opt(&self.name).await? else {
            let metadata = ObjectMeta { name: Some(self.name.clone()), ..Default::default() };
            self.api.create(&PostParams::default(), &coordination::Lease { metadata, spec: ours }).await?;
            return Ok(Holder::Us);
        };
        let holder = std::mem::replace(&mut lease.spec, ours).and_then(|spec| spec.holder_identity);
        if let Some(holder) = holder.filter(|holder| !holder.is_empty() && *holder != self.identity)
            && !self.has_lapsed(&lease.metadata.resource_version)
        {
            return Ok(Holder::Other(holder));
        }
        // The resource version that we read makes this fail if another daemon was quicker.
        self.api.replace(&self.name, &PostParams::default(), &lease).await?;
        Ok(Holder::Us)
    }

    fn has_lapsed(&mut self, version: &Option<String>) -> bool {
        self.unchanged_since.take_if(|(seen, _)| seen != version);
        let (_, since) = self.unchanged_since.get_or_insert_with(|| (version.clone(), Instant::now()));
        since.elapsed() > Duration::from_secs(DURATION_SECONDS.into())
    }
}
