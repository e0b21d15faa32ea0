//! The protobuf bodies that client-go sends, read into the JSON that it would have sent instead.
//!
//! Answers are always JSON: client-go decodes them by their own content type.

mod schema;
mod wire;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Map, Value};

use self::schema::Shape;
use self::wire::Payload;
use crate::backend::memory::store::{Json, time};

pub(super) const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";

/// Only a CRD's schema can nest without end.
const MAX_DEPTH: usize = 100;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Error {
    #[error("the body is not a well-formed protobuf message of Kubernetes")]
    Malformed,
    #[error("{0} has no protobuf form; send it as JSON")]
    UnknownKind(String),
    #[error("the object is nested more than {MAX_DEPTH} deep")]
    TooDeep,
}

/// Like kube-apiserver, it passes over the fields of later releases.
pub(super) fn read(body: &[u8]) -> Result<Value, Error> {
    let envelope = body.strip_prefix(b"k8s\0").ok_or(Error::Malformed)?;
    let (type_meta, content) = pair(envelope)?;
    let type_meta = value("runtime.TypeMeta", type_meta, 0)?;
    let name = schema::message_of(type_meta["apiVersion"].text(), type_meta["kind"].text());
    let mut object = value(&name, content, 0)?;
    object.merge(type_meta);
    Ok(object)
}

/// The first two fields, which are all of an entry of a map, and all that matters of an envelope.
fn pair(bytes: &[u8]) -> Result<(Payload<'_>, Payload<'_>), Error> {
    let fields = wire::fields(bytes).ok_or(Error::Malformed)?;
    let numbered = |number| fields.iter().find(|field| field.number == number).map(|field| field.payload);
    Ok((numbered(1).ok_or(Error::Malformed)?, numbered(2).unwrap_or(Payload::Bytes(&[]))))
}

fn value(type_: &str, payload: Payload<'_>, depth: usize) -> Result<Value, Error> {
    Ok(match (type_, payload) {
        ("bool", Payload::Varint(number)) => (number != 0).into(),
        ("int", Payload::Varint(number)) => number.cast_signed().into(),
        ("double", Payload::Fixed(bytes)) => {
            // Go writes a whole number with no fraction, and so does `to_string`.
            let number = f64::from_le_bytes(bytes.try_into().or(Err(Error::Malformed))?);
            number.to_string().parse().or(Err(Error::Malformed))?
        }
        ("string", Payload::Bytes(bytes)) => String::from_utf8_lossy(bytes).into(),
        ("bytes", Payload::Bytes(bytes)) => BASE64_STANDARD.encode(bytes).into(),
        ("bool" | "int" | "double", _) | (_, Payload::Varint(_) | Payload::Fixed(_)) => return Err(Error::Malformed),
        (name, Payload::Bytes(bytes)) => in_json_form(name, message(name, bytes, depth + 1)?.into())?,
    })
}

fn message(name: &str, bytes: &[u8], depth: usize) -> Result<Map<String, Value>, Error> {
    if depth > MAX_DEPTH {
        return Err(Error::TooDeep);
    }
    let known = schema::fields_of(name).ok_or_else(|| Error::UnknownKind(name.to_owned()))?;
    let mut object = Map::new();
    for wire::Field { number, payload } in wire::fields(bytes).ok_or(Error::Malformed)? {
        let Some(field) = known.iter().find(|field| field.number == number) else { continue };
        let (key, payload) = match (field.shape, payload) {
            (Shape::Map, Payload::Bytes(entry)) => pair(entry).map(|(key, value)| (Some(key), value))?,
            _ => (None, payload),
        };
        match (field.shape, value(field.type_, payload, depth)?) {
            (Shape::Map, item) => {
                let key = value("string", key.ok_or(Error::Malformed)?, depth)?;
                object.entry(field.name).or_insert(Value::Null)[key.text()] = item;
            }
            (Shape::List, item) => {
                object
                    .entry(field.name)
                    .or_insert(Value::Array(Vec::new()))
                    .as_array_mut()
                    .ok_or(Error::Malformed)?
                    .push(item);
            }
            (_, Value::Object(inlined)) if field.name.is_empty() => object.extend(inlined),
            (Shape::Plain, unset) if is_unset(field.type_, &unset) => {}
            (Shape::Plain | Shape::ZeroCounts, item) => drop(object.insert(field.name.to_owned(), item)),
        }
    }
    Ok(object)
}

fn is_unset(type_: &str, value: &Value) -> bool {
    let is_scalar = !type_.contains('.');
    value.is_null() || is_scalar && (*value == false || *value == "" || value.as_f64() == Some(0.0))
}

/// A few messages are not objects in JSON.
fn in_json_form(name: &str, mut fields: Value) -> Result<Value, Error> {
    let mut first_of = |names: [&str; 2]| names.iter().find_map(|name| fields.get_mut(name).map(Value::take));
    Ok(match name {
        "apiextensions.JSONSchemaPropsOrArray" => first_of(["jsonschemas", "schema"]).unwrap_or_default(),
        "apiextensions.JSONSchemaPropsOrBool" => first_of(["schema", "allows"]).unwrap_or_default(),
        "apiextensions.JSONSchemaPropsOrStringArray" => first_of(["property", "schema"]).unwrap_or_default(),
        "intstr.IntOrString" if fields["type"] == 1 => fields["strval"].take(),
        "intstr.IntOrString" => fields["intval"].take(),
        "resource.Quantity" => fields["string"].take(),
        "apiextensions.JSON" | "meta.FieldsV1" | "runtime.RawExtension" => {
            let raw = BASE64_STANDARD.decode(fields["raw"].text()).unwrap_or_default();
            if raw.is_empty() { Value::Null } else { serde_json::from_slice(&raw).or(Err(Error::Malformed))? }
        }
        "meta.Time" | "meta.MicroTime" => {
            let Some(seconds) = fields["seconds"].as_i64() else { return Ok(Value::Null) };
            let nanos = fields["nanos"].as_i64().and_then(|nanos| nanos.try_into().ok()).unwrap_or(0);
            let at = Timestamp::new(seconds, nanos).or(Err(Error::Malformed))?;
            if name == "meta.Time" { time(at) } else { format!("{at:.6}") }.into()
        }
        _ => fields,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn field(number: u8, content: &[u8]) -> Vec<u8> {
        let mut tag = u32::from(number) << 3 | 2;
        let (mut bytes, mut length) = (Vec::new(), u32::try_from(content.len()).unwrap());
        for varint in [&mut tag, &mut length] {
            while *varint > 0x7f {
                bytes.push(varint.to_le_bytes()[0] | 0x80);
                *varint >>= 7;
            }
            bytes.push(varint.to_le_bytes()[0]);
        }
        [&bytes, content].concat()
    }

    fn body(api_version: &str, kind: &str, content: &[u8]) -> Vec<u8> {
        let type_meta = [field(1, api_version.as_bytes()), field(2, kind.as_bytes())].concat();
        [b"k8s\0".to_vec(), field(1, &type_meta), field(2, content)].concat()
    }

    #[test]
    fn a_zero_is_kept_only_where_go_could_have_left_it_out() {
        // An empty generateName, a zero generation and creationTimestamp, no replicas and no minReadySeconds.
        let content = [field(1, b"\x0a\x01m\x12\x00\x38\x00\x42\x00"), field(2, b"\x08\x00\x28\x00")].concat();
        let expected =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "m"}, "spec": {"replicas": 0}});
        assert_eq!(read(&body("apps/v1", "Deployment", &content)), Ok(expected));
    }

    #[test]
    fn delete_options_are_read_under_any_group_and_a_later_field_is_passed_over() {
        let options = read(&body("apps/v1", "DeleteOptions", &[&b"\x08\x00"[..], &field(99, b"new")].concat()));
        assert_eq!(options, Ok(json!({"apiVersion": "apps/v1", "kind": "DeleteOptions", "gracePeriodSeconds": 0})));
    }

    #[test]
    fn a_body_that_is_cut_short_mistyped_or_bottomless_is_refused() {
        let whole = body("v1", "ConfigMap", &field(1, &field(1, b"name")));
        assert_eq!(read(&whole[..whole.len() - 1]), Err(Error::Malformed));
        assert_eq!(read(&body("v1", "ConfigMap", b"\x08\x01")), Err(Error::Malformed));
        assert!(matches!(read(&body("example.com/v1", "Widget", b"")), Err(Error::UnknownKind(_))));

        let negations = (0..MAX_DEPTH).fold(Vec::new(), |inner, _| field(28, &inner));
        let crd = field(2, &field(7, &field(4, &field(1, &negations))));
        assert_eq!(read(&body("apiextensions.k8s.io/v1", "CustomResourceDefinition", &crd)), Err(Error::TooDeep));
    }
}
