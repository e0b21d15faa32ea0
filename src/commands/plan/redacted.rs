//! An object as a plan shows it: without what the API server keeps for itself, and without secrets.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::Plan;
use crate::client::secrets::{self, ConfigMaps, Filter, Secrets};
use crate::object::{Dynamic, Object};
use crate::render::redact::REDACTED;

const HIDDEN: &str = "(hidden)";
const HIDDEN_AND_NEW: &str = "(hidden, new value)";

/// Before and after still differ exactly where the objects do. `sources` may hold secrets that patches have spread.
pub(super) fn hide_secrets(mut plan: Plan, sources: &[Dynamic]) -> Plan {
    let mut secrets = Secrets::default();
    let mut withheld = |mut object: Value| {
        secrets.take_from(&mut object, ConfigMaps::Shown);
        object
    };
    sources.iter().for_each(|source| drop(withheld(bare(source))));
    let pairs = plan.changes.iter().map(|it| [&it.before, &it.after].map(|side| side.clone().map(&mut withheld)));
    let pairs: Vec<_> = pairs.collect();

    let filter = Filter::from(secrets);
    let finish = |shown: Option<Value>, whole: Option<&Value>, earlier: Option<&Value>| {
        let mut shown = shown?;
        filter.object(&mut shown);
        mark(&mut shown, whole?, earlier);
        Some(shown)
    };
    for (change, [before, after]) in plan.changes.iter_mut().zip(pairs) {
        change.after = finish(after, change.after.as_ref(), change.before.as_ref());
        change.before = finish(before, change.before.as_ref(), None);
    }
    plan
}

pub(super) fn bare(object: &Dynamic) -> Value {
    let mut whole = object.to_json();
    secrets::drop_copies(&mut whole);
    let annotations = whole["metadata"]["annotations"].as_object();
    let metadata = json!({
        "name": object.name(),
        "namespace": object.metadata.namespace,
        "labels": object.metadata.labels.as_ref().filter(|labels| !labels.is_empty()),
        "annotations": annotations.filter(|annotations| !annotations.is_empty()),
    });
    json_patch::merge(&mut whole, &json!({"metadata": null, "status": null}));
    json_patch::merge(&mut whole, &json!({"metadata": metadata}));
    if object.kind() == "Secret" {
        let plain = object.body["stringData"].as_object().into_iter().flatten();
        let encode = |value: &Value| BASE64_STANDARD.encode(value.as_str().unwrap_or_default()).into();
        let data: Map<_, _> = plain.map(|(key, value)| (key.clone(), encode(value))).collect();
        json_patch::merge(&mut whole, &json!({"stringData": null, "data": data}));
    }
    whole
}

/// Says of each part of `whole` that `shown` lacks whether it differs from the `earlier` one.
fn mark(shown: &mut Value, whole: &Value, earlier: Option<&Value>) {
    match shown {
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| mark(field, &whole[key], earlier.and_then(|it| it.get(key))));
        }
        Value::Array(items) => {
            let earlier = earlier.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            for (at, item) in items.iter_mut().enumerate() {
                // One with a name or a path is compared with its namesake, which may have moved.
                let is_namesake = |old: &&Value| ["name", "path"].iter().all(|key| old[key] == whole[at][key]);
                let namesake = earlier.get(at).filter(is_namesake).or_else(|| earlier.iter().find(is_namesake));
                mark(item, &whole[at], namesake.or(earlier.get(at)));
            }
        }
        Value::String(text) if whole != text.as_str() => {
            *text = text.replace(REDACTED, if earlier.is_none_or(|it| it == whole) { HIDDEN } else { HIDDEN_AND_NEW });
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::keys::annotation;
    use crate::client::view::fixture::object;
    use crate::commands::plan::Edit;

    fn pair(before: Option<&Dynamic>, after: Option<&Dynamic>) -> (Option<Value>, Option<Value>) {
        let changes = Vec::from_iter(Edit { before: before.cloned(), after: after.cloned() }.to_change(None));
        let change = hide_secrets(Plan { changes, ..Plan::default() }, &[]).changes.remove(0);
        (change.before, change.after)
    }

    #[test]
    fn a_secret_shows_which_keys_change_and_no_value() {
        let copy = json!({"annotations": {annotation::LAST_APPLIED: "one two"}, "resourceVersion": "7"});
        let before = object("", "Secret", json!({"metadata": copy, "data": {"a": "b25l", "b": "dHdv"}}));
        let after =
            object("", "Secret", json!({"metadata": {}, "stringData": {"a": "one", "b": "three", "c": "four"}}));

        let (Some(before), Some(after)) = pair(Some(&before), Some(&after)) else { panic!() };

        assert_eq!(before["data"], json!({"a": HIDDEN, "b": HIDDEN}));
        assert_eq!(after["data"], json!({"a": HIDDEN, "b": HIDDEN_AND_NEW, "c": HIDDEN}));
        assert_eq!((&before["metadata"], after.get("stringData")), (&json!({"name": ""}), None));
    }

    #[test]
    fn the_token_of_a_bootstrap_config_is_hidden() {
        let spec = json!({"initConfiguration": {"bootstrapTokens": [{"token": "abcdef.0123456789abcdef"}]}});
        let config = object("", "KubeadmConfig", json!({"metadata": {}, "spec": spec}));
        let shown = pair(Some(&config), None).0.unwrap();
        assert_eq!(shown["spec"]["initConfiguration"]["bootstrapTokens"], json!([{"token": HIDDEN}]));
    }

    #[test]
    fn files_variables_and_commands_show_only_that_they_change() {
        let spec = |same: &str, changed: &str| {
            json!({
                "files": [{"path": "/a", "content": same}, {"path": "/b", "content": changed}],
                "variables": [{"name": "dbPassword", "value": changed}],
                "preKubeadmCommands": [format!("login {same}"), format!("login {changed}")],
            })
        };
        let [old, new] = ["swordfish", "tunafish"]
            .map(|changed| object("", "KubeadmConfig", json!({"metadata": {}, "spec": spec("catfish", changed)})));

        let (Some(before), Some(after)) = pair(Some(&old), Some(&new)) else { panic!() };

        assert_eq!([&before["spec"], &after["spec"]], [&spec(HIDDEN, HIDDEN), &spec(HIDDEN, HIDDEN_AND_NEW)]);
    }

    #[test]
    fn a_config_map_is_shown_but_for_what_suggests_a_secret() {
        let data = |password: &str, manifest: &str| json!({"k": "a\u{85}b\n", "DB_PASS": password, "url": format!("redis://:{password}@a"), "all": manifest});
        let map = object("", "ConfigMap", json!({"metadata": {}, "data": data("fish", "kind: Secret")}));
        assert_eq!(pair(None, Some(&map)).1.unwrap()["data"], data(HIDDEN, HIDDEN));
    }
}
