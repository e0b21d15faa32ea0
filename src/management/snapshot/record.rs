//! The file that makes a snapshot exist.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::backend::docker::snapshot::Saved;
use crate::management;

/// The version of the record, of the folder of objects beside it, and of what the snapshot has in Docker.
pub(super) const FORMAT: u32 = 1;

/// It has no `Debug`, as a container's environment may hold a proxy's password.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    pub(super) format: u32,
    pub(super) created: Timestamp,
    pub(super) kubernetes_version: Option<String>,
    /// Of the files that hold the objects.
    pub(super) objects_digest: String,
    #[serde(flatten)]
    pub(super) saved: Saved,
}

impl Record {
    pub(super) fn parse(path: &Path, text: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }

        let damaged = |why: String| Error::Damaged { path: path.to_owned(), why };
        // The version comes first, since the rest of a newer record may make no sense here.
        let Header { format } = serde_json::from_slice(text).map_err(|error| damaged(error.to_string()))?;
        if format > FORMAT {
            return Err(management::Error::NewerFormat { path: path.to_owned(), found: format, known: FORMAT }.into());
        }
        let record: Self = serde_json::from_slice(text).map_err(|error| damaged(error.to_string()))?;
        if is_id(&record.saved.id) { Ok(record) } else { Err(damaged("its ID is malformed".to_owned())) }
    }
}

/// Whether the text is a record of any version, or the beginning of one.
pub(super) fn resembles(text: &[u8]) -> bool {
    let mut opening = text.iter().filter(|byte| !byte.is_ascii_whitespace()).zip(br#"{"format":"#);
    opening.all(|(found, wanted)| found == wanted) || serde_json::from_slice::<Record>(text).is_ok()
}

/// Whether the text is what `random_id` makes, and so safe in a path.
pub(super) fn is_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
