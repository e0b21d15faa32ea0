//! The daemon's part in stopping a cluster, and in bringing it back after a reboot.

use crate::api::identity::ClusterRef;
use crate::backend::Activity;
use crate::backend::docker::Docker;
use crate::backend::docker::events::Topic;
use crate::docker::containers::{Container, Life};
use crate::docker::error::Result;
use crate::docker::ownership;
use crate::docker::power::originals;
use crate::docker::power::policy::Policy;
use crate::runtime::Pass;

impl Docker {
    pub(super) async fn activity(&self, pass: &Pass, cluster: &ClusterRef) -> Result<Activity> {
        self.wakers.subscribe(Topic::Cluster(cluster.name.clone()), pass.waker());
        if let Some(refusal) = ownership::claim(&self.containers, &self.home_id, cluster).await? {
            return Ok(Activity::Foreign(refusal));
        }
        let runs = originals(&self.containers, cluster).await?.iter().any(|member| member.life == Life::Running);
        Ok(if runs { Activity::Running } else { Activity::Still })
    }

    /// Has the engine restart a container that works, unless a user has chosen another policy for it.
    pub(in crate::backend::docker) async fn keep_over_restarts(&self, container: &Container) -> Result<()> {
        if container.life != Life::Running || self.known(&container.id, |known| known.is_kept) {
            return Ok(());
        }
        if self.containers.policy(container).await? == Policy::WhileBooting {
            self.containers.set_policy(container, Policy::UnlessStopped).await?;
        }
        self.known(&container.id, |known| known.is_kept = true);
        Ok(())
    }
}
