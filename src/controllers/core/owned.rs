//! The children of a MachineSet or MachineDeployment: finding, adopting and deleting them.

use crate::api::selector::{self, LabelSelector};
use crate::contract;
use crate::object::{Kind, Object};
use crate::runtime::{Facet, Outcome, Pass, Result};

/// The owner's children, after it has taken those that match its selector and have no controller.
pub(super) async fn adopt<K: Kind>(
    pass: &Pass,
    owner: &impl Kind,
    cluster: &str,
    wanted: &LabelSelector,
) -> Result<Vec<K>> {
    let mut members = pass.only([contract::owned_by(owner), Facet::Uncontrolled]).members::<K>(cluster).await?;
    for member in &mut members {
        // An owner that a stale cache shows as alive would take back what it has just orphaned.
        if is_stray(member, wanted) && !owner.is_deleting() && contract::may_grow(pass, owner, cluster).await? {
            pass.edit(member, |member| member.set_owner(owner.as_controller())).await?;
            pass.note("SuccessfulAdopt", format!("Adopted {} {}", K::kind(&()), member.name()));
        } else if member.is_controlled_by(owner) {
            pass.edit(member, |member| member.renew_owner(owner)).await?;
        }
    }
    members.retain(|member| member.is_controlled_by(owner));
    Ok(members)
}

fn is_stray(member: &impl Object, wanted: &LabelSelector) -> bool {
    member.controller().is_none() && !member.is_deleting() && selector::matches(wanted, member.labels())
}

/// The children as the API server has them, for a plan that adds or removes Machines: the cache may lack one whose
/// creation went unanswered. `None` if the pass has missed a change, which will wake it.
pub(super) async fn confirm<K: Kind>(
    pass: &Pass,
    owner: &impl Kind,
    cluster: &str,
    wanted: &LabelSelector,
) -> Result<Option<Vec<K>>> {
    let mut members = pass.live().only([contract::owned_by(owner), Facet::Uncontrolled]).members::<K>(cluster).await?;
    let is_current =
        !members.iter().any(|member| is_stray(member, wanted)) && contract::may_grow(pass, owner, cluster).await?;
    members.retain(|member| member.is_controlled_by(owner));
    Ok(is_current.then_some(members))
}

/// Deletes a deleted owner's children, and releases it once the API server confirms that none is left.
pub(super) async fn delete_children<K: Kind>(
    pass: &Pass,
    owner: &impl Object,
    cluster: &str,
    cached: &[K],
) -> Result<Outcome> {
    if contract::is_orphaning(owner) || (!cached.is_empty() && cached.iter().all(Object::is_deleting)) {
        return Ok(Outcome::Idle);
    }
    let mut left = pass.live().only([contract::owned_by(owner)]).members::<K>(cluster).await?;
    left.retain(|member| member.is_controlled_by(owner));
    for child in &left {
        pass.delete(child).await?;
    }
    Ok(if left.is_empty() { Outcome::Released } else { Outcome::Idle })
}

/// Whether an owner that is as it was created is still on its way to the `desired` number of available Machines.
pub(super) fn is_filling(owner: &impl Object, desired: Option<i32>, before: Option<i32>, after: Option<i32>) -> bool {
    owner.metadata().generation == Some(1) && before <= after && after < desired
}
