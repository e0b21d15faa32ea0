//! Restart policies.
//!
//! A container is made with one retry, so that one that cannot boot stays down and can be looked at. Once it has
//! worked, the engine is told to bring it back whenever nobody has stopped it.

use bollard::models::{ContainerUpdateBody, RestartPolicy, RestartPolicyNameEnum as Name};

use crate::docker::containers::{Container, Containers};
use crate::docker::error::{Result, failed_to};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Policy {
    /// Only a user sets this.
    Never,
    WhileBooting,
    UnlessStopped,
    /// For a load balancer that the engine has signalled. It takes any signal for a user's stop, and under
    /// `unless-stopped` would leave the container down after a reboot.
    Always,
}

impl From<Policy> for RestartPolicy {
    fn from(policy: Policy) -> Self {
        let (name, retries) = match policy {
            Policy::Never => (Name::NO, 0),
            Policy::WhileBooting => (Name::ON_FAILURE, 1),
            Policy::UnlessStopped => (Name::UNLESS_STOPPED, 0),
            Policy::Always => (Name::ALWAYS, 0),
        };
        Self { name: Some(name), maximum_retry_count: Some(retries) }
    }
}

pub(crate) fn while_booting() -> RestartPolicy {
    Policy::WhileBooting.into()
}

impl Containers {
    /// Signals the first process, from inside if the image has `kill`, as kind's and capdock's do.
    pub(crate) async fn signal(&self, container: &Container, signal: &str) -> Result<()> {
        let argv = ["kill", "-s", signal.trim_start_matches("SIG"), "1"];
        if self.exec(container, "send a signal", &argv).run().await.is_ok() {
            return Ok(());
        }
        self.signal_through_engine(container, signal).await?;
        match self.policy(container).await? {
            Policy::WhileBooting | Policy::UnlessStopped => self.set_policy(container, Policy::Always).await,
            Policy::Never | Policy::Always => Ok(()),
        }
    }

    pub(crate) async fn policy(&self, container: &Container) -> Result<Policy> {
        let policy = self.inspect(container).await?.host_config.and_then(|config| config.restart_policy);
        Ok(match policy.and_then(|policy| policy.name) {
            Some(Name::ON_FAILURE) => Policy::WhileBooting,
            Some(Name::UNLESS_STOPPED) => Policy::UnlessStopped,
            Some(Name::ALWAYS) => Policy::Always,
            Some(Name::NO | Name::EMPTY) | None => Policy::Never,
        })
    }

    pub(crate) async fn set_policy(&self, container: &Container, policy: Policy) -> Result<()> {
        let update = ContainerUpdateBody { restart_policy: Some(policy.into()), ..Default::default() };
        let updated = self.docker.update_container(&container.id, update).await;
        updated.map_err(failed_to(format!("set the restart policy of {}", container.name)))
    }
}
