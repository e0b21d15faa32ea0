//! The few protobuf bodies that `kubectl create <kind>` sends, read into JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use crate::backend::memory::store::{Json, Kind};

pub(super) const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";

/// The number, JSON name and type of each field that is understood.
type Schema = &'static [(u64, &'static str, Type)];

#[derive(Clone, Copy)]
enum Type {
    Text,
    Bytes,
    Number,
    IntOrString,
    Message(Schema),
    Map(Schema),
    /// A status, which a create ignores.
    Skipped,
}

const TEXTS: Type = Type::Map(&[(1, "key", Type::Text), (2, "value", Type::Text)]);
const BLOBS: Type = Type::Map(&[(1, "key", Type::Text), (2, "value", Type::Bytes)]);
const INT_OR_STRING: Schema = &[(1, "type", Type::Number), (2, "int", Type::Number), (3, "string", Type::Text)];
const METADATA: (u64, &str, Type) = (
    1,
    "metadata",
    Type::Message(&[
        (1, "name", Type::Text),
        (3, "namespace", Type::Text),
        (11, "labels", TEXTS),
        (12, "annotations", TEXTS),
    ]),
);
const BUDGET: Schema = &[
    (1, "minAvailable", Type::IntOrString),
    (2, "selector", Type::Message(&[(1, "matchLabels", TEXTS)])),
    (3, "maxUnavailable", Type::IntOrString),
];

/// `None` if the body sets a field that is not understood, so that nothing is lost unnoticed.
pub(super) fn read(kind: Kind, body: &[u8]) -> Option<Value> {
    let schema: Schema = match kind {
        Kind::ConfigMap => &[METADATA, (2, "data", TEXTS), (3, "binaryData", BLOBS)],
        Kind::Namespace => &[METADATA, (3, "status", Type::Skipped)],
        Kind::PodDisruptionBudget => &[METADATA, (2, "spec", Type::Message(BUDGET)), (3, "status", Type::Skipped)],
        Kind::Secret => &[METADATA, (2, "data", BLOBS), (3, "type", Type::Text)],
        Kind::ServiceAccount => &[METADATA],
        _ => return None,
    };
    // The object is the second field of an envelope.
    let envelope = fields(body.strip_prefix(b"k8s\0")?)?;
    message(schema, envelope.iter().find(|field| field.number == 2)?.bytes)
}

fn message(schema: Schema, bytes: &[u8]) -> Option<Value> {
    let mut object = Map::new();
    for field in fields(bytes)? {
        let Some(&(_, name, field_type)) = schema.iter().find(|(number, ..)| *number == field.number) else {
            // Go writes most fields even when they are unset.
            if field.value == 0 {
                continue;
            }
            return None;
        };
        let value = match field_type {
            Type::Skipped => continue,
            Type::Text if field.bytes.is_empty() => continue,
            Type::Text => str::from_utf8(field.bytes).ok()?.into(),
            Type::Bytes => BASE64_STANDARD.encode(field.bytes).into(),
            Type::Number => field.value.into(),
            Type::Message(schema) => message(schema, field.bytes)?,
            Type::IntOrString => {
                let either = message(INT_OR_STRING, field.bytes)?;
                either.get("string").unwrap_or(&either["int"]).clone()
            }
            Type::Map(schema) => {
                let entry = message(schema, field.bytes)?;
                let map = object.entry(name).or_insert_with(|| Map::new().into()).as_object_mut()?;
                map.insert(entry["key"].text().to_owned(), entry["value"].text().into());
                continue;
            }
        };
        object.insert(name.to_owned(), value);
    }
    Some(object.into())
}

struct Field<'a> {
    number: u64,
    /// An integer, or the length of `bytes`.
    value: u64,
    bytes: &'a [u8],
}

fn fields(mut rest: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let (tag, value) = (varint(&mut rest)?, varint(&mut rest)?);
        let bytes = match tag & 7 {
            0 => &[],
            2 => rest.split_off(..usize::try_from(value).ok()?)?,
            _ => return None,
        };
        fields.push(Field { number: tag >> 3, value, bytes });
    }
    Some(fields)
}

fn varint(rest: &mut &[u8]) -> Option<u64> {
    let last = rest.iter().take(10).position(|byte| byte & 0x80 == 0)?;
    Some(rest.split_off(..=last)?.iter().rfold(0, |value, byte| (value << 7) | u64::from(byte & 0x7f)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const CONFIG_MAP: &[u8] = b"k8s\0\x12\x11\x0a\x07\x0a\x01m\x12\x00\x38\x00\x12\x06\x0a\x01a\x12\x01b";

    #[test]
    fn a_config_map_is_read_without_its_unset_fields() {
        assert_eq!(read(Kind::ConfigMap, CONFIG_MAP), Some(json!({"metadata": {"name": "m"}, "data": {"a": "b"}})));
    }

    #[test]
    fn a_body_that_is_cut_short_or_sets_an_unknown_field_is_refused() {
        assert!((0..CONFIG_MAP.len()).all(|length| read(Kind::ConfigMap, &CONFIG_MAP[..length]).is_none()));
        assert_eq!(read(Kind::ServiceAccount, CONFIG_MAP), None);
    }
}
