//! Between writing a class and waiting for a Cluster of it.

use kube::runtime::wait::await_condition;
use kube::{Api, Client};

use crate::api::condition::{Condition, Status, types};
use crate::api::core::ClusterClass;
use crate::client::{ClusterName, Error, Result, Session, request, status};
use crate::object::{Dynamic, Object, explain};

/// A Cluster is checked against the status of its class, so that must describe the spec first.
pub(super) async fn until_reconciled(session: &Session<'_>, cluster: &ClusterName, class: &Dynamic) -> Result<()> {
    let api = Api::<ClusterClass>::namespaced(session.client.clone(), class.namespace());
    let has_verdict = |class: Option<&ClusterClass>| class.is_none_or(|it| it.is_reconciled() || flaw(it).is_some());
    let waiting =
        async { await_condition(api, class.name(), has_verdict).await.map_err(|error| Error::Watch(explain(&error))) };
    let Some(found) = session.supervise(waiting).await else {
        let now = request::fetch(session.client, class.namespace(), &class.to_reference()).await?;
        let reason = now.as_ref().and_then(|class| class.condition(types::VARIABLES_READY));
        let awaited = status::explained(format!("the daemon to take up {class}"), reason.as_ref());
        return Err(Error::TimedOut { cluster: cluster.clone(), after: session.timeout, awaited });
    };
    match found?.as_ref().and_then(flaw) {
        Some(flaw) => Err(status::unusable_class(class, flaw).into()),
        None => Ok(()),
    }
}

fn flaw(class: &ClusterClass) -> Option<&Condition> {
    let verdict = class.status.conditions.get(types::VARIABLES_READY)?;
    let is_current = verdict.observed_generation == class.metadata.generation;
    (is_current && verdict.status == Status::False && !status::will_pass(verdict)).then_some(verdict)
}

/// Marks the Cluster's `TopologyReconciled` as out of date, until the controller has looked again.
///
/// An edit to a class or a template leaves the Cluster's generation alone, so the old verdict would pass for the new.
pub(super) async fn outdate_verdict(client: &Client, cluster: &Dynamic) -> Result<()> {
    match request::fetch(client, cluster.namespace(), &cluster.to_reference()).await? {
        Some(cluster) => request::outdate_condition(client, &cluster, types::TOPOLOGY_RECONCILED).await,
        None => Ok(()),
    }
}
