//! DockerCluster and DevCluster: a load balancer that comes before the first machine and goes after the last.

mod deletion;
mod plan;
mod power;

use std::marker::PhantomData;

use self::plan::{LOAD_BALANCER_AVAILABLE, Observed, Step};
use super::kinds::InfraCluster;
use super::members::AnyInfraCluster;
use super::{Context, ask, balancer};
use crate::api::condition::reason::FAILED;
use crate::api::condition::{Condition, Summary, types};
use crate::api::core::Cluster;
use crate::api::fault::{FAULTED, REFUSED};
use crate::api::identity::{self, Identity};
use crate::api::keys::{annotation, finalizer, label};
use crate::api::power::{Power, STOPPED};
use crate::api::record::Record;
use crate::backend::{BalancerState, Endpoint};
use crate::contract;
use crate::object::Object;
use crate::runtime::{Controller, Outcome, Pass, Result};

pub(super) struct Clusters<K>(pub(super) Context, pub(super) PhantomData<K>);

impl<K: InfraCluster> Controller for Clusters<K> {
    type Object = K;
    const NAME: &'static str = K::CONTROLLER;
    const FINALIZER: Option<&'static str> = Some(finalizer::INFRA_CLUSTER);

    async fn reconcile(&self, object: &mut K, pass: &Pass) -> Result<Outcome> {
        if object.is_deleting() {
            return deletion::delete(&self.0, object, pass).await;
        }
        let Some(cluster) = contract::resolve_owner::<Cluster>(&pass.ignoring_status(), object).await? else {
            return Ok(Outcome::Idle);
        };
        if let Some(infra_cluster) = adopt_identity(object, &cluster) {
            serve(&self.0, object, pass, &cluster, &infra_cluster).await?;
        }
        Ok(Outcome::Idle)
    }
}

/// `None` until the Cluster has stored its ID. If a container carried it sooner, a crash would leave that to nobody.
fn adopt_identity(object: &mut impl InfraCluster, cluster: &Cluster) -> Option<AnyInfraCluster> {
    object.set_label(label::CLUSTER_NAME, cluster.name());
    let Some(Identity { id, address, .. }) = Identity::confirmed(&cluster.metadata) else {
        if let Err(unreadable) = Identity::of(&cluster.metadata) {
            report(object, Condition::no(LOAD_BALANCER_AVAILABLE, FAILED).because(unreadable.to_string()));
        }
        return None;
    };
    // They stay until the status has the ID, so that a reader with an older copy of the Cluster always finds it.
    if object.status().cluster_id.is_some() {
        identity::ON_INFRASTRUCTURE.into_iter().for_each(|key| object.remove_annotation(key));
    }
    let has_served =
        object.status().cluster_id.is_some() || cluster.annotation(annotation::PUBLISHED_ENDPOINT).is_some();
    if !has_served && address.is_some() && object.endpoint().host == address {
        // The address has come with a copy of another cluster's objects.
        object.endpoint_mut().host = None;
    }
    object.status_mut().cluster_id = Some(id.to_string());
    Some(AnyInfraCluster::new(object, cluster.name(), id))
}

async fn serve(
    context: &Context,
    object: &mut impl InfraCluster,
    pass: &Pass,
    cluster: &Cluster,
    infra_cluster: &AnyInfraCluster,
) -> Result<()> {
    refuse_fault(object, pass, infra_cluster);
    power::follow(context, pass, cluster, infra_cluster, &mut object.status_mut().conditions).await?;
    let seen = Observed {
        is_managed_externally: infra_cluster.is_managed_externally,
        power: Power::of(&cluster.metadata),
        is_deleting: cluster.is_deleting() || object.is_deleting(),
        was_available: object.status().conditions.is_true(LOAD_BALANCER_AVAILABLE),
    };
    let step = plan::plan(&seen);
    if step != Step::LeaveToOthers {
        object.status_mut().failure_domains = object.failure_domains().to_vec();
    }
    match step {
        Step::LeaveToOthers => {}
        Step::ReportStop => {
            let backend = context.backends.get(infra_cluster.backend);
            ask(pass, "stop the load balancer", async { backend.stop_balancer(&infra_cluster.cluster) }).await?;
            report_stop(object);
        }
        Step::Serve { may_create } => {
            let state = balancer::ensure(context, pass, cluster, infra_cluster, may_create).await;
            if let Ok(BalancerState::Serving(endpoint)) = &state {
                pass.edit(&mut cluster.clone(), |cluster| balancer::record(cluster, infra_cluster, endpoint)).await?;
                publish(object, endpoint.clone());
            }
            if let Some(condition) = plan::availability(&seen, state.as_ref().map_err(ToString::to_string)) {
                report(object, condition);
            }
            state?;
        }
    }
    Ok(())
}

fn refuse_fault(object: &mut impl InfraCluster, pass: &Pass, infra_cluster: &AnyInfraCluster) {
    const WHY: &str = "a cluster of containers takes no fault. Give one to its machines, with `capdock fault`";
    let conditions = &mut object.status_mut().conditions;
    if infra_cluster.fault.is_none() || infra_cluster.backend.capabilities().simulates_faults {
        return conditions.remove(FAULTED);
    }
    pass.warn("FaultRefused", WHY);
    conditions.set(Condition::no(FAULTED, REFUSED).because(WHY));
}

fn publish(object: &mut impl InfraCluster, endpoint: Endpoint) {
    let in_spec = object.endpoint_mut();
    // A port without a host may be a default that the backend cannot follow.
    if in_spec.host.is_none() {
        (in_spec.host, in_spec.port) = (Some(endpoint.host), None);
    }
    in_spec.port.get_or_insert(endpoint.port.into());
    object.status_mut().initialization.provisioned = Some(true);
}

fn report(object: &mut impl InfraCluster, balancer: Condition) {
    let conditions = &mut object.status_mut().conditions;
    conditions.set(balancer);
    conditions.set(Summary::default().requiring(conditions, &[LOAD_BALANCER_AVAILABLE]).affirm(types::READY, "Ready"));
}

/// `Ready` carries the reason, so that the Cluster's own conditions tell of the stop.
fn report_stop(object: &mut impl InfraCluster) {
    let conditions = &mut object.status_mut().conditions;
    let Some(Condition { reason, message, .. }) = conditions.get(STOPPED).cloned() else { return };
    conditions
        .extend([LOAD_BALANCER_AVAILABLE, types::READY].map(|type_| Condition::no(type_, &reason).because(&message)));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::identity::ClusterId;
    use crate::api::infrastructure::DockerCluster;

    #[test]
    fn only_an_address_that_came_with_a_copy_is_dropped() {
        const CHOSEN: &str = "172.30.0.2";
        let cases = [
            ("a copy", CHOSEN, false, None),
            ("moved", CHOSEN, true, Some(CHOSEN)),
            ("the user's", "api.example", false, Some("api.example")),
        ];
        for (case, host, is_published, kept) in cases {
            let (mut object, mut cluster) = (DockerCluster::default(), Cluster::default());
            object.endpoint_mut().host = Some(host.into());
            cluster.metadata.uid = Some("uid".into());
            assert!(adopt_identity(&mut object, &cluster).is_none(), "{case}: it has no ID yet");

            let identity =
                Identity { id: ClusterId::random(), cluster_uid: "uid".into(), address: Some(CHOSEN.into()) };
            cluster.set_annotation(Identity::ANNOTATION, identity.to_annotation());
            if is_published {
                cluster.set_annotation(annotation::PUBLISHED_ENDPOINT, "127.0.0.1:20000");
            }
            let adopted = adopt_identity(&mut object, &cluster).unwrap();
            assert_eq!((adopted.cluster.id, adopted.endpoint.host.as_deref()), (identity.id, kept), "{case}");
        }
    }
}
