//! Stopping a cluster, and starting it again.
//!
//! The Cluster's marker changes before any container does, so that a command that is cut short leaves a cluster that
//! no controller tries to repair.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::ListParams;
use kube::config::Kubeconfig;
use serde_json::json;

use super::view::{Backend, Member, Object, View};
use super::wait::Turn;
use super::{ClusterName, Error, Result, Session, kubeconfig, status};
use crate::api::condition::{name_some, reason, types};
use crate::api::keys::annotation;
use crate::api::power::{self, Power, STARTING, STOPPED};
use crate::backend::docker::engine::Engine;
use crate::backend::docker::power::{self as containers, Addresses};
use crate::backend::{ClusterId, ClusterRef, docker};
use crate::management::client;

const PROBE_DEADLINE: Duration = Duration::from_secs(3);
const PROBE_EVERY: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub(crate) enum PowerError {
    #[error(transparent)]
    Unknown(#[from] power::UnknownPower),
    #[error(transparent)]
    Docker(#[from] docker::Error),
    #[error("cluster {0} runs on another provider's infrastructure, which capdock cannot stop or start")]
    Foreign(ClusterName),
    #[error("cluster {0} has not come up, so there is nothing to keep\n`capdock up {args}` waits for it, and `capdock down {args}` removes it.", args = .0.arguments())]
    NotUp(ClusterName),
    #[error("cannot stop cluster {0}: {1}")]
    Refused(ClusterName, String),
    #[error("cluster {0} was started meanwhile")]
    Overtaken(ClusterName),
    #[error("cluster {0} cannot start: etcd has no quorum without the removed containers of {1}\n`capdock down {args}` removes the rest.", args = .0.arguments())]
    Lost(ClusterName, String),
}

/// Returns when no container of the cluster runs, and its objects say so.
pub(crate) async fn stop(session: &Session<'_>, cluster: &ClusterName) -> Result<()> {
    let view = View::load(session.client, cluster).await?;
    if let Some(paused) = status::paused(&view) {
        return Err(paused.into());
    }
    let (before, hosts) = Hosts::of(&view).await?;
    session.observer.step(&format!("Stopping cluster {cluster}"));
    mark(session, &view, Power::Stopped).await?;

    let stopped = session.follow(cluster, async |view| {
        let view = view.ok_or_else(|| Error::Vanished(cluster.clone()))?;
        let awaited = match progress(&view) {
            Stop::Overtaken => return Err(PowerError::Overtaken(cluster.clone()).into()),
            Stop::Refused(why) => {
                mark(session, &view, before).await?;
                return Err(PowerError::Refused(cluster.clone(), why).into());
            }
            Stop::Held(awaited) => Some(awaited),
            Stop::Due { is_reported } => {
                hosts.stop().await?;
                (!is_reported).then(|| "the daemon to report the cluster as stopped".to_owned())
            }
        };
        session.observer.cluster(cluster, awaited.as_deref(), &[]);
        Ok(awaited.map_or(Turn::Done(()), Turn::Awaiting))
    });
    stopped.await?;
    if !hosts.are_pinned().await? {
        session.observer.note(
            "Its network cannot reserve addresses. If a new container takes one, the cluster cannot start until that stops",
        );
    }
    Ok(())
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

/// Starts the cluster if `stop` has stopped it, or a `start` may not have finished.
pub(super) async fn wake(session: &Session<'_>, cluster: &ClusterName) -> Result<()> {
    let view = View::find(session.client, cluster).await?;
    match view.filter(|view| !view.cluster.is_deleting()).map(|view| Power::of(&view.cluster.metadata)) {
        None | Some(Power::On) => Ok(()),
        Some(Power::Stopped | Power::Starting) => start(session, cluster).await,
    }
}

async fn mark(session: &Session<'_>, view: &View, power: Power) -> Result<()> {
    let metadata = json!({"uid": view.cluster.metadata.uid, "annotations": {power::ANNOTATION: power.annotation()}});
    view.cluster.merge(session.client, &json!({"metadata": metadata})).await
}

/// A list proves more than a health endpoint does: the credentials, and etcd's quorum.
async fn probe(session: &Session<'_>, cluster: &ClusterName) -> Result<()> {
    let text = kubeconfig::standalone(session.client, cluster).await?;
    // The parser's own error would quote a key.
    let parsed = Kubeconfig::from_yaml(&text).map_err(|_| kubeconfig::Error::Secret(cluster.clone()))?;
    let (nodes, first) = (Api::<Node>::all(client::from_kubeconfig(parsed).await?), ListParams::default().limit(1));
    while !matches!(tokio::time::timeout(PROBE_DEADLINE, nodes.list(&first)).await, Ok(Ok(_))) {
        tokio::time::sleep(PROBE_EVERY).await;
    }
    Ok(())
}

/// A cluster's containers. One in memory has none, and the daemon does all.
struct Hosts(Option<(Engine, ClusterRef)>);

impl Hosts {
    /// Refuses a cluster that can be neither stopped nor started.
    async fn of(view: &View) -> Result<(Power, Self)> {
        if let Some(deleting) = status::deleting(view) {
            return Err(deleting.into());
        }
        let (name, power) = (view.name(), Power::read(&view.cluster.metadata).map_err(PowerError::from)?);
        let infrastructure = view.infrastructure.as_ref();
        let id = infrastructure.and_then(|it| ClusterId::parse(it.annotation(annotation::CLUSTER_ID)?));
        let hosts = match (infrastructure.map(Object::backend), id.filter(|_| view.came_up())) {
            (Some(Backend::Foreign), _) => return Err(PowerError::Foreign(name).into()),
            (None, _) | (_, None) => return Err(PowerError::NotUp(name).into()),
            (Some(Backend::InMemory), Some(_)) => None,
            (Some(Backend::Docker(_)), Some(id)) => {
                Some((Engine::connect().await?, ClusterRef { namespace: name.namespace, name: name.name, id }))
            }
        };
        Ok((power, Self(hosts)))
    }

    async fn stop(&self) -> Result<(), PowerError> {
        let Some((engine, cluster)) = &self.0 else { return Ok(()) };
        Ok(containers::stop(engine, cluster).await?)
    }

    async fn start(&self, view: &View) -> Result<(), PowerError> {
        let Some((engine, cluster)) = &self.0 else { return Ok(()) };
        Ok(containers::start(engine, cluster, &former_addresses(view)).await?)
    }

    async fn are_pinned(&self) -> Result<bool, PowerError> {
        let Some((engine, cluster)) = &self.0 else { return Ok(true) };
        Ok(containers::is_pinned(engine, cluster).await?)
    }
}

/// How far a stop has come.
#[derive(Debug, PartialEq)]
enum Stop {
    Overtaken,
    Refused(String),
    /// No container may stop yet. The text completes "waiting for ...".
    Held(String),
    Due {
        is_reported: bool,
    },
}

fn progress(view: &View) -> Stop {
    if Power::of(&view.cluster.metadata) != Power::Stopped {
        return Stop::Overtaken;
    }
    let report = view.infrastructure.as_ref().and_then(|infrastructure| infrastructure.conditions.get(STOPPED));
    let report = match report.filter(|report| report.reason != STARTING) {
        None => return Stop::Held("the daemon to take up the stop".to_owned()),
        Some(report) if report.reason == reason::FAILED => return Stop::Refused(report.message.clone()),
        Some(report) => report,
    };
    let machines = || view.machines.iter().filter(|member| !member.machine.is_paused());
    let joining: Vec<_> = machines().filter(|member| is_bootstrapping(member)).map(|it| it.machine.name()).collect();
    if !joining.is_empty() {
        return Stop::Held(format!("kubeadm to finish in {}", name_some("Machine", joining)));
    }
    let looks_up = view.cluster.conditions.is_true(types::AVAILABLE)
        || view.cluster.conditions.reason(types::INFRASTRUCTURE_READY) == Some(power::STOPPING)
        || machines().any(|member| member.machine.conditions.is_true(types::INFRASTRUCTURE_READY));
    Stop::Due { is_reported: report.reason == STOPPED && !looks_up }
}

/// A bootstrap runs once, so one that is cut short has failed.
fn is_bootstrapping(member: &Member) -> bool {
    member.infrastructure.as_ref().is_some_and(|host| {
        let is_due = host.text("/spec/providerID").is_some() && !member.machine.is_deleting();
        let bootstrap = host.conditions.reason(types::BOOTSTRAP_COMPLETED);
        is_due
            && host.conditions.is_true(types::CONTAINER_PROVISIONED)
            && matches!(bootstrap, Some("NotReady" | "NotCompleted"))
    })
}

fn check_quorum(view: &View) -> Result<(), PowerError> {
    let voters = || view.machines.iter().filter(|it| it.is_control_plane() && it.machine.node_name().is_some());
    let is_gone =
        |member: &&Member| member.infrastructure.as_ref().is_some_and(|it| it.conditions.is_true(types::GONE));
    let gone: Vec<_> = voters().filter(is_gone).map(|member| member.machine.name()).collect();
    if !gone.is_empty() && 2 * gone.len() >= voters().count() {
        return Err(PowerError::Lost(view.name(), name_some("Machine", gone)));
    }
    Ok(())
}

fn former_addresses(view: &View) -> Addresses {
    let of_node = |member: &Member| {
        let listed = member.infrastructure.as_ref()?.items("/status/addresses");
        let first = |type_: &str| listed.iter().find(|it| it["type"] == type_)?["address"].as_str();
        Some((first("Hostname")?.to_owned(), first("InternalIP")?.parse().ok()?))
    };
    let endpoint = view.cluster.text("/spec/controlPlaneEndpoint/host").and_then(|host| host.parse().ok());
    let balancer = endpoint.map(|address| (format!("{}-lb", view.cluster.name()), address));
    view.machines.iter().filter_map(of_node).chain(balancer).collect()
}
