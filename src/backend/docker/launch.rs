//! Getting a new container to run. Nodes and load balancers share it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bollard::models::ContainerCreateBody;
use tokio::task::JoinError;

use super::Docker;
use crate::backend::Progress;
use crate::docker::boot::BootError;
use crate::docker::containers::{Container, Life};
use crate::docker::error::Result;
use crate::docker::image::{Chosen, ImageError};
use crate::docker::{Error, Removal, inotify, label};
use crate::runtime::Pass;

/// How long a container that did not come up stays, which keeps a hopeless one from being made again and again.
const KEEP_FAILED: Duration = Duration::from_secs(15);
/// Between picking an address or a port and starting with it, someone else can take it.
const KEEP_OUTRUN: Duration = Duration::from_secs(2);
/// No event tells of a change to a claim or a network, or that an address has become free.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(10);
const CONSOLE_LINES: usize = 15;

/// Why a container does not run yet.
pub(super) enum Halt {
    /// A state to report.
    At(Progress),
    Error(Error),
}

impl Halt {
    pub(super) fn failed(message: impl Into<String>) -> Self {
        Self::At(Progress::Failed(message.into()))
    }

    /// A change to the cluster's containers brings the next pass.
    pub(super) fn starting() -> Self {
        Self::At(Progress::Underway(STARTING.to_owned()))
    }

    /// The state of a load balancer that has come only this far.
    pub(super) fn into_state<S>(
        self,
        pass: &Pass,
        starting: fn(String) -> S,
        unavailable: fn(String) -> S,
    ) -> Result<S> {
        match self {
            Self::At(Progress::Failed(why)) => {
                pass.wake_after(LOOK_AGAIN_AFTER);
                Ok(unavailable(why))
            }
            Self::At(Progress::Underway(doing)) => Ok(starting(doing)),
            Self::At(Progress::Done) => Ok(starting(String::new())),
            Self::Error(error) => Err(error),
        }
    }
}

impl From<Progress> for Halt {
    fn from(progress: Progress) -> Self {
        Self::At(progress)
    }
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

pub(super) fn log_image_step(step: &str) {
    tracing::info!("{step}");
}

impl Docker {
    /// The image that `choose` finds, pulls or builds in the background.
    pub(super) fn image<F>(&self, pass: &Pass, key: &str, choose: impl FnOnce() -> F) -> Result<String, Progress>
    where
        F: Future<Output = Result<Chosen, ImageError>> + Send + 'static,
    {
        let as_progress = |error: ImageError| match error.is_permanent() {
            true => Progress::Failed(error.to_string()),
            false => Progress::Underway(error.to_string()),
        };
        let start = || futures::TryFutureExt::map_err(choose(), as_progress);
        let chosen = self.image_choices.poll(pass, key, "Finding, pulling or building the image", start)?;
        if let Some(wanted) = chosen.stands_in_for {
            pass.note("ImageStandsIn", format!("{} stands in for {wanted}, which cannot be pulled", chosen.name));
        }
        Ok(chosen.name)
    }

    /// `key` is the one under which the image was chosen.
    pub(super) async fn create(
        &self,
        pass: &Pass,
        key: &str,
        name: &str,
        config: ContainerCreateBody,
    ) -> Result<Container, Halt> {
        let (containers, own_name) = (self.containers.clone(), name.to_owned());
        match to_its_end(async move { containers.create(&own_name, config).await }).await {
            // Not found is an image that was removed meanwhile, and a conflict a name that was taken meanwhile.
            Err(error) if error.refusal().is_some_and(|status| status != 404 && status != 409) => {
                pass.wake_after(KEEP_FAILED);
                Err(Halt::failed(error.to_string()))
            }
            // Choosing the image again would change the status, and so wake the object at once, for ever.
            Err(error) if error.refusal() != Some(404) => Err(error.into()),
            created => {
                self.image_choices.forget(key);
                Ok(created?)
            }
        }
    }

    /// Starts a container that has never done any work, or else removes it so that a later pass can make it again.
    /// The engine's event about either brings that pass.
    pub(super) async fn start_or_discard(&self, pass: &Pass, container: &Container) -> Result<Progress> {
        let mut state = self.containers.state(container).await?;
        if container.life == Life::NeverStarted && state.error.as_deref().is_none_or(str::is_empty) {
            let (containers, own) = (self.containers.clone(), container.clone());
            match to_its_end(async move { containers.start(&own).await }).await {
                Err(error) if error.refusal().is_some() => state.error = Some(error.to_string()),
                started => return started.map(|()| Progress::Underway(STARTING.to_owned())),
            }
            // From here on the engine's record is what counts, so that the message stays the same.
            state.error = self.containers.state(container).await?.error.filter(|text| !text.is_empty()).or(state.error);
        }
        if state.running == Some(true) {
            return Ok(Progress::Underway(STARTING.to_owned()));
        }

        let name = &container.name;
        let (progress, keep) = match state.error.unwrap_or_default() {
            // The engine itself lacks a capability, so it cannot grant all of them.
            error if error.contains("unable to apply caps") && container.label(label::PRIVILEGED).is_some() => {
                self.privileged_refused.store(true, Relaxed);
                (Progress::Underway(STARTING.to_owned()), Duration::ZERO)
            }
            error if error.contains("already in use") || error.contains("already allocated") => {
                (Progress::Underway(format!("{name} cannot start: {error}")), KEEP_OUTRUN)
            }
            error if !error.is_empty() => (Progress::Failed(format!("{name} cannot start: {error}")), KEEP_FAILED),
            _ => {
                let console = self.containers.console_tail(container, CONSOLE_LINES).await?;
                (exited_early(name, state.exit_code.unwrap_or_default(), &console), KEEP_FAILED)
            }
        };
        if !keep.is_zero() && pass.now() < container.created + keep {
            pass.wake_at(container.created + keep);
        } else if self.containers.remove(container).await? == Removal::Gone {
            pass.waker().wake();
        }
        Ok(progress)
    }
}

/// Lets a call outlast the deadline of its pass. On a slow disk, filling a node's volume takes longer than that, and an
/// engine whose client has gone may undo the work.
async fn to_its_end<T: Send + 'static>(call: impl Future<Output = T> + Send + 'static) -> T {
    match tokio::spawn(call).await.map_err(JoinError::try_into_panic) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The process is ending.
        Err(Err(_)) => std::future::pending().await,
    }
}

const STARTING: &str = "Starting the container";

fn exited_early(name: &str, code: i64, console: &str) -> Progress {
    const KILLED: i64 = 137;
    if code == KILLED {
        return Progress::Underway(format!("{name} was killed while it booted, and is about to be replaced"));
    }
    let advice = inotify::advice(console);
    Progress::Failed(format!("{name} exited with code {code} while it booted.{advice}\nIts console ends:\n{console}"))
}

impl From<BootError> for Progress {
    fn from(error: BootError) -> Self {
        match error {
            BootError::Engine(_) => Self::Underway(error.to_string()),
            BootError::TimedOut(why) => Self::Failed(why),
        }
    }
}
