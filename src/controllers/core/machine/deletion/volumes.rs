//! Waiting for a drained Node's volumes to detach, so that its pods can attach them elsewhere.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, PersistentVolume, Pod};
use k8s_openapi::api::storage::v1::VolumeAttachment;

use super::super::observe::Observed;
use super::pods::{self, Residents, Treatment};
use super::{Awaited, WORKLOAD_DEADLINE, look_again_soon};
use crate::api::condition::name_some;
use crate::api::core::{Machine, MachineDrainRule};
use crate::object::{Key, Object};
use crate::runtime::{Pass, Result};
use crate::workload::Workload;
use crate::workload::nodes::is_unreachable;

const WAY_OUT: &str = "To stop waiting, set deletion.nodeVolumeDetachTimeoutSeconds";

pub(super) async fn awaited(machine: &Machine, seen: &Observed, pass: &Pass) -> Result<Awaited> {
    let (workload, node) = match (&seen.workload, &seen.node) {
        (Err(why), _) => return Ok(Some(format!("* {why}\n* {WAY_OUT}"))),
        (Ok(workload), Some(node)) if !is_unreachable(node) => (workload, node),
        // No kubelet is left to unmount them.
        (Ok(_), _) => return Ok(None),
    };
    let rules = pods::rules_for(machine, seen.cluster.as_ref(), pass.list().await?);
    let look =
        pass.outside_within(WORKLOAD_DEADLINE, "list the Node's volumes", blocking(node, rules, workload, pass.now()));
    let obstacle = match look.await.flatten() {
        Ok(volumes) if volumes.is_empty() => {
            pass.note("NodeVolumesDetached", format!("No volume is attached to Node {}", node.name()));
            return Ok(None);
        }
        Ok(volumes) => format!("Waiting for Node volumes to be detached: {}", name_some("Volume", volumes)),
        Err(error) => {
            pass.warn("FailedWaitForVolumeDetach", error.to_string());
            error.to_string()
        }
    };
    look_again_soon(machine, pass);
    Ok(Some(format!("* {obstacle}\n* {WAY_OUT}")))
}

async fn blocking(
    node: &Node,
    rules: Vec<MachineDrainRule>,
    workload: &Workload,
    now: Timestamp,
) -> Result<BTreeSet<String>> {
    let attached = attached_to(node, &workload.fetch_all().await?);
    if attached.is_empty() {
        return Ok(attached);
    }
    let infra_machines = Residents::of(node, rules, workload).await?;
    let staying = infra_machines.pods.iter().filter(|pod| infra_machines.treatment(pod, now) == Treatment::Skip);
    Ok(without_those_of(staying, attached, &workload.fetch_all().await?))
}

/// A Node's status names a volume by its driver's handle, and a VolumeAttachment by its PersistentVolume.
fn attached_to(node: &Node, attachments: &[VolumeAttachment]) -> BTreeSet<String> {
    let by_handle =
        node.status.iter().flat_map(|status| status.volumes_attached.iter().flatten()).map(|it| it.name.clone());
    let by_name = attachments
        .iter()
        .filter(|it| it.spec.node_name == node.name() && it.status.as_ref().is_some_and(|status| status.attached))
        .map(|it| it.spec.source.persistent_volume_name.as_deref().unwrap_or(it.name()).to_owned());
    by_handle.chain(by_name).collect()
}

/// The volumes of pods that stay on the Node will never detach. The rest get one name each.
fn without_those_of<'a>(
    staying: impl Iterator<Item = &'a Pod>,
    mut attached: BTreeSet<String>,
    volumes: &[PersistentVolume],
) -> BTreeSet<String> {
    let claims: BTreeSet<Key> = staying.flat_map(claims_of).collect();
    for volume in volumes {
        let Some(spec) = &volume.spec else { continue };
        let handle = spec.csi.as_ref().map(|csi| format!("kubernetes.io/csi/{}^{}", csi.driver, csi.volume_handle));
        if handle.is_some_and(|handle| attached.remove(&handle)) {
            attached.insert(volume.name().to_owned());
        }
        let claim =
            spec.claim_ref.as_ref().and_then(|claim| Some(Key::new(claim.namespace.as_ref()?, claim.name.as_ref()?)));
        if claim.is_some_and(|claim| claims.contains(&claim)) {
            attached.remove(volume.name());
        }
    }
    attached
}

fn claims_of(pod: &Pod) -> impl Iterator<Item = Key> {
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    volumes.filter_map(|volume| {
        Some(Key { name: volume.persistent_volume_claim.as_ref()?.claim_name.clone(), ..pod.key() })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_volumes_that_can_detach_are_awaited_each_under_one_name() {
        let volume = |name: &str| {
            let spec = json!({"csi": {"driver": "disk", "volumeHandle": name}, "claimRef": {"namespace": "apps", "name": name}});
            from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
        };
        let attachment = |volume: &str, node: &str, attached: bool| {
            let spec = json!({"attacher": "disk", "nodeName": node, "source": {"persistentVolumeName": volume}});
            from_value(json!({"metadata": {}, "spec": spec, "status": {"attached": attached}})).unwrap()
        };
        let in_status =
            ["data", "logs"].map(|name| json!({"name": format!("kubernetes.io/csi/disk^{name}"), "devicePath": ""}));
        let node = from_value(json!({"metadata": {"name": "a"}, "status": {"volumesAttached": in_status}})).unwrap();
        let attachments =
            [attachment("data", "a", true), attachment("detached", "a", false), attachment("elsewhere", "b", true)];
        let mounts_logs =
            json!({"containers": [], "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "logs"}}]});
        let daemon: Pod = from_value(json!({"metadata": {"namespace": "apps"}, "spec": mounts_logs})).unwrap();

        let awaited =
            without_those_of([&daemon].into_iter(), attached_to(&node, &attachments), &["data", "logs"].map(volume));

        assert_eq!(Vec::from_iter(awaited), ["data"]);
    }
}
