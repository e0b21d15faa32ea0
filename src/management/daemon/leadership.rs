//! One Lease for each share, in the same place wherever the daemon runs.

use std::time::Duration;

use futures::future::{join_all, select_all};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::{self as coordination, LeaseSpec};
use kube::{Api, Client};

use super::Fault;
use super::controllers::Controllers;
use super::owner::{self, Owner};
use crate::api::share::{Share, Shares};
use crate::management::error::Doing;
use crate::management::{Error, Result, install};
use crate::runtime::{Lease, Loss, METRICS};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// A daemon's bid for its shares.
pub(super) struct Leadership {
    client: Client,
    identity: String,
    leases: Vec<(Share, Lease)>,
}

impl Leadership {
    /// A lease that `identity` holds is taken at once: the caller knows that whoever last used it is dead.
    pub(super) fn new(client: &Client, identity: &str, shares: Shares, owner: Option<Owner>) -> Self {
        let lease = |share: Share| {
            let mut lease = Lease::new(leases(client), share.object_name(), identity);
            if let Some(owner) = owner.as_ref().filter(|_| share == Share::Docker) {
                lease.annotate(owner::ANNOTATION, owner.encode());
            }
            (share, lease)
        };
        Self { client: client.clone(), identity: identity.to_owned(), leases: shares.iter().map(lease).collect() }
    }

    /// Runs each share while its lease is ours. Returns if a controller dies or another daemon takes over.
    pub(super) async fn lead(&mut self, controllers: &Controllers) -> Error {
        let Self { client, identity, leases } = self;
        let terms =
            leases.iter_mut().map(|(share, lease)| Box::pin(lead(client, identity, *share, lease, controllers)));
        select_all(terms).await.0
    }

    /// Only once [`Self::lead`] has been dropped.
    pub(super) async fn resign(&self) {
        self.leases.iter().for_each(|(share, _)| METRICS.set_leader(share.name(), false));
        join_all(self.leases.iter().map(|(_, lease)| lease.release())).await;
    }
}

async fn lead(client: &Client, identity: &str, share: Share, lease: &mut Lease, controllers: &Controllers) -> Error {
    loop {
        METRICS.set_leader(share.name(), false);
        if share != Share::Core {
            outwait_undivided_daemon(client, identity).await;
        }
        let tenure = lease.acquire().await;
        METRICS.set_leader(share.name(), true);
        tracing::info!("leading {share}");
        let loss = tokio::select! {
            loss = lease.keep() => loss,
            died = controllers.run(share, tenure) => return died,
        };
        match loss {
            Loss::TakenBy(holder) => return Fault::Deposed { share, holder }.into(),
            // An API that is down, or a laptop that sleeps, is no reason to exit.
            Loss::NotRenewed => tracing::warn!("the {share} controllers stand still until their lease is renewed"),
        }
    }
}

async fn outwait_undivided_daemon(client: &Client, identity: &str) {
    let mut announced = String::new();
    loop {
        let obstacle = match undivided_leader(client).await {
            Ok(Some(holder)) if holder != identity => format!("waiting for {holder}, an older daemon, to stop"),
            Ok(_) => return,
            Err(error) => super::log::describe(&error),
        };
        if obstacle != announced {
            tracing::info!("{obstacle}");
            announced = obstacle;
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

/// Who runs the share's controllers now: a home's ID, or a pod's name after any ID that it was given.
pub(in crate::management) async fn leader(client: &Client, share: Share) -> Result<Option<String>> {
    match read(client, share).await?.and_then(|lease| live_holder(lease.spec?, Timestamp::now())) {
        None if share != Share::Core => undivided_leader(client).await,
        holder => Ok(holder),
    }
}

/// A daemon from before there were shares runs them all under core's lease. It leaves out `acquireTime`.
pub(super) async fn undivided_leader(client: &Client) -> Result<Option<String>> {
    let spec = read(client, Share::Core).await?.and_then(|lease| lease.spec);
    Ok(spec.filter(|spec| spec.acquire_time.is_none()).and_then(|spec| live_holder(spec, Timestamp::now())))
}

pub(super) async fn read(client: &Client, share: Share) -> Result<Option<coordination::Lease>> {
    let name = share.object_name();
    leases(client).get_opt(name).await.doing(format!("read the lease {name}"))
}

fn live_holder(spec: LeaseSpec, now: Timestamp) -> Option<String> {
    let lasts = SignedDuration::from_secs(spec.lease_duration_seconds?.into());
    let is_live = now.duration_since(spec.renew_time?.0) < lasts;
    spec.holder_identity.filter(|holder| is_live && !holder.is_empty())
}

fn leases(client: &Client) -> Api<coordination::Lease> {
    Api::namespaced(client.clone(), install::NAMESPACE)
}
