//! How far an in-place update has come, and the writes that begin and end it.

use super::super::hooks::UPDATE_MACHINE;
use super::super::pending;
use crate::api::condition::{reason, types};
use crate::api::core::Machine;
use crate::api::keys::annotation::UPDATE_IN_PROGRESS;
use crate::object::{Dynamic, Object};
use crate::runtime::{Error, Pass, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    /// Its host is untouched, but its parts may already describe the new one. So it is never up to date.
    Chosen,
    /// The extension is at work on its host.
    Running,
    /// The same, and the last call failed.
    Failing,
}

impl Stage {
    /// Deletion ends an update, whatever marks are left.
    pub(crate) fn of(machine: &Machine) -> Option<Self> {
        let has_failed = machine.status.conditions.reason(types::UPDATING) == Some(reason::IN_PLACE_UPDATE_FAILED);
        match pending::is_pending(machine, UPDATE_MACHINE) {
            _ if machine.is_deleting() => None,
            true if has_failed => Some(Self::Failing),
            true => Some(Self::Running),
            false => is_marked(machine).then_some(Self::Chosen),
        }
    }

    pub(crate) fn has_begun(self) -> bool {
        self != Self::Chosen
    }
}

pub(crate) fn is_marked(object: &impl Object) -> bool {
    object.annotation(UPDATE_IN_PROGRESS).is_some()
}

pub(crate) fn mark(object: &mut impl Object) {
    object.set_annotation(UPDATE_IN_PROGRESS, "");
}

/// An infra machine or a bootstrap config, as it is and as it should be.
pub(crate) struct Rewrite {
    pub(crate) current: Dynamic,
    pub(crate) desired: Dynamic,
}

/// Hands the Machine to the extension, with `change` made to it. After a crash it is still [`Stage::Chosen`].
///
/// `Ok(Err(_))` if a provider refuses the change to its part. The Machine must then be replaced.
pub(crate) async fn begin(
    pass: &Pass,
    machine: &Machine,
    parts: impl IntoIterator<Item = Rewrite>,
    change: impl FnOnce(&mut Machine),
) -> Result<Result<(), Error>> {
    pass.edit(&mut latest(pass, machine).await?, mark).await?;
    for Rewrite { mut current, mut desired } in parts {
        mark(&mut desired);
        match pass.edit(&mut current, |part| *part = desired).await {
            Err(refusal) if is_refusal(&refusal) => return Ok(Err(refusal)),
            written => written?,
        }
    }
    let hand_over = |machine: &mut Machine| {
        change(machine);
        pending::mark(machine, UPDATE_MACHINE);
    };
    pass.edit(&mut latest(pass, machine).await?, hand_over).await?;
    pass.note_on(machine, "SuccessfulStartInPlaceUpdate", "Began to update the Machine in place");
    Ok(Ok(()))
}

/// The Machine controller answers each of our writes with one of its own.
async fn latest(pass: &Pass, machine: &Machine) -> Result<Machine> {
    let latest = pass.get::<Machine>(machine.name()).await?.filter(|latest| latest.uid() == machine.uid());
    latest.ok_or_else(|| Error::other(format!("Machine {} is gone", machine.name())))
}

/// Admission has said no, as opposed to not having been reached.
fn is_refusal(error: &Error) -> bool {
    error.status().is_some_and(|status| matches!(status.code, 400 | 403 | 422))
}

/// Clears the marks, the Machine's last: after a crash the hook is called once more.
pub(crate) async fn finish(pass: &Pass, machine: &mut Machine, parts: Vec<Dynamic>) -> Result<()> {
    for mut part in parts {
        pass.edit(&mut part, |part| part.remove_annotation(UPDATE_IN_PROGRESS)).await?;
    }
    machine.remove_annotation(UPDATE_IN_PROGRESS);
    pending::clear(machine, UPDATE_MACHINE);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::condition::Condition;

    #[test]
    fn the_stage_is_read_from_the_marks_until_the_machine_is_deleted() {
        let mut machine = Machine::default();
        assert_eq!(Stage::of(&machine), None);
        mark(&mut machine);
        assert_eq!(Stage::of(&machine), Some(Stage::Chosen));
        pending::mark(&mut machine, UPDATE_MACHINE);
        assert_eq!(Stage::of(&machine), Some(Stage::Running));
        machine.status.conditions.set(Condition::yes(types::UPDATING, reason::IN_PLACE_UPDATE_FAILED));
        assert_eq!(Stage::of(&machine), Some(Stage::Failing));
        machine.metadata.deletion_timestamp = serde_json::from_str(r#""2020-01-01T00:00:00Z""#).unwrap();
        assert_eq!(Stage::of(&machine), None);
    }
}
