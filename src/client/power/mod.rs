//! Stopping a cluster, and starting it again.
//!
//! The Cluster's marker changes before any container does, so that a command that is cut short leaves a cluster that
//! no controller tries to repair.

pub(crate) mod plan;

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::ListParams;
use serde_json::json;

use self::plan::{Stop, check_quorum, former_addresses, progress};
use super::view::{Backend, View};
use super::{ClusterName, Error, Result, Session, kubeconfig, status};
use crate::api::identity::ClusterRef;
use crate::api::power::{self, Power};
use crate::client::request::Requests;
use crate::docker;
use crate::docker::engine::Engine;
use crate::host::wait;
use crate::object::{Dynamic, Object};

const PROBE_DEADLINE: Duration = Duration::from_secs(5);
const PROBE_EVERY: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub(crate) enum PowerError {
    #[error(transparent)]
    Unknown(#[from] power::UnknownPower),

    #[error("cluster {0} runs on another provider's infrastructure, which capdock cannot stop or start")]
    Foreign(ClusterName),
    #[error("cluster {0} has not come up, so there is nothing to keep\n`capdock up {args}` waits for it, and `capdock down {args}` removes it.", args = .0.arguments())]
    NotUp(ClusterName),
    #[error("cannot stop cluster {0}: {1}")]
    Refused(ClusterName, String),
    #[error(
        "cluster {0} runs the management API, so nothing could start it again\n`capdock move` hands its management to another cluster."
    )]
    SelfHosted(ClusterName),
    #[error("cluster {0} was started meanwhile")]
    Overtaken(ClusterName),
    #[error("cluster {0} cannot start: etcd has no quorum without the removed containers of {1}\n`capdock down {args}` removes the rest.", args = .0.arguments())]
    Lost(ClusterName, String),
}

/// Returns when the cluster's API answers. It also starts containers that were stopped by hand.
pub(crate) async fn start(session: &Session<'_>, cluster: &ClusterName) -> Result<()> {
    let view = View::load(session.client, cluster).await?;
    let (before, hosts) = Hosts::of(&view).await?;
    check_quorum(&view)?;
    session.observer.step(&format!("Starting cluster {cluster}"));
    if before == Power::Stopped {
        // The engine carries on with a stop that was interrupted, and would undo the start.
        if matches!(progress(&view), Stop::Due { .. }) {
            hosts.stop().await?;
        }
        mark(session, &view, Power::Starting).await?;
    }
    hosts.start(&view).await?;
    until_it_answers(session, cluster).await
}

pub(crate) async fn until_it_answers(session: &Session<'_>, cluster: &ClusterName) -> Result<()> {
    let awaited = "the cluster's API to answer";
    session.observer.cluster(cluster, Some(awaited), &[]);
    let timed_out = || Error::TimedOut { cluster: cluster.clone(), after: session.timeout, awaited: awaited.into() };
    session.supervise(probe(session, cluster)).await.unwrap_or_else(|| Err(timed_out()))?;
    session.observer.cluster(cluster, None, &[]);
    Ok(())
}

/// Reads the cluster, and first starts it if it is stopped or a `start` may not have finished.
pub(crate) async fn awake(session: &Session<'_>, cluster: &ClusterName) -> Result<Option<View>> {
    let view = View::find(session.client, cluster).await?;
    if view.as_ref().is_none_or(|view| view.cluster.is_deleting() || Power::of(&view.cluster.metadata) == Power::On) {
        return Ok(view);
    }
    start(session, cluster).await?;
    View::find(session.client, cluster).await
}

pub(crate) async fn mark(session: &Session<'_>, view: &View, power: Power) -> Result<()> {
    let metadata = json!({"uid": view.cluster.metadata.uid, "annotations": {power::ANNOTATION: power.annotation()}});
    view.cluster.merge(session.client, &json!({"metadata": metadata})).await
}

/// A list proves more than a health endpoint does: the credentials, and etcd's quorum.
async fn probe(session: &Session<'_>, cluster: &ClusterName) -> Result<()> {
    wait::poll(PROBE_EVERY, async || {
        // Read each time, since the daemon may be about to renew a certificate that expired during the stop.
        let nodes = Api::<Node>::all(kubeconfig::connect(session.client, cluster).await?);
        let listed = tokio::time::timeout(PROBE_DEADLINE, nodes.list(&ListParams::default().limit(1))).await;
        Ok(matches!(listed, Ok(Ok(_))).then_some(()))
    })
    .await
}

/// A cluster's containers. One in memory has none, and the daemon does all.
pub(crate) struct Hosts(Option<(Engine, ClusterRef)>);

impl Hosts {
    /// Refuses a cluster that can be neither stopped nor started.
    pub(crate) async fn of(view: &View) -> Result<(Power, Self)> {
        if let Some(deleting) = status::deleting(view) {
            return Err(deleting.into());
        }
        let (name, power) = (view.name(), Power::read(&view.cluster.metadata).map_err(PowerError::from)?);
        let infrastructure = view.infrastructure.as_ref();
        let hosts = match (infrastructure.map(Dynamic::backend), view.cluster_id().filter(|_| view.came_up())) {
            (Some(Backend::Foreign), _) => return Err(PowerError::Foreign(name).into()),
            (None, _) | (_, None) => return Err(PowerError::NotUp(name).into()),
            (Some(Backend::InMemory), Some(_)) => None,
            (Some(Backend::Docker(_)), Some(id)) => {
                Some((Engine::connect().await?, ClusterRef { namespace: name.namespace, name: name.name, id }))
            }
        };
        Ok((power, Self(hosts)))
    }

    pub(crate) async fn stop(&self) -> Result<()> {
        let Some((engine, cluster)) = &self.0 else { return Ok(()) };
        Ok(docker::power::stop(engine, cluster).await?)
    }

    async fn start(&self, view: &View) -> Result<()> {
        let Some((engine, cluster)) = &self.0 else { return Ok(()) };
        Ok(docker::power::start(engine, cluster, &former_addresses(view)).await?)
    }

    pub(crate) async fn are_pinned(&self) -> Result<bool> {
        let Some((engine, cluster)) = &self.0 else { return Ok(true) };
        Ok(docker::power::is_pinned(engine, cluster).await?)
    }
}
