//! A home in a folder that is in use, and one that is damaged, copied, moved or has lost its objects.

use std::fs;
use std::path::Path;

use crate::management::{SYSTEM, container, in_docker};
use crate::support::*;

const MINE: &str = "# mine\n";

fn plant(folder: &Path, files: &[&str]) {
    for path in files.iter().map(|file| folder.join(file)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, MINE).unwrap();
    }
}

#[track_caller]
fn assert_untouched(folder: &Path, files: &[&str]) {
    for file in files {
        assert_eq!(fs::read_to_string(folder.join(file)).ok().as_deref(), Some(MINE), "{file}");
    }
}

async fn run_in(folder: &Path, home: &Home, args: &[&str]) -> Finished {
    finish(home.command(args).env("CAPDOCK_HOME", folder)).await
}

#[tokio::test]
async fn no_command_touches_a_folder_that_holds_a_homes_names() {
    for file in ["kubeconfig", "settings.json", "credentials.json", "daemon.log", "snapshots/db.sql"] {
        let home = Home::empty();
        plant(home.path(), &[file]);

        for command in [&["init", "--embedded"][..], &["run"], &["up", "--flavor", "in-memory"]] {
            assert_says(&home.run(command).await.failure(), &[file.trim_end_matches("/db.sql"), "CAPDOCK_HOME"]);
        }
        home.run(&["daemon", "start"]).await.failure();
        home.run(&["get", "kubeconfig", "--management"]).await.failure();
        home.capdock(&["uninstall", "--force"]).await;
        assert_eq!(fs::read_dir(home.path()).unwrap().count(), 1);

        // An `init` that failed has left its lock.
        fs::write(home.path().join("capdock.lock"), "").unwrap();
        home.run(&["uninstall", "--force"]).await.failure();
        assert_untouched(home.path(), &[file]);
    }
}

/// One home for all of it, since a home costs far more than any of these steps.
#[tokio::test]
async fn a_home_keeps_its_clusters_through_damage_a_move_and_the_loss_of_its_objects() {
    let (home, cluster) = (Home::empty(), Cluster::docker("kept"));
    home.capdock(&["up", "simulated", "--flavor", "in-memory", "--workers", "0"]).await;
    let (id, ns) = (home.id(), home.namespace().await);
    let theirs = ["notes.txt", "memory/dump.txt", "failures/notes.txt", "snapshots/db.sql"];
    plant(home.path(), &theirs);
    // The Cluster and its DockerCluster, which are enough for a load balancer.
    ns.apply_all(&cluster.objects()[..2]).await;
    ns.wait_for_condition("DockerCluster", cluster.name(), "Ready").await;

    the_advice_for_a_damaged_file_works(&home).await;
    a_copy_cannot_uninstall_the_original_and_a_moved_home_is_no_leftover(&home, &cluster).await;
    running_clusters_outlast_the_loss_of_their_objects(&home, &cluster).await;

    fs::write(home.path().join("settings.json"), "").unwrap();
    fs::remove_file(home.path().join("settings.copy.json")).unwrap();
    home.capdock(&["uninstall", "--force"]).await;

    assert_eq!(in_docker(&id).await, [""; 0]);
    assert_untouched(home.path(), &theirs);
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), theirs.len());
}

async fn the_advice_for_a_damaged_file_works(home: &Home) {
    let (before, file) = (home.settings(), |name: &str| home.path().join(name));
    let assert_whole = async || {
        assert_says(&home.capdock(&["get", "clusters"]).await, &["simulated"]);
        assert!(["id", "api", "network"].iter().all(|&field| home.settings()[field] == before[field]));
    };

    fs::write(file("kubeconfig"), "clusters: [").unwrap();
    assert_whole().await;

    // Version 0.1.0 kept no copy of the settings.
    for (damaged, has_copy) in [("settings.json", true), ("settings.json", false), ("credentials.json", true)] {
        fs::write(file(damaged), "{\n  \"format\": 1,\n  \"").unwrap();
        if !has_copy {
            fs::remove_file(file("settings.copy.json")).unwrap();
        }
        assert_says(&home.run(&["init"]).await.failure(), &[damaged, "remove it and run `capdock init`"]);

        fs::remove_file(file(damaged)).unwrap();
        home.capdock(&["init"]).await;

        assert_whole().await;
    }
}

async fn a_copy_cannot_uninstall_the_original_and_a_moved_home_is_no_leftover(home: &Home, cluster: &Cluster) {
    let (id, copy, moved) = (home.id(), home.scratch("copy"), home.scratch("moved"));
    let parts = async || (in_docker(&id).await.len(), in_docker(cluster.name()).await);
    let before = parts().await;
    fs::create_dir(&copy).unwrap();
    fs::copy(home.path().join("settings.json"), copy.join("settings.json")).unwrap();
    assert_says(&run_in(&copy, home, &["uninstall", "--force"]).await.failure(), &["is a copy"]);

    fs::rename(home.path(), &moved).unwrap();
    let in_the_old_place = home.run(&["prune", "--yes"]).await;
    let in_the_new_place = run_in(&moved, home, &["get", "clusters"]).await;
    let by_name = home.run(&["prune", "--home", &id]).await;
    // Before any assertion, so that the home is uninstalled whatever comes of them.
    fs::rename(&moved, home.path()).unwrap();

    assert_says(&in_the_old_place.stderr, &[cluster.name(), &format!("capdock prune --home {id}")]);
    assert_says(&in_the_new_place.success(), &["simulated"]);
    assert_says(&by_name.failure(), &["is not gone", moved.to_str().unwrap()]);
    assert_eq!(parts().await, before);
}

async fn running_clusters_outlast_the_loss_of_their_objects(home: &Home, cluster: &Cluster) {
    let etcd = container(home, "etcd");
    docker(&["rm", "--force", &etcd, &container(home, "apiserver")]).await;
    docker(&["volume", "rm", &etcd]).await;
    home.capdock(&["init"]).await;

    assert_says(&home.run(&["uninstall"]).await.failure(), &["lost their objects", cluster.name(), "simulated"]);
    assert_says(&home.run(&["prune", "--yes"]).await.stderr, &[cluster.name(), "older than the management API"]);
    assert_ne!(in_docker(cluster.name()).await, [""; 0]);

    home.capdock(&["prune", "--yes", "--home", &home.id()]).await;
    assert_eq!(in_docker(cluster.name()).await, [""; 0]);
}

/// `tenant` serves every provider in the API of `ns`, and is uninstalled afterwards.
pub async fn uninstall_spares_what_others_keep_in_a_cluster_that_the_user_brings(ns: &Namespace, tenant: &Home) {
    let system = ns.within(SYSTEM);
    system.create(&json!({"kind": "ConfigMap", "metadata": {"name": "mine"}})).await;
    let template = json!({"template": {"spec": {}}});
    ns.create(&json!({"kind": "DockerMachineTemplate", "metadata": {"name": "mine"}, "spec": template})).await;
    assert_says(&tenant.run(&["uninstall"]).await.failure(), &["dockermachinetemplates/mine", "--force"]);
    let elsewhere = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "CloudCluster", "name": "cloud"});
    ns.apply(&json!({"kind": "Cluster", "metadata": {"name": "cloud"}, "spec": {"infrastructureRef": elsewhere}}))
        .await;
    assert_says(&tenant.run(&["uninstall"]).await.failure(), &["other infrastructure", "/cloud"]);

    fs::write(tenant.path().join("settings.json"), "{").unwrap();
    let forced = tenant.run(&["uninstall", "--force"]).await;

    assert_says(&forced.stderr, &["/cloud", "ConfigMap mine"]);
    assert!(!forced.success().contains("cloud") && !tenant.path().exists());
    assert!(!ns.get("Cluster", "cloud").await.is_deleting());
    assert_eq!(system.list("Secret").await, [Value::Null; 0]);
    system.delete("ConfigMap", "mine").await;
    ns.patch("Cluster", "cloud", json!({"metadata": {"finalizers": null}})).await;
    ns.delete("Cluster", "cloud").await;
}
