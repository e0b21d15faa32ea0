//! Managed topologies, with no I/O: what a Cluster and its ClusterClass call for, and how to get there.
//!
//! [`upgrade`] says which version each [`Unit`] may have now. A [`Draft`] turns a [`Blueprint`] into the [`Desired`]
//! objects, and [`changes`] compares those with the [`Current`] ones.

mod blueprint;
mod change;
mod desired;
pub(crate) mod patches;
mod place;
#[cfg(test)]
mod tests;
pub(crate) mod upgrade;

pub(crate) use blueprint::{Blueprint, Recipe, timeouts};
pub(crate) use change::{Action, Change, Forecasts, changes, differs};
pub(crate) use desired::{Desired, Draft, set_timeouts};
pub(crate) use place::{Current, Part, Place, Unit};
pub(crate) use upgrade::{Route, Versions};

use crate::api::naming::InvalidName;
use crate::api::version::InvalidVersion;
use crate::{contract, runtime};

/// The field manager of a topology's objects. It is upstream's, so that a cluster that is moved here keeps its fields.
pub(crate) const MANAGER: &str = "capi-topology";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("Cluster {0} has no spec.topology")]
    Unmanaged(String),
    #[error("spec.topology.version: {0}")]
    Version(#[from] InvalidVersion),
    #[error("{unit} is of the class {name:?}, which ClusterClass {class} does not define")]
    UnknownWorkerClass { unit: Unit, name: String, class: String },
    #[error("ClusterClass {class} refers to {kind} {name} of {api_version}, which does not exist")]
    MissingTemplate { class: String, api_version: String, kind: String, name: String },
    #[error("ClusterClass {class} cannot name {unit}: {cause}")]
    Naming { class: String, unit: Unit, cause: InvalidName },
    #[error(transparent)]
    Patch(#[from] patches::Error),
    #[error(transparent)]
    Contract(#[from] contract::Error),
}

impl From<Error> for runtime::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// What a new Cluster would consist of.
pub(crate) struct Rendered {
    pub(crate) changes: Vec<Change>,
    /// The external patches, which only their extensions can apply.
    pub(crate) skipped: Vec<String>,
}

/// The objects of a new Cluster, without the defaults that an API server would add. Their names derive from `seed`.
pub(crate) fn render(blueprint: &Blueprint, seed: &str) -> Result<Rendered, Error> {
    let (current, versions) = (Current::default(), Versions::eventual(blueprint.version()?));
    let (draft, mut patcher) = Draft::new(blueprint, &current, &versions, seed)?;
    let mut skipped = Vec::new();
    while let Some(call) = patcher.advance()? {
        if !skipped.contains(&call.patch) {
            skipped.push(call.patch);
        }
    }
    Ok(Rendered { changes: changes(draft.finish(patcher.finish())?, Forecasts::new()), skipped })
}
