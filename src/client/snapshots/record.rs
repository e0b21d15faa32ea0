//! The file that makes a snapshot exist.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::docker::snapshot::Saved;
use crate::home;
use crate::host::{Format, format};

/// The version of the record, of the folder of objects beside it, and of what the snapshot has in Docker.
pub(super) const FORMAT: Format = Format { key: "format", version: 1 };

/// It has no `Debug`, as a container's environment may hold a proxy's password.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    pub(crate) created: Timestamp,
    pub(crate) kubernetes_version: Option<String>,
    /// The digest of the files that hold the objects.
    pub(crate) objects_digest: String,
    #[serde(flatten)]
    pub(crate) saved: Saved,
}

impl Record {
    pub(crate) fn parse(path: &Path, text: &[u8]) -> Result<Self> {
        let damaged = |why: String| Error::Damaged { path: path.to_owned(), why };
        let record: Self = match FORMAT.decode(text) {
            Err(cause @ format::Error::Newer { .. }) => {
                return Err(home::Error::NewerFormat { path: path.into(), cause }.into());
            }
            decoded => decoded.map_err(|error| damaged(error.to_string()))?,
        };
        if is_id(&record.saved.id) { Ok(record) } else { Err(damaged("its ID is malformed".to_owned()).into()) }
    }
}

/// Whether the text is a record of any version, or the beginning of one.
pub(crate) fn resembles(text: &[u8]) -> bool {
    let mut opening = text.iter().filter(|byte| !byte.is_ascii_whitespace()).zip(br#"{"format":"#);
    opening.all(|(found, wanted)| found == wanted) || FORMAT.decode::<Record>(text).is_ok()
}

/// Whether the text is what `random_id` makes, and so safe in a path.
pub(crate) fn is_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
