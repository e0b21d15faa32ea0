//! The kinds as Rust types. No I/O.

pub(crate) mod condition;
pub(crate) mod init_record;
pub(crate) mod keys;
