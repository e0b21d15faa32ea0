//! What the clusters of capdock and of its peers have alike.

use std::time::{Duration, Instant};

use tokio::process::Command;

use crate::support::{docker, finish};

pub const VERSION: &str = "v1.34.3";
pub const PATIENCE: Duration = Duration::from_secs(300);
const RESOLVE: &str = include_str!("../../src/client/usable/resolve.pl");

#[derive(Clone, Copy)]
pub struct Size {
    pub control_planes: usize,
    pub workers: usize,
}

impl Size {
    pub const ONE: Self = Self { control_planes: 1, workers: 0 };
    pub const USUAL: Self = Self { control_planes: 1, workers: 1 };
    pub const LARGE: Self = Self { control_planes: 3, workers: 2 };
}

pub struct Image {
    pub name: String,
    pub may_be_privileged: bool,
}

impl Image {
    pub async fn find() -> Self {
        let own = format!("capdock/node:{VERSION}");
        let name = if succeeds(&["image", "inspect", &own]).await { own } else { format!("kindest/node:{VERSION}") };
        let may_be_privileged =
            succeeds(&["run", "--rm", "--pull=never", "--privileged", "--entrypoint=true", &name]).await;
        Self { name, may_be_privileged }
    }
}

/// Asks from a worker, if the cluster has one, at the address that its pods are told.
pub async fn until_dns_answers(cluster: &str) {
    let label = format!("label=io.x-k8s.kind.cluster={cluster}");
    let listed = docker(&["ps", "--filter", &label, "--format", r#"{{.Label "io.x-k8s.kind.role"}} {{.Names}}"#]).await;
    let with_role = |role: &str| listed.lines().find_map(|line| line.strip_prefix(role));
    let (node, began) = (with_role("worker ").or(with_role("control-plane ")).unwrap(), Instant::now());
    while !succeeds(&["exec", node, "perl", "-e", RESOLVE]).await {
        assert!(began.elapsed() < PATIENCE, "DNS does not answer {node}");
    }
}

pub async fn succeeds(arguments: &[&str]) -> bool {
    finish(Command::new("docker").args(arguments)).await.code == Some(0)
}
