//! Whether a schema is one that Kubernetes would take in a CRD, and whether its own values fit it.

use super::schema::Schema;
use super::{Findings, cel, check_value, defaults};
use crate::api::naming::{is_label_value, is_qualified};

const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];

/// Each stage relies on the one before.
pub(super) fn check(schema: &Schema, at: &str, found: &mut Findings) {
    for stage in [check_structure, cel::check, check_samples] {
        if found.refusals.is_empty() {
            stage(schema, at, found);
        }
    }
}

fn check_structure(schema: &Schema, at: &str, found: &mut Findings) {
    let field = |name: &str| format!("{at}.{name}");
    let may_be_untyped = schema.int_or_string || schema.preserves_unknown_fields;
    if !(TYPES.contains(&&*schema.kind) || (schema.kind.is_empty() && may_be_untyped)) {
        found.refuse(&field("type"), format!("must be one of {}", TYPES.join(", ")));
    }
    found.require(schema.kind != "array" || schema.items.is_some(), &field("items"), "is needed for an array");
    found.require(
        schema.properties.is_empty() || schema.additional_properties.is_none(),
        at,
        "cannot have both properties and additionalProperties",
    );
    found.require(
        !(schema.int_or_string && schema.preserves_unknown_fields),
        &field("x-kubernetes-preserve-unknown-fields"),
        "does not go with x-kubernetes-int-or-string",
    );
    check_pattern(schema, at, found);
    check_metadata(schema, &field("x-metadata"), found);

    // The one way to name types in a junction is as OpenAPI spells x-kubernetes-int-or-string.
    let spells_int_or_string = |schema: &Schema| schema.any_of.iter().map(|one| &one.kind).eq(["integer", "string"]);
    for (path, junction) in schema.junctions() {
        if path == "allOf[0]" && spells_int_or_string(junction) {
            continue;
        }
        check_junction(junction, path.starts_with("anyOf") && spells_int_or_string(schema), &field(&path), found);
    }
    for (path, child) in schema.children() {
        check_structure(child, &field(&path), found);
    }
}

/// Within `allOf`, `anyOf`, `oneOf` and `not`, a schema may constrain a value but not describe it.
fn check_junction(schema: &Schema, may_have_type: bool, at: &str, found: &mut Findings) {
    let descriptive = [
        ("type", !schema.kind.is_empty() && !may_have_type),
        ("description", !schema.description.is_empty()),
        ("default", schema.default.is_some()),
        ("additionalProperties", schema.additional_properties.is_some()),
        ("x-kubernetes-preserve-unknown-fields", schema.preserves_unknown_fields),
        ("x-kubernetes-int-or-string", schema.int_or_string),
        ("x-kubernetes-validations", !schema.rules.is_empty()),
    ];
    for (name, is_set) in descriptive {
        found.require(!is_set, &format!("{at}.{name}"), "cannot be set within allOf, anyOf, oneOf or not");
    }
    check_pattern(schema, at, found);
    for (path, inner) in schema.children().chain(schema.junctions()) {
        check_junction(inner, false, &format!("{at}.{path}"), found);
    }
}

fn check_pattern(schema: &Schema, at: &str, found: &mut Findings) {
    if let Some(Err(error)) = schema.regex() {
        found.refuse(&format!("{at}.pattern"), error.to_string());
    }
}

fn check_metadata(schema: &Schema, at: &str, found: &mut Findings) {
    for (key, value) in &schema.metadata.labels {
        if !is_qualified(key) || !is_label_value(value) {
            found.refuse(&format!("{at}.labels"), format!("{key:?}: {value:?} is not a valid label"));
        }
    }
    for key in schema.metadata.annotations.keys().filter(|key| !is_qualified(&key.to_lowercase())) {
        found.refuse(&format!("{at}.annotations"), format!("{key:?} is not a valid key"));
    }
}

fn check_samples(schema: &Schema, at: &str, found: &mut Findings) {
    if let Some(default) = &schema.default {
        let at = format!("{at}.default");
        // An update that leaves a default alone compares it with itself.
        check_value(schema, default, Some(default), &at, found);
        let mut filled = default.clone();
        defaults::apply(schema, &mut filled);
        if defaults::size(&filled) > defaults::MAX_SIZE {
            return found.refuse(&at, defaults::TOO_LARGE);
        }
    }
    if let Some(example) = &schema.example {
        check_value(schema, example, None, &format!("{at}.example"), found);
    }
    for (index, choice) in schema.choices.iter().enumerate() {
        check_value(schema, choice, None, &format!("{at}.enum[{index}]"), found);
    }
    for (path, child) in schema.children() {
        check_samples(child, &format!("{at}.{path}"), found);
    }
}
