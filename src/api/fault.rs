//! The faults that a machine of any backend can be given.

use clap::ValueEnum;

/// On an infrastructure machine or cluster. The in-memory backend knows more values than [`Outage`].
pub(crate) const ANNOTATION: &str = "capdock/fault";

/// An infrastructure machine has this condition from just before an [`Outage`] begins until it is healed, with that
/// as its reason. Status is how the daemon tells its own doing from a container that someone else has stopped.
pub(crate) const FAULTED: &str = "Faulted";
/// The reason of [`FAULTED`] while the annotation has a value that the backend does not know.
pub(crate) const REFUSED: &str = "Refused";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Outage {
    /// Cut the machine's power. It keeps its disk, and boots when it is healed
    Kill,
    /// Halt its processes. They go on where they were when it is healed
    Freeze,
    /// Drop every packet to and from it
    CutOff,
    /// Remove it for good, with its disk
    Lost,
}

impl Outage {
    /// The value of the annotation.
    pub(crate) fn name(self) -> &'static str {
        self.words().0
    }

    pub(crate) fn reason(self) -> &'static str {
        self.words().1
    }

    /// Completes "The machine is ...".
    pub(crate) fn state(self) -> &'static str {
        self.words().2
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::value_variants().iter().copied().find(|outage| outage.name() == name)
    }

    pub(crate) fn with_reason(reason: &str) -> Option<Self> {
        Self::value_variants().iter().copied().find(|outage| outage.reason() == reason)
    }

    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Kill => ("kill", "Killed", "killed"),
            Self::Freeze => ("freeze", "Frozen", "frozen"),
            Self::CutOff => ("cut-off", "CutOff", "cut off"),
            Self::Lost => ("lost", "Lost", "lost"),
        }
    }
}
