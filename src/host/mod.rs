//! What any process on a host needs. Nothing here knows Kubernetes or Docker.

pub(crate) mod bounded;
pub(crate) mod digest;
pub(crate) mod file;
pub(crate) mod format;
pub(crate) mod lock;
pub(crate) mod metrics;
mod progress;
pub(crate) mod wait;

pub(crate) use self::digest::digest;
pub(crate) use self::format::Format;
pub(crate) use self::lock::FileLock;
pub(crate) use self::metrics::{METRICS, Metrics};
pub(crate) use self::progress::Progress;

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
