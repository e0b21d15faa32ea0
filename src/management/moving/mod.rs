//! Taking clusters' objects out of a management API, and putting them into one, without touching their machines.

mod create;
mod delete;
mod directory;
mod error;
mod graph;
mod kinds;
mod marks;
mod objects;
mod pause;
mod settled;

pub(crate) use self::error::{Error, Result};
pub(crate) use self::graph::Graph;
pub(crate) use self::objects::manifest;
pub(super) use self::pause::PAUSED_FOR;
