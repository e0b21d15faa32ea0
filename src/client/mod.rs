//! What the commands share: a view of a cluster and its status, its object graph, manifests, and the kubeconfig.

pub(crate) mod changes;
pub(crate) mod deletion;
pub(crate) mod doctor;
mod error;
pub(crate) mod graph;
pub(crate) mod images;
pub(crate) mod input;
pub(crate) mod kind;
pub(crate) mod kubeconfig;
pub(crate) mod leftovers;
pub(crate) mod list;
pub(crate) mod machine;
pub(crate) mod manifest;
mod name;
pub(crate) mod only;
pub(crate) mod power;
mod refusal;
pub(crate) mod request;
pub(crate) mod resolver;
pub(crate) mod secrets;
pub(crate) mod services;
pub(crate) mod session;
pub(crate) mod snapshots;
pub(crate) mod status;
pub(crate) mod submit;
pub(crate) mod sweep;
pub(crate) mod template;
pub(crate) mod throwaway;
pub(crate) mod upgrade;
pub(crate) mod usable;
pub(crate) mod version;
pub(crate) mod view;

pub(crate) const DEFAULT_NAME: &str = "capdock";
pub(crate) const DEFAULT_NAMESPACE: &str = "default";
/// Under this name the API server records which fields a command has set.
pub(crate) const FIELD_MANAGER: &str = "capdock-cli";
pub(crate) use self::error::{Error, Result};
pub(crate) use self::name::ClusterName;
pub(crate) use self::refusal::Refusal;
pub(crate) use self::session::{Observer, Session};
pub(crate) use crate::home::error::Doing;
