//! What to do next with a machine that is to stay.

use crate::api::power::Power;
use crate::backend::{Bootstrap, Capabilities, Host, MachineState, Role};

/// All that the decision depends on.
#[derive(Clone, Debug)]
pub(super) struct Observed {
    pub(super) capabilities: Capabilities,
    pub(super) role: Role,
    pub(super) power: Power,
    pub(super) is_deleting: bool,
    pub(super) life: Life,
}

#[derive(Clone, Debug)]
pub(super) enum Life {
    /// It has never had a provider ID.
    Unprovisioned {
        obstacle: Option<Wait>,
        /// Some control-plane machine of its cluster has yet to boot. It is read only for a worker that could boot ahead.
        control_plane_is_booting: bool,
    },
    Provisioned(MachineState),
    /// It has a provider ID, and its cluster's ID is not known now.
    Unknown,
}

/// Why a machine is not created now.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Wait {
    Infrastructure,
    ControlPlane,
    BootstrapData,
    Deletion,
    OtherBackend,
    Error(String),
}

impl Wait {
    /// Whether the machine will be created once it has its bootstrap data.
    pub(super) fn is_for_bootstrap_data(&self) -> bool {
        matches!(self, Self::ControlPlane | Self::BootstrapData)
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Idle,
    Wait(Wait),
    /// The machine boots while it waits. Nothing shows of that, so it reads as upstream's would.
    BootAhead(Wait),
    Provision,
    /// Start the bootstrap, if its data is there, and go on with the [`Upkeep`].
    Bootstrap(MachineState),
    Keep(MachineState),
}

pub(super) fn plan(seen: &Observed) -> Step {
    match seen.life.clone() {
        Life::Unknown => Step::Idle,
        Life::Unprovisioned { obstacle: None, .. } => Step::Provision,
        // Everything waits for the control plane's boot, and `kubeadm init` leaves time enough for a worker's.
        Life::Unprovisioned { obstacle: Some(wait), control_plane_is_booting } => {
            let would_hinder = seen.role == Role::Worker && control_plane_is_booting;
            if seen.capabilities.boots_ahead && wait.is_for_bootstrap_data() && !would_hinder {
                Step::BootAhead(wait)
            } else {
                Step::Wait(wait)
            }
        }
        Life::Provisioned(state) => {
            let is_due = state.host == Host::Up && state.bootstrap == Bootstrap::NotStarted && !seen.is_deleting;
            if is_due { Step::Bootstrap(state) } else { Step::Keep(state) }
        }
    }
}

/// What a provisioned machine needs, besides the report of its state.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Upkeep {
    /// Its loss is put down to the stop of its cluster.
    pub(super) report_stop: bool,
    pub(super) initialise_node: bool,
    pub(super) keep_certificates: bool,
}

pub(super) fn upkeep(seen: &Observed, state: &MachineState) -> Upkeep {
    let is_serving = state.host == Host::Up && state.bootstrap == Bootstrap::Completed;
    Upkeep {
        report_stop: seen.power != Power::On && matches!(state.host, Host::Lost(_)) && !state.is_gone,
        initialise_node: is_serving && seen.capabilities.runs_kubelets,
        keep_certificates: is_serving && seen.power != Power::Stopped,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::BackendName;

    const SIMULATED: Capabilities = BackendName::InMemory.capabilities();

    fn worker(life: Life) -> Observed {
        let capabilities = BackendName::Docker.capabilities();
        Observed { capabilities, role: Role::Worker, power: Power::On, is_deleting: false, life }
    }

    fn state(host: Host, bootstrap: Bootstrap) -> MachineState {
        MachineState { host, bootstrap, ..MachineState::default() }
    }

    #[test]
    fn a_machine_boots_ahead_only_if_it_will_be_needed_and_keeps_no_control_plane_from_booting() {
        let new =
            |obstacle, control_plane_is_booting| worker(Life::Unprovisioned { obstacle, control_plane_is_booting });
        let waiting = |wait| new(Some(wait), false);
        let cases = [
            ("all is there", new(None, false), Step::Provision),
            ("during kubeadm init", waiting(Wait::ControlPlane), Step::BootAhead(Wait::ControlPlane)),
            ("while the control plane boots", new(Some(Wait::ControlPlane), true), Step::Wait(Wait::ControlPlane)),
            (
                "the control plane itself",
                Observed { role: Role::ControlPlane, ..new(Some(Wait::BootstrapData), true) },
                Step::BootAhead(Wait::BootstrapData),
            ),
            (
                "simulated",
                Observed { capabilities: SIMULATED, ..waiting(Wait::BootstrapData) },
                Step::Wait(Wait::BootstrapData),
            ),
            ("no load balancer", waiting(Wait::Infrastructure), Step::Wait(Wait::Infrastructure)),
            ("about to go", waiting(Wait::Deletion), Step::Wait(Wait::Deletion)),
            ("in another backend's cluster", waiting(Wait::OtherBackend), Step::Wait(Wait::OtherBackend)),
        ];
        for (case, seen, expected) in cases {
            assert_eq!(plan(&seen), expected, "{case}");
        }
    }

    #[test]
    fn a_provisioned_machine_is_bootstrapped_once_and_never_made_again() {
        let cases = [
            ("booted", state(Host::Up, Bootstrap::NotStarted), false, true),
            ("deleted first", state(Host::Up, Bootstrap::NotStarted), true, false),
            ("under way", state(Host::Up, Bootstrap::Running), false, false),
            ("failed", state(Host::Up, Bootstrap::Failed(String::new())), false, false),
            ("stopped first", state(Host::Lost(String::new()), Bootstrap::NotStarted), false, false),
            ("removed", state(Host::Lost(String::new()), Bootstrap::Unknown), false, false),
        ];
        for (case, state, is_deleting, is_due) in cases {
            let seen = Observed { is_deleting, ..worker(Life::Provisioned(state.clone())) };
            assert_eq!(plan(&seen), if is_due { Step::Bootstrap(state) } else { Step::Keep(state) }, "{case}");
        }
        assert_eq!(plan(&worker(Life::Unknown)), Step::Idle);
    }

    #[test]
    fn only_a_machine_that_serves_is_kept_up_and_only_one_that_exists_can_be_stopped() {
        let with_power = |power| Observed { power, ..worker(Life::Unknown) };
        let serving = || state(Host::Up, Bootstrap::Completed);
        let lost = || state(Host::Lost(String::new()), Bootstrap::Completed);
        let nothing = Upkeep::default;
        let cases = [
            (
                "serving",
                with_power(Power::On),
                serving(),
                Upkeep { initialise_node: true, keep_certificates: true, ..nothing() },
            ),
            (
                "simulated",
                Observed { capabilities: SIMULATED, ..with_power(Power::On) },
                serving(),
                Upkeep { keep_certificates: true, ..nothing() },
            ),
            ("joining", with_power(Power::On), state(Host::Up, Bootstrap::Running), nothing()),
            ("about to stop", with_power(Power::Stopped), serving(), Upkeep { initialise_node: true, ..nothing() }),
            ("stopped", with_power(Power::Stopped), lost(), Upkeep { report_stop: true, ..nothing() }),
            ("about to start", with_power(Power::Starting), lost(), Upkeep { report_stop: true, ..nothing() }),
            ("stopped by hand", with_power(Power::On), lost(), nothing()),
            ("removed while stopped", with_power(Power::Stopped), MachineState { is_gone: true, ..lost() }, nothing()),
        ];
        for (case, seen, state, expected) in cases {
            assert_eq!(upkeep(&seen, &state), expected, "{case}");
        }
    }
}
