//! The kinds of `bootstrap.cluster.x-k8s.io`.

mod cluster_configuration;
mod config;
mod host;
mod node_configuration;

pub(crate) use self::cluster_configuration::*;
pub(crate) use self::config::*;
pub(crate) use self::host::*;
pub(crate) use self::node_configuration::*;
