//! Pods in a workload cluster.
//!
//! No image can be pulled, and kind's nodes hold none with a shell. So a pod borrows its programs from its node.

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::AttachParams};
use tokio::io::AsyncReadExt;

use crate::support::*;

/// Answers each request with the file that it is given.
const WEB_SERVER: &str = r#"
    use IO::Socket::IP;
    my $server = IO::Socket::IP->new(LocalHost => '::', LocalPort => 80, V6Only => 0, Listen => 9, ReuseAddr => 1) or die $@;
    my $page = join '', <>;
    $SIG{PIPE} = 'IGNORE';
    while (my $client = $server->accept) {
        while (<$client>) { last if /^\r?$/ }
        print $client "HTTP/1.0 200 OK\r\n\r\n$page";
    }"#;

/// The spec of a pod that runs Perl from its node, whatever its image holds.
pub fn perl_pod(image: &str, arguments: &[&str]) -> Value {
    let folders = ["usr", "bin", "lib", "lib64"];
    let mounts = folders.map(|name| json!({"name": name, "mountPath": format!("/{name}"), "readOnly": true}));
    let container = json!({
        "name": "main",
        "image": image,
        "imagePullPolicy": "Never",
        "command": ["/usr/bin/perl", "-e"],
        "args": arguments,
        "securityContext": {"runAsUser": 0},
        "volumeMounts": mounts,
    });
    // Not every architecture has all of them.
    let volumes = folders
        .map(|name| json!({"name": name, "hostPath": {"path": format!("/{name}"), "type": "DirectoryOrCreate"}}));
    json!({"terminationGracePeriodSeconds": 0, "containers": [container], "volumes": volumes})
}

/// A pod on `node` that serves a file over HTTP. Its `app` label is its name.
pub fn server(name: &str, node: &str, image: &str, file: &str) -> Value {
    let mut spec = perl_pod(image, &[WEB_SERVER, file]);
    spec["nodeName"] = node.into();
    json!({"kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
}

/// The image that a node is sure to have.
pub async fn pause_image(node: &str) -> String {
    let images = docker(&["exec", node, "ctr", "--namespace=k8s.io", "images", "list", "--quiet"]).await;
    images.lines().find(|image| image.contains("/pause:")).unwrap().to_owned()
}

/// Starts a pod on `node` that serves its own name, and returns it once it is ready.
pub async fn run_server(ns: &Namespace, workload: &Objects, name: &str, node: &str) -> Value {
    ns.wait_for("the default service account", async || workload.find("ServiceAccount", "default").await).await;
    workload.create(&server(name, node, &pause_image(node).await, "/etc/hostname")).await;
    ns.wait_for(&format!("the pod {name}"), async || workload.find("Pod", name).await.filter(|pod| pod.is("Ready")))
        .await
}

/// The shell command that prints a page.
pub fn fetch(url: &str) -> String {
    format!("curl --silent --globoff --max-time {} '{url}'", 2 * slowdown())
}

/// Waits until a shell command in a pod prints `expected`. Routes, rules and records each follow a pod by a moment.
pub async fn wait_for_output(ns: &Namespace, workload: &Objects, pod: &str, command: &str, expected: &str) {
    let what = format!("`{command}` in the pod {pod} to print {expected:?}");
    ns.wait_for(&what, async || output(workload, pod, command).await.is_some_and(|text| text.contains(expected))).await;
}

/// What a shell command in a pod prints, if it can be run.
pub async fn output(workload: &Objects, pod: &str, command: &str) -> Option<String> {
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
