//! `capdock stop`. `start` is in `client::power`, since `up` and a restore start clusters too.

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::ListParams;

use crate::api::power::Power;
use crate::client::power::plan::{Stop, progress};
use crate::client::power::{Hosts, PowerError, mark};
use crate::client::session::WaitOutcome;
use crate::client::view::View;
use crate::client::{ClusterName, Error, Result, Session, status};

/// Returns when no container of the cluster runs, and its objects say so.
pub(crate) async fn stop(session: &Session<'_>, cluster: &ClusterName) -> Result<()> {
    let view = View::load(session.client, cluster).await?;
    if let Some(paused) = status::paused(&view) {
        return Err(paused.into());
    }
    let (before, hosts) = Hosts::of(&view).await?;
    if hosts_the_management_api(session, &view).await {
        return Err(PowerError::SelfHosted(cluster.clone()).into());
    }
    session.observer.step(&format!("Stopping cluster {cluster}"));
    mark(session, &view, Power::Stopped).await?;

    let stopped = session.follow(cluster, async |view| {
        let view = view.ok_or_else(|| Error::Vanished(cluster.clone()))?;
        let awaited = match progress(view) {
            Stop::Overtaken => return Err(PowerError::Overtaken(cluster.clone()).into()),
            Stop::Refused(why) => {
                mark(session, view, before).await?;
                return Err(PowerError::Refused(cluster.clone(), why).into());
            }
            Stop::Held(awaited) => Some(awaited),
            Stop::Due { is_reported } => {
                hosts.stop().await?;
                (!is_reported).then(|| "the daemon to report the cluster as stopped".to_owned())
            }
        };
        session.observer.cluster(cluster, awaited.as_deref(), &[]);
        Ok(awaited.map_or(WaitOutcome::Done(()), WaitOutcome::Awaiting))
    });
    stopped.await?;
    if !hosts.are_pinned().await? {
        session.observer.note(
            "Its network cannot reserve addresses. If a new container takes one, the cluster cannot start until that stops",
        );
    }
    Ok(())
}

/// Someone who may not list the management cluster's Nodes is not its administrator, and has not made it.
async fn hosts_the_management_api(session: &Session<'_>, view: &View) -> bool {
    let Ok(nodes) = Api::<Node>::all(session.client.clone()).list(&ListParams::default()).await else { return false };
    let is_a_machine = |id: String| view.machines.iter().any(|it| it.machine.spec.provider_id.as_ref() == Some(&id));
    nodes.into_iter().filter_map(|node| node.spec?.provider_id).any(is_a_machine)
}
