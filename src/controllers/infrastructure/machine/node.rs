//! What a cloud controller manager would do for a new Node.

use k8s_openapi::api::core::v1::{Node, NodeAddress};
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::observe::Parents;
use crate::backend::MachineState;
use crate::controllers::infrastructure::Context;
use crate::object::Object;
use crate::runtime::{Error, Pass, Result};
use crate::workload::Workload;

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

/// Gives the Node its provider ID, without which no Machine finds it.
pub(super) async fn initialise(
    context: &Context,
    pass: &Pass,
    parents: &Parents,
    provider_id: &str,
    state: &MachineState,
) -> Result<()> {
    let Some(cluster) = parents.cluster.as_ref().filter(|cluster| !cluster.is_deleting()) else { return Ok(()) };
    let Ok(workload) = context.workloads.connect(pass, cluster).await? else { return Ok(()) };
    let Some(mut node) = find(&workload, provider_id, state).await? else { return Ok(()) };

    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    if taints.any(|taint| taint.key == UNINITIALIZED) {
        // Before the taint goes, which is the record that this is still to do.
        node = pass.outside("give the Node its addresses", add_addresses(&workload, &node, state)).await??;
    }
    let mut wanted = node.clone();
    let spec = wanted.spec.get_or_insert_default();
    spec.provider_id.get_or_insert_with(|| provider_id.to_owned());
    spec.taints.iter_mut().for_each(|taints| taints.retain(|taint| taint.key != UNINITIALIZED));
    if wanted == node {
        return Ok(());
    }
    pass.outside("give the Node its provider ID", workload.update_node(&node, &wanted)).await?
}

/// A Node has its host's name, unless kubeadm was told another.
async fn find(workload: &Workload, provider_id: &str, state: &MachineState) -> Result<Option<Node>> {
    if let Some(node) = workload.node_with_provider_id(provider_id).await? {
        return Ok(Some(node));
    }
    if let Some(node) = workload.node(state.host_name.as_deref().unwrap_or_default()).await? {
        return Ok(Some(node));
    }
    let is_unclaimed = |node: &Node| node.spec.as_ref().is_none_or(|spec| spec.provider_id.is_none());
    let is_here =
        |address: &NodeAddress| address.address.parse().is_ok_and(|address| state.addresses.contains(&address));
    Ok(workload.nodes().await?.into_iter().find(|node| is_unclaimed(node) && addresses(node).iter().any(is_here)))
}

fn addresses(node: &Node) -> &[NodeAddress] {
    node.status.as_ref().and_then(|status| status.addresses.as_deref()).unwrap_or_default()
}

async fn add_addresses(workload: &Workload, node: &Node, state: &MachineState) -> Result<Node> {
    let known = addresses(node);
    let own =
        state.addresses.iter().map(|address| NodeAddress { type_: "InternalIP".into(), address: address.to_string() });
    let all: Vec<_> = known.iter().cloned().chain(own.filter(|address| !known.contains(address))).collect();
    let patch = json!({"metadata": {"resourceVersion": node.metadata.resource_version}, "status": {"addresses": all}});
    let nodes = Api::<Node>::all(workload.client());
    let patched = nodes.patch_status(node.name(), &PatchParams::default(), &Patch::Merge(patch)).await;
    patched.map_err(|cause| Error::api(format!("update the addresses of Node {}", node.name()), cause))
}
