//! Pods in a workload cluster.

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::AttachParams};
use tokio::io::AsyncReadExt;

use crate::support::*;

/// `capdock/node` holds it.
const BUSYBOX: &str = "docker.io/library/busybox:1.37.0";

/// Starts a pod on `node` that serves its own name over HTTP, and returns it once it is ready. Its `app` label is its name.
pub async fn run_server(ns: &Namespace, workload: &Objects, name: &str, node: &str) -> Value {
    let pod = json!({
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {
            "nodeName": node,
            "terminationGracePeriodSeconds": 0,
            "containers": [{
                "name": "main",
                "image": BUSYBOX,
                "command": ["sh", "-c", "hostname >/tmp/index.html && exec httpd -f -h /tmp"],
            }],
        },
    });
    ns.wait_for("the default service account", async || workload.find("ServiceAccount", "default").await).await;
    workload.create(&pod).await;
    ns.wait_for(&format!("the pod {name}"), async || workload.find("Pod", name).await.filter(|pod| pod.is("Ready")))
        .await
}

/// Waits until a shell command in a pod prints `expected`. Routes, rules and records each follow a pod by a moment.
pub async fn wait_for_output(ns: &Namespace, workload: &Objects, pod: &str, command: &str, expected: &str) {
    let what = format!("`{command}` in the pod {pod} to print {expected:?}");
    ns.wait_for(&what, async || output(workload, pod, command).await.is_some_and(|text| text.contains(expected))).await;
}

async fn output(workload: &Objects, pod: &str, command: &str) -> Option<String> {
    let pods = Api::<Pod>::namespaced(workload.client(), workload.name());
    let mut process = pods.exec(pod, ["sh", "-c", command], &AttachParams::default().stderr(false)).await.ok()?;
    let mut text = String::new();
    process.stdout()?.read_to_string(&mut text).await.ok()?;
    Some(text)
}

/// Waits until a cluster has exactly `count` Nodes, all Ready, and returns them.
pub async fn wait_for_nodes(ns: &Namespace, workload: &Objects, count: usize) -> Vec<Value> {
    let settled = |nodes: &Vec<Value>| nodes.len() == count && nodes.iter().all(|node| node.is("Ready"));
    ns.wait_for(&format!("{count} ready Nodes"), async || workload.try_select("Node", "").await.ok().filter(settled))
        .await
}
