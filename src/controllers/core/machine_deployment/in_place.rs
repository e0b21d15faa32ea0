//! Which old MachineSets can have their Machines updated in place.

use super::super::revision;
use super::observe::Observed;
use super::rollout::{Goal, Strategy};
use crate::api::core::{MachineDeployment, MachineSet};
use crate::contract;
use crate::extension::Extensions;
use crate::extension::in_place::{Subject, Updater};
use crate::object::{Dynamic, Object, Reference};
use crate::runtime::{Pass, Result};

/// What an extension offers to do for a rollout.
#[derive(Debug, PartialEq)]
pub(super) enum Offer {
    /// There is no extension, or nothing to ask it.
    Nothing,
    /// It will be asked once the new set exists.
    NeedsNewSet,
    /// It can make Machines of these sets into Machines of the set `to`.
    Moves { from: Vec<String>, to: String },
    /// It could not be asked. Replacing Machines meanwhile could not be undone.
    Unknown,
}

impl Offer {
    /// The set that takes over this one's Machines.
    pub(super) fn destination(&self, set: &MachineSet) -> Option<&str> {
        match self {
            Self::Moves { from, to } if from.iter().any(|name| name == set.name()) => Some(to),
            _ => None,
        }
    }
}

pub(super) async fn offer(
    deployment: &MachineDeployment,
    seen: &Observed,
    extensions: &Extensions,
    pass: &Pass,
) -> Result<Offer> {
    let is_candidate = |set: &&MachineSet| {
        seen.current_set().is_none_or(|current| current.uid() != set.uid())
            && !set.is_deleting()
            && seen.machines.iter().any(|machine| machine.is_controlled_by(*set) && !machine.is_deleting())
            && revision::may_be_updated_in_place(set, deployment, pass.now())
    };
    let candidates: Vec<_> = seen.sets.iter().filter(is_candidate).collect();
    let rolls = deployment.spec.paused != Some(true) && Goal::of(&deployment.spec).strategy != Strategy::OnDelete;
    if candidates.is_empty() || !rolls {
        return Ok(Offer::Nothing);
    }
    let caller = extensions.of(pass).await?;
    let Some(updater) = Updater::of_machine_sets(&caller)? else { return Ok(Offer::Nothing) };
    let Some(new) = seen.current_set() else { return Ok(Offer::NeedsNewSet) };
    let Some(desired) = subject(new, pass).await? else { return Ok(Offer::Unknown) };

    let mut from = Vec::new();
    for set in candidates {
        if let Some(current) = subject(set, pass).await?
            && updater.can_update_machine_set(&current, &desired).await?
        {
            from.push(set.name().to_owned());
        }
    }
    Ok(Offer::Moves { from, to: new.name().to_owned() })
}

/// `None` if a template is missing.
async fn subject(set: &MachineSet, pass: &Pass) -> Result<Option<Subject<MachineSet>>> {
    let spec = &set.spec.template.spec;
    let Some(infrastructure) = template(&spec.infrastructure_ref, pass).await? else { return Ok(None) };
    let mut bootstrap = None;
    if let Some(reference) = &spec.bootstrap.config_ref {
        let Some(found) = template(reference, pass).await? else { return Ok(None) };
        bootstrap = Some(found);
    }
    // The answer does not depend on what changes as the rollout goes on.
    let mut object = set.clone();
    (object.spec.replicas, object.metadata.annotations) = (None, None);
    Ok(Some(Subject { object, infrastructure, bootstrap }))
}

async fn template(reference: &Reference, pass: &Pass) -> Result<Option<Dynamic>> {
    let reader = pass.ignoring_status();
    match contract::resolve(&reader, &reference.api_group, &reference.kind).await? {
        Ok(served) => Ok(served.get(&reader, &reference.name).await?.map(|found| found.object)),
        Err(_unserved) => Ok(None),
    }
}
