//! The variables of a ClusterClass. Their schemas default and validate values as those of a CRD do.

mod cel;
mod conform;
mod defaults;
mod format;
mod schema;
mod structure;
#[cfg(test)]
mod tests;
mod value;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

pub(crate) use self::conform::conform;
use self::schema::Schema;
use super::admission::FieldError;
use super::core::ClusterVariable;

/// The name under which patches find what capdock knows about a cluster.
pub(crate) const BUILTIN: &str = "builtin";

/// A variable as its class defines it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Definition<'a> {
    pub(crate) name: &'a str,
    pub(crate) required: bool,
    /// Its `openAPIV3Schema`.
    pub(crate) schema: &'a Value,
}

/// Whom a list of values is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scope {
    Cluster,
    /// One part of a cluster. No variable is required or created there.
    Override,
}

/// What is wrong with the definition at the path `at`.
pub(crate) fn check_definition(name: &str, schema: &Value, at: &str) -> Vec<FieldError> {
    let mut found = Findings::default();
    let name_at = format!("{at}.name");
    found.require(name != BUILTIN, &name_at, "builtin is the name of capdock's own variables");
    found.require(!name.contains('.'), &name_at, "must not contain '.', which separates fields");
    let at = format!("{at}.schema.openAPIV3Schema");
    match Schema::read(schema) {
        Ok(schema) => {
            found.refusals.extend(cel::isolated(&schema, &at, |found| structure::check(&schema, &at, found)).refusals)
        }
        Err(cause) => found.refuse(&at, cause),
    }
    found.refusals
}

/// Fills in the defaults within each value, then appends by name the missing variables that have a default.
pub(crate) fn apply_defaults(values: &mut Vec<ClusterVariable>, definitions: &[Definition<'_>], scope: Scope) {
    let definitions = by_name(definitions);
    if scope == Scope::Cluster {
        for (&name, definition) in &definitions {
            if !definition.schema["default"].is_null() && !values.iter().any(|variable| variable.name == name) {
                values.push(ClusterVariable { name: name.to_owned(), value: Value::Null });
            }
        }
    }
    for variable in values {
        if let Some(Ok(schema)) = definitions.get(&*variable.name).map(|definition| Schema::read(definition.schema)) {
            defaults::apply(&schema, &mut variable.value);
        }
    }
}

/// What is wrong with the defaulted `values` at the path `at`. Rules that use `oldSelf` find it in `old`.
pub(crate) fn validate(
    values: &[ClusterVariable],
    old: &[ClusterVariable],
    definitions: &[Definition<'_>],
    scope: Scope,
    at: &str,
) -> Vec<FieldError> {
    let definitions = by_name(definitions);
    let mut found = Findings::default();
    let mut seen = BTreeSet::new();
    for ClusterVariable { name, value } in values {
        let at = format!("{at}[{name}]");
        found.require(seen.insert(name.as_str()), &at, "is set more than once");
        match definitions.get(name.as_str()).map(|definition| Schema::read(definition.schema)) {
            None => found.refuse(&at, "the ClusterClass defines no such variable"),
            Some(Err(cause)) => found.refuse(&at, format!("its schema in the ClusterClass is unusable: {cause}")),
            Some(Ok(schema)) => {
                let old = old.iter().find(|old| old.name == *name).map(|old| &old.value);
                let at = format!("{at}.value");
                let check = |found: &mut Findings| match refused_rule(&schema) {
                    Some(refusal) => {
                        found.refuse(&at, format!("its schema in the ClusterClass is unusable: {refusal}"))
                    }
                    None => check_value(&schema, value, old, &at, found),
                };
                found.refusals.extend(cel::isolated(&schema, &at, check).refusals);
            }
        }
    }
    for Definition { name, required, .. } in definitions.into_values() {
        if scope == Scope::Cluster && required && !seen.contains(name) {
            found.refuse(at, format!("the ClusterClass requires the variable {name:?}"));
        }
    }
    found.refusals
}

/// The class may not have passed admission: it may stand in the same files as the Cluster, or have been stored without.
fn refused_rule(schema: &Schema) -> Option<FieldError> {
    let mut found = Findings::default();
    cel::check(schema, "openAPIV3Schema", &mut found);
    found.refusals.into_iter().next()
}

/// Rules rely on the types and sizes in the schema, so they run only once those hold.
fn check_value(schema: &Schema, value: &Value, old: Option<&Value>, at: &str, found: &mut Findings) {
    if defaults::size(value) > defaults::MAX_SIZE {
        return found.refuse(at, defaults::TOO_LARGE);
    }
    let before = found.refusals.len();
    value::check(schema, value, at, found);
    value::check_unknown_fields(schema, value, at, found);
    if found.refusals.len() == before && before < Findings::MAX {
        cel::evaluate(schema, value, old, at, found);
    }
}

fn by_name<'a>(definitions: &[Definition<'a>]) -> BTreeMap<&'a str, Definition<'a>> {
    definitions.iter().map(|definition| (definition.name, *definition)).collect()
}

#[derive(Default)]
struct Findings {
    refusals: Vec<FieldError>,
    /// All rules that run for them share it.
    budget: cel::Budget,
}

impl Findings {
    /// A long list of bad items must not make a message that is too long to show.
    const MAX: usize = 100;

    fn refuse(&mut self, at: &str, message: impl Into<String>) {
        if self.refusals.len() < Self::MAX {
            self.refusals.push(FieldError { field: at.to_owned(), message: message.into() });
        }
    }

    fn require(&mut self, holds: bool, at: &str, otherwise: &str) {
        if !holds {
            self.refuse(at, otherwise);
        }
    }
}
