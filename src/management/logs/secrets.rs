//! Keeping secrets out of a bundle: by the field that holds them, by their known values, and by their looks.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::api::addons;
use crate::api::keys::annotation;
use crate::backend::docker::redact;
use crate::contract;

const REDACTED: &str = "<redacted>";
/// A shorter value would be found in any text.
const MIN_VALUE_BYTES: usize = 6;
/// A shorter line of a longer value is more likely to be syntax.
const MIN_LINE_BYTES: usize = 16;

/// What a node's files will hold, which can be anything.
const FILE_CONTENTS: [&str; 2] = ["content", "additionalConfig"];
/// How the name of a field, a variable or a flag ends if its value is a secret.
const SECRET_ENDINGS: [&str; 9] =
    ["token", "password", "passwd", "passphrase", "secret", "credential", "credentials", "key", "keydata"];
/// The Secrets that hold manifests and scripts. Most of their lines are in every log.
const DOCUMENT_TYPES: [&str; 3] = [contract::secrets::TYPE, addons::SECRET_TYPE, "helm.sh/release.v1"];

/// The values that have been seen, the longest first, since one may contain another.
#[derive(Default)]
pub(super) struct Secrets(BTreeSet<(Reverse<usize>, String)>);

impl Secrets {
    /// Takes the secrets out of an object, and remembers them. Of a Secret or a ConfigMap only the keys stay.
    pub(super) fn take_from(&mut self, object: &mut Value) {
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
            if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
                annotations.retain(|key, _| !annotation::COPIES.contains(&key.as_str()));
            }
        }
        let (is_secret, is_document) =
            (object["kind"] == "Secret", DOCUMENT_TYPES.iter().any(|it| object["type"] == *it));
        for field in ["data", "binaryData"] {
            for (key, value) in object.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten() {
                let encoded = std::mem::replace(value, REDACTED.into());
                let is_public = is_document && key == "format";
                if let Some(encoded) = encoded.as_str().filter(|_| is_secret && !is_public) {
                    self.remember_encoded(encoded, !is_document);
                }
            }
        }
        self.take_fields(object);
    }

    fn remember_encoded(&mut self, encoded: &str, also_its_lines: bool) {
        let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        self.remember(encoded);
        self.remember(&text);
        let lines = text.lines().filter(|line| also_its_lines && line.trim().len() >= MIN_LINE_BYTES);
        // Without its armour, a key that is not known would no longer be told by its looks.
        lines.filter(|line| !line.contains("-----")).for_each(|line| self.remember(line));
    }

    fn remember(&mut self, value: &str) {
        let value = value.trim();
        if value.len() >= MIN_VALUE_BYTES && value != REDACTED {
            self.0.insert((Reverse(value.len()), value.to_owned()));
        }
    }

    fn take_fields(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.take_fields(item)),
            Value::Object(fields) => {
                // Variables, flags and environments are lists of names and values.
                let is_secret_pair = fields.get("name").and_then(Value::as_str).is_some_and(names_a_secret);
                for (key, field) in fields {
                    match field {
                        _ if is_secret_pair && key == "value" => self.take_all(field),
                        Value::String(_) if names_a_secret(key) => self.take_all(field),
                        Value::String(_) if FILE_CONTENTS.contains(&key.as_str()) => *field = REDACTED.into(),
                        _ => self.take_fields(field),
                    }
                }
            }
            _ => {}
        }
    }

    fn take_all(&mut self, value: &mut Value) {
        for_each_text(value, &mut |text| self.remember(&std::mem::replace(text, REDACTED.to_owned())));
    }

    pub(super) fn redact(&self, text: &str) -> String {
        let present = self.0.iter().map(|(_, value)| value).filter(|value| text.contains(*value));
        redact(&present.fold(text.to_owned(), |text, value| text.replace(value, REDACTED)))
    }

    pub(super) fn redact_within(&self, mut object: Value) -> Value {
        for_each_text(&mut object, &mut |text| *text = self.redact(text));
        object
    }
}

fn names_a_secret(name: &str) -> bool {
    let word = name.to_lowercase().replace(['-', '_'], "");
    // These two name a label or an entry.
    !["key", "topologykey"].contains(&word.as_str()) && SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

fn for_each_text(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_text(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| for_each_text(field, visit)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_keeps_its_keys_and_its_values_are_found_in_any_text() {
        let encoded = BASE64_STANDARD.encode("correct-horse\n");
        let file = BASE64_STANDARD.encode("[login]\nmachine a.test staple\n");
        let mut secret = json!({"kind": "Secret", "data": {"word": encoded, "file": file, "password": encoded}});
        let mut secrets = Secrets::default();
        secrets.take_from(&mut secret);

        assert_eq!(secret["data"], json!({"word": REDACTED, "file": REDACTED, "password": REDACTED}));
        let text = format!("[login] correct-horse, {encoded}, > machine a.test staple");
        assert_eq!(secrets.redact(&text), "[login] <redacted>, <redacted>, > <redacted>");
    }

    #[test]
    fn a_spec_loses_what_is_secret_and_keeps_what_only_points_to_it() {
        let spec = |secret: &str| {
            json!({
                "files": [{"path": "/a", "content": secret}, {"contentFrom": {"secret": {"name": "s", "key": "k"}}}],
                "users": [{"name": "kim", "passwd": secret}],
                "discovery": {"bootstrapToken": {"token": secret}, "certificateKey": secret},
                "variables": [{"name": "registry_credentials", "value": {"pin": secret}}, {"name": "size", "value": "s"}],
                "commands": [format!("login {secret}"), format!("API_TOKEN={secret} run")],
                "dataSecretName": "demo-md-0-abcde",
                "taints": [{"key": "example.com/dedicated"}],
            })
        };
        let annotations =
            json!({annotation::LAST_APPLIED: spec("hunter2").to_string(), "example.com/api-key": "other"});
        let mut object =
            json!({"metadata": {"annotations": annotations, "managedFields": []}, "spec": spec("hunter2")});
        let mut secrets = Secrets::default();
        secrets.take_from(&mut object);

        let expected = json!({"metadata": {"annotations": {"example.com/api-key": REDACTED}}, "spec": spec(REDACTED)});
        assert_eq!(secrets.redact_within(object), expected);
    }
}
