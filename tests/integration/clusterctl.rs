//! `init` in clusterctl's place, and beside other providers.

use crate::management::{SYSTEM, start_until};
use crate::support::*;

/// One API for all of it, since that costs far more than any of these steps.
#[tokio::test]
async fn init_records_upgrades_and_removes_only_its_own_shares() {
    // Another home's embedded API is, like kind, an API server in a container.
    let landlord = Home::private(&["--controllers", "core,kubeadm-bootstrap"]).await;
    let ns = landlord.namespace().await;
    assert_eq!(providers(&ns).await, ["bootstrap-kubeadm", "cluster-api"]);

    an_installation_from_before_the_inventory_is_upgraded_by_any_command(&ns).await;
    landlord.capdock(&["init", "--controllers", "core"]).await;
    assert_eq!(providers(&ns).await, ["cluster-api"]);

    let tenant = Home::empty();
    std::fs::copy(landlord.path().join("kubeconfig"), tenant.user_kubeconfig()).unwrap();
    a_provider_that_clusterctl_installed_is_not_taken_over(&ns, &tenant).await;
    an_interrupted_init_is_repeated_and_leaves_the_other_providers_to_clusterctl(&ns, &tenant).await;
    uninstall_spares_the_clusters_and_kinds_of_others(&ns, &tenant).await;
}

/// The names in the inventory, which the CRDs and webhook configurations must agree with.
async fn providers(ns: &Namespace) -> Vec<String> {
    let listed: Vec<String> = ns.within(SYSTEM).list("Provider").await.iter().map(|it| it.name().into()).collect();
    for kind in ["CustomResourceDefinition", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        let components = ns.select(kind, "clusterctl.cluster.x-k8s.io/core!=inventory").await;
        assert!(components.iter().all(|it| it.label("clusterctl.cluster.x-k8s.io") == Some("")), "{kind}");
        let mut labels: Vec<&str> = components.iter().filter_map(|it| it.label("cluster.x-k8s.io/provider")).collect();
        labels.sort_unstable();
        labels.dedup();
        assert_eq!(labels, listed, "{kind}");
    }
    listed
}

async fn an_installation_from_before_the_inventory_is_upgraded_by_any_command(ns: &Namespace) {
    let (home, before) = (ns.home(), providers(ns).await);
    let older = json!({"annotations": {"capdock/digest": "older"}, "labels": null});
    ns.patch("CustomResourceDefinition", "machines.cluster.x-k8s.io", json!({"metadata": older})).await;
    ns.within(SYSTEM).delete("Provider", "cluster-api").await;
    let mut settings = home.settings();
    settings.as_object_mut().unwrap().remove("components").unwrap();
    std::fs::write(home.path().join("settings.json"), settings.to_string()).unwrap();

    home.capdock(&["get", "clusters"]).await;

    assert_eq!(providers(ns).await, before);
}

async fn a_provider_that_clusterctl_installed_is_not_taken_over(ns: &Namespace, tenant: &Home) {
    let metadata = json!({"name": "control-plane-kubeadm"});
    ns.apply(&json!({"kind": "Provider", "metadata": metadata, "providerName": "kubeadm"})).await;

    let complaint = tenant.run(&["init", "--infrastructure", "docker"]).await.failure();

    assert!(complaint.contains("the provider control-plane-kubeadm"), "{complaint}");
    assert!(complaint.contains("--controllers core,kubeadm-bootstrap,docker"), "{complaint}");
    assert!(!tenant.path().join("settings.json").exists());
}

async fn an_interrupted_init_is_repeated_and_leaves_the_other_providers_to_clusterctl(ns: &Namespace, tenant: &Home) {
    let init = ["init", "--infrastructure", "docker:v1.14.0", "--bootstrap", "k3s", "--controllers", "docker"];
    start_until(tenant, &init, "Installing").await.kill().await.unwrap();

    let printed = tenant.capdock(&init).await;

    assert!(printed.contains("clusterctl init --bootstrap k3s --kubeconfig"), "{printed}");
    assert_eq!(providers(ns).await, ["cluster-api", "infrastructure-docker"]);
    let admitted = ns.apply(&json!({"kind": "DockerCluster", "metadata": {"name": "unowned"}, "spec": {}})).await;
    assert_eq!(admitted["spec"]["controlPlaneEndpoint"]["port"], 6443);
}

async fn uninstall_spares_the_clusters_and_kinds_of_others(ns: &Namespace, tenant: &Home) {
    let elsewhere = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "CloudCluster", "name": "cloud"});
    ns.apply(&json!({"kind": "Cluster", "metadata": {"name": "cloud"}, "spec": {"infrastructureRef": elsewhere}}))
        .await;

    tenant.capdock(&["uninstall", "--force"]).await;

    assert!(!ns.get("Cluster", "cloud").await.is_deleting());
    assert_eq!(providers(ns).await, ["cluster-api"]);
    assert!(!ns.get("Namespace", SYSTEM).await.is_deleting());
}
