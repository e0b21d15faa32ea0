//! Calls that change a Node or empty it. Each can hang, so it belongs in `Pass::outside`.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::Workload;
use crate::object::{Kind, Object, merge_patch};
use crate::runtime::{Error, Result};

#[derive(Debug, PartialEq)]
pub(crate) enum Eviction {
    Accepted,
    /// With the API server's reason, which names the disruption budget if one is in the way.
    Refused(String),
}

/// Its kubelet has fallen silent.
pub(crate) fn is_unreachable(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "Unknown")
}

impl Workload {
    /// Writes the difference, unless the Node has changed since it was read.
    pub(crate) async fn update_node(&self, before: &Node, after: &Node) -> Result<()> {
        let Some(patch) = merge_patch(before, after)? else { return Ok(()) };
        let nodes = Api::<Node>::all(self.client());
        let outcome = nodes.patch(before.name(), &PatchParams::default(), &Patch::Merge(patch)).await;
        outcome.map(drop).map_err(|cause| Error::api(format!("update Node {}", before.name()), cause))
    }

    pub(crate) async fn cordon(&self, node: &str) -> Result<()> {
        let (nodes, patch) = (Api::<Node>::all(self.client()), Patch::Merge(json!({"spec": {"unschedulable": true}})));
        let outcome = nodes.patch(node, &PatchParams::default(), &patch).await;
        outcome.map(drop).map_err(|cause| Error::api(format!("cordon Node {node}"), cause))
    }

    pub(crate) async fn delete_node(&self, node: &str) -> Result<()> {
        match Api::<Node>::all(self.client()).delete(node, &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            outcome => outcome.map(drop).map_err(|cause| Error::api(format!("delete Node {node}"), cause)),
        }
    }

    pub(crate) async fn pods_on(&self, node: &str) -> Result<Vec<Pod>> {
        self.fetch(&ListParams::default().fields(&format!("spec.nodeName={node}"))).await
    }

    /// Every object of a kind that is not cached.
    pub(crate) async fn fetch_all<K: Kind + std::fmt::Debug>(&self) -> Result<Vec<K>> {
        self.fetch(&ListParams::default()).await
    }

    async fn fetch<K: Kind + std::fmt::Debug>(&self, params: &ListParams) -> Result<Vec<K>> {
        let list = Api::<K>::all(self.client()).list(params).await;
        Ok(list.map_err(|cause| Error::api(format!("list {}", K::plural(&())), cause))?.items)
    }

    /// Asks for this very pod to go, as far as its disruption budget allows.
    pub(crate) async fn evict(&self, pod: &Pod, grace_seconds: Option<u32>) -> Result<Eviction> {
        let key = pod.key();
        let request = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": key.namespace, "name": key.name},
            "deleteOptions": {"gracePeriodSeconds": grace_seconds, "preconditions": {"uid": pod.uid()}},
        });
        let pods = Api::<Pod>::namespaced(self.client(), &key.namespace);
        match pods.create_subresource::<_, Value>("eviction", &key.name, &PostParams::default(), &request).await {
            Ok(_) => Ok(Eviction::Accepted),
            // The pod is gone, or another has its name.
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(Eviction::Accepted),
            Err(kube::Error::Api(status)) => {
                let causes =
                    status.details.iter().flat_map(|details| &details.causes).map(|cause| cause.message.as_str());
                let why = [status.message.as_str()].into_iter().chain(causes).collect::<Vec<_>>().join(" ");
                Ok(Eviction::Refused(why.replacen("Cannot", "cannot", 1)))
            }
            Err(cause) => Err(Error::api(format!("evict Pod {key}"), cause)),
        }
    }
}
