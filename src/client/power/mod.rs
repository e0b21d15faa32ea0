//! Stopping a cluster, and starting it again.
//!
//! The Cluster's marker changes before any container does, so that a command that is cut short leaves a cluster that
//! no controller tries to repair.

pub(crate) mod plan;

use serde_json::json;

use self::plan::{Stop, check_quorum, former_addresses, progress};
use super::view::{Backend, View};
use super::{ClusterName, Result, Session, status, usable};
use crate::api::identity::ClusterRef;
use crate::api::power::{self, Power};
use crate::client::request::Requests;
use crate::docker;
use crate::docker::engine::Engine;
use crate::object::{Dynamic, Object};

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

/// Returns when the cluster is usable. It also starts containers that were stopped by hand.
pub(crate) async fn start(session: &Session<'_>, cluster: &ClusterName) -> Result<()> {
    match switch_on(session, cluster).await? {
        (view, Hosts(Some((engine, _)))) => usable::until_usable(session, &engine, &view).await,
        (_, Hosts(None)) => Ok(()),
    }
}

/// Returns when the cluster's API answers.
async fn switch_on(session: &Session<'_>, cluster: &ClusterName) -> Result<(View, Hosts)> {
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
    usable::until_it_answers(session, cluster).await?;
    Ok((view, hosts))
}

/// Reads the cluster, and first starts it if it is stopped or a `start` may not have finished.
pub(crate) async fn awake(session: &Session<'_>, cluster: &ClusterName) -> Result<Option<View>> {
    let view = View::find(session.client, cluster).await?;
    if view.as_ref().is_none_or(|view| view.cluster.is_deleting() || Power::of(&view.cluster.metadata) == Power::On) {
        return Ok(view);
    }
    switch_on(session, cluster).await?;
    View::find(session.client, cluster).await
}

pub(crate) async fn mark(session: &Session<'_>, view: &View, power: Power) -> Result<()> {
    let metadata = json!({"uid": view.cluster.metadata.uid, "annotations": {power::ANNOTATION: power.annotation()}});
    view.cluster.merge(session.client, &json!({"metadata": metadata})).await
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
