//! Keeps capdock's records through a write that knows nothing of them.
//!
//! `kubectl replace`, a GitOps tool's replace and clusterctl's mark for a move all send a whole new set of annotations.
//! Admission cannot tell those from a patch that removes one on purpose, except by what else they drop: nobody means to
//! remove a Cluster's identity.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::api::condition::types;
use crate::api::host::HostOptions;
use crate::api::identity::Identity;
use crate::api::init_record::{self, InitRecord};
use crate::api::keys::{annotation, group};
use crate::api::loaded_images::LoadedImages;
use crate::api::power::{self, Power, STOPPED, STOPPING};
use crate::api::record::Record;

/// A write that drops one of these is never meant, and so must not go unreviewed.
pub(crate) const NEVER_DROPPED: [&str; 2] = [Identity::ANNOTATION, init_record::ANNOTATION];

/// What a Cluster records of its own state. No manifest knows better.
const STATE: [&str; 9] = [
    Identity::ANNOTATION,
    init_record::ANNOTATION,
    power::ANNOTATION,
    annotation::PUBLISHED_ENDPOINT,
    annotation::PUBLISHED_PORTS,
    annotation::UNFINISHED,
    annotation::PAUSED_FOR,
    annotation::MOVED_TO,
    annotation::MOVING_FROM,
];

/// Commands write these, and a manifest may too.
const SETTINGS: [&str; 2] = [HostOptions::ANNOTATION, LoadedImages::ANNOTATION];

/// Puts into `sent` what it would take from `stored` without meaning to.
pub(super) fn keep(stored: &Value, sent: &mut Value) {
    let (group, _version) = stored["apiVersion"].as_str().and_then(|text| text.split_once('/')).unwrap_or_default();
    if group == group::CORE && stored["kind"] == "Cluster" {
        keep_of_cluster(stored, sent);
    }
}

fn keep_of_cluster(stored: &Value, sent: &mut Value) {
    let metadata = |object: &Value| ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
    let before = metadata(stored);
    // A PUT need not repeat the UID.
    let after = ObjectMeta { uid: before.uid.clone(), ..metadata(sent) };
    let drops = |key| read(stored, key).is_some() && read(sent, key).is_none();
    let is_unaware = match (Identity::confirmed(&before), Identity::confirmed(&after)) {
        // The infrastructure provider has decided which records hold for a Cluster that is new to it.
        (None, Some(_)) => return,
        (Some(before), after) => after.is_none_or(|after| after.id != before.id),
        (None, None) => drops(Identity::ANNOTATION) || drops(init_record::ANNOTATION),
    };

    if is_unaware {
        let copied_address = Identity::of(&after).ok().flatten().and_then(|identity| identity.address);
        if copied_address.is_some_and(|address| sent["spec"]["controlPlaneEndpoint"]["host"] == address) {
            copy(&stored["spec"], &mut sent["spec"], "controlPlaneEndpoint");
        }
        restore(stored, sent, &STATE);
        fill(stored, sent, &SETTINGS);
        return;
    }
    // The rest is for an earlier export of this same Cluster.
    fill(stored, sent, &[init_record::ANNOTATION]);
    if matches!(InitRecord::of(&before), Ok(Some(InitRecord::Up))) {
        restore(stored, sent, &[init_record::ANNOTATION]);
    }
    if Power::read(&before).is_ok_and(|power| power == Power::Stopped) && reports_a_stop(stored) {
        fill(stored, sent, &[power::ANNOTATION]);
    }
}

/// A stop that the provider has refused is taken back by removing its annotation.
fn reports_a_stop(cluster: &Value) -> bool {
    let mut conditions = cluster["status"]["conditions"].as_array().into_iter().flatten();
    conditions
        .any(|it| it["type"] == types::INFRASTRUCTURE_READY && (it["reason"] == STOPPED || it["reason"] == STOPPING))
}

fn read<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    object["metadata"]["annotations"].get(key)
}

/// Adds those of the annotations that `sent` lacks.
fn fill(stored: &Value, sent: &mut Value, keys: &[&str]) {
    let lacking: Vec<_> = keys.iter().copied().filter(|key| read(sent, key).is_none()).collect();
    restore(stored, sent, &lacking);
}

/// Makes the annotations what they were, also where that is absent.
fn restore(stored: &Value, sent: &mut Value, keys: &[&str]) {
    for key in keys {
        if read(stored, key) != read(sent, key) {
            copy(&stored["metadata"]["annotations"], &mut sent["metadata"]["annotations"], key);
        }
    }
}

fn copy(from: &Value, to: &mut Value, key: &str) {
    json_patch::merge(to, &serde_json::json!({key: from[key]}));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const UP: &str = r#"{"state":"up","version":1}"#;

    fn identity(id: char, uid: &str) -> String {
        json!({"version": 1, "id": id.to_string().repeat(16), "clusterUID": uid, "address": "10.0.0.1"}).to_string()
    }

    fn cluster(annotations: &Value) -> Value {
        let metadata = json!({"uid": "own", "annotations": annotations});
        json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": metadata})
    }

    fn kept(stored: &Value, annotations: &Value) -> Value {
        let mut sent = cluster(annotations);
        keep(stored, &mut sent);
        sent["metadata"]["annotations"].take()
    }

    fn with(base: &Value, changes: Value) -> Value {
        let mut changed = base.clone();
        json_patch::merge(&mut changed, &changes);
        changed
    }

    #[test]
    fn a_clusters_records_go_only_by_a_write_that_knows_of_them() {
        let (id, init, host, power) = ("capdock/identity", "capdock/init", "capdock/host", "capdock/power");
        let all = json!({id: identity('a', "own"), init: UP, host: "ports", "capdock/moved-to": "there"});
        let restored = with(&all, json!({id: identity('a', "former")}));
        let foreign = json!({init: UP, "capdock/moved-to": "there"});
        let copy = json!({id: identity('b', "other"), power: "stopped", host: "others"});
        let renewed = json!({id: identity('b', "own")});
        let (without_host, without_mark) = (with(&all, json!({host: null})), json!({init: UP}));
        let cases = [
            ("a PUT of the manifest", &all, Value::Null, all.clone()),
            ("clusterctl's mark", &all, json!({"mark": ""}), with(&all, json!({"mark": ""}))),
            ("a manifest with a setting", &all, json!({host: "others"}), with(&all, json!({host: "others"}))),
            ("the export that it was made from", &all, copy, with(&all, json!({host: "others"}))),
            ("another ID", &all, renewed.clone(), all.clone()),
            ("a damaged identity", &all, with(&all, json!({id: "{"})), all.clone()),
            ("an export from before it was up", &all, with(&all, json!({init: "initialising"})), all.clone()),
            ("an export from before its first Machine", &all, with(&all, json!({init: null})), all.clone()),
            ("removing a setting", &all, without_host.clone(), without_host),
            ("a PUT straight after a restore", &restored, Value::Null, restored.clone()),
            ("the provider finds that it is a copy", &restored, renewed.clone(), renewed),
            ("a PUT on another provider", &foreign, Value::Null, foreign.clone()),
            ("removing a mark there", &foreign, without_mark.clone(), without_mark),
        ];
        for (case, stored, sent, expected) in cases {
            assert_eq!(kept(&cluster(stored), &sent), expected, "{case}");
        }
    }

    #[test]
    fn a_stopped_cluster_stays_stopped_until_it_is_started_or_the_stop_is_refused() {
        let running = json!({"capdock/identity": identity('a', "own")});
        let power = |value: &str| with(&running, json!({"capdock/power": value}));
        let stopped = |reason: &str| {
            let conditions = json!([{"type": "InfrastructureReady", "reason": reason}]);
            with(&cluster(&power("stopped")), json!({"status": {"conditions": conditions}}))
        };

        assert_eq!(kept(&stopped("Stopped"), &running), power("stopped"));
        assert_eq!(kept(&stopped("Stopped"), &power("starting")), power("starting"));
        assert_eq!(kept(&stopped("Failed"), &running), running);
    }

    #[test]
    fn applying_an_export_again_does_not_bring_back_the_endpoint_of_its_original() {
        let at = |host: &str, identity: String| {
            let endpoint = json!({"spec": {"controlPlaneEndpoint": {"host": host}}});
            with(&cluster(&json!({"capdock/identity": identity})), endpoint)
        };
        let stored = at("10.0.0.2", identity('a', "own"));
        for (host, expected) in [("10.0.0.1", "10.0.0.2"), ("api.example.com", "api.example.com")] {
            let mut sent = at(host, identity('b', "other"));
            keep(&stored, &mut sent);
            assert_eq!(sent, at(expected, identity('a', "own")));
        }
    }
}
