//! Translates a Container Linux Config, the YAML form that people write, into Ignition 2.3.
//!
//! Most of it differs only in the case of its keys, so a table of shapes both checks and translates it.

use serde_json::{Map, Value, json};

use self::Shape::{Contents, Flag, Hash, List, Mebibytes, Number, Object, Text, Texts, Unsupported};
use super::data_url;
use crate::render::yaml;

/// No variant quotes a value, which may be a key or a password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(in super::super) enum Error {
    #[error("{0}")]
    Syntax(String),
    #[error("{at} must be {expected}")]
    Type { at: String, expected: &'static str },
    #[error("{0} is not a known key, and strict is set")]
    Unknown(String),
    #[error("{0} is not supported: give the files and units that it stands for, with their content inline")]
    Unsupported(String),
}

type Fields = &'static [(&'static str, Shape)];

enum Shape {
    Text,
    Texts,
    Flag,
    Number,
    /// Such as `512MiB` or `2GiB`.
    Mebibytes,
    /// `{function, sum}`, which becomes one string.
    Hash,
    /// `{inline}` or `{remote}`, which become a URL.
    Contents,
    Object(Fields),
    List(Fields),
    Unsupported,
}

const CONFIG: Fields = &[
    ("ignition", Object(IGNITION)),
    ("storage", Object(STORAGE)),
    ("systemd", Object(&[("units", List(UNIT))])),
    ("networkd", Object(&[("units", List(&[("name", Text), ("contents", Text), ("dropins", List(DROP_IN))]))])),
    ("passwd", Object(&[("users", List(USER)), ("groups", List(GROUP))])),
    // Shorthands for the services of one distribution.
    ("etcd", Unsupported),
    ("flannel", Unsupported),
    ("docker", Unsupported),
    ("update", Unsupported),
    ("locksmith", Unsupported),
];
const IGNITION: Fields = &[
    ("config", Object(&[("append", List(SOURCE)), ("replace", Object(SOURCE))])),
    ("timeouts", Object(&[("http_response_headers", Number), ("http_total", Number)])),
    ("security", Object(&[("tls", Object(&[("certificate_authorities", List(SOURCE))]))])),
];
const SOURCE: Fields = &[("source", Text), ("verification", Object(&[("hash", Hash)]))];
const STORAGE: Fields = &[
    ("disks", List(&[("device", Text), ("wipe_table", Flag), ("partitions", List(PARTITION))])),
    ("raid", List(&[("name", Text), ("level", Text), ("devices", Texts), ("spares", Number), ("options", Texts)])),
    ("filesystems", List(&[("name", Text), ("path", Text), ("mount", Object(MOUNT))])),
    ("files", List(NODE)),
    ("directories", List(NODE)),
    ("links", List(NODE)),
];
const PARTITION: Fields = &[
    ("label", Text),
    ("number", Number),
    ("size", Mebibytes),
    ("start", Mebibytes),
    ("guid", Text),
    ("type_guid", Text),
];
const MOUNT: Fields = &[
    ("device", Text),
    ("format", Text),
    ("wipe_filesystem", Flag),
    ("label", Text),
    ("uuid", Text),
    ("options", Texts),
    ("create", Object(&[("force", Flag), ("options", Texts)])),
];
/// A file, a directory or a link.
const NODE: Fields = &[
    ("filesystem", Text),
    ("path", Text),
    ("overwrite", Flag),
    ("user", Object(ACCOUNT)),
    ("group", Object(ACCOUNT)),
    ("mode", Number),
    ("append", Flag),
    ("contents", Contents),
    ("target", Text),
    ("hard", Flag),
];
const ACCOUNT: Fields = &[("id", Number), ("name", Text)];
const CONTENTS: Fields = &[
    ("inline", Text),
    ("remote", Object(&[("url", Text), ("compression", Text), ("verification", Object(&[("hash", Hash)]))])),
    ("local", Unsupported),
];
const UNIT: Fields = &[
    ("name", Text),
    ("enable", Flag),
    ("enabled", Flag),
    ("mask", Flag),
    ("contents", Text),
    ("dropins", List(DROP_IN)),
];
const DROP_IN: Fields = &[("name", Text), ("contents", Text)];
const USER: Fields = &[
    ("name", Text),
    ("password_hash", Text),
    ("ssh_authorized_keys", Texts),
    ("uid", Number),
    ("gecos", Text),
    ("home_dir", Text),
    ("no_create_home", Flag),
    ("primary_group", Text),
    ("groups", Texts),
    ("no_user_group", Flag),
    ("no_log_init", Flag),
    ("system", Flag),
    ("shell", Text),
];
const GROUP: Fields = &[("name", Text), ("gid", Number), ("password_hash", Text), ("system", Flag)];

/// Unknown keys are an error if `strict`, and are dropped otherwise.
pub(super) fn translate(text: &str, strict: bool) -> Result<Value, Error> {
    let config = yaml::read_one(text).map_err(|error| Error::Syntax(error.to_string()))?;
    let mut config = if config.is_null() { json!({}) } else { Object(CONFIG).translate(&config, "", strict)? };
    for (list, mode) in
        [("/storage/files", Some(0o644)), ("/storage/directories", Some(0o755)), ("/storage/links", None)]
    {
        let nodes = config.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for node in nodes.filter_map(Value::as_object_mut) {
            node.entry("filesystem").or_insert("root".into());
            if let Some(mode) = mode {
                node.entry("mode").or_insert(mode.into());
            }
        }
    }
    Ok(config)
}

impl Shape {
    fn translate(&self, value: &Value, at: &str, strict: bool) -> Result<Value, Error> {
        let mismatch =
            |expected| Error::Type { at: if at.is_empty() { "the document" } else { at }.to_owned(), expected };
        let each = |shape: Shape| {
            let entries = value.as_array().ok_or_else(|| mismatch("a list"))?.iter().enumerate();
            entries.map(|(index, entry)| shape.translate(entry, &format!("{at}[{index}]"), strict)).collect()
        };
        match (self, value) {
            (Text, Value::String(_)) | (Flag, Value::Bool(_)) => Ok(value.clone()),
            (Text, Value::Number(_) | Value::Bool(_)) => Ok(value.to_string().into()),
            (Text, _) => Err(mismatch("text")),
            (Flag, _) => Err(mismatch("true or false")),
            (Number, _) => value.as_u64().map(Value::from).ok_or_else(|| mismatch("a whole number")),
            (Mebibytes, _) => mebibytes(value).map(Value::from).ok_or_else(|| mismatch("a size in MiB, GiB or TiB")),
            (Texts, _) => each(Text),
            (List(fields), _) => each(Object(fields)),
            (Object(fields), Value::Object(given)) => translate_object(fields, given, at, strict),
            (Object(_), _) => Err(mismatch("a mapping")),
            (Hash, _) => match (value["function"].as_str(), value["sum"].as_str()) {
                (Some(function), Some(sum)) => Ok(format!("{function}-{sum}").into()),
                _ => Err(mismatch("a mapping with function and sum")),
            },
            (Contents, _) => Object(CONTENTS).translate(value, at, strict).map(to_source),
            (Unsupported, _) => Err(Error::Unsupported(at.to_owned())),
        }
    }
}

fn translate_object(fields: Fields, given: &Map<String, Value>, at: &str, strict: bool) -> Result<Value, Error> {
    let mut translated = Map::new();
    for (key, value) in given.iter().filter(|(_, value)| !value.is_null()) {
        let at = if at.is_empty() { key.clone() } else { format!("{at}.{key}") };
        match fields.iter().find(|(known, _)| known == key) {
            Some((_, shape)) => {
                let unit = if matches!(shape, Mebibytes) { "MiB" } else { "" };
                translated.insert(camel_case(key) + unit, shape.translate(value, &at, strict)?);
            }
            None if strict => return Err(Error::Unknown(at)),
            None => {}
        }
    }
    Ok(translated.into())
}

fn camel_case(key: &str) -> String {
    let previous = std::iter::once(' ').chain(key.chars());
    let letters = key.chars().zip(previous).filter(|&(letter, _)| letter != '_');
    letters.map(|(letter, previous)| if previous == '_' { letter.to_ascii_uppercase() } else { letter }).collect()
}

fn mebibytes(size: &Value) -> Option<u64> {
    if size == 0 || size == "0" {
        return Some(0);
    }
    let scaled =
        |(unit, factor): (&str, u64)| size.as_str()?.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(factor);
    [("MiB", 1), ("GiB", 1 << 10), ("TiB", 1 << 20)].into_iter().find_map(scaled)
}

fn to_source(mut contents: Value) -> Value {
    match contents.get_mut("remote").and_then(Value::as_object_mut) {
        Some(remote) => {
            let url = remote.remove("url");
            remote.extend(url.map(|url| ("source".to_owned(), url)));
            std::mem::take(remote).into()
        }
        None => json!({"source": data_url(contents["inline"].as_str().unwrap_or_default().as_bytes())}),
    }
}
