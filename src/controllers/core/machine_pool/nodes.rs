//! A pool's Nodes. Where they have Machines, the Machine controller tends them and they are only listed here.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::{Node, ObjectReference};

use super::observe::Observed;
use crate::api::core::MachinePool;
use crate::api::keys::{annotation, taint};
use crate::object::Object;
use crate::runtime::{Pass, Result};

pub(super) async fn tend(pool: &mut MachinePool, seen: &Observed, pass: &Pass) -> Result<()> {
    let Some((workload, nodes)) = &seen.workload else { return Ok(()) };
    if !seen.has_machines() && seen.infrastructure.initialized().is_some() {
        // The list of references is the only record of these, so they go before it changes.
        let staying: HashSet<_> = listed(pool, nodes).map(Object::uid).collect();
        for node in referenced(pool, nodes).filter(|node| !staying.contains(node.uid())) {
            pass.outside("delete a Node", workload.delete_node(node.name())).await??;
        }
        for node in listed(pool, nodes) {
            let claimed = claimed(node, pool);
            if claimed != *node {
                pass.outside("update a Node", workload.update_node(node, &claimed)).await??;
            }
        }
    }
    pool.status.node_refs = listed(pool, nodes).map(reference).collect();
    Ok(())
}

pub(super) fn listed<'a>(pool: &MachinePool, nodes: &'a [Node]) -> impl Iterator<Item = &'a Node> {
    let ids: HashSet<_> = pool.spec.provider_id_list.iter().collect();
    nodes.iter().filter(move |node| {
        node.spec.as_ref().and_then(|spec| spec.provider_id.as_ref()).is_some_and(|id| ids.contains(id))
    })
}

/// By UID: a later Node of the same name is another's.
pub(super) fn referenced<'a>(pool: &MachinePool, nodes: &'a [Node]) -> impl Iterator<Item = &'a Node> {
    let uids: HashSet<_> = pool.status.node_refs.iter().filter_map(|reference| reference.uid.as_deref()).collect();
    nodes.iter().filter(move |node| uids.contains(node.uid()))
}

pub(super) fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn reference(node: &Node) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Node".into()),
        name: node.metadata.name.clone(),
        uid: node.metadata.uid.clone(),
        ..ObjectReference::default()
    }
}

/// The Node, marked as the pool's and open to pods.
fn claimed(node: &Node, pool: &MachinePool) -> Node {
    let mut node = node.clone();
    node.set_annotation(annotation::CLUSTER_NAME, &pool.spec.cluster_name);
    node.set_annotation(annotation::CLUSTER_NAMESPACE, pool.key().namespace);
    node.set_annotation(annotation::OWNER_KIND, pool.resource().kind);
    node.set_annotation(annotation::OWNER_NAME, pool.name());
    if let Some(spec) = &mut node.spec {
        spec.taints.iter_mut().for_each(|taints| taints.retain(|it| it.key != taint::UNINITIALIZED));
    }
    node
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_claimed_node_names_its_pool_and_loses_only_the_uninitialized_taint() {
        let pool: MachinePool = from_value(json!({"metadata": {"name": "spot"}})).unwrap();
        let taints = [taint::UNINITIALIZED, "theirs"].map(|key| json!({"key": key, "effect": "NoSchedule"}));
        let node = claimed(&from_value(json!({"metadata": {}, "spec": {"taints": taints}})).unwrap(), &pool);

        assert_eq!(claimed(&node, &pool), node);
        assert_eq!(node.annotation(annotation::OWNER_NAME), Some("spot"));
        assert_eq!(json!(node.spec.unwrap().taints), json!([taints[1]]));
    }
}
