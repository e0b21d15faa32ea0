//! A whole object against the schema of its CRD, for when there is no API server to ask.

use serde_json::Value;

use super::schema::Schema;
use super::{Findings, check_value, defaults};
use crate::api::admission::FieldError;

/// Drops nulls and fills in defaults, as the API server does, and says what is wrong then. Metadata is not looked at.
pub(crate) fn conform(schema: &Value, object: &mut Value) -> Vec<FieldError> {
    let mut found = Findings::default();
    match Schema::read(&with_whole_bounds(schema.clone())) {
        Ok(mut schema) => {
            schema.properties.entry("metadata".into()).or_default().preserves_unknown_fields = true;
            drop_nulls(&schema, object);
            defaults::apply(&schema, object);
            check_value(&schema, object, None, "", &mut found);
        }
        Err(cause) => found.refuse("", format!("its schema {cause}")),
    }
    let tidy = |FieldError { field, message }| FieldError {
        field: field.trim_start_matches('.').to_owned(),
        message: message.replace("the variable's schema", "its kind"),
    };
    found.refusals.into_iter().map(tidy).collect()
}

/// A CRD holds its bounds as floats, and a variable's schema as integers.
fn with_whole_bounds(schema: Value) -> Value {
    match schema {
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, with_whole_bounds(field))).collect(),
        Value::Number(number) => super::value::as_integer(&number).map_or(number.into(), Value::from),
        other => other,
    }
}

fn drop_nulls(schema: &Schema, value: &mut Value) {
    match (value, &schema.items) {
        (Value::Object(fields), _) => fields.retain(|name, field| {
            let Some(schema) = schema.field(name) else { return true };
            drop_nulls(schema, field);
            !field.is_null()
        }),
        (Value::Array(items), Some(schema)) => items.iter_mut().for_each(|item| drop_nulls(schema, item)),
        _ => {}
    }
}
