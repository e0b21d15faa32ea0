//! An object that does not fit its type.

pub(crate) type Result<T, E = Malformed> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[error("{object} is malformed: {cause}")]
pub(crate) struct Malformed {
    pub(crate) object: String,
    pub(crate) cause: serde_json::Error,
}
