//! The peer: real kind, with the node image that capdock uses. Needs `kind` on PATH.

use std::time::{Duration, Instant};

use crate::nodes::{Image, Size, until_dns_answers};
use crate::support::*;

/// It is deleted when dropped.
struct Kind(String);

/// How long it takes until DNS answers, and how long the deletion does.
pub async fn measure(size: Size) -> (Duration, Duration) {
    let (home, image) = (Home::empty(), Image::find().await);
    let roles = [("control-plane", size.control_planes), ("worker", size.workers)];
    let nodes: Vec<_> = roles.into_iter().flat_map(|(role, count)| vec![json!({"role": role}); count]).collect();
    let config = json!({"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster", "nodes": nodes});
    std::fs::write(home.scratch("kind.yaml"), config.to_string()).unwrap();
    let path = if image.may_be_privileged { "" } else { concat!(env!("CARGO_MANIFEST_DIR"), "/hack/unprivileged:") };
    let cluster = Kind(Cluster::docker("kind").name().to_owned());
    let kind =
        async |words: &str| home.sh(&format!("PATH={path}$PATH kind {words} --name {}", cluster.0)).await.success();

    let began = Instant::now();
    kind(&format!("create cluster --image {} --config kind.yaml", image.name)).await;
    until_dns_answers(&cluster.0).await;
    let (created, began) = (began.elapsed(), Instant::now());
    kind("delete cluster").await;
    (created, began.elapsed())
}

impl Drop for Kind {
    fn drop(&mut self) {
        let mut kind = std::process::Command::new("kind");
        let _ = kind.args(["delete", "cluster", "--quiet", "--kubeconfig=/dev/null", "--name", &self.0]).output();
    }
}
