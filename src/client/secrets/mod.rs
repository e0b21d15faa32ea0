//! Keeping secrets out of what commands show of objects and logs.
//!
//! An object's text is withheld unless it is known to be safe. What was withheld is then also removed from free text,
//! such as a log, and so is whatever looks like a secret.

mod command;
mod filter;
mod safe;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

pub(crate) use self::filter::Filter;
use crate::api::addons;
use crate::api::keys::annotation;
use crate::contract;
use crate::render::redact::{REDACTED, credentials_in};

/// A shorter line of a longer value is more likely to be syntax.
const MIN_LINE_BYTES: usize = 16;
/// The Secrets that hold manifests and scripts. Most of their lines are in every log.
const DOCUMENT_TYPES: [&str; 3] = [contract::secrets::TYPE, addons::SECRET_TYPE, "helm.sh/release.v1"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ConfigMaps {
    Withheld,
    /// Kubernetes has them for what is no secret. A value that suggests otherwise is still withheld.
    Shown,
}

/// What has been taken out of objects.
#[derive(Default)]
pub(crate) struct Secrets {
    /// From a Secret, or from under a name such as `password`.
    certain: BTreeSet<String>,
    /// Not known to be safe.
    possible: BTreeSet<String>,
    /// A possible secret that is also the name of something, say, is none.
    shown: BTreeSet<String>,
}

/// Drops the API server's records, and the annotations that repeat the object.
pub(crate) fn drop_copies(object: &mut Value) {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return };
    metadata.remove("managedFields");
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.retain(|key, _| !annotation::COPIES.contains(&key.as_str()));
    }
}

impl Secrets {
    /// Puts [`REDACTED`] in the place of each value that is not known to be safe, and remembers it. Keys stay.
    pub(crate) fn take_from(&mut self, object: &mut Value, config_maps: ConfigMaps) {
        drop_copies(object);
        let is_secret = object["kind"] == "Secret";
        let is_document = DOCUMENT_TYPES.iter().any(|it| object["type"] == *it);
        let is_shown = object["kind"] == "ConfigMap" && config_maps == ConfigMaps::Shown;
        let Some(fields) = object.as_object_mut() else { return };
        let mut contents: Vec<_> = ["data", "binaryData"].iter().filter_map(|it| fields.remove_entry(*it)).collect();
        self.take_fields(fields, "");

        for (field, content) in &mut contents {
            let Some(entries) = content.as_object_mut() else {
                self.take_setting(content, field, false);
                continue;
            };
            for (key, value) in entries {
                let text = value.as_str().unwrap_or_default();
                if is_secret && !(is_document && key == "format") {
                    self.remember_encoded(text, !is_document);
                }
                if !(is_shown && field == "data" && safe::is_configuration(key, text)) {
                    *value = REDACTED.into();
                }
            }
        }
        fields.extend(contents);
    }

    /// The fields of the object in the field `parent`.
    fn take_fields(&mut self, fields: &mut Map<String, Value>, parent: &str) {
        // Variables, flags, headers and environments are lists of names and values, and a patch has a path.
        let name = ["name", "path"].iter().find_map(|it| fields.get(*it)?.as_str()).unwrap_or(parent).to_owned();
        for (field, value) in fields {
            match (field.as_str(), value) {
                ("annotations", Value::Object(annotations)) => {
                    let unknown = annotations.iter_mut().filter(|(key, value)| !safe::is_annotation(key, value));
                    unknown.for_each(|(key, value)| self.take_setting(value, key, false));
                }
                ("command" | "args", Value::Array(words)) => command::take_from_words(self, words, field == "command"),
                (_, value) if safe::is_field(parent, field) => self.take(value, parent, field),
                ("value" | "default" | "example", value) => self.take_setting(value, &name, false),
                (_, value) if safe::is_free_form(field) => self.take_setting(value, field, false),
                (_, value) => self.take(value, parent, field),
            }
        }
    }

    fn take(&mut self, value: &mut Value, parent: &str, field: &str) {
        match value {
            Value::Object(fields) => self.take_fields(fields, field),
            Value::Array(items) => items.iter_mut().for_each(|item| self.take(item, parent, field)),
            Value::String(line) if field.ends_with("Commands") => *line = command::take_from_line(self, line),
            Value::String(text) if safe::is_field(parent, field) => {
                // A probe's path may have a query.
                if let Some((path, query)) = text.split_once('?').filter(|_| field == "path") {
                    self.remember(query, false);
                    *text = format!("{path}?{REDACTED}");
                } else if !safe::is_prose(field) {
                    self.shown.insert(text.clone());
                }
            }
            Value::Number(_) if !safe::names_a_secret(field) => {}
            _ => self.take_value(value, "", safe::names_a_secret(field)),
        }
    }

    /// Something whose shape and meaning are the user's, so the names of its fields prove nothing.
    fn take_setting(&mut self, value: &mut Value, name: &str, is_within_secret: bool) {
        let is_secret = is_within_secret || safe::names_a_secret(name);
        match value {
            Value::Object(fields) => {
                let is_secret =
                    is_secret || fields.get("name").and_then(Value::as_str).is_some_and(safe::names_a_secret);
                fields.iter_mut().for_each(|(key, field)| self.take_setting(field, key, is_secret && key != "name"));
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.take_setting(item, name, is_secret)),
            _ => self.take_value(value, name, is_secret),
        }
    }

    fn take_value(&mut self, value: &mut Value, name: &str, is_secret: bool) {
        let text = match &*value {
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => return,
        };
        if !safe::is_setting(name, &text, is_secret) {
            self.remember(&text, is_secret);
            *value = REDACTED.into();
        }
    }

    fn remember_encoded(&mut self, encoded: &str, also_its_parts: bool) {
        let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        self.certain.extend([encoded.to_owned(), text.trim().to_owned()]);
        if also_its_parts {
            self.remember(&text, true);
        }
    }

    /// With those of its parts that a program may print alone.
    fn remember(&mut self, text: &str, is_certain: bool) {
        let text = text.trim();
        self.certain.extend(credentials_in(text).map(str::to_owned).filter(|it| !safe::is_word(it)));
        if !text.contains('\n') {
            let words = text.split(|c: char| c.is_whitespace() || "\"'=;&,".contains(c));
            self.possible.extend(words.filter(|word| !safe::is_word(word)).map(str::to_owned));
        }
        // Without its armour, a key that is not known would no longer be told by its looks.
        let lines = text.lines().map(str::trim).filter(|line| line.len() >= MIN_LINE_BYTES && !line.contains("-----"));
        let quoted = Value::from(text).to_string();
        let forms = [text, &quoted[1..quoted.len() - 1]].into_iter().chain(lines).map(str::to_owned);
        if is_certain { self.certain.extend(forms) } else { self.possible.extend(forms) }
    }
}
