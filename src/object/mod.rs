//! The one model of an object of any kind, and patches between two of them. Nothing here does I/O.

mod convert;
mod dynamic;
mod error;
mod explanation;
mod fields;
mod model;
pub(crate) mod patch;
mod reference;

pub(crate) use self::convert::decode_sound_fields;
pub(crate) use self::dynamic::Dynamic;
pub(crate) use self::error::Malformed;
pub(crate) use self::explanation::{explain, is_from_client};
pub(crate) use self::model::{Key, Kind, Object};
pub(crate) use self::patch::{Verbatim, merge_patch};
pub(crate) use self::reference::Reference;
