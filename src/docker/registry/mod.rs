//! A container registry that the host and the nodes know by one name, `localhost:<port>`.
//!
//! To a node that name is itself, so its containerd is told to go to the container instead.

pub(crate) mod container;
pub(crate) mod nodes;

pub(crate) use self::container::{Registries, RegistryError};
pub(crate) use self::nodes::introduce;

/// A registry that runs.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Registry {
    id: String,
    pub(crate) container: String,
    /// Where it listens in its container.
    pub(crate) port: u16,
    published: u16,
}

impl Registry {
    /// What the names of its images begin with.
    pub(crate) fn host(&self) -> String {
        format!("localhost:{}", self.published)
    }
}
