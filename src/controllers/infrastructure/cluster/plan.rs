//! What to do about a cluster's load balancer, and what to say of it.

use crate::api::condition::Condition;
use crate::api::condition::reason::FAILED;
use crate::api::power::{Power, STARTING};
use crate::backend::BalancerState;

pub(super) const LOAD_BALANCER_AVAILABLE: &str = "LoadBalancerAvailable";

pub(super) struct Observed {
    pub(super) is_managed_externally: bool,
    pub(super) power: Power,
    /// The Cluster or its infrastructure cluster is being deleted.
    pub(super) is_deleting: bool,
    /// The load balancer served when it was last looked at.
    pub(super) was_available: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    LeaveToOthers,
    ReportStop,
    Serve { may_create: bool },
}

pub(super) fn plan(seen: &Observed) -> Step {
    match seen.power {
        _ if seen.is_managed_externally => Step::LeaveToOthers,
        Power::Stopped => Step::ReportStop,
        // Should the cache not yet know of a deletion, the finalizer still sees to it that the balancer is removed.
        Power::On | Power::Starting => Step::Serve { may_create: !seen.is_deleting },
    }
}

/// The condition for the backend's answer, or for the text of its error. `None` leaves the condition as it is.
pub(super) fn availability(seen: &Observed, answer: Result<&BalancerState, String>) -> Option<Condition> {
    let unavailable = |reason, message: &str| Some(Condition::no(LOAD_BALANCER_AVAILABLE, reason).because(message));
    match answer {
        Ok(BalancerState::Serving(_)) => Some(Condition::yes(LOAD_BALANCER_AVAILABLE, "Available")),
        Ok(BalancerState::Starting(doing)) => unavailable("NotAvailable", doing),
        // `capdock start` may be about to start the container.
        Ok(BalancerState::Unavailable(why)) if seen.power == Power::Starting => unavailable(STARTING, why),
        Ok(BalancerState::Unavailable(why)) => unavailable(FAILED, why),
        // A balancer that has served goes on doing so, whatever keeps us from looking at it.
        Err(_) if seen.was_available => None,
        Err(error) => unavailable("InternalError", &error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Endpoint;

    const RUNNING: Observed =
        Observed { is_managed_externally: false, power: Power::On, is_deleting: false, was_available: false };

    #[test]
    fn a_load_balancer_is_made_only_for_a_cluster_that_is_ours_runs_and_stays() {
        let cases = [
            ("new", RUNNING, Step::Serve { may_create: true }),
            ("starting", Observed { power: Power::Starting, ..RUNNING }, Step::Serve { may_create: true }),
            ("being deleted", Observed { is_deleting: true, ..RUNNING }, Step::Serve { may_create: false }),
            ("stopped", Observed { power: Power::Stopped, ..RUNNING }, Step::ReportStop),
            (
                "another's",
                Observed { is_managed_externally: true, power: Power::Stopped, ..RUNNING },
                Step::LeaveToOthers,
            ),
        ];
        for (case, seen, expected) in cases {
            assert_eq!(plan(&seen), expected, "{case}");
        }
    }

    #[test]
    fn only_what_the_user_must_mend_is_a_failure() {
        let serving = BalancerState::Serving(Endpoint { host: "a".into(), port: 1, published: None });
        let (booting, stopped) = (BalancerState::Starting(String::new()), BalancerState::Unavailable(String::new()));
        let cases = [
            ("serving", RUNNING, Ok(&serving), Some("Available")),
            ("booting", RUNNING, Ok(&booting), Some("NotAvailable")),
            ("stopped by hand", RUNNING, Ok(&stopped), Some(FAILED)),
            ("about to be started", Observed { power: Power::Starting, ..RUNNING }, Ok(&stopped), Some(STARTING)),
            ("Docker is down", RUNNING, Err(String::new()), Some("InternalError")),
            ("Docker went down later", Observed { was_available: true, ..RUNNING }, Err(String::new()), None),
        ];
        for (case, seen, answer, reason) in cases {
            assert_eq!(availability(&seen, answer).map(|condition| condition.reason).as_deref(), reason, "{case}");
        }
    }
}
