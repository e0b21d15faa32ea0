//! An object as a plan shows it: without what the API server keeps for itself, and without secrets.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::api::keys::annotation;
use crate::management::clusters::view::Object;

/// The fields of a kubeadm config that hold a credential.
const CREDENTIALS: [&str; 3] = ["token", "tlsBootstrapToken", "passwd"];

const HIDDEN: &str = "(hidden)";
const HIDDEN_AND_NEW: &str = "(hidden, new value)";

/// The two differ exactly where the objects do, though a secret shows only that it has changed.
pub(super) fn pair(before: Option<&Object>, after: Option<&Object>) -> (Option<Value>, Option<Value>) {
    let (mut before, mut after) = (before.map(bare), after.map(bare));
    if let Some(after) = &mut after {
        hide(after, before.as_ref());
    }
    if let Some(before) = &mut before {
        hide(before, None);
    }
    (before, after)
}

fn bare(object: &Object) -> Value {
    let mut whole = object.whole();
    let mut annotations = object.metadata.annotations.clone().unwrap_or_default();
    annotations.retain(|key, _| !annotation::COPIES.contains(&key.as_str()));
    let metadata = json!({
        "name": object.name(),
        "namespace": object.metadata.namespace,
        "labels": object.metadata.labels.as_ref().filter(|labels| !labels.is_empty()),
        "annotations": Some(annotations).filter(|annotations| !annotations.is_empty()),
    });
    json_patch::merge(&mut whole, &json!({"metadata": null, "status": null}));
    json_patch::merge(&mut whole, &json!({"metadata": metadata}));
    if is_secret(&whole) {
        let plain = object.fields["stringData"].as_object().into_iter().flatten();
        let encode = |value: &Value| BASE64_STANDARD.encode(value.as_str().unwrap_or_default()).into();
        let data: Map<_, _> = plain.map(|(key, value)| (key.clone(), encode(value))).collect();
        json_patch::merge(&mut whole, &json!({"stringData": null, "data": data}));
    }
    whole
}

fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret"
}

fn hide(object: &mut Value, earlier: Option<&Value>) {
    if is_secret(object) {
        let data = object.get_mut("data").and_then(Value::as_object_mut).into_iter().flatten();
        data.for_each(|(key, value)| mask(value, earlier.and_then(|earlier| earlier["data"].get(key))));
    } else {
        hide_credentials(object, earlier);
    }
}

fn hide_credentials(value: &mut Value, earlier: Option<&Value>) {
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| {
            let earlier = earlier.and_then(|earlier| earlier.get(key));
            if field.is_string() && CREDENTIALS.contains(&key.as_str()) {
                mask(field, earlier);
            } else {
                hide_credentials(field, earlier);
            }
        }),
        Value::Array(items) => {
            items
                .iter_mut()
                .enumerate()
                .for_each(|(at, item)| hide_credentials(item, earlier.and_then(|it| it.get(at))));
        }
        _ => {}
    }
}

fn mask(value: &mut Value, earlier: Option<&Value>) {
    *value = if earlier.is_none_or(|earlier| earlier == value) { HIDDEN } else { HIDDEN_AND_NEW }.into();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::management::clusters::view::fixture::object;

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
}
