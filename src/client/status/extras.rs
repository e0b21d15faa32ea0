//! What capdock sets up inside a cluster. Its infrastructure cluster has a condition for each.

use super::explained;
use crate::api::condition::{Condition, Status};
use crate::api::feature::{LOAD_BALANCERS_READY, POD_NETWORK_READY, STORAGE_READY};
use crate::api::host::{HOST_READY, REGISTRY_READY};
use crate::client::view::View;

const ALL: [&str; 5] = [POD_NETWORK_READY, STORAGE_READY, LOAD_BALANCERS_READY, HOST_READY, REGISTRY_READY];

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
