//! A CI job with a kind cluster, and the daemon on the host.

use std::time::Duration;

use crate::containers;
use crate::kind_cluster::Kind;
use crate::support::*;

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_job_that_was_written_for_clusterctl_runs_on_kind() {
    let home = Home::empty();
    let kind = Kind::create(&home, &[]).await;

    let said = kind.sh("capdock init --infrastructure docker 2>&1").await;
    assert!(said.contains(&format!("context \"kind-{}\"", kind.name())), "{said}");
    let cluster = kind.create_workload_cluster().await;

    assert_eq!(kind.kubectl_in_a_pod("dns", "none", &["get", "--raw=/healthz"]).await, "ok");
    kind.assert_a_pod_can_use_the_kubeconfig_of(&cluster).await;
    kinds_commands_work_on(&kind, &cluster).await;
    kind.delete_workload_cluster(&cluster).await;

    kind.delete().await;
    wait_for_the_daemon_to_exit(&home).await;
    kind.sh("capdock uninstall").await;
    assert!(!home.path().exists());
}

async fn kinds_commands_work_on(kind: &Kind, cluster: &str) {
    assert!(kind.sh("kind get clusters").await.lines().any(|listed| listed == cluster));

    let node = kind.sh("kubectl get machines --output jsonpath={.items[0].status.nodeRef.name}").await;
    assert_eq!(kind.sh(&format!("kind get nodes --name {cluster} | sort")).await, format!("{node}\n{cluster}-lb"));

    kind.sh(&format!("kind get kubeconfig --name {cluster} >workload")).await;
    assert_eq!(kind.sh("kubectl --kubeconfig workload get nodes --output name").await, format!("node/{node}"));

    let image = format!("{cluster}:loaded");
    kind.sh(&format!("tar -c kind.yaml | docker import - {image}")).await;
    let loaded = kind.try_sh(&format!("kind load docker-image --name {cluster} {image}")).await;
    docker(&["rmi", &image]).await;
    loaded.success();
    assert!(docker(&["exec", &node, "ctr", "--namespace=k8s.io", "images", "list", "--quiet"]).await.contains(&image));
}

/// With no API there is no namespace to wait in.
async fn wait_for_the_daemon_to_exit(home: &Home) {
    let exit = async {
        while home.daemon_pid().await.is_some() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    let exited = tokio::time::timeout(containers::PATIENCE, exit).await;
    assert!(exited.is_ok(), "the daemon outlives its cluster:\n{}", home.daemon_log());
}
