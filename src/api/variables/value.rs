//! A value against the keywords of its schema.

use std::cmp::Ordering;
use std::collections::HashSet;

use serde_json::{Map, Number, Value};

use super::schema::Schema;
use super::{Findings, format};

/// No message quotes the value, as a variable may hold a password.
pub(super) fn check(schema: &Schema, value: &Value, at: &str, found: &mut Findings) {
    if schema.int_or_string && !is_of_type(value, "integer") && !value.is_string() {
        return found.refuse(at, "must be an integer or a string");
    }
    if !schema.int_or_string && !is_of_type(value, &schema.kind) {
        return found.refuse(at, format!("must be of type {}", schema.kind));
    }
    if !schema.choices.is_empty() && !schema.choices.iter().any(|choice| is_same(choice, value)) {
        let choices: Vec<_> = schema.choices.iter().map(Value::to_string).collect();
        found.refuse(at, format!("must be one of {}", choices.join(", ")));
    }
    match value {
        Value::String(text) => check_string(schema, text, at, found),
        Value::Number(number) => check_number(schema, number, at, found),
        Value::Array(items) => check_list(schema, items, at, found),
        Value::Object(fields) => check_object(schema, fields, at, found),
        Value::Bool(_) | Value::Null => {}
    }
    check_junctions(schema, value, at, found);
}

/// Refuses the fields that the API server would prune from a custom resource.
pub(super) fn check_unknown_fields(schema: &Schema, value: &Value, at: &str, found: &mut Findings) {
    for (name, field) in value.as_object().into_iter().flatten() {
        let at = format!("{at}.{name}");
        match schema.field(name) {
            Some(schema) => check_unknown_fields(schema, field, &at, found),
            None => found.require(schema.preserves_unknown_fields, &at, "is not a field in the variable's schema"),
        }
    }
    if let (Some(schema), Value::Array(items)) = (&schema.items, value) {
        for (index, item) in items.iter().enumerate() {
            check_unknown_fields(schema, item, &format!("{at}[{index}]"), found);
        }
    }
}

fn is_of_type(value: &Value, kind: &str) -> bool {
    match kind {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "number" => value.is_number(),
        "integer" => value.as_number().and_then(as_integer).is_some(),
        _ => true,
    }
}

/// JSON does not tell `2` from `2.0`.
pub(super) fn as_integer(number: &Number) -> Option<i64> {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    let whole = || number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() <= EXACT);
    number.as_i64().or_else(|| whole().map(|float| float as i64))
}

fn is_same(one: &Value, other: &Value) -> bool {
    one == other || (one.is_f64() != other.is_f64() && one.as_f64() == other.as_f64())
}

fn check_count(count: usize, (min, max): (Option<i64>, Option<i64>), of: &str, at: &str, found: &mut Findings) {
    let count = i64::try_from(count).unwrap_or(i64::MAX);
    if let Some(min) = min.filter(|&min| count < min) {
        found.refuse(at, format!("must have at least {min} {of}"));
    }
    if let Some(max) = max.filter(|&max| count > max) {
        found.refuse(at, format!("must have at most {max} {of}"));
    }
}

fn check_string(schema: &Schema, text: &str, at: &str, found: &mut Findings) {
    check_count(text.chars().count(), (schema.min_length, schema.max_length), "characters", at, found);
    if schema.regex().is_some_and(|regex| !regex.as_ref().is_ok_and(|regex| regex.is_match(text.as_bytes()))) {
        found.refuse(at, format!("must match {}", schema.pattern));
    }
    if !format::accepts(&schema.format, text) {
        found.refuse(at, format!("must have the format {}", schema.format));
    }
}

fn check_number(schema: &Schema, number: &Number, at: &str, found: &mut Findings) {
    let compare = |bound: i64| match number.as_i64() {
        Some(integer) => Some(integer.cmp(&bound)),
        None => number.as_f64()?.partial_cmp(&(bound as f64)),
    };
    let bounds = [
        (schema.minimum, schema.exclusive_minimum, Ordering::Less, ["at least", "more than"]),
        (schema.maximum, schema.exclusive_maximum, Ordering::Greater, ["at most", "less than"]),
    ];
    for (bound, exclusive, beyond, [including, excluding]) in bounds {
        let Some(bound) = bound else { continue };
        if compare(bound).is_some_and(|order| order == beyond || (exclusive && order.is_eq())) {
            found.refuse(at, format!("must be {} {bound}", if exclusive { excluding } else { including }));
        }
    }
    if schema.kind == "integer" && schema.format == "int32" {
        let fits = as_integer(number).is_some_and(|integer| i32::try_from(integer).is_ok());
        found.require(fits, at, "must fit in 32 bits");
    }
}

fn check_list(schema: &Schema, items: &[Value], at: &str, found: &mut Findings) {
    check_count(items.len(), (schema.min_items, schema.max_items), "items", at, found);
    if schema.unique_items {
        found.require(items.iter().collect::<HashSet<_>>().len() == items.len(), at, "must not repeat an item");
    }
    if let Some(schema) = &schema.items {
        for (index, item) in items.iter().enumerate() {
            check(schema, item, &format!("{at}[{index}]"), found);
        }
    }
}

fn check_object(schema: &Schema, fields: &Map<String, Value>, at: &str, found: &mut Findings) {
    check_count(fields.len(), (schema.min_properties, schema.max_properties), "fields", at, found);
    for name in schema.required.iter().filter(|&name| !fields.contains_key(name)) {
        found.refuse(&format!("{at}.{name}"), "is required");
    }
    for (name, field) in fields {
        if let Some(schema) = schema.field(name) {
            check(schema, field, &format!("{at}.{name}"), found);
        }
    }
}

fn check_junctions(schema: &Schema, value: &Value, at: &str, found: &mut Findings) {
    let first_objection = |schema: &Schema| {
        let mut found = Findings::default();
        check(schema, value, at, &mut found);
        found.refusals.into_iter().next()
    };
    for schema in &schema.all_of {
        check(schema, value, at, found);
    }
    for (name, choices, most) in [("anyOf", &schema.any_of, usize::MAX), ("oneOf", &schema.one_of, 1)] {
        let objections: Vec<_> =
            choices.iter().filter_map(first_objection).map(|refusal| refusal.to_string()).collect();
        let fitting = choices.len() - objections.len();
        if fitting == 0 && !choices.is_empty() {
            found.refuse(at, format!("fits no schema in {name} ({})", objections.join("; or ")));
        } else if fitting > most {
            found.refuse(at, format!("fits {fitting} schemas in {name}, and may fit only one"));
        }
    }
    if let Some(schema) = &schema.not {
        found.require(first_objection(schema).is_some(), at, "must not fit the schema under not");
    }
}
