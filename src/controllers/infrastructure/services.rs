//! Gives an address to each LoadBalancer Service of a Cluster that asks for that.

use std::marker::PhantomData;
use std::net::IpAddr;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{LoadBalancerIngress, Node, Service, ServiceStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, Time};

use super::kinds::InfraCluster;
use super::members::{self, AnyInfraCluster};
use super::{Context, ask, ready_unless, report};
use crate::api::feature::{Feature, LOAD_BALANCERS_READY, PUBLISHED};
use crate::backend::docker::container_of;
use crate::backend::{ServicePort, ServiceSpec, ServiceState};
use crate::docker::IpFamily;
use crate::object::Object;
use crate::runtime::{Controller, Error, Outcome, Pass, Result};
use crate::workload::Workload;

/// On a Service. While it is true, its message lists the addresses that we have given.
const ADDRESSED: &str = "capdock/Addressed";

const KUBE_PROXY_HEALTH_PORT: u16 = 10256;
const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

pub(super) struct Services<K>(pub(super) Context, pub(super) PhantomData<K>);

impl<K: InfraCluster> Controller for Services<K> {
    type Object = K;
    const NAME: &'static str = K::SERVICE_CONTROLLER;
    const FINALIZER: Option<&'static str> = None;
    const OWNS_STATUS: bool = false;

    async fn reconcile(&self, object: &mut K, pass: &Pass) -> Result<Outcome> {
        let Some((infra_cluster, cluster)) = members::with_pods(pass, object).await? else { return Ok(Outcome::Idle) };
        let is_on = Feature::LoadBalancer.is_on(&cluster.metadata);
        if !is_on && object.status().conditions.get(LOAD_BALANCERS_READY).is_none() {
            return Ok(Outcome::Idle);
        }
        let Ok(workload) = self.0.workloads.connect(pass, &cluster).await? else { return Ok(Outcome::Idle) };
        let served = serve(&self.0, pass, &infra_cluster, &workload, is_on).await;
        if !is_on && served.is_ok() {
            object.status_mut().conditions.remove(LOAD_BALANCERS_READY);
            return Ok(Outcome::Idle);
        }
        report(object, LOAD_BALANCERS_READY, served.map(|trouble| ready_unless(LOAD_BALANCERS_READY, trouble)))
    }
}

/// Says why the first Service that is not served is not.
async fn serve(
    context: &Context,
    pass: &Pass,
    infra_cluster: &AnyInfraCluster,
    workload: &Workload,
    is_on: bool,
) -> Result<Option<String>, Error> {
    let services: Vec<Service> = workload.all().await?;
    let wishes: Vec<_> = services.iter().map(|service| wish_of(service).filter(|_| is_on)).collect();
    let specs: Vec<_> = wishes.iter().flatten().flatten().cloned().collect();
    let hosts = hosts(workload.ignoring_status().nodes().await?);
    let backend = context.backends.get(infra_cluster.backend);
    let balancing = backend.balance_services(pass, &infra_cluster.cluster, &specs, &hosts);
    let mut states = ask(pass, "set up the Services' load balancers", balancing).await?.into_iter();

    let mut trouble = None;
    for (service, wish) in services.iter().zip(wishes) {
        let state =
            wish.and_then(|wish| wish.map_or_else(|why| Some(ServiceState::Unavailable(why)), |_| states.next()));
        if let Some(ServiceState::Starting(why) | ServiceState::Unavailable(why)) = &state {
            trouble.get_or_insert(format!("Service {}: {why}", service.key()));
        }
        let reported = Service { status: Some(status(service, state, pass.now())), ..service.clone() };
        if reported.status != service.status {
            pass.outside("report on a Service", workload.replace_status(&reported)).await??;
        }
    }
    Ok(trouble)
}

/// A node that is excluded still serves when no other can, as in a cluster of one.
fn hosts(mut nodes: Vec<Node>) -> Vec<String> {
    nodes.sort_by_key(|node| node.label(EXCLUDED).is_some());
    nodes.iter().map(|it| container_of(it).to_owned()).collect()
}

/// What the Service asks of us, if anything, or why it cannot have that.
fn wish_of(service: &Service) -> Option<Result<ServiceSpec, String>> {
    let spec = service.spec.as_ref().filter(|spec| spec.type_.as_deref() == Some("LoadBalancer"))?;
    if spec.load_balancer_class.is_some() || service.is_deleting() || is_anothers(service) {
        return None;
    }
    let requested = spec.load_balancer_ip.as_deref().filter(|text| !text.is_empty());
    let Ok(requested) = requested.map(str::parse).transpose() else {
        return Some(Err("loadBalancerIP is no IP address".to_owned()));
    };
    let ports = spec.ports.iter().flatten().filter_map(|it| {
        let port = ServicePort { number: it.port.try_into().ok()?, protocol: it.protocol.clone()? };
        Some((port, it.node_port.and_then(|number| number.try_into().ok())))
    });
    Some(Ok(ServiceSpec {
        key: service.key(),
        ports: ports.collect(),
        family: match spec.ip_families.as_deref().unwrap_or_default() {
            [only] if only == "IPv6" => IpFamily::V6,
            [_, _] => IpFamily::Dual,
            _ => IpFamily::V4,
        },
        health_port: spec.health_check_node_port.and_then(|it| it.try_into().ok()).unwrap_or(KUBE_PROXY_HEALTH_PORT),
        requested,
        former: given_by_us(service),
    }))
}

fn condition<'a>(service: &'a Service, type_: &str) -> Option<&'a meta::Condition> {
    service.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == type_)
}

fn given_by_us(service: &Service) -> Vec<IpAddr> {
    let listed = condition(service, ADDRESSED).into_iter().flat_map(|condition| condition.message.split(", "));
    listed.filter_map(|address| address.parse().ok()).collect()
}

/// Whether another controller, such as MetalLB, has given it an address. Two would overwrite each other for ever.
fn is_anothers(service: &Service) -> bool {
    let (ours, balancer) = (given_by_us(service), service.status.as_ref().and_then(|it| it.load_balancer.as_ref()));
    let is_ours =
        |it: &LoadBalancerIngress| it.ip.as_ref().and_then(|ip| ip.parse().ok()).is_some_and(|ip| ours.contains(&ip));
    !balancer.iter().flat_map(|balancer| balancer.ingress.iter().flatten()).all(is_ours)
}

/// With no `state`, the Service is none of ours, and loses what we have given it.
fn status(service: &Service, state: Option<ServiceState>, now: Timestamp) -> ServiceStatus {
    let verdict = |type_: &str, holds: bool, reason: &str, message: String| {
        let status = if holds { "True" } else { "False" };
        let unchanged = condition(service, type_).filter(|before| before.status == status);
        meta::Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message,
            last_transition_time: unchanged.map_or(Time(now), |before| before.last_transition_time.clone()),
            observed_generation: None,
        }
    };
    let mut status = service.status.clone().unwrap_or_default();
    let (addresses, ours) = match state {
        Some(ServiceState::Starting(_)) => return status,
        None => (Vec::new(), Vec::new()),
        // An address that it has stays on record, to be given again.
        Some(ServiceState::Unavailable(why)) => match condition(service, ADDRESSED).filter(|it| it.status == "True") {
            Some(kept) => (given_by_us(service), vec![kept.clone(), verdict(PUBLISHED, false, "Unavailable", why)]),
            None => (Vec::new(), vec![verdict(ADDRESSED, false, "Unavailable", why)]),
        },
        Some(ServiceState::Serving { addresses, published }) => {
            let listed: Vec<_> = addresses.iter().map(ToString::to_string).collect();
            let places: Vec<_> = published.iter().map(|(port, address)| format!("{port} at {address}")).collect();
            let addressed = verdict(ADDRESSED, true, "Addressed", listed.join(", "));
            (addresses, vec![addressed, verdict(PUBLISHED, true, "Published", places.join(", "))])
        }
    };

    let others =
        status.conditions.take().into_iter().flatten().filter(|it| ![ADDRESSED, PUBLISHED].contains(&&*it.type_));
    status.conditions = Some(others.chain(ours).collect::<Vec<_>>()).filter(|all| !all.is_empty());
    if !is_anothers(service) && addresses != ingress_addresses(&status) {
        let entry = |address: &IpAddr| LoadBalancerIngress { ip: Some(address.to_string()), ..Default::default() };
        let ingress: Vec<_> = addresses.iter().map(entry).collect();
        status.load_balancer.get_or_insert_default().ingress = Some(ingress).filter(|all| !all.is_empty());
    }
    status
}

fn ingress_addresses(status: &ServiceStatus) -> Vec<IpAddr> {
    let entries = status.load_balancer.iter().flat_map(|balancer| balancer.ingress.iter().flatten());
    entries.filter_map(|entry| entry.ip.as_ref()?.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn service(patch: &Value) -> Service {
        let spec = json!({"type": "LoadBalancer", "ports": [{"port": 80, "protocol": "TCP"}], "ipFamilies": ["IPv4"]});
        let mut service = json!({"metadata": {"name": "web", "namespace": "shop"}, "spec": spec});
        json_patch::merge(&mut service, patch);
        serde_json::from_value(service).unwrap()
    }

    fn after(service: &Service, state: Option<ServiceState>, second: i64) -> Service {
        Service { status: Some(status(service, state, Timestamp::from_second(second).unwrap())), ..service.clone() }
    }

    fn serving() -> Option<ServiceState> {
        let published = vec![(ServicePort { number: 80, protocol: "TCP".into() }, "127.0.0.1:11001".parse().unwrap())];
        Some(ServiceState::Serving { addresses: vec!["172.29.0.9".parse().unwrap()], published })
    }

    #[test]
    fn only_a_load_balancer_that_nobody_else_serves_is_ours() {
        let theirs = json!({"loadBalancer": {"ingress": [{"ip": "172.29.9.9"}]}});
        let cases = [
            (json!({}), Some(Ok(KUBE_PROXY_HEALTH_PORT))),
            (json!({"spec": {"healthCheckNodePort": 31000}}), Some(Ok(31000))),
            (json!({"spec": {"loadBalancerIP": "soon"}}), Some(Err(()))),
            (json!({"spec": {"type": "NodePort"}}), None),
            (json!({"spec": {"loadBalancerClass": "example.test/other"}}), None),
            (json!({"status": theirs}), None),
        ];
        for (patch, expected) in cases {
            let wish = wish_of(&service(&patch)).map(|wish| wish.map(|spec| spec.health_port).map_err(drop));
            assert_eq!(wish, expected, "{patch}");
        }
    }

    #[test]
    fn an_address_is_reported_once_outlasts_an_outage_and_is_taken_back() {
        let served = after(&service(&json!({})), serving(), 1);
        assert_eq!(json!(served.status)["loadBalancer"], json!({"ingress": [{"ip": "172.29.0.9"}]}));
        assert_eq!(condition(&served, PUBLISHED).unwrap().message, "80/TCP at 127.0.0.1:11001");
        assert_eq!(after(&served, serving(), 2), served);

        let stopped = after(&served, Some(ServiceState::Unavailable("it is stopped".into())), 2);
        assert_eq!(json!(wish_of(&stopped).unwrap().unwrap().former), json!(["172.29.0.9"]));

        assert_eq!(json!(after(&served, None, 2).status), json!({"loadBalancer": {}}));
    }

    #[test]
    fn an_address_that_another_controller_has_written_over_ours_stays() {
        let mut taken = json!(after(&service(&json!({})), serving(), 1));
        taken["status"]["loadBalancer"]["ingress"][0]["ip"] = "172.29.9.9".into();
        let taken = service(&taken);

        assert_eq!(wish_of(&taken), None);
        assert_eq!(json!(after(&taken, None, 2).status), json!({"loadBalancer": {"ingress": [{"ip": "172.29.9.9"}]}}));
    }
}
