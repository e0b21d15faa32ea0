//! The management cluster and the daemon.

pub(crate) mod clusters;
