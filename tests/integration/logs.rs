//! The commands that only read, also from a home that has never seen the management API.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

#[tokio::test]
async fn a_stranger_with_a_kubeconfig_reads_a_cluster_and_saves_logs_that_hold_no_secret() {
    let ns = Namespace::shared().await;
    let (stored, inline) = ("correct-horse-battery", "staple-in-a-file");
    ns.create(&json!({"kind": "Secret", "metadata": {"name": "login"}, "stringData": {"word": stored}})).await;
    let config = json!({
        "preKubeadmCommands": [format!("login {stored}")],
        "files": [{"path": "/a", "content": inline}, {"path": "/b", "contentFrom": {"secret": {"name": "login", "key": "word"}}}],
    });
    let cluster =
        Cluster::in_memory("demo").with("KubeadmControlPlane", json!({"spec": {"kubeadmConfigSpec": config}}));
    ns.create_running(&cluster).await;

    let bundle = Bundle::save(&ns, "demo").await;
    assert_says(bundle.file("objects/KubeadmControlPlane/"), &["login <redacted>", "path: /a"]);
    assert_says(bundle.file("objects/Secret/demo-ca"), &["tls.key: \"<redacted>\""]);
    assert_says(bundle.file("workload/nodes/"), &["kubeletVersion"]);
    assert_says(bundle.file("management/daemon.log"), &[ns.name()]);
    assert_says(bundle.file("events.txt"), &["Machine "]);
    assert!(!bundle.file("summary.txt").contains("Missing"), "{}", bundle.file("summary.txt"));
    let key = ns.get("Secret", "demo-ca").await.text("/data/tls.key").to_owned();
    for secret in [stored, &BASE64_STANDARD.encode(stored), inline, &key, "PRIVATE KEY"] {
        bundle.assert_free_of(secret);
    }

    let (stranger, kubeconfig) = (Home::empty(), ns.home().path().join("kubeconfig"));
    let read = async |line: &str| {
        let mut command = stranger.command(&line.split(' ').collect::<Vec<_>>());
        finish(command.args(["-n", ns.name(), "--kubeconfig"]).arg(&kubeconfig).current_dir(stranger.scratch(""))).await
    };
    assert_says(&read("get clusters").await.success(), &["demo"]);
    assert_says(&read("get kubeconfig demo").await.success(), &["client-key-data"]);
    let tree = read("describe cluster demo --show-conditions KubeadmConfig --show-templates").await.success();
    assert_says(&tree, &["BootstrapConfig - KubeadmConfig/", "DataSecretAvailable=True", "DevMachineTemplate/"]);
    read("logs demo saved").await.success();
    assert_says(Bundle::read(&stranger.scratch("saved")).file("objects/Cluster/demo"), &["controlPlaneRef"]);
    assert_says(&read("logs dmeo saved").await.failure(), &["there is no cluster"]);
    assert!(!stranger.path().exists());
}
