//! The provider contract: how any controller finds, reads and creates the objects of any provider.

mod creation_batch;
mod inherit;
mod machine_summary;
mod machines;
mod parents;
mod provided;
mod reference;
pub(crate) mod secrets;
mod template;

pub(crate) use creation_batch::{batch_size, may_extend_batch};
pub(crate) use inherit::{copy_in_place_fields, inherit, propagate, record_keys, replace_keys};
pub(crate) use machine_summary::{MachineSummary, count_versions};
pub(crate) use machines::{MachineParts, create_machine, sweep_parts};
pub(crate) use parents::{
    CONTROL_PLANE, cluster, cluster_name, cluster_of, is_control_plane, is_orphaning, machine_of, may_grow,
    namespace_is_deleting, owned_by, pause_reason, resolve_owner,
};
pub(crate) use provided::{Contract, Provided, ProviderRole};
pub(crate) use reference::{contract_of, delete_provided, find, find_for_deletion, resolve};
pub(crate) use template::{claim_template, cloned_kind, instantiate, origin_of, remodel};

use crate::runtime;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("no provider serves {kind}: the CustomResourceDefinition {crd} does not exist")]
    NotInstalled { kind: String, crd: String },
    #[error("the CustomResourceDefinition {crd} has no label cluster.x-k8s.io/v1beta2 that names its versions")]
    NoContract { crd: String },
    #[error("no contract label of the CustomResourceDefinition {crd} names its version {version}")]
    VersionWithoutContract { crd: String, version: String },
    #[error("{kind} {name} is no template: it has no usable spec.template")]
    NotATemplate { kind: String, name: String },
}

impl From<Error> for runtime::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
