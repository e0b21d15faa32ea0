//! A deleted Machine never blocks initialisation, and `kubeadm init` never runs twice at once or after it has succeeded.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;

use crate::support::*;

const INIT_RECORD: &str = "capdock/init";
const PAUSED: &str = "cluster.x-k8s.io/paused";

/// A cluster with no control-plane object, whose control-plane Machines the user makes one by one.
struct ByHand {
    ns: Namespace,
    cluster: Cluster,
}

impl ByHand {
    async fn create(ns: Namespace) -> Self {
        let cluster = Cluster::in_memory("hand").with("Cluster", json!({"spec": {"controlPlaneRef": null}}));
        let mut objects = cluster.objects();
        objects.retain(|object| object.kind().ends_with("Cluster"));
        ns.apply_all(&objects).await;
        Self { ns, cluster }
    }

    async fn add(&self, name: &str, kubeadm: Value) {
        self.add_parts(name, kubeadm).await;
        self.add_machine(name, name).await;
    }

    async fn add_parts(&self, name: &str, mut kubeadm: Value) {
        kubeadm["clusterConfiguration"] = json!({"encryptionAlgorithm": "ECDSA-P256"});
        self.ns.apply(&json!({"kind": "KubeadmConfig", "metadata": {"name": name}, "spec": kubeadm})).await;
        let spec = json!({"backend": {"inMemory": {}}});
        self.ns.apply(&json!({"kind": "DevMachine", "metadata": {"name": name}, "spec": spec})).await;
    }

    async fn add_machine(&self, name: &str, parts: &str) {
        let config = json!({"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfig", "name": parts});
        let spec = json!({
            "clusterName": self.cluster.name(),
            "version": "v1.34.3",
            "bootstrap": {"configRef": config},
            "infrastructureRef": {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "DevMachine", "name": parts},
        });
        let metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/control-plane": ""}});
        self.ns.apply(&json!({"kind": "Machine", "metadata": metadata, "spec": spec})).await;
    }

    /// Adds a Machine that takes the lock and then hangs before kubeadm.
    async fn add_holder(&self, name: &str) {
        self.add(name, json!({"preKubeadmCommands": ["sleep infinity"]})).await;
        let has_started = |machine: &Value| machine["status"]["initialization"]["provisioned"] == true;
        self.ns.wait_until("DevMachine", name, "starts", has_started).await;
    }

    async fn wait_until_config_says(&self, name: &str, text: &str) {
        let says = |config: &Value| config.message("DataSecretAvailable").contains(text);
        self.ns.wait_until("KubeadmConfig", name, text, says).await;
    }

    async fn wait_until_record_has(&self, text: &str) {
        let has_it = |cluster: &Value| cluster.annotation(INIT_RECORD).is_some_and(|record| record.contains(text));
        self.ns.wait_until("Cluster", self.cluster.name(), text, has_it).await;
    }

    async fn wait_for_node(&self, name: &str) {
        self.ns.wait_for_condition("Machine", name, "NodeReady").await;
    }

    /// Removes an object past its finalizers.
    async fn tear_out(&self, kind: &str, name: &str) {
        self.ns.delete(kind, name).await;
        self.ns.patch(kind, name, json!({"metadata": {"finalizers": null}})).await;
        self.ns.wait_until_gone(kind, name).await;
    }

    fn inits(&self) -> Vec<String> {
        self.ns.history(&self.cluster).of("init-started").into_iter().map(str::to_owned).collect()
    }
}

fn decoded(secret: &Value, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap()).unwrap()
}

#[tokio::test]
async fn deleting_the_lock_holder_lets_the_next_machine_initialise_with_the_same_ca() {
    let hand = ByHand::create(Namespace::shared().await).await;
    hand.add_holder("a").await;
    hand.add("b", json!({})).await;
    hand.wait_until_config_says("b", "waiting for Machine a to initialise").await;
    let ca = hand.ns.get("Secret", "hand-ca").await;
    // Dropping the record does not free the lock: it is made again from the Machines.
    hand.ns.annotate("Cluster", "hand", INIT_RECORD, None).await;
    hand.wait_until_record_has(r#""machine":"a""#).await;
    assert!(hand.ns.find("Secret", "b").await.is_none());

    hand.ns.delete("Machine", "a").await;

    hand.wait_for_node("b").await;
    assert_eq!(hand.inits(), ["b"]);
    assert_eq!(hand.ns.get("Secret", "hand-ca").await.uid(), ca.uid());
    assert_eq!(hand.ns.workload(&hand.cluster).await.list("Node").await.len(), 1);
}

#[tokio::test]
async fn a_holder_that_vanished_while_the_daemon_was_down_frees_the_lock() {
    let hand = ByHand::create(Home::private(&[]).await.namespace().await).await;
    hand.add_holder("a").await;
    hand.add("b", json!({})).await;

    hand.ns.home().kill_daemon().await;
    hand.tear_out("Machine", "a").await;
    hand.ns.home().start_daemon().await;

    hand.wait_for_node("b").await;
    assert_eq!(hand.inits(), ["b"]);
}

#[tokio::test]
async fn a_machine_that_takes_the_holders_name_waits_until_the_holders_infra_machine_is_gone() {
    let hand = ByHand::create(Namespace::shared().await).await;
    hand.add_holder("a").await;
    // Paused, the DevMachine keeps its machine although it is deleted with its owner.
    hand.ns.annotate("DevMachine", "a", PAUSED, Some("")).await;
    hand.ns.wait_for_condition("DevMachine", "a", "Paused").await;
    hand.tear_out("Machine", "a").await;

    hand.add_parts("a2", json!({})).await;
    hand.add_machine("a", "a2").await;
    hand.wait_until_config_says("a2", "waiting for DevMachine a to be deleted").await;
    hand.ns.annotate("DevMachine", "a", PAUSED, None).await;

    hand.wait_for_node("a").await;
    assert_eq!(hand.inits().len(), 1);
}

#[tokio::test]
async fn a_machine_that_cannot_get_its_files_leaves_the_lock_to_another_and_joins_later() {
    let hand = ByHand::create(Namespace::shared().await).await;
    let file = json!({"path": "/etc/note", "contentFrom": {"secret": {"name": "late", "key": "note"}}});
    hand.add("a", json!({"files": [file]})).await;
    hand.wait_until_config_says("a", "waiting for Secret late to have the key note").await;

    hand.add("b", json!({})).await;
    hand.wait_for_node("b").await;
    hand.ns.create(&json!({"kind": "Secret", "metadata": {"name": "late"}, "stringData": {"note": "at last"}})).await;

    hand.wait_for_node("a").await;
    assert_eq!(hand.inits(), ["b"]);
    assert!(decoded(&hand.ns.get("Secret", "a").await, "value").contains("content: at last"));
}

#[tokio::test]
async fn a_control_plane_that_came_up_is_never_initialised_again_even_if_a_later_command_failed() {
    let hand = ByHand::create(Namespace::shared().await).await;
    hand.add("a", json!({"postKubeadmCommands": ["exit 1"]})).await;
    hand.wait_until_record_has(r#""state":"up""#).await;

    hand.ns.delete("Machine", "a").await;
    hand.ns.wait_until_gone("Machine", "a").await;
    hand.add("b", json!({})).await;

    let is_joining = |config: &Value| {
        let has_token = !config["spec"]["joinConfiguration"].is_null();
        has_token || config.message("DataSecretAvailable").contains("cannot issue a join token")
    };
    hand.ns.wait_until("KubeadmConfig", "b", "tries to join", is_joining).await;
    assert_eq!(hand.inits(), ["a"]);
}

async fn clusters_created_at_once_all_initialise(count: usize) {
    let ns = Home::private(&["--concurrency", "1"]).await.namespace().await;
    let ns = ns.with_patience(Duration::from_secs(600));
    let clusters: Vec<_> = (0..count).map(|number| Cluster::in_memory(&format!("c{number}"))).collect();

    join_all(clusters.iter().map(|cluster| ns.create_running(cluster))).await;

    for cluster in &clusters {
        assert_eq!(ns.history(cluster).of("init-started").len(), 1, "{}", cluster.name());
    }
}

#[tokio::test]
async fn three_clusters_created_at_once_all_initialise_with_a_concurrency_of_one() {
    clusters_created_at_once_all_initialise(3).await;
}

#[tokio::test]
#[ignore = "make soak"]
async fn ten_clusters_created_at_once_all_initialise_with_a_concurrency_of_one() {
    clusters_created_at_once_all_initialise(10).await;
}

#[tokio::test]
async fn a_worker_joins_although_its_token_was_deleted_before_it_booted() {
    let ns = Namespace::shared().await;
    let cluster = Cluster::in_memory("late").workers(1).with_worker_machines(with_fault("hold-bootstrap"));
    ns.apply_all(&cluster.objects()).await;
    let has_data = |machine: &Value| machine["spec"]["bootstrap"]["dataSecretName"].is_string();
    let worker = ns.wait_for("join data", async || ns.worker_machines(&cluster).await.into_iter().find(has_data)).await;
    let system = ns.workload(&cluster).await.within("kube-system");
    let config = ns.get("KubeadmConfig", worker.name()).await;
    let (id, _) = config.text("/spec/joinConfiguration/discovery/bootstrapToken/token").split_once('.').unwrap();

    let token = system.get("Secret", &format!("bootstrap-token-{id}")).await;
    system.delete("Secret", token.name()).await;
    ns.annotate("DevMachine", worker.name(), FAULT, None).await;

    ns.wait_for_condition("Machine", worker.name(), "NodeReady").await;
    assert_ne!(system.get("Secret", token.name()).await.uid(), token.uid());
}

#[tokio::test]
async fn a_ca_that_the_user_supplies_is_used_and_left_alone() {
    let key = rcgen::KeyPair::generate().unwrap();
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let data = json!({"tls.crt": params.self_signed(&key).unwrap().pem(), "tls.key": key.serialize_pem()});
    let ns = Namespace::shared().await;
    let supplied = ns.create(&json!({"kind": "Secret", "metadata": {"name": "own-ca"}, "stringData": data})).await;

    ns.create_running(&Cluster::in_memory("own")).await;

    let kubeconfig = decoded(&ns.get("Secret", "own-kubeconfig").await, "value");
    assert!(kubeconfig.contains(supplied["data"]["tls.crt"].as_str().unwrap()));
    assert_eq!(ns.get("Secret", "own-ca").await, supplied);
}
