//! Seeing an in-place update through, once the Machine's owner has handed it to the extension.

use super::super::lookup::Lookup;
use super::observe::Observed;
use crate::api::condition::{Condition, reason, types};
use crate::api::core::Machine;
use crate::contract;
use crate::extension::Extensions;
use crate::extension::hooks::{MachineObjects, portrait};
use crate::extension::in_place::{self, Stage};
use crate::object::Dynamic;
use crate::runtime::{Error, Pass, Result};

/// Calls `UpdateMachine` if that is owed, and sets `Updating`.
pub(super) async fn advance(
    machine: &mut Machine,
    seen: &Observed,
    extensions: &Extensions,
    pass: &Pass,
) -> Result<()> {
    let updating = |message: &str| Condition::yes(types::UPDATING, "InPlaceUpdating").because(message);
    let condition = match Stage::of(machine) {
        None => Condition::flag(types::UPDATING, false),
        // The Machine is on record as unavailable before its host is touched. That write wakes the next pass.
        Some(stage) if !stage.has_begun() || !machine.status.conditions.is_true(types::UPDATING) => {
            updating("Waiting for the update to begin")
        }
        Some(_) => match call(machine, seen, extensions, pass).await {
            Ok(Some(progress)) => updating(&progress),
            Ok(None) => Condition::flag(types::UPDATING, false),
            Err(error) if error.is_conflict() => return Err(error),
            Err(error) => {
                let failed = Condition::yes(types::UPDATING, reason::IN_PLACE_UPDATE_FAILED);
                machine.status.conditions.set(failed.because(error.to_string()));
                return Err(error);
            }
        },
    };
    machine.status.conditions.set(condition);
    Ok(())
}

/// Says what the extension is doing, and `None` once it is done.
async fn call(machine: &mut Machine, seen: &Observed, extensions: &Extensions, pass: &Pass) -> Result<Option<String>> {
    let infrastructure = rewritten(&seen.infrastructure, pass).await?;
    let bootstrap = match &seen.bootstrap {
        Some(config) => Some(rewritten(config, pass).await?),
        None => None,
    };
    let desired = MachineObjects {
        machine: portrait(&*machine)?,
        infrastructure_machine: portrait(&infrastructure)?,
        bootstrap_config: bootstrap.as_ref().map(portrait).transpose()?,
    };
    if let Some(progress) = extensions.of(pass).await?.update_machine(desired).await? {
        return Ok(Some(progress.to_string()));
    }
    in_place::finish(pass, machine, bootstrap.into_iter().chain([infrastructure]).collect()).await?;
    Ok(None)
}

/// A part as the owner has left it. One without the mark may be from before, so then the API server is asked.
async fn rewritten(part: &Lookup, pass: &Pass) -> Result<Dynamic> {
    if let Some(cached) = part.found().filter(|cached| in_place::is_marked(&cached.object)) {
        return Ok(cached.object.clone());
    }
    let (reference, fresh) = (&part.reference, contract::find(&pass.live(), &part.reference).await?);
    let missing = || Error::other(format!("{} {} does not exist", reference.kind, reference.name));
    fresh.map(|fresh| fresh.object).ok_or_else(missing)
}
