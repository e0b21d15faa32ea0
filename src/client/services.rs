//! A cluster's LoadBalancer Services in brief. The JSON of these types is part of the command line's promise.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Service, ServicePort};
use kube::api::ListParams;
use kube::{Api, Client};
use serde::Serialize;

use super::view::View;
use super::{ClusterName, Doing, Error, Result, kubeconfig, status};
use crate::api::feature::PUBLISHED;

/// A load balancer with no API server behind it may never answer.
const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ServiceSummary {
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// Empty while the Service is pending.
    pub(crate) addresses: Vec<String>,
    pub(crate) ports: Vec<PortSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct PortSummary {
    pub(crate) port: i32,
    pub(crate) protocol: String,
    /// Where this host reaches it without a route to containers.
    pub(crate) local: Option<String>,
}

/// A client of the cluster's own API, unless that is known to be stopped.
pub(crate) async fn connect(management: &Client, cluster: &ClusterName) -> Result<Client> {
    match status::not_running(&View::load(management, cluster).await?) {
        Some(failure) => Err(failure.into()),
        None => kubeconfig::connect(management, cluster).await,
    }
}

/// Those of every namespace. `workload` is a client of the cluster's own API.
pub(crate) async fn load_balancers(workload: &Client, cluster: &ClusterName) -> Result<Vec<ServiceSummary>> {
    let (api, all) = (Api::<Service>::all(workload.clone()), ListParams::default());
    let hint = format!("`capdock describe {}` says what is wrong.", cluster.arguments());
    let listed = tokio::time::timeout(DEADLINE, api.list(&all)).await;
    let listed = listed.map_err(|_| Error::NotFound { what: format!("answer from cluster {cluster}"), hint })?;
    Ok(listed.doing(format!("list the Services of cluster {cluster}"))?.into_iter().filter_map(summary).collect())
}

fn summary(Service { metadata, spec, status }: Service) -> Option<ServiceSummary> {
    let (spec, status) = (spec.filter(|it| it.type_.as_deref() == Some("LoadBalancer"))?, status.unwrap_or_default());
    let published = status.conditions.iter().flatten().find(|it| it.type_ == PUBLISHED && it.status == "True");
    let port = |ServicePort { port, protocol, .. }| {
        let protocol = protocol.unwrap_or("TCP".to_owned());
        let (start, mut entries) =
            (format!("{port}/{protocol} at "), published.iter().flat_map(|it| it.message.split(", ")));
        PortSummary { local: entries.find_map(|entry| entry.strip_prefix(&start)).map(str::to_owned), port, protocol }
    };
    let ingress = status.load_balancer.and_then(|it| it.ingress).unwrap_or_default();
    Some(ServiceSummary {
        namespace: metadata.namespace?,
        name: metadata.name?,
        addresses: ingress.into_iter().filter_map(|it| it.ip.or(it.hostname)).collect(),
        ports: spec.ports.into_iter().flatten().map(port).collect(),
    })
}
