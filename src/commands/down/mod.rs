//! Choosing the clusters that `down` deletes.

mod ours;

use futures::StreamExt;

use crate::api::condition::name_some;
use crate::client::deletion::Deleter;
use crate::client::only::{Candidates, Unnamed};
use crate::client::view::View;
use crate::client::{ClusterName, Error, Result, Session, list};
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

/// Deletes every cluster on this home's infrastructure, in a namespace or in all.
///
/// All are asked to go before any is waited for, so one that fails does not hold up the others.
pub(crate) async fn all(deleter: &Deleter<'_>, namespace: Option<&str>) -> Result<Report> {
    let (session, daemon) = (deleter.session, &deleter.management.settings.daemon);
    let clusters = list::names(session.client, namespace).await?;
    let surveys = clusters.iter().map(async |cluster| {
        let Some(view) = View::find(session.client, cluster).await? else { return Ok(None) };
        let objection = ours::objection(session.client, &view, daemon).await?;
        if objection.is_none() {
            deleter.begin(&view).await?;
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
    let endings = going.iter().map(async |view| deleter.finish(&view.name(), Some(view)).await.map(|()| view.name()));
    for ending in bounded::queue(CLUSTERS_AT_ONCE, endings).collect::<Vec<_>>().await {
        match ending {
            Ok(cluster) => report.deleted.push(cluster),
            Err(error) => report.failures.push(error),
        }
    }
    if namespace.is_none() && report.failures.is_empty() {
        // Clusters that were deleted in another way have left their contexts behind.
        deleter.contexts.remove_all_but(&list::names(session.client, None).await?).await?;
    }
    Ok(report)
}
