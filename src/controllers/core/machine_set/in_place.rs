//! The two ends of a [`handover`]: giving a Machine away, and beginning the update of one that has come.

use super::super::in_place_move;
use crate::api::core::{Machine, MachineSet};
use crate::contract::{self, MachineParts};
use crate::extension::in_place::{self, Rewrite};
use crate::object::{Dynamic, Object, Reference};
use crate::runtime::{Pass, Result};

/// One write changes its owner and its labels, and makes it count as unavailable.
pub(super) async fn hand_over(machine: &mut Machine, to: &MachineSet, pass: &Pass) -> Result<()> {
    let give = |machine: &mut Machine| {
        in_place_move::send(machine, to);
        contract::inherit(machine, &super::machine_metadata(to), &to.status.inherited_keys);
        in_place::mark(machine);
    };
    pass.edit(machine, give).await?;
    pass.note("SuccessfulMove", format!("Moved Machine {} to MachineSet {}", machine.name(), to.name()));
    Ok(())
}

/// Makes the Machine one of the set's in all but its host. If that cannot be done, it is replaced.
pub(super) async fn begin(machine: &Machine, set: &MachineSet, parts: &MachineParts, pass: &Pass) -> Result<()> {
    let wanted = &set.spec.template.spec;
    let change = |machine: &mut Machine| {
        machine.spec.version.clone_from(&wanted.version);
        machine.spec.failure_domain.clone_from(&wanted.failure_domain);
        in_place_move::settle_in(machine);
    };
    let refusal = match rewrites(machine, parts, pass).await? {
        Ok(parts) => in_place::begin(pass, machine, parts, change).await?.err().map(|refusal| refusal.to_string()),
        Err(obstacle) => Some(obstacle),
    };
    if let Some(why) = refusal {
        pass.delete(machine).await?;
        pass.warn("FailedStartInPlaceUpdate", format!("Deleted Machine {} to replace it: {why}", machine.name()));
    }
    Ok(())
}

async fn rewrites(machine: &Machine, parts: &MachineParts, pass: &Pass) -> Result<Result<Vec<Rewrite>, String>> {
    let bootstrap = machine.spec.bootstrap.config_ref.as_ref().zip(parts.bootstrap.as_ref());
    let mut rewrites = Vec::new();
    for (reference, model) in [(&machine.spec.infrastructure_ref, &parts.infrastructure)].into_iter().chain(bootstrap) {
        match rewrite(reference, model, pass).await? {
            Some(rewrite) => rewrites.push(rewrite),
            None => return Ok(Err(format!("{} {} or its template is missing", reference.kind, reference.name))),
        }
    }
    Ok(Ok(rewrites))
}

/// The extension has agreed to the difference between two templates, so the part must get that and nothing else.
async fn rewrite(reference: &Reference, model: &Dynamic, pass: &Pass) -> Result<Option<Rewrite>> {
    let Some(current) = contract::find(&pass.ignoring_status(), reference).await? else { return Ok(None) };
    let current = current.object;
    let Some(origin) = contract::origin_of(pass, &current).await? else { return Ok(None) };
    Ok(Some(Rewrite { desired: contract::remodel(&current, Some(&origin), model), current }))
}
