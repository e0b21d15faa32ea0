//! The older API versions, as a mapping of JSON to and from v1beta2. No controller sees them.

mod claim_label;
mod form;
mod lost;
mod mapping;
mod path;
mod rule;
pub(crate) mod served;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::Value;

use self::rule::Rule;
use super::KINDS;
use super::duration::InvalidDuration;
use super::schema::{self, Schema, VERSION};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("capdock does not serve {kind} in {api_version}")]
    NotServed { kind: String, api_version: String },
    #[error("{field}: {cause}")]
    Duration { field: String, cause: InvalidDuration },
}

/// From the group and kind of a reference to the API version that its provider's contract names.
pub(crate) type VersionOf<'a> = &'a dyn Fn(&str, &str) -> String;

/// What older references spell out.
struct Lookups<'a> {
    namespace: Option<&'a str>,
    version_of: VersionOf<'a>,
}

static SCHEMAS: LazyLock<HashMap<String, Schema>> = LazyLock::new(|| {
    KINDS.iter().map(|kind| (kind.crd)()).map(|crd| (crd.spec.names.kind.clone(), Schema::stored_by(&crd))).collect()
});

pub(super) fn with_older_versions(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for (name, rules) in mapping::of(&crd.spec.names.kind) {
        let older = rule::older_schema(rules, Schema::stored_by(&crd).loosened());
        schema::add_older_version(&mut crd, name, older);
    }
    crd
}

/// The object in another `apiVersion` of its kind. It may be partial, and is neither defaulted nor validated.
pub(crate) fn convert(mut object: Value, api_version: &str, version_of: VersionOf<'_>) -> Result<Value, Error> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
    let (kind, namespace) = (text("/kind").unwrap_or_default(), text("/metadata/namespace"));
    let (from, to) = (rules(&kind, &text("/apiVersion").unwrap_or_default())?, rules(&kind, api_version)?);
    let up = |rules, object: &mut Value| {
        rule::up(rules, object).map(|()| SCHEMAS.get(&kind).into_iter().for_each(|schema| schema.drop_unset(object)))
    };

    if let Some(rules) = from {
        up(rules, &mut object)?;
        lost::restore(&mut object);
    }
    if let Some(rules) = to {
        let original = object.clone();
        rule::down(rules, &mut object, &Lookups { namespace: namespace.as_deref(), version_of });
        let mut returned = object.clone();
        up(rules, &mut returned)?;
        lost::record(&mut object, &original, &returned);
    }
    path::put(&mut object, &["apiVersion"], api_version.into());
    Ok(object)
}

/// `None` for the stored version.
fn rules(kind: &str, api_version: &str) -> Result<Option<&'static [Rule]>, Error> {
    let version = api_version.rsplit('/').next();
    if version == Some(VERSION) {
        return Ok(None);
    }
    match mapping::of(kind).into_iter().find(|(name, _)| version == Some(name)) {
        Some((_, rules)) => Ok(Some(rules)),
        None => Err(Error::NotServed { kind: kind.to_owned(), api_version: api_version.to_owned() }),
    }
}
