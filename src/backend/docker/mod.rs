//! Machines as containers.

pub(crate) mod engine;
pub(crate) mod image;
pub(crate) mod network;
