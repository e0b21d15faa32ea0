//! What the infrastructure controllers promise on either backend.

use crate::support::*;

const HOOK: &str = "pre-drain.delete.hook.machine.cluster.x-k8s.io/test";

#[tokio::test]
async fn a_machine_outlasts_its_owners_hook_says_when_it_is_lost_and_goes_at_once_on_its_own() {
    let ns = Namespace::shared().await;
    let cluster = Cluster::in_memory("demo").workers(1);
    ns.create_running(&cluster).await;
    // A Machine and its DevMachine share their name.
    let worker = async || ns.worker_machines(&cluster).await[0].name().to_owned();

    let first = worker().await;
    marked_early_it_stays_until_its_owner_is_done_with_the_node(&ns, &cluster, &first).await;
    ns.wait_for_machines(&cluster, 2).await;
    let second = worker().await;
    lost_it_says_so_and_keeps_its_verdict(&ns, &second).await;

    ns.delete("DevMachine", &second).await;
    ns.wait_until_gone("DevMachine", &second).await;
    let history = ns.history(&cluster);
    assert_eq!(history.of("machine-created").into_iter().filter(|name| *name == second).count(), 1);
    assert_eq!(history.of("machine-removed"), [first.as_str(), second.as_str()]);
}

async fn marked_early_it_stays_until_its_owner_is_done_with_the_node(ns: &Namespace, cluster: &Cluster, worker: &str) {
    ns.annotate("Machine", worker, HOOK, Some("")).await;
    ns.delete("Machine", worker).await;
    ns.wait_for_condition("Machine", worker, "Deleting").await;

    ns.delete("DevMachine", worker).await;

    let held = ns.wait_for_condition("DevMachine", worker, "Deleting").await;
    assert_eq!(held.reason("Deleting"), "WaitingForMachine");
    assert_eq!(ns.history(cluster).of("machine-removed"), [""; 0]);
    ns.annotate("Machine", worker, HOOK, None).await;
    ns.wait_until_gone("Machine", worker).await;
}

async fn lost_it_says_so_and_keeps_its_verdict(ns: &Namespace, worker: &str) {
    ns.wait_for_condition("DevMachine", worker, "BootstrapCompleted").await;

    ns.annotate("DevMachine", worker, FAULT, Some("lost")).await;

    let lost = ns.wait_until("DevMachine", worker, "to be lost", |it| it.is_false("ContainerProvisioned")).await;
    assert!(lost.is("BootstrapCompleted") && lost.is_false("Ready"), "{lost:#}");
}

#[tokio::test]
async fn a_container_is_refused_in_an_in_memory_cluster() {
    let ns = Namespace::shared().await;
    let on_docker = json!({"spec": {"backend": {"inMemory": null, "docker": {}}}});
    let cluster = Cluster::in_memory("mixed").with_control_plane_machines(on_docker);

    ns.apply_all(&cluster.objects()).await;

    let is_refused = |machine: &Value| machine.reason("ContainerProvisioned") == "Failed";
    let refused = ns.wait_for("a refusal", async || ns.list("DevMachine").await.into_iter().find(is_refused)).await;
    assert!(refused.message("Ready").contains("both inMemory"), "{refused:#}");
}

#[tokio::test]
async fn a_template_reports_the_capacity_of_one_machine() {
    let ns = Namespace::shared().await;

    ns.apply(&json!({"kind": "DockerMachineTemplate", "metadata": {"name": "a"}, "spec": {"template": {"spec": {}}}}))
        .await;

    let template = ns.wait_until("DockerMachineTemplate", "a", "to report", |it| it["status"].is_object()).await;
    assert_eq!(template.text("/status/capacity/cpu"), docker(&["info", "--format", "{{.NCPU}}"]).await.trim());
}

#[tokio::test]
async fn an_in_memory_cluster_that_also_names_docker_gets_an_endpoint_that_answers() {
    let ns = Namespace::shared().await;
    let both = json!({"spec": {"backend": {"docker": {}}}});
    let cluster = Cluster::in_memory("demo").with("DevCluster", both);
    ns.apply_all(&cluster.objects()[..2]).await;

    let infrastructure = ns.wait_for_condition("DevCluster", "demo", "Ready").await;

    let endpoint = &infrastructure["spec"]["controlPlaneEndpoint"];
    assert_ne!(endpoint["port"], 6443, "that is the default for Docker, at which no simulated cluster listens");
    assert!(std::net::TcpStream::connect(format!("{}:{}", endpoint.text("/host"), endpoint["port"])).is_ok());
}
