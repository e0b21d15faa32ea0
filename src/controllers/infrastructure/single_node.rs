//! Lets the control plane take pods while a Cluster that asks for that has no workers.

use std::marker::PhantomData;

use k8s_openapi::api::core::v1::{Node, Taint};

use super::Context;
use super::kinds::InfraCluster;
use super::members;
use crate::api::core::{Machine, MachineDeployment, MachinePool};
use crate::api::feature::Feature;
use crate::api::keys::annotation::UNTAINTED;
use crate::api::keys::label::NODE_ROLE;
use crate::contract;
use crate::object::Object;
use crate::runtime::{Controller, Outcome, Pass, Reader, Result};

const EFFECT: &str = "NoSchedule";

pub(super) struct SingleNodes<K>(pub(super) Context, pub(super) PhantomData<K>);

impl<K: InfraCluster> Controller for SingleNodes<K> {
    type Object = K;
    const NAME: &'static str = K::SINGLE_NODE_CONTROLLER;
    const FINALIZER: Option<&'static str> = None;
    const OWNS_STATUS: bool = false;

    async fn reconcile(&self, object: &mut K, pass: &Pass) -> Result<Outcome> {
        let Some((_, cluster)) = members::with_pods(pass, object).await? else { return Ok(Outcome::Idle) };
        let Ok(workload) = self.0.workloads.connect(pass, &cluster).await? else { return Ok(Outcome::Idle) };
        let takes_pods = Feature::SingleNode.is_on(&cluster.metadata)
            && !wants_workers(&pass.ignoring_status(), cluster.name()).await?;
        for node in workload.ignoring_status().nodes().await? {
            let wanted = planned(&node, takes_pods);
            if wanted != node {
                pass.outside("change the control plane's taint", workload.update_node(&node, &wanted)).await??;
            }
        }
        Ok(Outcome::Idle)
    }
}

/// It goes by what is wanted, so that the pods of the last worker have somewhere to go while it is drained.
async fn wants_workers(reader: &Reader, cluster: &str) -> Result<bool> {
    let deployments = reader.members::<MachineDeployment>(cluster).await?;
    let pools = reader.members::<MachinePool>(cluster).await?;
    let deployments = deployments.iter().filter(|it| !it.is_deleting()).map(|it| it.spec.replicas);
    if deployments.chain(pools.iter().filter(|it| !it.is_deleting()).map(|it| it.spec.replicas)).any(|it| it != Some(0))
    {
        return Ok(true);
    }
    let machines = reader.members::<Machine>(cluster).await?;
    Ok(machines.iter().any(|machine| !contract::is_control_plane(machine) && !machine.is_deleting()))
}

/// A taint that someone has put back stays.
fn planned(node: &Node, takes_pods: bool) -> Node {
    let is_the_taint = |taint: &Taint| taint.key == NODE_ROLE && taint.effect == EFFECT;
    let is_tainted = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(is_the_taint);
    let mut wanted = node.clone();
    match (takes_pods, node.annotation(UNTAINTED).is_some()) {
        (true, false) if is_tainted => {
            wanted.spec.get_or_insert_default().taints.get_or_insert_default().retain(|taint| !is_the_taint(taint));
            wanted.set_annotation(UNTAINTED, "true".to_owned());
        }
        (false, true) => {
            let taint = Taint { key: NODE_ROLE.to_owned(), effect: EFFECT.to_owned(), ..Taint::default() };
            wanted.spec.get_or_insert_default().taints.get_or_insert_default().extend((!is_tainted).then_some(taint));
            wanted.remove_annotation(UNTAINTED);
        }
        _ => {}
    }
    wanted
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_taint_goes_while_there_are_no_workers_and_only_one_that_we_took_comes_back() {
        let node = |keys: &[&str]| -> Node {
            let taints: Vec<_> = keys.iter().map(|key| json!({"key": key, "effect": EFFECT})).collect();
            serde_json::from_value(json!({"metadata": {}, "spec": {"taints": taints}})).unwrap()
        };
        let (tainted, never_tainted) = (node(&["own", NODE_ROLE]), node(&["own"]));

        let alone = planned(&tainted, true);

        assert_eq!(alone.spec, never_tainted.spec);
        assert_eq!(planned(&alone, false).spec, tainted.spec);
        assert_eq!(planned(&planned(&never_tainted, true), false), never_tainted);
        let put_back = Node { spec: tainted.spec, ..alone };
        assert_eq!(planned(&put_back, true), put_back);
    }
}
