//! Whether a Cluster is stopped.
//!
//! This is no pause. Controllers go on reporting, and a stopped Cluster can be deleted. They only leave its Machines
//! as they are.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

/// On a Cluster. A later format gets new values.
pub(crate) const ANNOTATION: &str = "capdock/power";

/// An infrastructure cluster's condition for as long as its Cluster has the annotation. Also the reason of every
/// condition that is false because of it.
pub(crate) const STOPPED: &str = "Stopped";
/// The reason of [`STOPPED`] while a container still runs.
pub(crate) const STOPPING: &str = "Stopping";
/// The reason of [`STOPPED`] until the Nodes have reported.
pub(crate) const STARTING: &str = "Starting";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Power {
    On,
    Stopped,
    /// Its containers have been started, and what is known of its Nodes may still date from before the stop.
    Starting,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the Cluster's annotation {ANNOTATION} has the unknown value {0:?}\nUse the capdock that set it, or remove it."
)]
pub(crate) struct UnknownPower(String);

impl Power {
    pub(crate) fn read(cluster: &ObjectMeta) -> Result<Self, UnknownPower> {
        let value = cluster.annotations.as_ref().and_then(|all| all.get(ANNOTATION)).map(String::as_str);
        let known = [Self::On, Self::Stopped, Self::Starting].into_iter().find(|power| power.annotation() == value);
        known.ok_or_else(|| UnknownPower(value.unwrap_or_default().to_owned()))
    }

    /// An unknown value counts as stopped, which is the state in which nothing can be lost.
    pub(crate) fn of(cluster: &ObjectMeta) -> Self {
        Self::read(cluster).unwrap_or(Self::Stopped)
    }

    pub(crate) fn annotation(self) -> Option<&'static str> {
        match self {
            Self::On => None,
            Self::Stopped => Some("stopped"),
            Self::Starting => Some("starting"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_of_a_later_version_is_refused_by_commands_and_holds_the_controllers() {
        let annotated = |value: &str| ObjectMeta {
            annotations: Some([(ANNOTATION.to_owned(), value.to_owned())].into()),
            ..ObjectMeta::default()
        };

        assert_eq!(Power::of(&ObjectMeta::default()), Power::On);
        assert_eq!(Power::of(&annotated("starting")), Power::Starting);
        assert_eq!(Power::of(&annotated("hibernating")), Power::Stopped);
        assert!(Power::read(&annotated("hibernating")).unwrap_err().to_string().contains("\"hibernating\""));
    }
}
