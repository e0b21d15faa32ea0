//! Which of the engine's items are leftovers.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::owners::Owners;
use super::{Leftover, homes};
use crate::client::ClusterName;
use crate::docker::inventory::{Item, Kind, Membership, Title};

/// What may be pruned, and what is known to exist.
pub(crate) struct Scope<'a> {
    /// The ID of this home, if it is set up.
    pub(super) own: Option<&'a str>,
    pub(super) owners: &'a Owners,
    /// When the API got its kinds. It may have lost the objects of a cluster that is older, which then goes only if
    /// the user names this home. `None` if the user has.
    pub(super) knows_since: Option<Timestamp>,
    /// The homes that are gone, by ID, each with the reason to give.
    pub(super) gone: &'a BTreeMap<String, String>,
}

enum Disposition {
    Kept,
    Left(String),
    /// It looks left over, but may be in use. This says why.
    Doubtful(String),
}

impl Scope<'_> {
    pub(super) fn leftovers(&self, inventory: &[Item]) -> Vec<Leftover> {
        let leftover = |item| match self.judge(item, inventory) {
            Disposition::Left(reason) => Some(Leftover::new(item, reason)),
            Disposition::Kept | Disposition::Doubtful(_) => None,
        };
        inventory.iter().filter_map(leftover).collect()
    }

    pub(super) fn doubts(&self, inventory: &[Item]) -> BTreeSet<String> {
        let doubt = |item| match self.judge(item, inventory) {
            Disposition::Doubtful(doubt) => Some(doubt),
            Disposition::Kept | Disposition::Left(_) => None,
        };
        inventory.iter().filter_map(doubt).collect()
    }

    fn judge(&self, item: &Item, inventory: &[Item]) -> Disposition {
        let Some(member) = item.membership() else {
            // Docker would remove a network whose containers are merely stopped, and they could never start again.
            let users =
                inventory.iter().filter(|user| item.kind == Kind::Network && user.networks.contains(&item.name));
            let is_needed = || users.clone().any(|user| !matches!(self.judge(user, inventory), Disposition::Left(_)));
            let reason = homes::home_of(item).and_then(|home| self.gone.get(home)).filter(|_| !is_needed());
            return reason.cloned().map_or(Disposition::Kept, Disposition::Left);
        };
        let (home, is_sure) = match item.title(inventory) {
            Title::ClaimedBy(home) => (home, true),
            Title::CreatedBy(home) => (home, !item.is_running),
            Title::Open => return Disposition::Kept,
        };
        let reason = if Some(home) == self.own { self.owners.loss(&member) } else { self.gone.get(home).cloned() };
        match reason {
            None => Disposition::Kept,
            Some(_) if !is_sure => Disposition::Doubtful(format!(
                "Left {0} alone: it runs, has no claim, and may have been moved. `docker rm -fv {0}` removes it",
                item.name
            )),
            Some(_) if Some(home) == self.own && self.is_forgotten(&member, inventory) => {
                Disposition::Doubtful(format!(
                    "Left cluster {} alone: it runs, and is older than the management API, which may have lost its objects. \
                 `capdock prune --home {home}` removes it",
                    cluster_of(&member)
                ))
            }
            Some(reason) => Disposition::Left(reason),
        }
    }

    /// Whether the cluster runs, and this API may never have known it.
    fn is_forgotten(&self, member: &Membership, inventory: &[Item]) -> bool {
        let is_sibling = |item: &&Item| item.membership().is_some_and(|it| it.cluster_id == member.cluster_id);
        let is_older = |item: &Item| self.knows_since.is_some_and(|since| item.created < since);
        !self.owners.cluster_ids.contains(member.cluster_id)
            && inventory.iter().filter(|item| item.is_running).filter(is_sibling).any(is_older)
    }
}

/// The nodes, load balancers and claims of a home.
pub(super) fn members_of<'a>(home: &'a str, inventory: &'a [Item]) -> impl Iterator<Item = &'a Item> {
    let members = inventory.iter().filter(|item| item.membership().is_some());
    members
        .filter(move |item| matches!(item.title(inventory), Title::ClaimedBy(it) | Title::CreatedBy(it) if it == home))
}

pub(super) fn cluster_of(member: &Membership) -> ClusterName {
    ClusterName { namespace: member.namespace.to_owned(), name: member.cluster.to_owned() }
}
