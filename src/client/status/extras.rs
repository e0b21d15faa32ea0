//! What capdock sets up inside a cluster. Its infrastructure cluster has a condition for each.

use super::explained;
use crate::api::condition::{Condition, Status};
use crate::api::host::REGISTRY_READY;
use crate::client::view::View;

const STORAGE_READY: &str = "StorageReady";
const ALL: [&str; 5] = ["PodNetworkReady", "NetworkPolicyReady", STORAGE_READY, "LoadBalancersReady", REGISTRY_READY];

/// A cluster has only the conditions of what it asks for.
pub(super) fn unready(view: &View) -> Vec<Condition> {
    let conditions = ALL.iter().filter_map(|type_| view.infrastructure.as_ref()?.condition(type_));
    conditions.filter(|condition| condition.status != Status::True).collect()
}

/// A claim that is made before there is a default StorageClass binds only later.
pub(super) fn awaited(view: &View) -> Option<String> {
    let storage = unready(view).into_iter().find(|condition| condition.type_ == STORAGE_READY)?;
    Some(explained("the default StorageClass".to_owned(), Some(&storage)))
}
