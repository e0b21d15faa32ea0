//! Gives a local registry to a Cluster that asks for one, and tells the cluster's users of it.
//!
//! A new node learns of the registry before its bootstrap. This serves those that were there first.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{ObjectMeta, Patch, PatchParams};

use super::kinds::InfraCluster;
use super::members::{self, AnyInfraCluster};
use super::{Context, ask, report};
use crate::api::condition::Condition;
use crate::api::core::Cluster;
use crate::api::host::{HostOptions, REGISTRY_READY, RegistryChoice};
use crate::api::record::Record;
use crate::backend::docker::container_of;
use crate::runtime::{Controller, Error, Outcome, Pass, Result};
use crate::workload::Workload;

/// Where Tilt, Skaffold and others look for a cluster's local registry.
const NAMESPACE: &str = "kube-public";
const CONFIG_MAP: &str = "local-registry-hosting";
const KEY: &str = "localRegistryHosting.v1";

pub(super) struct LocalRegistries<K>(pub(super) Context, pub(super) PhantomData<K>);

impl<K: InfraCluster> Controller for LocalRegistries<K> {
    type Object = K;
    const NAME: &'static str = K::REGISTRY_CONTROLLER;
    const FINALIZER: Option<&'static str> = None;
    const OWNS_STATUS: bool = false;

    async fn reconcile(&self, object: &mut K, pass: &Pass) -> Result<Outcome> {
        let Some((infra_cluster, cluster)) = members::with_pods(pass, object).await? else { return Ok(Outcome::Idle) };
        let Some(choice) = wanted_by(&cluster) else {
            object.status_mut().conditions.remove(REGISTRY_READY);
            return Ok(Outcome::Idle);
        };
        let Ok(workload) = self.0.workloads.connect(pass, &cluster).await? else { return Ok(Outcome::Idle) };

        let served = serve(&self.0, pass, &infra_cluster, &choice, &workload).await;
        report(object, REGISTRY_READY, served)
    }
}

/// The load balancer's condition tells of a record that cannot be read.
fn wanted_by(cluster: &Cluster) -> Option<RegistryChoice> {
    HostOptions::of(&cluster.metadata).ok()??.registry
}

async fn serve(
    context: &Context,
    pass: &Pass,
    infra_cluster: &AnyInfraCluster,
    choice: &RegistryChoice,
    workload: &Workload,
) -> Result<Condition> {
    let nodes: Vec<_> =
        workload.ignoring_status().nodes().await?.iter().map(|it| container_of(it).to_owned()).collect();
    let serving =
        context.backends.get(infra_cluster.backend).serve_registry(pass, &infra_cluster.cluster, choice, &nodes);
    let registry = match ask(pass, "set up the registry", serving).await? {
        Ok(registry) => registry,
        Err(why) => return Ok(Condition::no(REGISTRY_READY, "NotReady").because(why)),
    };
    let action = "advertise the registry";
    pass.outside(action, advertise(workload, &registry.host())).await?.map_err(|cause| Error::api(action, cause))?;
    Ok(Condition::yes(REGISTRY_READY, "Ready").because(format!("{} serves {}", registry.container, registry.host())))
}

async fn advertise(workload: &Workload, host: &str) -> kube::Result<()> {
    let maps = Api::<ConfigMap>::namespaced(workload.client(), NAMESPACE);
    let data = Some(BTreeMap::from([(KEY.to_owned(), format!("host: \"{host}\"\n"))]));
    if maps.get_opt(CONFIG_MAP).await?.is_some_and(|found| found.data == data) {
        return Ok(());
    }
    let metadata = ObjectMeta { name: Some(CONFIG_MAP.to_owned()), ..ObjectMeta::default() };
    let wanted = Patch::Apply(ConfigMap { metadata, data, ..ConfigMap::default() });
    maps.patch(CONFIG_MAP, &PatchParams::apply("capdock").force(), &wanted).await.map(drop)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_registry_is_served_only_to_a_cluster_whose_record_asks_for_one() {
        for (record, is_wanted) in [(r#"{"version":1,"registry":{}}"#, true), (r#"{"version":1}"#, false), ("{", false)]
        {
            let metadata = json!({"annotations": {HostOptions::ANNOTATION: record}});
            let cluster = serde_json::from_value(json!({"metadata": metadata})).unwrap();
            assert_eq!(wanted_by(&cluster).is_some(), is_wanted, "{record}");
        }
    }
}
