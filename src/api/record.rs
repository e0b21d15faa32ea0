//! Annotations that hold a JSON object with a version.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the Cluster's annotation {annotation} cannot be used: {why}")]
pub(crate) struct Unreadable {
    annotation: &'static str,
    why: String,
}

pub(crate) trait Record: Serialize + DeserializeOwned {
    const ANNOTATION: &'static str;
    const VERSION: u64;

    /// What is wrong with a record that has the right shape.
    fn check(&self) -> Result<(), String>;

    fn of(metadata: &ObjectMeta) -> Result<Option<Self>, Unreadable> {
        let text = metadata.annotations.as_ref().and_then(|annotations| annotations.get(Self::ANNOTATION));
        text.map(|text| parse(text).map_err(|why| Unreadable { annotation: Self::ANNOTATION, why })).transpose()
    }

    fn to_annotation(&self) -> String {
        let mut record = json!(self);
        record["version"] = Self::VERSION.into();
        record.to_string()
    }
}

fn parse<R: Record>(text: &str) -> Result<R, String> {
    let mut fields: serde_json::Map<_, _> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    // The version comes first, since the rest of a newer record may make no sense here.
    match fields.remove("version").as_ref().and_then(Value::as_u64) {
        Some(version) if version == R::VERSION => {}
        Some(version) if version > R::VERSION => return Err(format!("its version {version} needs a newer capdock")),
        _ => return Err(format!("it needs \"version\": {}", R::VERSION)),
    }
    let record: R = serde_json::from_value(fields.into()).map_err(|error| error.to_string())?;
    record.check().map(|()| record)
}

#[cfg(test)]
pub(super) fn read<R: Record>(text: &str) -> Result<R, String> {
    let annotations = Some([(R::ANNOTATION.to_owned(), text.to_owned())].into());
    R::of(&ObjectMeta { annotations, ..Default::default() }).map(Option::unwrap).map_err(|error| error.to_string())
}
