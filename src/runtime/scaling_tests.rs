//! The loop's work grows no faster than the number of objects. Work is counted, and the clock is simulated.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::fixture::Fixture;
use super::rest::entry_for;
use super::{Controller, Facet, GroupBy, Outcome, Pass, Result, Scope};
use crate::object::Object;

const CHANGES_OF_EACH: usize = 5;
const BETWEEN_CHANGES: Duration = Duration::from_millis(10);

fn fixture() -> Fixture {
    Fixture::new(|_| Scope {
        indexed_label: Some("lead"),
        scale_fields: &["replicas"],
        ..Scope::grouped_by(GroupBy::Label("team"))
    })
}

fn member(mut metadata: Value) -> Value {
    metadata["labels"]["team"] = "red".into();
    json!({"metadata": metadata})
}

/// Reads all of its team, and notes how many each pass saw.
#[derive(Clone, Default)]
struct Parent(Arc<Mutex<Vec<usize>>>);

impl Controller for Parent {
    type Object = ReplicaSet;
    const NAME: &'static str = "parent";
    const FINALIZER: Option<&'static str> = None;
    const OWNS_STATUS: bool = false;

    async fn reconcile(&self, _: &mut ReplicaSet, pass: &Pass) -> Result<Outcome> {
        let members = pass.members::<Pod>("red").await?;
        self.0.lock().push(members.len());
        Ok(Outcome::Idle)
    }
}

/// What each pass of a parent saw while `scenario` ran.
async fn passes_during(fixture: &Fixture, scenario: impl Future<Output = ()>) -> Vec<usize> {
    let (parent, mut manager) = (Parent::default(), fixture.manager());
    fixture.serve::<Pod>();
    fixture.put::<ReplicaSet>("parent", json!({}));
    manager.add(parent.clone());
    tokio::select! {
        () = scenario => parent.0.lock().clone(),
        error = manager.run() => panic!("{error}"),
    }
}

/// The same while `size` members arrive and change, one after the other.
async fn passes_over(size: usize) -> Vec<usize> {
    let fixture = fixture();
    let changes = async {
        for change in 0..size * CHANGES_OF_EACH {
            sleep(BETWEEN_CHANGES).await;
            fixture.put::<Pod>(&format!("pod-{}", change / CHANGES_OF_EACH), member(json!({})));
        }
        sleep(Duration::from_secs(60)).await;
    };
    passes_during(&fixture, changes).await
}

#[tokio::test(start_paused = true)]
async fn ten_times_the_members_cost_their_parent_at_most_thirteen_times_the_reads() {
    let mut reads = Vec::new();
    for size in [30, 300, 3000] {
        let passes = passes_over(size).await;
        assert_eq!(passes.last(), Some(&size), "the last change is seen");
        reads.push(passes.iter().sum::<usize>());
    }
    assert!(reads.windows(2).all(|pair| pair[1] <= 13 * pair[0]), "{reads:?}");
}

#[tokio::test(start_paused = true)]
async fn a_parent_of_few_sees_each_change_at_once() {
    assert_eq!(passes_over(10).await.len(), 1 + 10 * CHANGES_OF_EACH);
}

#[tokio::test(start_paused = true)]
async fn an_edit_of_the_parent_ends_its_cooldown_and_its_status_does_not() {
    for (change, passes) in [(json!({"metadata": {"generation": 2}}), 2), (json!({"status": {"replicas": 1}}), 1)] {
        let fixture = fixture();
        (0..300).for_each(|index| fixture.put::<Pod>(&format!("pod-{index}"), member(json!({}))));
        let scenario = async {
            sleep(BETWEEN_CHANGES).await;
            fixture.put::<ReplicaSet>("parent", change.clone());
            sleep(BETWEEN_CHANGES).await;
        };
        assert_eq!(passes_during(&fixture, scenario).await.len(), passes, "{change}");
    }
}

#[tokio::test]
async fn a_reader_of_some_facets_reads_and_is_woken_by_only_those_that_have_or_had_them() {
    let owned_by = |uid| {
        let owner = json!({"apiVersion": "v1", "kind": "Set", "name": uid, "uid": uid, "controller": true});
        member(json!({"ownerReferences": [owner]}))
    };
    let changes = [
        ("theirs", owned_by("they"), false),
        ("theirs", owned_by("we"), true),
        ("theirs", member(json!({})), true),
        ("ours", owned_by("they"), true),
    ];
    for (name, change, wakes) in changes {
        let fixture = fixture();
        fixture.put::<Pod>("theirs", owned_by("they"));
        fixture.put::<Pod>("ours", owned_by("we"));
        fixture.put::<Pod>("a-stray", member(json!({"labels": {"lead": ""}})));
        let (reader, sleeper) = fixture.reader();

        let facets = [Facet::OwnedBy("we".into()), Facet::Uncontrolled, Facet::Labelled];
        let found = reader.only(facets).members::<Pod>("red").await.unwrap();
        assert_eq!(found.iter().map(Object::name).collect::<Vec<_>>(), ["a-stray", "ours"]);
        fixture.put::<Pod>(name, change.clone());
        assert_eq!(sleeper.is_woken(), wakes, "{name} {change}");
    }
}

#[tokio::test]
async fn only_a_change_of_scale_spares_the_reader_that_ignores_it() {
    let changes = [
        (json!({"metadata": {"generation": 2}, "spec": {"replicas": 2}}), false),
        (json!({"metadata": {"generation": 2}, "spec": {"replicas": 2, "minReadySeconds": 1}}), true),
        (json!({"metadata": {"annotations": {"a": "b"}}, "spec": {"replicas": 1}}), true),
    ];
    for (change, wakes) in changes {
        let fixture = fixture();
        fixture.put::<ReplicaSet>("set", json!({"spec": {"replicas": 1}}));
        let [(blind, blind_sleeper), (seeing, seeing_sleeper)] = [(); 2].map(|()| fixture.reader());
        blind.ignoring_scale().get::<ReplicaSet>("set").await.unwrap();
        seeing.ignoring_status().get::<ReplicaSet>("set").await.unwrap();

        fixture.put::<ReplicaSet>("set", change.clone());
        assert_eq!((blind_sleeper.is_woken(), seeing_sleeper.is_woken()), (wakes, true), "{change}");
    }
}

#[tokio::test]
async fn a_live_list_decodes_only_what_the_cache_lacks_at_that_version() {
    let fixture = fixture();
    fixture.put::<Pod>("a", member(json!({"resourceVersion": "7"})));
    let group_at = |version: &str| {
        let metadata =
            json!({"namespace": "default", "name": "a", "resourceVersion": version, "labels": {"team": "new"}});
        entry_for(&json!({"metadata": metadata}).to_string(), &fixture.store::<Pod>()).unwrap().group.clone().unwrap()
    };
    assert_eq!([group_at("7"), group_at("8"), group_at("6")], ["red", "new", "new"]);
}
