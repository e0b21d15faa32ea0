//! The load balancer that a cluster should have. The cluster controller keeps it so, and the machine controller
//! makes sure of it just before a control-plane machine goes.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;

use super::members::{self, AnyInfraCluster, AnyInfraMachine};
use super::{Context, ask};
use crate::api::core::Cluster;
use crate::api::host::{HostOptions, Port};
use crate::api::identity::Identity;
use crate::api::keys::annotation::{PUBLISHED_ENDPOINT, PUBLISHED_PORTS};
use crate::api::record::Record;
use crate::backend::{BalancerMember, BalancerSpec, BalancerState, Endpoint};
use crate::object::Object;
use crate::runtime::{Pass, Result};

/// A ConfigMap without the cluster's label is not watched.
const REREAD_TEMPLATE_AFTER: Duration = Duration::from_secs(15);

pub(super) async fn ensure(
    context: &Context,
    pass: &Pass,
    cluster: &Cluster,
    infra_cluster: &AnyInfraCluster,
    may_create: bool,
) -> Result<BalancerState> {
    let published = cluster.annotation(PUBLISHED_ENDPOINT).and_then(|address| address.parse().ok());
    let served_at = published.and(Identity::confirmed(&cluster.metadata)).and_then(|identity| identity.address);
    let mut spec = BalancerSpec {
        cluster: infra_cluster.cluster.clone(),
        ranges: members::ranges(cluster),
        host: served_at.or_else(|| infra_cluster.endpoint.host.clone()),
        port: infra_cluster.endpoint.port.and_then(|port| port.try_into().ok()),
        published,
        container: infra_cluster.load_balancer.clone(),
        template: None,
        members: Vec::new(),
        ports: Vec::new(),
        nodes: Vec::new(),
        may_create,
        fault: infra_cluster.fault.clone(),
    };
    if infra_cluster.backend.capabilities().configures_balancer
        && let Err(state) = configure(pass, cluster, &mut spec).await?
    {
        return Ok(state);
    }
    ask(pass, "set up the load balancer", context.backends.get(infra_cluster.backend).ensure_balancer(pass, &spec))
        .await
}

/// Adds the template, the ports and the machines. Otherwise says why the load balancer cannot be as it should.
async fn configure(pass: &Pass, cluster: &Cluster, spec: &mut BalancerSpec) -> Result<Result<(), BalancerState>> {
    if let Some(reference) = &spec.container.custom_haproxy_config_template_ref {
        pass.wake_after(REREAD_TEMPLATE_AFTER);
        let name = &reference.name;
        let Some(map) = pass.get::<ConfigMap>(name).await? else {
            return Ok(Err(BalancerState::Starting(format!("Waiting for the ConfigMap {name}"))));
        };
        spec.template = map.data.unwrap_or_default().remove("value");
        if spec.template.is_none() {
            let why = format!("the ConfigMap {name} needs its template in the key `value`");
            return Ok(Err(BalancerState::Unavailable(why)));
        }
    }
    spec.ports = match HostOptions::of(&cluster.metadata) {
        Ok(host) => host.unwrap_or_default().publish,
        Err(unreadable) => return Ok(Err(BalancerState::Unavailable(unreadable.to_string()))),
    };
    let infra_machines = members::infra_machines(pass, &spec.cluster.name).await?;
    spec.members = members(&infra_machines);
    spec.nodes = infra_machines.into_iter().map(|infra_machine| infra_machine.name).collect();
    Ok(Ok(()))
}

/// Records on the Cluster where its balancer serves, and that it has the ports which the Cluster asks for.
pub(super) fn record(cluster: &mut Cluster, infra_cluster: &AnyInfraCluster, endpoint: &Endpoint) {
    if let Some(published) = endpoint.published {
        cluster.set_annotation(PUBLISHED_ENDPOINT, published.to_string());
    }
    let publishes = infra_cluster.backend.capabilities().configures_balancer;
    let host = HostOptions::of(&cluster.metadata).ok().flatten().filter(|_| publishes);
    match host.and_then(|host| Port::list(&host.publish)) {
        Some(ports) => cluster.set_annotation(PUBLISHED_PORTS, ports),
        None => cluster.remove_annotation(PUBLISHED_PORTS),
    }
    if let Some(identity) = Identity::confirmed(&cluster.metadata).filter(|_| infra_cluster.endpoint.host.is_none()) {
        let identity = Identity { address: Some(endpoint.host.clone()), ..identity };
        cluster.set_annotation(Identity::ANNOTATION, identity.to_annotation());
    }
}

/// A machine that is leaving is drained only if another can take over, since its own drain still needs the API.
fn members(infra_machines: &[AnyInfraMachine]) -> Vec<BalancerMember> {
    let planes = || infra_machines.iter().filter(|infra_machine| infra_machine.is_control_plane);
    let one_stays = planes().any(|plane| plane.is_bootstrapped && !plane.is_leaving);
    planes()
        .map(|plane| BalancerMember { machine: plane.name.clone(), draining: plane.is_leaving && one_stays })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leaving_machine_is_drained_only_when_another_serves() {
        let joining =
            |name: &str| AnyInfraMachine { name: name.into(), is_control_plane: true, ..AnyInfraMachine::default() };
        let serving = |name| AnyInfraMachine { is_bootstrapped: true, ..joining(name) };
        let leaving = |name| AnyInfraMachine { is_leaving: true, ..serving(name) };
        let worker = |name| AnyInfraMachine { is_control_plane: false, ..serving(name) };
        let cases = [
            ("rollout", vec![leaving("a"), serving("b")], vec![("a", true), ("b", false)]),
            ("the other still joins", vec![leaving("a"), joining("b")], vec![("a", false), ("b", false)]),
            ("all leave", vec![leaving("a"), leaving("b")], vec![("a", false), ("b", false)]),
            ("only a worker stays", vec![leaving("a"), worker("b")], vec![("a", false)]),
        ];
        for (case, infra_machines, expected) in cases {
            let members = members(&infra_machines);
            let found: Vec<_> = members.iter().map(|member| (member.machine.as_str(), member.draining)).collect();
            assert_eq!(found, expected, "{case}");
        }
    }
}
