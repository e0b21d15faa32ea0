//! The record that keeps a cluster to one `kubeadm init`.
//!
//! It is an annotation on the Cluster, so it survives the loss of every Machine and of all status. Each change is a
//! write with a `resourceVersion` precondition, so of two verdicts on one attempt only one can win.
//!
//! ```text
//! (none) ──► Initialising ──► Up
//!              ▲      │
//!              │      ▼
//!              Abandoned      left only once the attempt's infra machine is gone
//! ```

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::condition::types;
use super::core::Cluster;
use crate::host::{Format, format};

pub(crate) const ANNOTATION: &str = "capdock/init";
const FORMAT: Format = Format { key: "version", version: 1 };

/// A Cluster's annotations share 256 KiB, and an error can quote a command's output.
const MAX_ERROR_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub(crate) enum InitRecord {
    /// One Machine holds the init lock.
    Initialising(Attempt),
    /// The attempt will never count, whatever its machine goes on to do.
    Abandoned { attempt: Attempt, error: String, at: Timestamp },
    /// The control plane has come up. This is final.
    Up,
}

/// One Machine's try at `kubeadm init`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Attempt {
    /// Counts from 1, and starts again when `spec_hash` changes.
    pub(crate) number: u32,
    pub(crate) machine: String,
    pub(crate) machine_uid: String,
    pub(crate) infrastructure: InfraMachine,
    /// Stands for what the Machine was asked to be.
    pub(crate) spec_hash: String,
    /// Why the attempt before this one was abandoned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) last_error: Option<String>,
}

/// The infra machine on which an attempt runs. It can outlast its Machine, so the record names it too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct InfraMachine {
    pub(crate) api_group: String,
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) uid: String,
}

#[derive(Debug, thiserror::Error)]
#[error("the Cluster's annotation {ANNOTATION} cannot be read ({0}), so kubeadm init will not run: restore its value")]
pub(crate) struct Unreadable(format::Error);

impl InitRecord {
    /// The record on a Cluster's metadata.
    pub(crate) fn of(cluster: &ObjectMeta) -> Result<Option<Self>, Unreadable> {
        let Some(text) = cluster.annotations.as_ref().and_then(|all| all.get(ANNOTATION)) else { return Ok(None) };
        FORMAT.decode(text).map(Some).map_err(Unreadable)
    }

    pub(crate) fn write_to(&self, cluster: &mut ObjectMeta) {
        cluster.annotations.get_or_insert_default().insert(ANNOTATION.to_owned(), FORMAT.encode(self));
    }
}

/// Whether the control plane has ever come up. Where there is no record to say, the Cluster's status does.
pub(crate) fn is_up(cluster: &Cluster) -> bool {
    match InitRecord::of(&cluster.metadata) {
        Ok(Some(record)) => record == InitRecord::Up,
        Ok(None) | Err(_) => cluster.status.conditions.is_true(types::CONTROL_PLANE_INITIALIZED),
    }
}

impl Attempt {
    pub(crate) fn abandon(self, error: &str, at: Timestamp) -> InitRecord {
        let error = match error.split_at_checked(error.floor_char_boundary(MAX_ERROR_BYTES)) {
            Some((kept, cut)) if !cut.is_empty() => format!("{kept}..."),
            _ => error.to_owned(),
        };
        InitRecord::Abandoned { attempt: Self { last_error: None, ..self }, error, at }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotated(text: &str) -> ObjectMeta {
        ObjectMeta { annotations: Some([(ANNOTATION.to_owned(), text.to_owned())].into()), ..ObjectMeta::default() }
    }

    #[test]
    fn every_state_is_read_as_it_was_written() {
        let attempt =
            Attempt { number: 2, machine: "a".into(), last_error: Some("exit 1".into()), ..Attempt::default() };
        let abandoned = attempt.clone().abandon(&"é".repeat(100_000), Timestamp::UNIX_EPOCH);
        for record in [InitRecord::Initialising(attempt), abandoned, InitRecord::Up] {
            let mut metadata = ObjectMeta::default();
            record.write_to(&mut metadata);
            assert!(metadata.annotations.as_ref().unwrap()[ANNOTATION].len() < 2 * MAX_ERROR_BYTES);
            assert_eq!(InitRecord::of(&metadata).unwrap(), Some(record));
        }
    }

    #[test]
    fn the_stored_form_of_up_does_not_change() {
        assert_eq!(InitRecord::of(&annotated(r#"{"state":"up","version":1}"#)).unwrap(), Some(InitRecord::Up));
    }

    #[test]
    fn a_damaged_or_newer_record_is_not_taken_for_none() {
        for text in ["", "up", "[]", r#"{"state":"up","version":2}"#, r#"{"state":"initialising","version":1}"#] {
            assert!(InitRecord::of(&annotated(text)).is_err(), "{text}");
        }
    }
}
