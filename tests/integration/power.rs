//! `stop` and `start`, and `doctor`.

use crate::support::*;

async fn capdock(ns: &Namespace, args: &[&str]) -> Finished {
    ns.home().run(&[args, &["--namespace", ns.name()]].concat()).await
}

async fn phases(ns: &Namespace, what: &str) -> Vec<String> {
    let listed: Vec<Value> = serde_json::from_str(&capdock(ns, &["get", what, "-o", "json"]).await.success()).unwrap();
    listed.iter().map(|item| item.text("/phase").to_owned()).collect()
}

#[tokio::test]
async fn a_stopped_cluster_keeps_its_machines_until_it_is_started_and_can_be_deleted() {
    let ns = Namespace::shared().await;
    let cluster = Cluster::in_memory("sleeper").workers(1);
    let machines = ns.create_running(&cluster).await;
    // With no timeout, any sleep is too long.
    let checks = json!({
        "unhealthyMachineConditions": [
            {"type": "InfrastructureReady", "status": "False", "timeoutSeconds": 0},
            {"type": "NodeReady", "status": "Unknown", "timeoutSeconds": 0},
        ],
    });
    let selector = json!({"matchLabels": {"cluster.x-k8s.io/cluster-name": "sleeper"}});
    let spec = json!({"clusterName": "sleeper", "selector": selector, "checks": checks});
    ns.apply(&json!({"kind": "MachineHealthCheck", "metadata": {"name": "strict"}, "spec": spec})).await;
    ns.wait_until("MachineHealthCheck", "strict", "is content", |it| it["status"]["currentHealthy"] == 2).await;

    for _ in 0..2 {
        capdock(&ns, &["stop", "sleeper"]).await.success();
    }
    assert_eq!(phases(&ns, "clusters").await, ["Stopped"]);
    assert_eq!(phases(&ns, "machines").await, ["Stopped", "Stopped"]);
    assert!(capdock(&ns, &["describe", "cluster", "sleeper"]).await.success().contains("capdock start sleeper"));
    assert!(capdock(&ns, &["rollout", "status", "sleeper"]).await.failure().contains("is stopped"));
    assert!(ns.workload(&cluster).await.try_select("Node", "").await.is_err());

    ns.patch("MachineDeployment", &cluster.deployment(), json!({"spec": {"replicas": 2}})).await;
    ns.goes_quiet().await;
    assert_eq!(ns.history(&cluster).of("machine-created").len(), 2);

    capdock(&ns, &["start", "sleeper"]).await.success();
    let after = ns.wait_for_machines(&cluster, 3).await;
    assert!(machines.iter().all(|old| after.iter().any(|new| new.uid() == old.uid() && !new.is_deleting())));

    capdock(&ns, &["stop", "sleeper"]).await.success();
    ns.delete("Cluster", "sleeper").await;
    ns.wait_until_gone("Cluster", "sleeper").await;
    assert!(!ns.is_simulated(&cluster));
}

#[tokio::test]
async fn doctor_proves_the_webhooks_and_fails_with_a_fix_when_there_is_no_engine() {
    let finding = |finished: &Finished, check: &str| {
        let findings: Vec<Value> = serde_json::from_str(&finished.stdout).unwrap();
        findings.into_iter().find(|finding| finding["check"] == check).unwrap()
    };
    let examined = Home::shared().await.run(&["doctor", "-o", "json"]).await;
    assert_eq!(finding(&examined, "webhooks")["status"], "ok", "{}", examined.stdout);

    let home = Home::empty();
    let nowhere = format!("unix://{}", home.scratch("docker.sock").display());
    let examined = finish(home.command(&["doctor", "-o", "json"]).env("DOCKER_HOST", &nowhere)).await;
    let engine = finding(&examined, "engine");
    assert_eq!((examined.code, engine.text("/status")), (Some(1), "failure"));
    assert!(engine.text("/message").contains(&nowhere) && engine.text("/fix").contains("start"), "{engine}");
    assert!(!home.path().exists());
}
