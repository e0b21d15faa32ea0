//! Which of the engine's items are leftovers.

use std::collections::BTreeMap;

use super::owners::Owners;
use super::{Kind, Leftover, homes};
use crate::backend::docker::inventory::{Item, Title};

/// What may be pruned, and what is known to exist.
pub(super) struct Scope<'a> {
    /// The ID of this home, if it is set up.
    pub(super) own: Option<&'a str>,
    pub(super) owners: &'a Owners,
    /// The homes that are gone, by ID, each with the reason to give.
    pub(super) gone: &'a BTreeMap<String, String>,
}

enum Verdict {
    Kept,
    Left(String),
    /// It would be left over if it were sure to be its creator's.
    Doubtful,
}

impl Scope<'_> {
    pub(super) fn leftovers(&self, inventory: &[Item]) -> Vec<Leftover> {
        let leftover = |item| match self.judge(item, inventory) {
            Verdict::Left(reason) => Some(Leftover::new(item, reason)),
            Verdict::Kept | Verdict::Doubtful => None,
        };
        inventory.iter().filter_map(leftover).collect()
    }

    pub(super) fn doubts(&self, inventory: &[Item]) -> Vec<String> {
        let doubtful = inventory.iter().filter(|item| matches!(self.judge(item, inventory), Verdict::Doubtful));
        let doubt = |Item { name, .. }: &Item| {
            format!(
                "Left {name} alone: it runs, has no claim, and may have been moved. `docker rm -fv {name}` removes it"
            )
        };
        doubtful.map(doubt).collect()
    }

    fn judge(&self, item: &Item, inventory: &[Item]) -> Verdict {
        let Some(member) = item.membership() else {
            // Docker would remove a network whose containers are merely stopped, and they could never start again.
            let users =
                inventory.iter().filter(|user| item.kind == Kind::Network && user.networks.contains(&item.name));
            let is_needed = || users.clone().any(|user| !matches!(self.judge(user, inventory), Verdict::Left(_)));
            let reason = homes::home_of(item).and_then(|home| self.gone.get(home)).filter(|_| !is_needed());
            return reason.cloned().map_or(Verdict::Kept, Verdict::Left);
        };
        let (home, is_sure) = match item.title(inventory) {
            Title::ClaimedBy(home) => (home, true),
            Title::CreatedBy(home) => (home, !item.is_running),
            Title::Open => return Verdict::Kept,
        };
        let reason = if Some(home) == self.own { self.owners.loss(&member) } else { self.gone.get(home).cloned() };
        match reason {
            Some(reason) if is_sure => Verdict::Left(reason),
            Some(_) => Verdict::Doubtful,
            None => Verdict::Kept,
        }
    }
}

pub(super) fn has_clusters(home: &str, inventory: &[Item]) -> bool {
    let mut members = inventory.iter().filter(|item| item.membership().is_some());
    members.any(|item| matches!(item.title(inventory), Title::ClaimedBy(it) | Title::CreatedBy(it) if it == home))
}
