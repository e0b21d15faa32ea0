//! The flags that the daemon has in common with upstream's managers.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};

use crate::support::*;

#[tokio::test]
async fn the_managers_flags_are_remembered_and_reach_nodes_tokens_and_extensions() {
    let (home, extension) = (Home::empty(), Extension::demanding_a_certificate());
    let [certificate, key] = ["client.crt", "client.key"].map(|name| home.scratch(name).display().to_string());
    let flags = [
        "--additional-sync-machine-labels=^team\\.example\\.com/,^tier$",
        "--additional-sync-machine-annotations=^note$",
        "--bootstrap-token-ttl=2h",
        &format!("--runtime-extension-client-cert-file={certificate}"),
        &format!("--runtime-extension-client-key-file={key}"),
    ];
    home.capdock(&[&["init", "--embedded"], &flags[..]].concat()).await;
    home.capdock(&["init"]).await;
    let ns = home.namespace().await;

    extension.pass("BeforeClusterCreate").register_with(&[&ns], json!({})).await;
    let names_the_file = |config: &Value| config.message("Discovered").contains(&certificate);
    ns.wait_until("ExtensionConfig", extension.name(), "names the missing file", names_the_file).await;
    let [certificate_pem, key_pem] = extension.client_certificate();
    std::fs::write(&key, key_pem).unwrap();
    std::fs::write(&certificate, certificate_pem).unwrap();
    ns.wait_for_condition("ExtensionConfig", extension.name(), "Discovered").await;

    let labels = json!({"team.example.com/a": "1", "tier": "2", "tiers": "3"});
    let metadata = json!({"metadata": {"labels": labels, "annotations": {"note": "4", "other": "5"}}});
    let cluster = Cluster::in_memory("a").workers(1).with("MachineDeployment", json!({"spec": {"template": metadata}}));
    ns.create_running(&cluster).await;
    let (workload, worker) = (ns.workload(&cluster).await, ns.worker_machines(&cluster).await.remove(0));
    let synced = async || workload.find("Node", worker.name()).await.filter(|node| node.label("tier").is_some());
    let node = ns.wait_for("the Node to have its Machine's labels", synced).await;
    assert_eq!(["team.example.com/a", "tiers"].map(|key| node.label(key)), [Some("1"), None]);
    assert_eq!(["note", "other"].map(|key| node.annotation(key)), [Some("4"), None]);

    let config = ns.get("KubeadmConfig", worker.name()).await;
    let (id, _secret) = config.text("/spec/joinConfiguration/discovery/bootstrapToken/token").split_once('.').unwrap();
    let token = workload.within("kube-system").get("Secret", &format!("bootstrap-token-{id}")).await;
    let expiry = String::from_utf8(BASE64_STANDARD.decode(token.text("/data/expiration")).unwrap()).unwrap();
    assert!(expiry.parse::<Timestamp>().unwrap() > Timestamp::now() + SignedDuration::from_hours(1), "{expiry}");
}
