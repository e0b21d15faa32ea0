//! `TopologyReconciled` when something is wrong. The message of a trouble that may pass by itself begins with "Waiting".

use crate::api::condition::{Condition, reason, types};
use crate::api::core::{Cluster, ClusterClass};
use crate::object::Object;
use crate::runtime::{Error, Result};

pub(super) fn record(cluster: &mut Cluster, outcome: &Result<Option<Condition>>) {
    let condition = match outcome {
        Ok(Some(condition)) => condition.clone(),
        Ok(None) => return,
        Err(error) if error.is_conflict() || error.is_not_found() => return,
        Err(error) if cluster.is_deleting() => {
            Condition::no(types::TOPOLOGY_RECONCILED, types::DELETING).because(explain(error))
        }
        Err(error) => Condition::no(types::TOPOLOGY_RECONCILED, reason::RECONCILE_FAILED).because(explain(error)),
    };
    cluster.status.conditions.set(condition);
}

/// For a class that is not reconciled. The moment after an edit of a sound one is not worth making every Cluster of
/// it unavailable.
pub(super) fn awaiting(cluster: &Cluster, class: &ClusterClass) -> Option<Condition> {
    let conditions = &class.status.conditions;
    let obstacle = [
        conditions.get(types::PAUSED).filter(|_| conditions.is_true(types::PAUSED)),
        conditions.get(types::VARIABLES_READY).filter(|_| !conditions.is_true(types::VARIABLES_READY)),
    ];
    let obstacle = obstacle.into_iter().flatten().next();
    if obstacle.is_none()
        && cluster.status.conditions.is_true(types::TOPOLOGY_RECONCILED)
        && class.status != Default::default()
    {
        return None;
    }
    let detail = obstacle.map(|it| format!(": {}", it.explanation())).unwrap_or_default();
    let message = format!("Waiting for ClusterClass {} to be reconciled{detail}", class.name());
    Some(Condition::no(types::TOPOLOGY_RECONCILED, reason::RECONCILE_FAILED).because(message))
}

fn explain(error: &Error) -> String {
    // A field that a kind does not have makes an apply fail as an internal error.
    let is_refusal = error.status().is_some_and(|status| {
        matches!(status.code, 400 | 403 | 422) || status.message.contains("failed to create typed patch object")
    });
    match error {
        Error::Api { .. } | Error::Watch { .. } | Error::Timeout { .. } if !is_refusal => {
            format!("Waiting to try again: {error}")
        }
        _ => error.to_string(),
    }
}
