//! Workload clusters as a user handles them: up, down, rollouts, and what they are waiting for.

pub(crate) mod down;
mod error;
pub(crate) mod generate;
pub(crate) mod images;
pub(crate) mod input;
pub(crate) mod kubeconfig;
pub(crate) mod list;
pub(crate) mod load;
pub(crate) mod manifest;
mod name;
pub(crate) mod power;
pub(crate) mod rollout;
pub(crate) mod shelf;
pub(crate) mod status;
pub(crate) mod submit;
pub(crate) mod template;
pub(crate) mod up;
pub(crate) mod version;
pub(crate) mod view;
mod wait;

pub(crate) use self::error::{Doing, Error, Result};
pub(crate) use self::wait::{Observer, Session};
use super::ClusterName;

pub(crate) const DEFAULT_NAMESPACE: &str = "default";
/// Under this name the API server records which fields a command has set.
pub(crate) const FIELD_MANAGER: &str = "capdock-cli";
