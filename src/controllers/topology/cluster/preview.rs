//! What the controller would do, found out without writing.

use super::forecast::{self, Agreements};
use super::{completed, desire, hooks, observe};
use crate::api::core::{Cluster, ClusterClass};
use crate::extension::Caller;
use crate::object::Dynamic;
use crate::runtime::{Reader, Result};
use crate::topology::{self, Change, Route, Versions};

pub(crate) struct Preview {
    /// With everything at the topology's version, however many steps that takes.
    pub(crate) changes: Vec<Change>,
    /// The versions that an upgrade would go through.
    pub(crate) route: Route,
}

/// Reads, makes dry runs, and asks extensions for patches and plans. It calls no lifecycle hook.
///
/// A `cluster` that exists needs its UID and its two references. `class` needs its `status.variables`. The templates
/// among `edited` stand in for the stored ones.
pub(crate) async fn preview(
    reader: &Reader,
    cluster: Cluster,
    class: ClusterClass,
    edited: &[Dynamic],
) -> Result<Preview> {
    let blueprint = observe::blueprint(reader, completed(cluster, &class)?, class, edited).await?;
    let current = observe::current(reader, &blueprint).await?;
    let caller = Caller::direct(reader.client(), reader.namespace()).await?;
    let standing = observe::standing(reader, &blueprint.cluster, &blueprint, &current).await?;
    let route = hooks::route(&caller, &blueprint, &standing).await?;

    let desired = desire(&caller, &blueprint, &current, &Versions::eventual(standing.target)).await?;
    let forecasts = forecast::of(reader, &desired, &mut Agreements::default()).await?;
    Ok(Preview { changes: topology::changes(desired, forecasts), route })
}
