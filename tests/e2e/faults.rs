//! Faults on real nodes.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio::process::Command;

use crate::containers;
use crate::quick_start::current_context;
use crate::support::*;
use crate::workload::wait_for_nodes;

/// A request that the load balancer has sent to the node that is cut off is never answered.
const WRITE_DEADLINE: Duration = Duration::from_secs(3);

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_no_acknowledged_write_is_lost_when_etcds_leader_is_cut_off_and_healed() {
    let (home, name) = (Home::empty(), Cluster::docker("split").name().to_owned());
    home.capdock(&["up", &name, "--control-planes=3", "--workers=0"]).await;
    let (ns, workload) = (containers::namespace(&home).await, current_context(&home).await);
    let nodes: Vec<_> = workload.list("Node").await.iter().map(|node| node.name().to_owned()).collect();
    let leader_among = async |nodes: &[String]| {
        let asked =
            futures::future::join_all(nodes.iter().map(|node| etcd(node, "maintenance/status", json!({})))).await;
        let leads = |status: &Value| status["leader"].is_string() && status["leader"] == status["header"]["member_id"];
        nodes.iter().zip(asked).find(|(_, status)| leads(status)).map(|(node, _)| node.clone())
    };
    let (acknowledged, is_over) = (RefCell::new(Vec::new()), Cell::new(false));
    let more_writes = async || {
        let enough = acknowledged.borrow().len() + 20;
        ns.wait_for("twenty more writes", async || acknowledged.borrow().len() >= enough).await;
    };

    let write = async {
        for number in (0..).take_while(|_| !is_over.get()) {
            let entry = json!({"kind": "ConfigMap", "metadata": {"name": format!("entry-{number}")}});
            let client = current_context(&home).await;
            if let Ok(Ok(entry)) = tokio::time::timeout(WRITE_DEADLINE * slowdown(), client.try_create(&entry)).await {
                acknowledged.borrow_mut().push(entry.name().to_owned());
            }
        }
    };
    let disturb = async {
        more_writes().await;
        let leader = ns.wait_for("a leader", async || leader_among(&nodes).await).await;
        home.capdock(&["fault", "cut-off", &leader]).await;
        let others: Vec<_> = nodes.iter().filter(|node| **node != leader).cloned().collect();
        ns.wait_for("another leader", async || leader_among(&others).await).await;
        more_writes().await;
        let last = acknowledged.borrow().last().cloned().unwrap();
        assert!(!entries_of(&leader).await.contains(&last), "{leader} still hears the others");

        home.capdock(&["fault", "heal", &leader]).await;
        more_writes().await;
        is_over.set(true);
    };
    tokio::join!(write, disturb);

    let acknowledged = acknowledged.into_inner();
    for node in &nodes {
        let lacking = async || {
            let held = entries_of(node).await;
            acknowledged.iter().filter(|entry| !held.contains(entry)).collect::<Vec<_>>()
        };
        ns.wait_for_none(&format!("writes that {node} lacks"), lacking).await;
    }
    home.capdock(&["up", &name]).await;
    let after = wait_for_nodes(&ns, &workload, 3).await;
    assert_eq!(after.iter().map(|node| node.name()).collect::<Vec<_>>(), nodes);
}

/// The ConfigMaps that one member holds, whatever the others do.
async fn entries_of(node: &str) -> Vec<String> {
    use base64::prelude::{BASE64_STANDARD, Engine};

    let [key, end] = ["/", "0"].map(|last| BASE64_STANDARD.encode(format!("/registry/configmaps/default{last}")));
    let held =
        etcd(node, "kv/range", json!({"key": key, "range_end": end, "keys_only": true, "serializable": true})).await;
    let key = |entry: &Value| String::from_utf8(BASE64_STANDARD.decode(entry.text("/key")).unwrap()).unwrap();
    held["kvs"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|entry| key(entry).rsplit('/').next().unwrap().to_owned())
        .collect()
}

/// Null if the member does not answer.
async fn etcd(node: &str, call: &str, request: Value) -> Value {
    let curl =
        "cd /etc/kubernetes/pki/etcd && curl -s -m 5 --cacert ca.crt --cert peer.crt --key peer.key -d \"$1\" \"$0\"";
    let (url, request) = (format!("https://127.0.0.1:2379/v3/{call}"), request.to_string());
    let said = finish(Command::new("docker").args(["exec", node, "sh", "-c", curl, &url, &request])).await;
    serde_json::from_str(&said.stdout).unwrap_or_default()
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_a_node_that_was_killed_or_frozen_comes_back_with_its_disk() {
    let (home, name) = (Home::empty(), Cluster::docker("faults").name().to_owned());
    home.capdock(&["up", &name]).await;
    let (ns, workload) = (containers::namespace(&home).await, current_context(&home).await);
    let worker = workload.select("Node", "!node-role.kubernetes.io/control-plane").await[0].name().to_owned();
    let state = async || docker(&["inspect", "--format", "{{.State.Status}}", &worker]).await;
    let written = home.run(&["shell", &worker, "--", "sh", "-c", "echo kept | tee /var/note; exit 3"]).await;
    assert_eq!((written.code, written.stdout.as_str()), (Some(3), "kept\n"));

    for (fault, expected, refusal) in [("freeze", "paused", "frozen"), ("kill", "exited", "stopped")] {
        home.capdock(&["fault", fault, &worker]).await;
        ns.wait_for(&format!("the container to be {expected}"), async || state().await == expected).await;
        assert_says(&home.run(&["shell", &worker, "--", "true"]).await.failure(), &[refusal]);
        // The daemon knows of a fault only from the objects.
        home.kill_daemon().await;
        home.capdock(&["fault", "heal", &worker]).await;
        assert_eq!(home.sh(&format!("echo cat /var/note | capdock shell {worker}")).await.success(), "kept\n");
    }
    home.capdock(&["up", &name]).await;

    let (management, fault) = (ns.within("default"), Some("hold-join"));
    management.annotate("DevMachine", &worker, "capdock/fault", fault).await;
    let says_why = async || management.get("DevMachine", &worker).await.to_string().contains("knows no fault");
    ns.wait_for("the refusal", says_why).await;
}
