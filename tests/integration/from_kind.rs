//! Configurations of kind's, and the flags that `up` and `generate cluster` share.

use crate::cli::User;
use crate::support::*;

fn config(rest: Value) -> Value {
    let mut config = json!({"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster", "name": "demo"});
    json_patch::merge(&mut config, &rest);
    config
}

async fn generate(user: &User, flags: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&user.run(&format!("generate cluster {flags}")).await.success()).unwrap()
}

#[tokio::test]
async fn a_converted_configuration_is_taken_by_the_api_and_has_what_the_flags_add() {
    let user = User::new().await;
    let kubelet = "{kind: KubeletConfiguration, maxPods: 7}";
    user.save(&[config(json!({
        "networking": {"ipFamily": "dual", "apiServerPort": 7443, "kubeProxyMode": "nftables", "dnsSearch": []},
        "containerdConfigPatches": ["[plugins.'io.containerd.grpc.v1.cri'.registry.mirrors.'*']\nendpoint = ['http://a']"],
        "nodes": [
            {"extraPortMappings": [{"containerPort": 80, "hostPort": 8080}]}, {}, {},
            {"role": "worker", "kubeadmConfigPatches": [kubelet]},
            {"role": "worker", "extraMounts": [{"hostPath": ".", "containerPath": "/src"}]},
        ],
    }))]);
    let flags = "--image kindest/node:v1.33.4 --feature-gates A=true --disable storage --publish 8081:81";

    let mut objects = generate(&user, &format!("--from cluster.yaml {flags}")).await;

    let cluster = &objects[0];
    assert_eq!((cluster.name(), cluster.label("capdock/storage")), ("demo", Some("none")));
    assert_says(&cluster["metadata"]["annotations"].to_string(), &[":8080:80", ":8081:81", ":7443:"]);
    assert_says(
        &json!(objects).to_string(),
        &["A=true", r#""version":"v1.33.4""#, r#""customImage":"kindest/node:v1.33.4""#],
    );
    // So that no container comes of it.
    objects[0]["spec"]["paused"] = true.into();
    for object in &objects {
        user.ns.create(object).await;
    }
}

#[tokio::test]
async fn all_that_cannot_be_honoured_is_named_at_once_and_nothing_is_created() {
    let user = User::new().await;
    let mapping = json!({"containerPort": 53, "hostPort": 5353, "protocol": "UDP"});
    user.save(&[config(json!({"nodes": [{"extraPortMappings": [mapping]}, {}]}))]);

    for line in ["up -f cluster.yaml", "generate cluster --from cluster.yaml"] {
        let fields = ["cluster.yaml:1: nodes: has 2", "cluster.yaml:1: nodes[0].extraPortMappings[0].protocol: "];
        assert_says(&user.run(line).await.failure(), &fields);
    }
    assert_says(&user.run("plan -f cluster.yaml").await.failure(), &["generate cluster --from"]);
    assert_eq!(user.ns.everything().await, [json!(null); 0]);
}

#[tokio::test]
async fn a_feature_stays_as_it_was_set_until_a_flag_says_otherwise() {
    let user = User::new().await;
    let labels = async || {
        let cluster = user.ns.get("Cluster", "demo").await;
        ["network-policy", "storage"].map(|name| cluster.label(&format!("capdock/{name}")).unwrap_or("-").to_owned())
    };
    user.save(&Cluster::in_memory("demo").objects());

    user.run("up -f cluster.yaml --disable network-policy").await.success();
    user.run("up -f cluster.yaml").await.success();
    assert_eq!(labels().await, ["none", "-"]);

    user.run("up demo --disable storage").await.success();
    assert_eq!(labels().await, ["none", "none"]);

    assert_says(&user.run("up demo --enable storage").await.failure(), &["cannot have storage", "simulated"]);
    assert_says(&user.run("up demo --feature-gates A=true").await.failure(), &["--feature-gates", "generate cluster"]);
    assert_eq!(labels().await, ["none", "none"]);
}

#[tokio::test]
async fn a_flag_that_would_not_be_honoured_is_refused() {
    let user = User::new().await;
    user.save(&Cluster::in_memory("demo").objects());
    let cases = [
        ("up -f cluster.yaml --image kindest/node:v1.34.3", 2, "--image cannot be used with a manifest"),
        ("up -f cluster.yaml --kubernetes-version 1.34", 2, "--kubernetes-version cannot be used with a manifest"),
        ("up demo --enable storage --disable host-name,storage", 2, "storage is in both"),
        ("up demo --feature-gates A", 2, "GATE=true"),
        ("up demo --image node:dev", 1, "--kubernetes-version"),
        ("generate cluster demo --flavor development --feature-gates A=true", 1, "only with the default flavour"),
        ("generate cluster demo --flavor in-memory --publish 8080:80", 1, "not containers"),
        ("generate cluster demo --no-cni --enable network-policy", 1, "pod network"),
        ("generate cluster --from cluster.yaml", 1, "needs a name"),
    ];
    for (line, code, reason) in cases {
        let finished = user.run(line).await;
        assert_eq!(finished.code, Some(code), "{line}");
        assert_says(&finished.stderr, &[reason]);
    }
}
