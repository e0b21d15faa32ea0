//! The one model of an object of any kind, and patches between two of them. Nothing here does I/O.

mod error;
mod explanation;
mod model;
pub(crate) mod patch;

pub(crate) use self::error::Malformed;
pub(crate) use self::explanation::{explain, is_from_client};
pub(crate) use self::model::{Dynamic, Key, Kind, Object};
pub(crate) use self::patch::{Verbatim, merge_patch};
