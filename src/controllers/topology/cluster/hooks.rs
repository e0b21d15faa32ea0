//! The calls to extensions that a topology's life is made of. A hook is owed until it has passed.

use crate::api::condition::types;
use crate::api::core::Cluster;
use crate::api::keys::annotation;
use crate::api::version::Version;
use crate::extension::hooks::Lifecycle;
use crate::extension::{Blocked, Caller, pending};
use crate::object::Object;
use crate::runtime::{Error, Result};
use crate::topology::upgrade::{self, Standing};
use crate::topology::{Blueprint, Route, Versions};

/// That the next hook is owed is the record of this one having passed.
pub(super) async fn before_creation(caller: &Caller<'_>, cluster: &mut Cluster) -> Result<Option<Blocked>> {
    let next = Lifecycle::AfterControlPlaneInitialized.name();
    let has_objects = cluster.spec.infrastructure_ref.is_some() || cluster.spec.control_plane_ref.is_some();
    if has_objects || pending::is_pending(cluster, next) {
        return Ok(None);
    }
    let blocked = caller.lifecycle(cluster, &Lifecycle::BeforeClusterCreate).await?;
    if blocked.is_none() {
        pending::mark(cluster, next);
    }
    Ok(blocked)
}

pub(super) async fn after_initialization(caller: &Caller<'_>, cluster: &mut Cluster) -> Result<()> {
    let hook = Lifecycle::AfterControlPlaneInitialized;
    let is_due = pending::is_pending(cluster, hook.name())
        && cluster.status.conditions.is_true(types::CONTROL_PLANE_INITIALIZED);
    if is_due && caller.lifecycle(cluster, &hook).await?.is_none() {
        pending::clear(cluster, hook.name());
    }
    Ok(())
}

pub(super) async fn before_deletion(caller: &Caller<'_>, cluster: &mut Cluster) -> Result<Option<Blocked>> {
    let blocked = caller.lifecycle(cluster, &Lifecycle::BeforeClusterDelete).await?;
    if blocked.is_none() {
        cluster.set_annotation(annotation::OK_TO_DELETE, "");
    }
    Ok(blocked)
}

/// From the class's extension, or else from its list of versions.
pub(super) async fn route(caller: &Caller<'_>, blueprint: &Blueprint, standing: &Standing) -> Result<Route> {
    let class = &blueprint.class.spec;
    let handler = class.upgrade.external.generate_upgrade_plan_extension.as_ref().filter(|_| standing.lags());
    let (Some(handler), Some(from)) = (handler, standing.control_plane_version()) else {
        return Ok(Route::through(&class.kubernetes_versions, standing));
    };
    let (from, to) = (from.to_string(), standing.target.to_string());
    let workers = standing.oldest_worker_version().map(Version::to_string);
    let plans = caller.upgrade_plan(handler, &blueprint.cluster, &from, workers.as_deref(), &to).await?;
    Route::planned(&plans, standing).map_err(Error::other)
}

/// Calls the hooks that are due, up to the first that blocks. Gives the versions that hold then.
pub(super) async fn advance(
    caller: &Caller<'_>,
    cluster: &mut Cluster,
    standing: &mut Standing,
    route: &Route,
) -> Result<(Versions, Option<Blocked>)> {
    loop {
        let plan = upgrade::plan(standing, route);
        let Some(hook) = plan.due else { return Ok((plan.versions, None)) };
        if let Some(blocked) = caller.lifecycle(cluster, &hook).await? {
            return Ok((plan.versions, Some(blocked)));
        }
        standing.record.passed(&hook);
        standing.record.write_to(cluster);
    }
}
