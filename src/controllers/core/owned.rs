//! The children of a MachineSet or MachineDeployment: finding, adopting and deleting them.

use crate::api::selector::{self, LabelSelector};
use crate::runtime::{Kind, Object, Outcome, Pass, Reader, Result};

/// What `kubectl delete --cascade=orphan` leaves on an object until its children are free.
const ORPHAN_FINALIZER: &str = "orphan";

pub(super) async fn children<K: Kind>(reader: &Reader, owner: &impl Object, cluster: &str) -> Result<Vec<K>> {
    let mut members = reader.members::<K>(cluster).await?;
    members.retain(|member| member.is_controlled_by(owner));
    Ok(members)
}

/// The owner's children, after it has taken those that match its selector and have no controller.
pub(super) async fn adopt<K: Kind>(
    pass: &Pass,
    owner: &impl Kind,
    cluster: &str,
    wanted: &LabelSelector,
) -> Result<Vec<K>> {
    let mut members = pass.members::<K>(cluster).await?;
    for member in &mut members {
        let is_stray =
            member.controller().is_none() && !member.is_deleting() && selector::matches(wanted, member.labels());
        // An owner that a stale cache shows as alive would take back what it has just orphaned.
        if is_stray && !owner.is_deleting() && crate::contract::may_grow(pass, owner, cluster).await? {
            pass.edit(member, |member| member.set_owner(owner.as_controller())).await?;
            pass.note("SuccessfulAdopt", format!("Adopted {} {}", K::kind(&()), member.name()));
        }
    }
    members.retain(|member| member.is_controlled_by(owner));
    Ok(members)
}

/// Deletes a deleted owner's children, and releases it once the API server confirms that none is left.
pub(super) async fn delete_children<K: Kind>(
    pass: &Pass,
    owner: &impl Object,
    cluster: &str,
    cached: &[K],
) -> Result<Outcome> {
    let is_orphaning = owner.metadata().finalizers.iter().flatten().any(|finalizer| finalizer == ORPHAN_FINALIZER);
    if is_orphaning || (!cached.is_empty() && cached.iter().all(Object::is_deleting)) {
        return Ok(Outcome::Idle);
    }
    let left = children::<K>(&pass.live(), owner, cluster).await?;
    for child in &left {
        pass.delete(child).await?;
    }
    Ok(if left.is_empty() { Outcome::Released } else { Outcome::Idle })
}
