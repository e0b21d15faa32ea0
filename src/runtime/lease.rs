//! Leader election, so that no controller acts in two processes at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{self as coordination, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::object::explain;

/// For so long, others must see a lease unchanged before they take it.
const DURATION_SECONDS: u16 = 30;
/// For so long after a renewal was sent, its holder acts. The rest is for requests that are under way.
const ACT_FOR: Duration = Duration::from_secs(25);
const RENEW_EVERY: Duration = Duration::from_secs(10);
const RETRY_EVERY: Duration = Duration::from_secs(1);
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const RELEASE_WITHIN: Duration = Duration::from_secs(3);

pub(crate) struct Lease {
    api: Api<coordination::Lease>,
    name: String,
    identity: String,
    annotations: BTreeMap<String, String>,
    tenure: Tenure,
    /// The version of another's lease, and when we first saw it. Our clock, not theirs, says when it has lapsed.
    unchanged_since: Option<(Option<String>, Instant)>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    TakenBy(String),
    /// Nobody else has it yet, but somebody soon could.
    NotRenewed,
}

enum Holder {
    Us,
    Other(String),
}

/// Whether a [`Lease`] is certain to be ours.
#[derive(Clone, Default)]
pub(crate) struct Tenure(Arc<Mutex<Option<Moment>>>);

/// By both clocks: one stands still while the machine sleeps, and the other can be set back.
#[derive(Clone, Copy)]
struct Moment(Instant, SystemTime);

impl Moment {
    fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

impl Tenure {
    pub(crate) fn holds(&self) -> bool {
        self.0.lock().is_some_and(|renewed| renewed.elapsed() < ACT_FOR)
    }

    fn set(&self, renewed: Option<Moment>) {
        *self.0.lock() = renewed;
    }

    async fn ended(&self) {
        while self.holds() {
            sleep(RETRY_EVERY).await;
        }
    }
}

impl Lease {
    /// A lease that `identity` holds already is taken over at once, so only one process at a time may use it.
    pub(crate) fn new(api: Api<coordination::Lease>, name: &str, identity: &str) -> Self {
        let (name, identity) = (name.to_owned(), identity.to_owned());
        Self { api, name, identity, annotations: BTreeMap::new(), tenure: Tenure::default(), unchanged_since: None }
    }

    /// Adds an annotation that is written whenever the lease is ours, and stays afterwards.
    pub(crate) fn annotate(&mut self, key: &str, value: String) {
        self.annotations.insert(key.to_owned(), value);
    }

    /// Waits until the lease is ours.
    pub(crate) async fn acquire(&mut self) -> Tenure {
        let mut announced = String::new();
        loop {
            let obstacle = match self.claim().await {
                Ok(Holder::Us) => return self.tenure.clone(),
                Ok(Holder::Other(holder)) => format!("waiting for {holder} to give up the lease {}", self.name),
                Err(cause) => format!("cannot claim the lease {}: {cause}", self.name),
            };
            if obstacle != announced {
                tracing::info!("{obstacle}");
                announced = obstacle;
            }
            sleep(RETRY_EVERY).await;
        }
    }

    /// Renews the lease for as long as it can. It returns before anybody else may take it for lapsed.
    pub(crate) async fn keep(&mut self) -> Loss {
        let tenure = self.tenure.clone();
        let loss = tokio::select! {
            () = tenure.ended() => Loss::NotRenewed,
            holder = self.renew_until_taken() => Loss::TakenBy(holder),
        };
        tenure.set(None);
        loss
    }

    async fn renew_until_taken(&mut self) -> String {
        let mut pause = RENEW_EVERY;
        loop {
            sleep(pause).await;
            pause = match self.claim().await {
                Ok(Holder::Us) => RENEW_EVERY,
                Ok(Holder::Other(holder)) => return holder,
                Err(cause) => {
                    tracing::debug!("cannot renew the lease {}: {cause}", self.name);
                    RETRY_EVERY
                }
            };
        }
    }

    /// Spares the next daemon the wait. If this fails, the lease lapses.
    pub(crate) async fn release(&self) {
        self.tenure.set(None);
        let release = async {
            let mut lease = self.api.get(&self.name).await.ok()?;
            lease.spec.take_if(|spec| spec.holder_identity.as_ref() == Some(&self.identity))?;
            self.api.replace(&self.name, &PostParams::default(), &lease).await.ok()
        };
        let _ = timeout(RELEASE_WITHIN, release).await;
    }

    async fn claim(&mut self) -> Result<Holder, String> {
        let sent = Moment::now();
        let answer = timeout(ANSWER_WITHIN, self.try_claim()).await.map_err(|_| "the API does not answer")?;
        let holder = answer.map_err(|error| explain(&error))?;
        self.tenure.set(matches!(holder, Holder::Us).then_some(sent));
        Ok(holder)
    }

    async fn try_claim(&mut self) -> kube::Result<Holder> {
        let mut lease = self.api.get_opt(&self.name).await?.unwrap_or_default();
        let LeaseSpec { holder_identity, acquire_time, .. } = lease.spec.take().unwrap_or_default();
        let now = MicroTime(Timestamp::now());
        let acquired = match holder_identity.filter(|holder| !holder.is_empty()) {
            Some(holder) if holder == self.identity => acquire_time,
            Some(holder) if !self.has_lapsed(&lease.metadata.resource_version) => return Ok(Holder::Other(holder)),
            _ => None,
        };
        lease.metadata.name = Some(self.name.clone());
        lease.annotations_mut().extend(self.annotations.clone());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION_SECONDS.into()),
            acquire_time: Some(acquired.unwrap_or_else(|| now.clone())),
            renew_time: Some(now),
            ..Default::default()
        });
        // This fails if another daemon was quicker, also where it creates the lease: RBAC can limit that by name.
        self.api.replace(&self.name, &PostParams::default(), &lease).await?;
        Ok(Holder::Us)
    }

    fn has_lapsed(&mut self, version: &Option<String>) -> bool {
        self.unchanged_since.take_if(|(seen, _)| seen != version);
        let (_, since) = self.unchanged_since.get_or_insert_with(|| (version.clone(), Instant::now()));
        since.elapsed() > Duration::from_secs(DURATION_SECONDS.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_holder_that_cannot_renew_stops_before_another_may_take_over() {
        let silence = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let config = kube::Config::new(format!("http://{}", silence.local_addr().unwrap()).parse().unwrap());
        let api = Api::namespaced(config.try_into().unwrap(), "default");
        let (mut holder, mut rival) = (Lease::new(api.clone(), "lease", "a"), Lease::new(api, "lease", "b"));
        let version = Some("1".to_owned());
        holder.tenure.set(Some(Moment::now()));
        assert!(!rival.has_lapsed(&version));

        assert_eq!(holder.keep().await, Loss::NotRenewed);

        assert!(!holder.tenure.holds() && !rival.has_lapsed(&version));
        sleep(RENEW_EVERY).await;
        assert!(rival.has_lapsed(&version));
    }

    #[test]
    fn a_tenure_ends_while_the_machine_sleeps() {
        let tenure = Tenure::default();
        tenure.set(Some(Moment::now()));
        assert!(tenure.holds());

        tenure.set(Some(Moment(Instant::now(), SystemTime::now() - ACT_FOR)));
        assert!(!tenure.holds());
    }
}
