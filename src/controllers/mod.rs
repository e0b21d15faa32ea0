//! The controllers. None calls another: they meet only in API objects.

pub(crate) mod addons;
pub(crate) mod core;
pub(crate) mod extension;
mod filter;
pub(crate) mod infrastructure;
pub(crate) mod kubeadm;
pub(crate) mod settings;
pub(crate) mod topology;

use std::num::NonZeroUsize;
use std::sync::Arc;

use kube::core::ApiResource;

pub(crate) use self::filter::{Filter, WATCH_FILTER};
use crate::api::keys::label;
use crate::api::v1beta1_status;
use crate::contract;
use crate::runtime::{Cache, GroupBy, Manager, Reader, Rules, Scope, Waker};

/// A view of the management API.
pub(crate) fn cache(client: kube::Client) -> Arc<Cache> {
    Cache::new(client, scope_of)
}

/// A manager for Cluster API's objects, with no controller yet.
pub(crate) fn manager(cache: Arc<Cache>, concurrency: NonZeroUsize, filter: Filter) -> Manager {
    let rules = Rules { pause: contract::pause_reason, status: v1beta1_status::derive };
    Manager::new(cache, concurrency, rules).limited_to(filter)
}

/// Reads one namespace straight from the API server, for a command that asks what a controller would do.
pub(crate) fn reader(client: kube::Client, namespace: &str) -> Reader {
    cache(client).reader(&Waker::default()).within(namespace).live()
}

/// A management cluster may hold much that is not ours.
fn scope_of(resource: &ApiResource) -> Scope {
    let by_cluster = Scope::grouped_by(GroupBy::Label(label::CLUSTER_NAME));
    let everything = Scope { indexed_label: Some(label::CONTROL_PLANE), ..by_cluster };
    match resource.kind.as_str() {
        "Secret" | "ConfigMap" => Scope { only_labelled: Some(label::CLUSTER_NAME), ..everything },
        "CustomResourceDefinition" => Scope { only_metadata: true, ..everything },
        "MachineDeployment" | "MachineSet" => Scope { scale_fields: &["replicas"], ..everything },
        "MachinePool" => Scope { scale_fields: &["replicas", "providerIDList"], ..everything },
        _ => everything,
    }
}
