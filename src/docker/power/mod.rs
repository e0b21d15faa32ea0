//! Stopping and starting a cluster's containers, and having the engine start them after a reboot.

mod placeholders;
pub(crate) mod policy;

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use self::policy::Policy;
pub(crate) use self::policy::while_booting;
use super::containers::{Container, Containers, Life};
use super::engine::Engine;
use super::error::Result;
use super::ownership::{self};
use super::snapshot;
use crate::api::identity::ClusterRef;
use crate::docker::label;
use crate::host::bounded::try_join_all;

/// How long a node's processes get between SIGTERM and SIGKILL.
///
/// Left alone, systemd would wait a minute for the API server to drain its connections. etcd needs no time at all: it
/// syncs each write before it acknowledges it.
const GRACE: Duration = Duration::from_secs(3);

/// The address that each container had when it last ran, by its name.
pub(crate) type Addresses = HashMap<String, IpAddr>;

/// Returns when no container of the cluster runs. They then stay stopped, also over a reboot.
pub(crate) async fn stop(engine: &Engine, cluster: &ClusterRef) -> Result<()> {
    let containers = &Containers::new(engine);
    let stops = originals(containers, cluster).await?.into_iter().map(async |member| {
        if member.is_balancer() && containers.policy(&member).await? == Policy::Always {
            containers.set_policy(&member, Policy::UnlessStopped).await?;
        }
        // HAProxy would wait for every watch to end.
        containers.stop(&member, if member.is_balancer() { Duration::ZERO } else { GRACE }).await
    });
    try_join_all(stops).await.map(drop)
}

/// Starts each container of the cluster that does not run, at the address that certificates and etcd know it by.
pub(crate) async fn start(engine: &Engine, cluster: &ClusterRef, former: &Addresses) -> Result<()> {
    let containers = &Containers::new(engine);
    let mut stopped = originals(containers, cluster).await?;
    try_join_all(stopped.iter().filter(|member| member.is_paused).map(|member| containers.unpause(member))).await?;
    stopped.retain(|member| member.life != Life::Running);
    let (mut adrift, mut anchored) = (Vec::new(), Vec::new());
    for member in &stopped {
        match former.get(&member.name).filter(|_| !member.is_pinned) {
            Some(&address) => adrift.push((address, member)),
            None => anchored.push(member),
        }
    }
    // First, since one with no former address would take any that is free.
    placeholders::start_at(containers, cluster, adrift).await?;
    try_join_all(anchored.into_iter().map(|member| containers.start(member))).await.map(drop)
}

/// Whether the cluster's addresses stay its own while it is stopped.
pub(crate) async fn is_pinned(engine: &Engine, cluster: &ClusterRef) -> Result<bool> {
    Ok(originals(&Containers::new(engine), cluster).await?.iter().all(|member| member.is_pinned))
}

/// A node on the engine, of any home or of kind.
pub(crate) struct Node {
    pub(crate) cluster: String,
    pub(crate) runs: bool,
}

pub(crate) async fn nodes(engine: &Engine) -> Result<Vec<Node>> {
    let all = Containers::new(engine).labelled(vec![label::KIND_CLUSTER.to_owned()]).await?;
    let node = |it: &Container| Node {
        cluster: it.label(label::KIND_CLUSTER).unwrap_or_default().to_owned(),
        runs: it.life == Life::Running,
    };
    Ok(all.iter().filter(|it| !it.is_balancer() && it.label(label::SERVICE).is_none()).map(node).collect())
}

/// The cluster's containers without the copies that an interrupted restore leaves, which have the same addresses.
pub(crate) async fn originals(containers: &Containers, cluster: &ClusterRef) -> Result<Vec<Container>> {
    let mut members = ownership::members(containers, cluster).await?;
    members.retain(|member| !member.name.ends_with(snapshot::STAGED));
    Ok(members)
}
