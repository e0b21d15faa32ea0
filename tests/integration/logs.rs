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
    let machines = ns.create_running(&cluster).await;
    let of_pod = ["hunter2-a", "hunter2-b", "hunter2-c", "hunter2-d"];
    let env =
        json!([{"name": "DB_PASS", "value": of_pod[0]}, {"name": "A", "value": format!("redis://:{}@a", of_pod[1])}]);
    let spec = json!({"containers": [{"name": "app", "image": "shop:v1", "env": env, "args": [of_pod[2]]}]});
    let metadata = json!({"name": "shop", "annotations": {"note": of_pod[3]}});
    ns.workload(&cluster).await.create(&json!({"kind": "Pod", "metadata": metadata, "spec": spec})).await;
    let failures = ns.home().path().join("failures");
    for (node, cluster) in [("demo-gone-abcde", "demo"), ("demo-2-md-0-abcde", "demo-2")] {
        let heading = format!("capdock machine logs, format 2, of cluster {cluster}\n");
        std::fs::write(failures.join(format!("{}.{node}.new.log", ns.name())), heading).unwrap();
    }
    for node in [machines[0].name(), "demo-2-md-0-abcde"] {
        let text = format!("capdock machine logs, format 1\n{node}");
        std::fs::write(failures.join(format!("{}.{node}.old.log", ns.name())), text).unwrap();
    }
    let about = json!({"kind": "Machine", "namespace": ns.name(), "name": "demo-2-md-0-abcde"});
    ns.create(&json!({"kind": "Event", "metadata": {"name": "other"}, "involvedObject": about})).await;
    ns.create(&Cluster::in_memory("demo-2").object()).await;

    let bundle = Bundle::save(&ns, "demo").await;
    assert_says(bundle.file("objects/KubeadmControlPlane/"), &["login <redacted>", "path: /a"]);
    assert_says(bundle.file("objects/Secret/demo-ca"), &["tls.key: \"<redacted>\""]);
    assert_says(bundle.file("workload/nodes/"), &["kubeletVersion"]);
    assert_says(bundle.file("management/daemon.log"), &[ns.name()]);
    assert_says(bundle.file("events.txt"), &["Machine "]);
    assert!(!bundle.file("summary.txt").contains("Missing"), "{}", bundle.file("summary.txt"));
    assert_says(bundle.file("workload/pods/default_shop"), &["DB_PASS", "shop:v1"]);
    assert_says(bundle.file(&format!("failures/{}.demo-gone", ns.name())), &["format 2"]);
    assert_says(bundle.file(&format!("failures/{}.{}", ns.name(), machines[0].name())), &["format 1"]);
    assert!(["events.txt", ".capdock-logs"].iter().all(|file| !bundle.file(file).contains("demo-2")));
    let key = ns.get("Secret", "demo-ca").await.text("/data/tls.key").to_owned();
    for secret in [stored, &BASE64_STANDARD.encode(stored), inline, &key, "PRIVATE KEY"].into_iter().chain(of_pod) {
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
    assert_says(&tree, &["─KubeadmConfig/", "DataSecretAvailable=True", "DevMachineTemplate/"]);
    read("logs demo saved").await.success();
    assert_says(Bundle::read(&stranger.scratch("saved")).file("objects/Cluster/demo"), &["controlPlaneRef"]);
    assert_says(&read("logs dmeo saved").await.failure(), &["there is no cluster"]);
    assert!(!stranger.path().exists());
}
