//! What a controller is.

use super::{Pass, Result};
use crate::object::{Key, Kind};

pub(crate) trait Controller: Send + Sync + 'static {
    type Object: Kind;
    /// The lower-cased kind. It names the controller in logs, events and metrics.
    const NAME: &'static str;
    /// Stored before the first pass, and dropped on [`Outcome::Released`].
    const FINALIZER: Option<&'static str>;
    /// False for a second controller of a kind, which must leave `Paused` and `observedGeneration` to the first.
    const OWNS_STATUS: bool = true;
    /// Whether every status of a deleted object is [routine](Self::is_routine), as where others only wait for its end.
    const DELETION_IS_ROUTINE: bool = false;

    /// Takes whatever steps are possible now, and never waits for the next.
    ///
    /// Changes to `object` are written afterwards, also if the pass fails. A paused object gets no pass, and neither
    /// does one that is deleted and released.
    fn reconcile(&self, object: &mut Self::Object, pass: &Pass) -> impl Future<Output = Result<Outcome>> + Send;

    /// An object that has no need of the finalizer gets neither that nor a pass. One that has it keeps both.
    fn needs_finalizer(_object: &Self::Object) -> bool {
        true
    }

    /// Whether the status that a pass has left only tells of progress: no next step waits for it, and the next pass
    /// would find it again. Such a status is written once the API server has time, unless news has overtaken it.
    fn is_routine(_before: &Self::Object, _after: &Self::Object) -> bool {
        false
    }

    /// Runs in place of a pass, for a controller whose own condition should tell of the pause.
    fn paused(&self, _object: &mut Self::Object, _cause: &str) {}

    /// The object is gone. Drop what is kept for it in memory.
    fn forget(&self, _key: &Key) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// Nothing more to do until the object is woken.
    Idle,
    /// The object is deleted and nothing depends on it any more.
    Released,
}
