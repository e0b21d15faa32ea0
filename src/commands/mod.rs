//! What each command does. None prints, and none imports another: what they share is in `client`.

pub(crate) mod doctor;
pub(crate) mod down;
pub(crate) mod fault;
pub(crate) mod generate;
pub(crate) mod image_load;
pub(crate) mod logs;
pub(crate) mod moving;
pub(crate) mod plan;
mod prune;
pub(crate) mod rollout;
pub(crate) mod shell;
pub(crate) mod snapshot;
pub(crate) mod stop;
pub(crate) mod uninstall;
pub(crate) mod up;
pub(crate) mod with;
