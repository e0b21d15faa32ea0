//! Annotations that hold a JSON object with a version.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host::Format;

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
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    fn of(metadata: &ObjectMeta) -> Result<Option<Self>, Unreadable> {
        let text = metadata.annotations.as_ref().and_then(|annotations| annotations.get(Self::ANNOTATION));
        text.map(|text| parse(text).map_err(|why| Unreadable { annotation: Self::ANNOTATION, why })).transpose()
    }

    fn to_annotation(&self) -> String {
        format_of::<Self>().encode(self)
    }
}

fn format_of<R: Record>() -> Format {
    Format { key: "version", version: R::VERSION }
}

fn parse<R: Record>(text: &str) -> Result<R, String> {
    let record: R = format_of::<R>().decode(text).map_err(|error| error.to_string())?;
    record.check().map(|()| record)
}

#[cfg(test)]
pub(super) fn read<R: Record>(text: &str) -> Result<R, String> {
    let annotations = Some([(R::ANNOTATION.to_owned(), text.to_owned())].into());
    R::of(&ObjectMeta { annotations, ..Default::default() }).map(Option::unwrap).map_err(|error| error.to_string())
}
