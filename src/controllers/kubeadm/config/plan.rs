//! Which bootstrap data a config gets, if any.

use super::obstacle::Obstacle;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Observed {
    pub(super) has_data: bool,
    pub(super) has_node: bool,
    /// The config, its Machine or its Cluster is being deleted.
    pub(super) is_going: bool,
    pub(super) is_control_plane: bool,
    pub(super) has_infrastructure: bool,
    pub(super) is_up: bool,
}

#[derive(Debug)]
pub(super) enum Step {
    Leave,
    /// The data has been written. A change to the spec never rewrites it.
    Keep,
    Wait(Obstacle),
    /// Bid for the init lock.
    Init,
    Join,
}

pub(super) fn next(seen: &Observed) -> Step {
    match seen {
        Observed { is_going: true, .. } => Step::Leave,
        Observed { has_data: true, .. } | Observed { has_node: true, .. } => Step::Keep,
        Observed { has_infrastructure: false, .. } => Step::Wait(Obstacle::NoInfrastructure),
        Observed { is_up: true, .. } => Step::Join,
        Observed { is_control_plane: true, .. } => Step::Init,
        Observed { .. } => Step::Wait(Obstacle::NotUp),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn join_data_waits_for_up_and_init_data_ends_with_it() {
        let worker = Observed { has_infrastructure: true, ..Observed::default() };
        let plane = Observed { is_control_plane: true, ..worker };

        assert!(matches!(next(&plane), Step::Init));
        assert!(matches!(next(&worker), Step::Wait(Obstacle::NotUp)));
        assert!(matches!(next(&Observed { is_up: true, ..plane }), Step::Join));
        assert!(matches!(next(&Observed { is_up: true, ..worker }), Step::Join));
        assert!(matches!(next(&Observed { has_infrastructure: false, ..plane }), Step::Wait(_)));
    }

    #[test]
    fn nothing_is_written_for_a_machine_that_is_served_or_going() {
        let plane = Observed { is_control_plane: true, has_infrastructure: true, ..Observed::default() };

        assert!(matches!(next(&Observed { has_data: true, ..plane }), Step::Keep));
        assert!(matches!(next(&Observed { has_node: true, ..plane }), Step::Keep));
        assert!(matches!(next(&Observed { is_going: true, ..plane }), Step::Leave));
    }
}
