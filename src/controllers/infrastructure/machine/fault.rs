//! Gives a machine the outage that its annotation asks for, and heals it when that goes.

use crate::api::condition::Condition;
use crate::api::fault::{FAULTED, Outage, REFUSED};
use crate::backend::{Backend, Capabilities, MachineSpec};
use crate::controllers::infrastructure::ask;
use crate::controllers::infrastructure::kinds::InfraMachine;
use crate::runtime::{Pass, Result};

#[derive(Debug, Default, PartialEq)]
struct Plan {
    end: Option<Outage>,
    begin: Option<Outage>,
    is_refused: bool,
}

fn plan(asked: Option<&str>, present: Option<Outage>, capabilities: Capabilities) -> Plan {
    let wanted = asked.and_then(Outage::named);
    Plan {
        end: present.filter(|present| Some(*present) != wanted),
        begin: wanted,
        is_refused: asked.is_some() && wanted.is_none() && !capabilities.simulates_faults,
    }
}

/// For a machine whose provider ID is recorded.
pub(super) async fn keep(
    backend: &dyn Backend,
    pass: &Pass,
    object: &mut impl InfraMachine,
    spec: &MachineSpec,
) -> Result<()> {
    let present = object.status().conditions.reason(FAULTED).and_then(Outage::with_reason);
    let Plan { end, begin, is_refused } = plan(spec.fault.as_deref(), present, object.backend().capabilities());
    if let Some(outage) = end {
        ask(pass, "heal the machine", backend.end_outage(pass, spec, outage)).await?;
        pass.note("Healed", format!("The fault `{}` has ended", outage.name()));
    }
    let Some(outage) = begin else {
        let conditions = &mut object.status_mut().conditions;
        match spec.fault.as_ref().filter(|_| is_refused) {
            Some(fault) => {
                let why = format!("a container knows no fault {fault:?}. Use kill, freeze, cut-off or lost");
                pass.warn("FaultRefused", &why);
                conditions.set(Condition::no(FAULTED, REFUSED).because(why));
            }
            None => conditions.remove(FAULTED),
        }
        return Ok(());
    };

    if present != Some(outage) {
        // First, or a crash could leave an outage that nothing would ever heal.
        object.status_mut().conditions.set(Condition::unknown(FAULTED, outage.reason()));
        pass.save(object).await?;
    }
    let condition = match ask(pass, "give the machine its fault", backend.begin_outage(pass, spec, outage)).await? {
        Some(obstacle) => Condition::no(FAULTED, outage.reason()).because(obstacle),
        None => Condition::yes(FAULTED, outage.reason()).because(format!("The machine is {}", outage.state())),
    };
    object.status_mut().conditions.set(condition);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fault::Outage::{CutOff, Kill};
    use crate::backend::BackendName::{Docker, InMemory};

    #[test]
    fn one_outage_ends_before_another_begins_and_a_container_refuses_what_only_a_simulation_knows() {
        let nothing = Plan::default;
        let cases = [
            ("healthy", None, None, Docker, nothing()),
            ("new", Some("kill"), None, Docker, Plan { begin: Some(Kill), ..nothing() }),
            ("kept up", Some("kill"), Some(Kill), Docker, Plan { begin: Some(Kill), ..nothing() }),
            ("healed", None, Some(Kill), InMemory, Plan { end: Some(Kill), ..nothing() }),
            (
                "changed",
                Some("cut-off"),
                Some(Kill),
                Docker,
                Plan { end: Some(Kill), begin: Some(CutOff), ..nothing() },
            ),
            ("simulated", Some("hold-join"), None, InMemory, nothing()),
            ("refused", Some("hold-join"), None, Docker, Plan { is_refused: true, ..nothing() }),
        ];
        for (case, asked, present, backend, expected) in cases {
            assert_eq!(plan(asked, present, backend.capabilities()), expected, "{case}");
        }
    }
}
