//! Writing a topology's changes.

use super::MANAGER;
use super::forecast::{self, Agreements};
use crate::api::core::Cluster;
use crate::contract;
use crate::object::{Dynamic, Object};
use crate::runtime::{Error, Pass, Result};
use crate::topology::{self, Action, Change, Current, Desired, Part, Place, Unit};

/// False if the pass has missed a change to the Cluster, which will wake it.
pub(super) async fn all(
    pass: &Pass,
    cluster: &mut Cluster,
    desired: Desired,
    agreements: &mut Agreements,
) -> Result<bool> {
    let forecasts = forecast::of(pass, &desired, agreements).await?;
    let changes = topology::changes(desired, forecasts);
    if changes.is_empty() {
        return Ok(true);
    }
    // The hooks that have passed are on record before anything follows from them.
    pass.save(cluster).await?;
    if changes.iter().any(|it| it.action != Action::Update)
        && !contract::may_grow(pass, cluster, cluster.name()).await?
    {
        return Ok(false);
    }

    for change in &changes {
        if !matches!(change.place.unit, Unit::Infrastructure | Unit::ControlPlane) {
            // A MachineSet checks on the control plane only if the Cluster refers to one.
            pass.save(cluster).await?;
        }
        if let Some(object) = write(pass, cluster, change).await? {
            agreements.note(&change.place, &change.intent, &object);
            link(cluster, &change.place, &object);
        }
    }
    Ok(true)
}

/// Gives the object, unless it is deleted.
async fn write(pass: &Pass, cluster: &Cluster, change: &Change) -> Result<Option<Dynamic>> {
    let Change { action, place, intent, before, .. } = change;
    let subject = format!("{} {}", intent.resource.kind, intent.name());
    let (object, reason, message) = match action {
        Action::Create => (create(pass, cluster, place, intent).await?, "TopologyCreate", format!("Created {subject}")),
        Action::Rotate => {
            let old = before.as_ref().map(Object::name).unwrap_or_default();
            (
                create(pass, cluster, place, intent).await?,
                "TopologyCreate",
                format!("Created {subject} to replace {old}"),
            )
        }
        Action::Update => {
            let mut intent = intent.clone();
            intent.metadata.uid = before.as_ref().and_then(|it| it.metadata.uid.clone());
            (pass.apply(MANAGER, &intent).await?, "TopologyUpdate", format!("Updated {subject}"))
        }
        Action::Delete => {
            pass.delete(intent).await?;
            pass.note("TopologyDelete", format!("Deleted {subject}"));
            return Ok(None);
        }
    };
    pass.note(reason, message);
    Ok(Some(object))
}

/// An object of the name may exist: one that an unfinished pass made, or with a naming template, a stranger's.
async fn create(pass: &Pass, cluster: &Cluster, place: &Place, intent: &Dynamic) -> Result<Dynamic> {
    let namesake = pass.ignoring_status().get_dynamic(&intent.resource, intent.name()).await?;
    let is_ours =
        |it: &Dynamic| it.is_owned_by(cluster) && Unit::labelled(it.labels()) == Unit::labelled(intent.labels());
    if namesake.as_ref().is_some_and(|it| !is_ours(it) && !it.is_deleting()) {
        let (kind, name) = (&intent.resource.kind, intent.name());
        return Err(Error::other(format!("cannot create {place}: the name {name} is taken by another {kind}")));
    }
    let outcome = pass.apply(MANAGER, intent).await;
    let is_refused =
        outcome.as_ref().err().and_then(Error::status).is_some_and(|it| matches!(it.code, 400 | 403 | 422));
    // Nothing has come to refer to such a template, and it cannot take a spec that has changed meanwhile.
    if let Some(leftover) = namesake.filter(|_| is_refused && place.is_template()) {
        pass.delete(&leftover).await?;
    }
    outcome
}

pub(super) fn link_all(cluster: &mut Cluster, current: &Current) {
    current.iter().for_each(|(place, object)| link(cluster, place, object));
}

/// Makes the Cluster refer to its infra cluster or its control plane.
fn link(cluster: &mut Cluster, place: &Place, object: &Dynamic) {
    let reference = match (&place.unit, place.part) {
        (Unit::Infrastructure, Part::Itself) => &mut cluster.spec.infrastructure_ref,
        (Unit::ControlPlane, Part::Itself) => &mut cluster.spec.control_plane_ref,
        _ => return,
    };
    reference.get_or_insert_with(|| object.to_reference());
}
