//! What Docker holds of a cluster.

use std::time::Duration;

use tokio::process::Command;

use crate::support::*;

/// Replacing every node of a cluster is one wait.
pub const PATIENCE: Duration = Duration::from_secs(600);

/// A namespace of `home` whose waits allow for real machines.
pub async fn namespace(home: &Home) -> Namespace {
    home.namespace().await.with_patience(PATIENCE * slowdown())
}

/// The names of a cluster's containers, stopped ones too.
pub async fn of_cluster(name: &str) -> Vec<String> {
    let label = format!("label=io.x-k8s.kind.cluster={name}");
    docker(&["ps", "--all", "--filter", &label, "--format", "{{.Names}}"]).await.lines().map(Into::into).collect()
}

/// The container of a Machine that has its provider ID.
pub fn of_machine(machine: &Value) -> &str {
    machine.text("/spec/providerID").strip_prefix("docker:////").expect("the Machine has a container")
}

/// A file of a node, if the container runs and has it.
pub async fn read(container: &str, path: &str) -> Option<String> {
    let read = finish(Command::new("docker").args(["exec", container, "cat", path])).await;
    (read.code == Some(0)).then_some(read.stdout)
}

/// Everything that a cluster has in Docker at one moment, to be checked off later.
pub struct Footprint {
    cluster: String,
    volumes: Vec<String>,
}

impl Footprint {
    pub async fn of(cluster: &str) -> Self {
        let mut volumes = Vec::new();
        for container in of_cluster(cluster).await {
            let mounts = docker(&["inspect", "--format", "{{range .Mounts}}{{.Name}} {{end}}", &container]).await;
            volumes.extend(mounts.split_whitespace().map(String::from));
        }
        assert!(!volumes.is_empty(), "{cluster} has no node");
        Self { cluster: cluster.into(), volumes }
    }

    pub async fn assert_gone(&self) {
        assert_eq!(of_cluster(&self.cluster).await, [""; 0]);
        let volumes = docker(&["volume", "ls", "--format", "{{.Name}} {{.Labels}}"]).await;
        let is_ours = |volume: &&str| {
            volume.contains(&self.cluster) || self.volumes.iter().any(|name| volume.starts_with(name.as_str()))
        };
        assert_eq!(volumes.lines().filter(is_ours).collect::<Vec<_>>(), [""; 0]);
    }
}
