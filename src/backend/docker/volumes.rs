//! The folders of a cluster's PersistentVolumes.

use super::Docker;
use super::events::Topic;
use crate::api::condition::name_some;
use crate::api::identity::ClusterRef;
use crate::backend::{Progress, VolumeChanges};
use crate::docker::error::Result;
use crate::docker::power::originals;
use crate::docker::{label, storage};
use crate::runtime::Pass;

impl Docker {
    pub(super) async fn change_folders(
        &self,
        pass: &Pass,
        cluster: &ClusterRef,
        changes: &VolumeChanges,
    ) -> Result<Progress> {
        self.wakers.subscribe(Topic::Cluster(cluster.name.clone()), pass.waker());
        let mut nodes = originals(&self.containers, cluster).await?;
        nodes.retain(|node| node.label(label::MACHINE).is_some());
        let lacking: Vec<_> = nodes.iter().filter(|node| !node.mounts.iter().any(|it| it == storage::PATH)).collect();
        if !lacking.is_empty() {
            return Ok(Progress::Failed(format!(
                "Storage was turned on after {} had been made. `capdock rollout restart` replaces them",
                name_some("node", lacking.iter().map(|node| &node.name))
            )));
        }
        if changes.make.is_empty() && changes.remove.is_empty() {
            return Ok(Progress::Done);
        }
        // The oldest is past its boot, which a command could upset.
        let Some(node) = nodes.iter().filter(|node| node.is_active()).min_by_key(|node| node.created) else {
            return Ok(Progress::Underway("Waiting for a node to run".to_owned()));
        };
        let steps = [
            ("make a volume", ["mkdir", "--parents", "--mode=777"], &changes.make),
            ("remove a volume", ["rm", "-rf", "--one-file-system"], &changes.remove),
        ];
        for (action, command, names) in steps.into_iter().filter(|(_, _, names)| !names.is_empty()) {
            let paths: Vec<_> = names.iter().map(|name| storage::path_of(name)).collect();
            let argv: Vec<_> = command.into_iter().chain(paths.iter().map(String::as_str)).collect();
            self.containers.exec(node, action, &argv).run().await?;
        }
        Ok(Progress::Done)
    }
}
