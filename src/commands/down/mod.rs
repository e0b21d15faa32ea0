//! Deleting clusters, and all that was made for them.

mod ours;

use futures::StreamExt;

use crate::api::condition::name_some;
use crate::client::kubeconfig::Contexts;
use crate::client::only::{Candidates, Unnamed};
use crate::client::request::Requests;
use crate::client::sweep::sweep;
use crate::client::view::View;
use crate::client::{ClusterName, Error, Result, Session, list, snapshots, status};
use crate::home::DaemonOptions;
use crate::host::bounded;

/// Each holds about ten watches while it is waited for.
const CLUSTERS_AT_ONCE: usize = 6;

/// What has become of the clusters of `down --all`.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) deleted: Vec<ClusterName>,
    /// Each with the reason why it is not this home's.
    pub(crate) left: Vec<(ClusterName, String)>,
    pub(crate) failures: Vec<Error>,
}

/// The cluster that `down` without a name deletes: the only one, if `down --all` would delete it too.
pub(crate) async fn only(
    session: &Session<'_>,
    namespace: Option<&str>,
    daemon: &DaemonOptions,
) -> Result<ClusterName> {
    let cluster = Candidates::find(session.client, namespace).await?.only()?;
    match ours::objection(session.client, &View::load(session.client, &cluster).await?, daemon).await? {
        Some(why) => Err(Unnamed::NotOurs(cluster, why).into()),
        None => Ok(cluster),
    }
}

/// Deletes a cluster and its contexts, and waits.
pub(crate) async fn one(session: &Session<'_>, cluster: &ClusterName) -> Result<()> {
    let view = View::find(session.client, cluster).await?;
    if let Some(view) = &view {
        session.observer.step(&format!("Deleting cluster {cluster}"));
        begin(session, view).await?;
    }
    finish(session, cluster, view.as_ref()).await
}

/// Does so for every cluster on this home's infrastructure, in a namespace or in all.
///
/// All are asked to go before any is waited for, so one that fails does not hold up the others.
pub(crate) async fn all(session: &Session<'_>, namespace: Option<&str>, daemon: &DaemonOptions) -> Result<Report> {
    let clusters = list::names(session.client, namespace).await?;
    let surveys = clusters.iter().map(async |cluster| {
        let Some(view) = View::find(session.client, cluster).await? else { return Ok(None) };
        let objection = ours::objection(session.client, &view, daemon).await?;
        if objection.is_none() {
            begin(session, &view).await?;
        }
        Ok(Some((view, objection)))
    });
    let (mut report, mut going) = (Report::default(), Vec::new());
    for survey in bounded::queue(CLUSTERS_AT_ONCE, surveys).collect::<Vec<Result<_>>>().await {
        match survey {
            Ok(Some((view, None))) => going.push(view),
            Ok(Some((view, Some(why)))) => report.left.push((view.name(), why)),
            Ok(None) => {}
            Err(error) => report.failures.push(error),
        }
    }
    if !going.is_empty() {
        let names = going.iter().map(|view| view.name().to_string());
        session.observer.step(&format!("Deleting {}", name_some("cluster", names)));
    }
    let endings = going.iter().map(async |view| finish(session, &view.name(), Some(view)).await.map(|()| view.name()));
    for ending in bounded::queue(CLUSTERS_AT_ONCE, endings).collect::<Vec<_>>().await {
        match ending {
            Ok(cluster) => report.deleted.push(cluster),
            Err(error) => report.failures.push(error),
        }
    }
    if namespace.is_none() && report.failures.is_empty() {
        // Clusters that were deleted in another way have left their contexts behind.
        Contexts::locate(session.home).remove_all_but(&list::names(session.client, None).await?).await?;
    }
    Ok(report)
}

async fn begin(session: &Session<'_>, view: &View) -> Result<()> {
    // A pause may be a move's. Asking now would delete the cluster whenever someone resumes it.
    if let Some(paused) = status::paused(view) {
        return Err(paused.into());
    }
    Contexts::locate(session.home).reclaim_for_removal(session.client, view).await;
    view.cluster.delete(session.client).await.map(drop)
}

async fn finish(session: &Session<'_>, cluster: &ClusterName, going: Option<&View>) -> Result<()> {
    if let Some(view) = going {
        session.until_gone(view).await?;
    }
    // With no Cluster, these are what an interrupted `down` has left.
    let swept = sweep(session, cluster).await?;
    let removed = Contexts::locate(session.home).remove(cluster).await?;
    if going.is_none() && !swept && removed.is_empty() {
        return Err(list::not_found(session.client, cluster).await);
    }
    snapshots::outlive(session.home, cluster, session.observer).await;
    Ok(())
}
