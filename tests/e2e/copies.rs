//! A cluster for each test: copies of a snapshot, in the home that saved it and in another.

use crate::containers;
use crate::quick_start::current_context;
use crate::support::*;
use crate::tiny_image::TinyImage;
use crate::workload::{pause_image, perl_pod, run_server, wait_for_nodes};

/// A test. It goes on only once the other has written too, so each would see the other's writes if it could.
const TEST: &str = r#"
    set -eu
    kubectl exec shop -- curl --silent --max-time 20 http://shop.default.svc.cluster.local
    kubectl create configmap "by-$1" >/dev/null
    kubectl exec ledger -- sh -c "echo $1 >>/data/book"
    echo "$CAPDOCK_CLUSTER" >"$1.wrote"
    until [ -s "$2.wrote" ]; do sleep 0.1; done
    kubectl get configmaps --output name | grep by-
    kubectl exec ledger -- cat /data/book"#;

#[tokio::test]
#[ignore = "runs real nodes"]
async fn copies_run_beside_the_original_with_its_fixtures_and_share_no_write() {
    let (home, name) = saved_with_fixtures().await;
    let (from, kubeconfig) = (format!("{name}:ready"), std::fs::read(home.user_kubeconfig()).unwrap());
    std::fs::write(home.scratch("test.sh"), TEST).unwrap();

    let test = async |own: &str, other: &str| {
        // If one fails, the other must not wait for it.
        let line =
            format!("trap 'echo failed >>{own}.wrote' EXIT; capdock with --from {from} -- sh test.sh {own} {other}");
        assert_eq!(home.sh(&line).await.success(), format!("shop\nconfigmap/by-{own}\nfixture\n{own}\n"));
        std::fs::read_to_string(home.scratch(&format!("{own}.wrote"))).unwrap().lines().next().unwrap().to_owned()
    };
    for copy in <[_; 2]>::from(tokio::join!(test("a", "b"), test("b", "a"))) {
        assert_eq!(containers::of_cluster(&copy).await, [""; 0]);
    }
    assert_eq!(home.sh("kubectl exec ledger -- cat /data/book").await.success(), "fixture\n");
    assert_eq!(current_context(&home).await.list("ConfigMap").await.len(), 1);
    assert_eq!(home.capdock(&["get", "clusters", "-o", "name"]).await, format!("{name}\n"));
    assert_eq!(std::fs::read(home.user_kubeconfig()).unwrap(), kubeconfig);
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_an_export_starts_a_copy_in_a_new_home_and_that_scales() {
    let (home, name) = saved_with_fixtures().await;
    let from = format!("{name}:ready");
    let (file, elsewhere) = (home.scratch("ready.snapshot").display().to_string(), Home::empty());
    home.capdock(&["snapshot", "export", &name, "ready", "--file", &file]).await;
    home.capdock(&["uninstall", "--force"]).await;
    let damaged = elsewhere.sh(&format!("head -c 1000000 {file} >cut && capdock snapshot import cut")).await;
    assert_says(&damaged.failure(), &["nothing was changed", "cut short"]);
    assert!(!elsewhere.path().exists());

    elsewhere.capdock(&["snapshot", "import", &file]).await;
    assert_says(&elsewhere.run(&["snapshot", "restore", &name, "ready"]).await.failure(), &["imported", "--from"]);
    let twin = Cluster::docker("twin").name().to_owned();
    elsewhere.capdock(&["up", &twin, "--from", &from]).await;
    assert_eq!(elsewhere.sh("kubectl exec ledger -- cat /data/book").await.success(), "fixture\n");
    assert_says(&elsewhere.run(&["up", &twin, "--from", &from]).await.failure(), &["exists already"]);

    assert!(elsewhere.capdock(&["get", "nodes"]).await.starts_with(&twin));
    let archive = elsewhere.scratch("image.tar");
    TinyImage::new("new").save(&archive, "example.com/new:1");
    elsewhere.capdock(&["image", "load", archive.to_str().unwrap()]).await;

    // Its DNS must answer the new node, which knows nothing of the old addresses.
    elsewhere.capdock(&["up", &twin, "--workers", "1"]).await;
    wait_for_nodes(&containers::namespace(&elsewhere).await, &current_context(&elsewhere).await, 2).await;
    elsewhere.capdock(&["snapshot", "delete", &name, "ready"]).await;
    elsewhere.capdock(&["down", &twin]).await;
    assert_eq!(docker(&["images", "--quiet", &format!("capdock-snapshot-{}/*/*", elsewhere.id())]).await, "");
}

/// A home, and the name of its cluster, which has the snapshot `ready`.
async fn saved_with_fixtures() -> (Home, String) {
    let (home, name) = (Home::empty(), Cluster::docker("fixtures").name().to_owned());
    home.capdock(&["up", &name, "--workers", "0"]).await;
    install_fixtures(&containers::namespace(&home).await, &current_context(&home).await).await;
    home.capdock(&["snapshot", "save", &name, "ready"]).await;
    (home, name)
}

/// The Service `shop`, and the pod `ledger`, which has written to its volume.
async fn install_fixtures(ns: &Namespace, workload: &Objects) {
    let node = workload.list("Node").await[0].name().to_owned();
    let size = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}});
    workload.create(&json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": size})).await;
    let mut ledger = perl_pod(&pause_image(&node).await, &["sleep"]);
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    ledger["volumes"].as_array_mut().unwrap().push(volume);
    ledger["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(json!({"name": "data", "mountPath": "/data"}));
    workload.create(&json!({"kind": "Pod", "metadata": {"name": "ledger"}, "spec": ledger})).await;
    let service = json!({"selector": {"app": "shop"}, "ports": [{"port": 80}]});
    workload.create(&json!({"kind": "Service", "metadata": {"name": "shop"}, "spec": service})).await;

    run_server(ns, workload, "shop", &node).await;
    ns.wait_for("the pod ledger", async || workload.get("Pod", "ledger").await.is("Ready")).await;
    ns.home().sh("kubectl exec ledger -- sh -c 'echo fixture >/data/book'").await.success();
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_a_spare_serves_the_next_command_and_goes_with_its_snapshot() {
    let (home, name) = (Home::empty(), Cluster::docker("spares").name().to_owned());
    home.capdock(&["up", &name, "--workers", "0"]).await;
    home.capdock(&["snapshot", "save", &name]).await;
    home.capdock(&["down", &name]).await;
    let ns = containers::namespace(&home).await;
    let clusters = async || -> Vec<String> {
        ns.within("default").list("Cluster").await.iter().map(|cluster| cluster.name().to_owned()).collect()
    };
    let with = ["with", "--from", &name, "--spares", "1", "--", "sh", "-c", "printf %s $CAPDOCK_CLUSTER"];

    let first = home.capdock(&with).await;
    let is_only_a_spare = |names: &Vec<String>| names.len() == 1 && names[0] != first;
    let spare = ns.wait_for("a spare alone", async || Some(clusters().await).filter(is_only_a_spare)).await.remove(0);
    assert_eq!(home.capdock(&with).await, spare);

    home.capdock(&["snapshot", "delete", &name]).await;
    let tickets = async || std::fs::read_dir(home.path().join("throwaways")).unwrap().collect::<Vec<_>>();
    ns.wait_for_none("tickets", tickets).await;
    assert_eq!(clusters().await, [""; 0]);
    assert_eq!(docker(&["images", "--quiet", &format!("capdock-snapshot-{}/*/*", home.id())]).await, "");
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_a_copy_of_three_control_planes_keeps_its_quorum_through_an_upgrade() {
    let (home, name) = (Home::empty(), Cluster::docker("three").name().to_owned());
    let twin = Cluster::docker("twin").name().to_owned();
    home.capdock(&["up", &name, "--control-planes=3", "--workers=0", "--kubernetes-version=v1.33.4"]).await;
    let mark = current_context(&home).await.create(&json!({"kind": "ConfigMap", "metadata": {"name": "mark"}})).await;
    home.capdock(&["snapshot", "save", &name]).await;
    home.capdock(&["down", &name]).await;

    home.capdock(&["up", &twin, "--from", &name]).await;
    home.capdock(&["up", &twin, "--kubernetes-version=v1.34.3"]).await;

    let workload = current_context(&home).await;
    let nodes = wait_for_nodes(&containers::namespace(&home).await, &workload, 3).await;
    assert!(nodes.iter().all(|node| node.text("/status/nodeInfo/kubeletVersion") == "v1.34.3"));
    assert_eq!(workload.get("ConfigMap", "mark").await.uid(), mark.uid());
}
