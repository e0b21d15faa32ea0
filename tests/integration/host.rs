//! What a cluster cannot have of its host. The journeys show what it can.

use crate::support::*;

#[tokio::test]
async fn wishes_that_cannot_be_met_are_refused_before_anything_is_made() {
    let home = Home::empty();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = format!("--publish={}:30080", listener.local_addr().unwrap().port());
    let cases: [(&[&str], _, _); 12] = [
        (&[&taken], 1, "it is in use"),
        (&["--publish=53:30053/udp"], 2, "only TCP"),
        (&["--mount=no-such-folder"], 2, "cannot find \"no-such-folder\""),
        (&["--mount=.:/var"], 1, "would hide the node's own files"),
        (&["--registry=a b"], 1, "no container's name"),
        (&["--registry", "--flavor=in-memory"], 1, "cannot take --registry"),
        (&["--registry-mirror=mirror.example"], 2, "expected [REGISTRY=]URL"),
        (&["--registry-mirror=https://a.example", "--registry-mirror=https://b.example"], 1, "two mirrors"),
        (&["--ca-cert=/dev/null"], 2, "holds no certificate"),
        (&["--cpus=0.5"], 2, "a whole number"),
        (&["--memory=4"], 2, "at least 256Mi"),
        (&["--memory=4Gi", "--flavor=in-memory"], 1, "cannot take --memory"),
    ];
    for (flags, code, reason) in cases {
        let refused = home.run(&[&["up"], flags].concat()).await;
        assert!(refused.code == Some(code) && refused.stderr.contains(reason), "{refused:?}");
    }
    assert!(!home.path().join("settings.json").exists());
}

#[tokio::test]
async fn commands_pass_over_the_shells_proxy_and_an_in_memory_cluster_takes_no_image() {
    let ns = Namespace::shared().await;
    let mut up = ns.home().command(&["up", "demo", "-n", ns.name(), "--flavor=in-memory", "--workers=0"]);

    finish(up.env("HTTPS_PROXY", "http://user:not a URL@127.0.0.1")).await.success();

    let error = ns.home().run(&["image", "load", "app", "--cluster=demo", "-n", ns.name()]).await.failure();
    assert!(error.contains("cannot take images"), "{error}");
}

#[tokio::test]
async fn a_templates_capacity_is_the_size_of_its_nodes() {
    let ns = Namespace::shared().await;
    let metadata = json!({"annotations": {"capdock/cpus": "1", "capdock/memory": "1.5Gi"}});
    let spec = json!({"template": {"metadata": metadata, "spec": {"backend": {"docker": {}}}}});

    ns.create(&json!({"kind": "DevMachineTemplate", "metadata": {"name": "small"}, "spec": spec})).await;

    let capacity = json!({"cpu": "1", "memory": "1572864Ki"});
    ns.wait_until("DevMachineTemplate", "small", "to have its size", |it| it["status"]["capacity"] == capacity).await;
}
