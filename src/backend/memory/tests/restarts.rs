use std::fs;

use futures::TryStreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, WatchEvent, WatchParams};

use super::*;

const JOURNAL: &str = "clusters/ns.lab.jsonl";
const HISTORY: &str = "history/ns.lab.jsonl";

impl Lab {
    fn path(&self, file: &str) -> PathBuf {
        self.directory.path().join(file)
    }

    fn restart(&mut self) {
        self.cluster().stop();
        self.memory = Memory::open(self.directory.path().into());
    }
}

#[tokio::test]
async fn objects_and_history_outlive_the_daemon_and_old_watches_must_list_again() {
    let mut lab = Lab::running().await;
    let nodes = lab.nodes().await;
    // Enough to have the journal rewritten on the way.
    for round in 0..8 {
        let patch = json!({"metadata": {"annotations": {"bulk": round.to_string().repeat(60_000)}}});
        nodes.patch("worker-1", &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
    }
    assert!(fs::read(lab.path(JOURNAL)).unwrap().len() < 8 * 60_000);
    let before = (nodes.list(&ListParams::default()).await.unwrap().items, fs::read(lab.path(HISTORY)).unwrap());

    lab.restart();
    let nodes = lab.nodes().await;
    assert_eq!((nodes.list(&ListParams::default()).await.unwrap().items, fs::read(lab.path(HISTORY)).unwrap()), before);
    let events: Vec<_> = nodes.watch(&WatchParams::default(), "1").await.unwrap().try_collect().await.unwrap();
    assert!(matches!(&events[..], [WatchEvent::Error(status)] if status.code == 410));
}

#[tokio::test]
async fn custom_resources_outlive_the_daemon_but_not_their_definition() {
    let mut lab = Lab::running().await;
    let spec = json!({
        "group": "example.org", "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v2", "served": true, "storage": true}],
    });
    let definition: CustomResourceDefinition =
        typed(json!({"metadata": {"name": "widgets.example.org"}, "spec": spec}));
    let (kind, params) = (GroupVersionKind::gvk("example.org", "v2", "Widget"), PostParams::default());
    Api::all(lab.client().await).create(&params, &definition).await.unwrap();
    let (resource, _) = kube::discovery::pinned_kind(&lab.client().await, &kind).await.unwrap();
    let widget = DynamicObject::new("first", &resource);
    Api::all_with(lab.client().await, &resource).create(&params, &widget).await.unwrap();

    lab.restart();
    let widgets = Api::<DynamicObject>::all_with(lab.client().await, &resource);
    assert_eq!(widgets.get("first").await.unwrap().types, widget.types);

    let definitions = Api::<CustomResourceDefinition>::all(lab.client().await);
    definitions.delete("widgets.example.org", &Default::default()).await.unwrap();
    definitions.create(&params, &definition).await.unwrap();
    assert_eq!(refusal(widgets.get("first").await).code, 404);
}

#[tokio::test]
async fn a_write_that_was_cut_short_anywhere_did_not_happen() {
    let lab = Lab::running().await;
    let acknowledged = fs::read(lab.path(JOURNAL)).unwrap().len();
    lab.set_fault("worker-1", Some(MachineFault::Lost));
    let journal = fs::read(lab.path(JOURNAL)).unwrap();
    for length in [acknowledged, acknowledged + 1, journal.len() - 100, journal.len() - 1, journal.len()] {
        fs::write(lab.path(JOURNAL), &journal[..length]).unwrap();
        let world = lab.memory.directory.load("ns.lab").unwrap().unwrap();
        assert_eq!(world.machine("worker-1").unwrap().power == Power::Lost, length == journal.len());
    }
}

#[tokio::test]
async fn a_bootstrap_catches_up_on_the_time_that_the_daemon_was_down() {
    let lab = Lab::new();
    lab.boot("cp-1", None, &["kubeadm init --config /run/kubeadm.yaml", "sleep 3600", "sleep 3600"]);
    let mut world = lab.memory.directory.load("ns.lab").unwrap().unwrap();
    let first_sleep_ends = world.deadline().unwrap();

    world.settle(first_sleep_ends + Duration::from_secs(3599));
    assert_eq!(world.machine("cp-1").unwrap().state("cp-1").bootstrap, Bootstrap::Running);
    world.settle(first_sleep_ends + Duration::from_secs(3600));
    assert_eq!(world.machine("cp-1").unwrap().state("cp-1").bootstrap, Bootstrap::Completed);
}

#[tokio::test]
async fn a_journal_of_another_format_is_reported_and_left_alone() {
    let mut lab = Lab::new();
    fs::write(lab.path(JOURNAL), "{\"version\":2}\n").unwrap();
    lab.restart();
    assert!(lab.memory.balance(&lab.balancer).unwrap_err().to_string().contains("has version 2"));
    assert_eq!(fs::read_to_string(lab.path(JOURNAL)).unwrap(), "{\"version\":2}\n");
}

#[tokio::test]
async fn only_its_own_id_removes_a_cluster_and_its_history_stays() {
    let lab = Lab::running().await;
    lab.memory.remove(&ClusterRef { id: ClusterId::random(), ..lab.balancer.cluster.clone() }).unwrap();
    assert!(lab.path(JOURNAL).exists());

    lab.memory.remove(&lab.balancer.cluster).unwrap();
    assert!(!lab.path(JOURNAL).exists());
    assert!(fs::read_to_string(lab.path(HISTORY)).unwrap().lines().last().unwrap().contains("cluster-removed"));
}
