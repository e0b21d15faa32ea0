//! Moves between two homes.

use super::Pair;
use crate::support::*;

const BLOCK_MOVE: &str = "clusterctl.cluster.x-k8s.io/block-move";

/// The CRD of another provider's kind, all of whose objects move.
fn foreign_kind() -> Value {
    let labels = json!({"clusterctl.cluster.x-k8s.io": "", "clusterctl.cluster.x-k8s.io/move": ""});
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({"kind": "CustomResourceDefinition", "metadata": {"name": "ledger.move.example.com", "labels": labels}, "spec": {
        "group": "move.example.com",
        "scope": "Namespaced",
        "names": {"kind": "Ledger", "plural": "ledger"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    }})
}

fn ledgers(api: &Objects) -> kube::Api<kube::api::DynamicObject> {
    let kind = kube::api::GroupVersionKind::gvk("move.example.com", "v1", "Ledger");
    kube::Api::namespaced_with(api.client(), api.name(), &kube::api::ApiResource::from_gvk_with_plural(&kind, "ledger"))
}

#[tokio::test]
async fn a_move_is_refused_for_good_reasons_and_otherwise_takes_everything_along() {
    let pair = Pair::start().await;
    let (ns, [here, there], name) = (&pair.ns, &pair.apis, pair.cluster.as_str());
    let (family, balancer) = (pair.family(0).await, pair.balancer().await);
    let refused = async |flags, why| {
        let said = pair.move_from(0, flags).await.failure();
        assert!(said.contains(why), "{said}");
        assert!(pair.acts(0).await && there.find("Cluster", name).await.is_none());
    };

    let to_itself = ["move", "-n", ns.name(), "--to-kubeconfig", &pair.kubeconfig(0)];
    assert!(pair.homes[0].run(&to_itself).await.failure().contains("the same management cluster"));

    let simulated = Cluster::in_memory("simulated");
    ns.create_running(&simulated).await;
    refused(&[], "cluster simulated is in memory").await;
    pair.homes[0].capdock(&["down", "simulated", "-n", ns.name()]).await;
    ns.wait_for("its Secrets and its binding to go", async || pair.family(0).await == family).await;

    here.apply(&foreign_kind()).await;
    let ledger = json!({"apiVersion": "move.example.com/v1", "kind": "Ledger", "metadata": {"name": "a"}, "sum": 7});
    let ledger = serde_json::from_value(ledger).unwrap();
    ns.wait_for("the kind", async || ledgers(here).create(&Default::default(), &ledger).await.is_ok()).await;
    refused(&[], "does not serve Ledger in move.example.com/v1").await;
    there.apply(&foreign_kind()).await;

    there.create(&json!({"kind": "Namespace", "metadata": {"name": ns.name()}})).await;
    there.create(&json!({"kind": "ConfigMap", "metadata": {"name": "addon"}, "data": {"other": ""}})).await;
    refused(&[], "ConfigMap addon").await;
    there.delete("ConfigMap", "addon").await;

    here.annotate("DockerCluster", name, BLOCK_MOVE, Some("")).await;
    refused(&["--timeout", "2s"], "source has resumed").await;
    here.annotate("DockerCluster", name, BLOCK_MOVE, None).await;

    let listed = pair.move_from(0, &["--dry-run"]).await.success();
    assert_eq!(listed.lines().count(), 1 + family.len() + 1, "a header, the family and the ledger:\n{listed}");
    pair.assert_only_in(0, &family).await;

    // The user's pause goes along, and with it a Cluster that never gets a status.
    here.patch("Cluster", name, json!({"spec": {"paused": true}})).await;
    for from in [0, 1, 0] {
        pair.move_from(from, &[]).await.success();
        pair.assert_only_in(1 - from, &family).await;
        assert!(!pair.acts(1 - from).await);
    }
    assert_eq!(ledgers(there).get("a").await.unwrap().data["sum"], 7);
    assert!(ledgers(here).get_opt("a").await.unwrap().is_none());
    here.delete("CustomResourceDefinition", foreign_kind().name()).await;

    there.patch("Cluster", name, json!({"spec": {"paused": false}})).await;
    ns.wait_for("the target to serve", async || there.get("DockerCluster", name).await.is("Ready")).await;
    assert_eq!(pair.balancer().await, balancer);
    assert!(pair.move_from(0, &[]).await.failure().contains("nothing was moved"));
}

#[tokio::test]
#[ignore = "make soak"]
async fn a_restore_takes_containers_from_another_home_only_by_force() {
    let pair = Pair::start().await;
    let directory = pair.homes[1].scratch("saved").display().to_string();
    pair.homes[0].capdock(&["move", "-n", pair.ns.name(), "--to-directory", &directory]).await;

    let refusal = pair.homes[1].run(&["move", "--from-directory", &directory]).await.failure();
    assert!(refusal.contains(&pair.homes[0].id()) && pair.family(1).await.is_empty(), "{refusal}");

    pair.homes[1].capdock(&["move", "--from-directory", &directory, "--force"]).await;
    assert_eq!(pair.family(1).await, pair.family(0).await);
    assert_eq!(pair.claimants().await, pair.homes[1].id());
}

#[tokio::test]
async fn the_claim_follows_a_cluster_that_is_moved_as_clusterctl_does_it() {
    let pair = Pair::start().await;
    let (ns, [here, there], name) = (&pair.ns, &pair.apis, pair.cluster.as_str());
    let balancer = pair.balancer().await;
    let cluster = here.patch("Cluster", name, json!({"spec": {"paused": true}})).await;
    let originals = [cluster, here.get("DockerCluster", name).await];

    there.create(&json!({"kind": "Namespace", "metadata": {"name": ns.name()}})).await;
    for original in &originals {
        there.create(&exported(original)).await;
    }
    here.delete_as_clusterctl(originals.iter().rev()).await;
    ns.wait_for("the source to give up its claim", async || pair.claimants().await.trim().is_empty()).await;
    there.patch("Cluster", name, json!({"spec": {"paused": false}})).await;

    ns.wait_for("the target to serve", async || there.get("DockerCluster", name).await.is("Ready")).await;
    assert_eq!((pair.claimants().await, pair.balancer().await), (pair.homes[1].id(), balancer));
}
