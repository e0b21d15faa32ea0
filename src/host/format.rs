//! Stored records: JSON objects that say which version of their format they have.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

#[derive(Clone, Copy)]
pub(crate) struct Format {
    /// The field that holds the version.
    pub(crate) key: &'static str,
    pub(crate) version: u64,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("it has {key} {found}, and this capdock reads only {key} {known}: upgrade capdock")]
    Newer { key: &'static str, found: u64, known: u64 },
    #[error("it needs \"{key}\": {known}")]
    Unversioned { key: &'static str, known: u64 },
    #[error(transparent)]
    Damaged(#[from] serde_json::Error),
}

#[derive(Serialize)]
struct Stamped<T> {
    #[serde(flatten)]
    version: BTreeMap<&'static str, u64>,
    #[serde(flatten)]
    record: T,
}

impl Format {
    /// The record with its version as the first field.
    pub(crate) fn stamp(self, record: impl Serialize) -> impl Serialize {
        Stamped { version: [(self.key, self.version)].into(), record }
    }

    /// The stamped record on one line, for an annotation.
    pub(crate) fn encode(self, record: impl Serialize) -> String {
        json!(self.stamp(record)).to_string()
    }

    pub(crate) fn decode<T: DeserializeOwned>(self, text: impl AsRef<[u8]>) -> Result<T, Error> {
        let Self { key, version: known } = self;
        let mut fields: Map<String, Value> = serde_json::from_slice(text.as_ref())?;
        // The version comes first, since the rest of a newer record may make no sense here.
        match fields.remove(key).as_ref().and_then(Value::as_u64) {
            Some(found) if found == known => Ok(serde_json::from_value(fields.into())?),
            Some(found) if found > known => Err(Error::Newer { key, found, known }),
            _ => Err(Error::Unversioned { key, known }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: Format = Format { key: "format", version: 1 };

    #[test]
    fn a_record_comes_back_and_a_newer_one_is_told_from_a_damaged_one() {
        let record = BTreeMap::from([("a".to_owned(), 7)]);
        let decode = |text: &str| FORMAT.decode::<BTreeMap<String, u8>>(text);

        assert_eq!(serde_json::to_string(&FORMAT.stamp(&record)).unwrap(), r#"{"format":1,"a":7}"#);
        assert_eq!(decode(&FORMAT.encode(&record)).unwrap(), record);
        assert!(matches!(decode(r#"{"format":2,"a":[]}"#), Err(Error::Newer { found: 2, .. })));
        assert!(matches!(decode(r#"{"format":1,"a":[]}"#), Err(Error::Damaged(_))));
        assert!(matches!(decode(r#"{"a":7}"#), Err(Error::Unversioned { .. })));
    }
}
