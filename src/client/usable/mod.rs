//! Waiting until a cluster can be used: a pod can start on any node, and resolves a Service.
//!
//! After a start or a restore, the API still holds what was true before. So a status counts only if it is younger than
//! its node's boot, and DNS is asked from each node.

mod fresh;
mod leases;

use std::time::{Duration, Instant};

use futures::future::select_ok;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod, ServiceAccount};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::ListParams;
use kube::{Api, Client};

use self::fresh::Boots;
use super::view::View;
use super::{ClusterName, Error, Result, Session, kubeconfig};
use crate::api::condition::name_some;
use crate::api::fault;
use crate::api::keys::label::{CNI, CNI_BUILTIN};
use crate::docker::containers::{Container, Containers};
use crate::docker::engine::Engine;
use crate::docker::{label, power};
use crate::host::bounded::{join_all, try_join_all};
use crate::host::wait;
use crate::object::Object;

const RESOLVE: &str = include_str!("resolve.pl");
const SYSTEM: &str = "kube-system";
const DNS: &str = "k8s-app=kube-dns";
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// For one look. A load balancer with no API server behind it may never answer.
const DEADLINE: Duration = Duration::from_secs(60);
/// The daemon may be about to renew a certificate that expired during a stop.
const RECONNECT_AFTER: Duration = Duration::from_secs(3);
/// A pod that is not back so long after its node's boot has a trouble of its own.
const PATIENCE_WITH_PODS: SignedDuration = SignedDuration::from_mins(2);

/// A list proves more than a health endpoint does: the credentials, and etcd's quorum.
pub(crate) async fn until_it_answers(session: &Session<'_>, cluster: &ClusterName) -> Result<()> {
    let answers = async |workload: Client| {
        let listed = Api::<Node>::all(workload).list_metadata(&ListParams::default().limit(1)).await;
        listed.map(|_| None)
    };
    Workload::of(session, cluster).until(answers).await
}

/// A cluster with no pod network is usable once its Nodes have reported.
pub(crate) async fn until_usable(session: &Session<'_>, engine: &Engine, view: &View) -> Result<()> {
    let cluster = view.name();
    let containers = Containers::new(engine);
    let nodes = running_nodes(&containers, view).await?;
    if nodes.is_empty() {
        return Ok(());
    }
    let boot = async |node| Ok::<_, Error>((Container::original_name(node), containers.started_at(node).await?));
    let boots = Boots(try_join_all(nodes.iter().map(boot)).await?.into_iter().collect());
    let has_builtin_network = view.cluster.label(CNI) == Some(CNI_BUILTIN);

    let mut workload = Workload::of(session, &cluster);
    let planes: Vec<_> = nodes.iter().filter(|node| node.is_control_plane()).map(Container::original_name).collect();
    // One that is left out here may hold a Lease, and only be frozen.
    let is_whole = planes.len() == view.machines.iter().filter(|member| member.is_control_plane()).count();
    if let Some(&booted) = planes.iter().filter_map(|plane| boots.0.get(plane)).min().filter(|_| is_whole) {
        workload.until(async |client| leases::release(client, booted).await.map(|()| None)).await?;
    }
    let mut reported = Vec::new();
    workload
        .until(async |client| {
            reported = Api::<Node>::all(client).list(&ListParams::default()).await?.items;
            Ok(boots.silent_nodes(&reported, has_builtin_network))
        })
        .await?;
    if !reported.iter().any(fresh::is_ready) {
        return Ok(());
    }
    workload.until(async |client| dns(client, &containers, &nodes).await).await?;
    workload
        .until(async |client| {
            let account = Api::<ServiceAccount>::namespaced(client.clone(), "default").get_opt("default").await?;
            let since = Timestamp::now() - PATIENCE_WITH_PODS;
            let pods = match boots.any_since(since) {
                true => Api::<Pod>::all(client).list(&ListParams::default()).await?.items,
                false => Vec::new(),
            };
            let returning = boots.returning_pods(&reported, &pods, since);
            Ok(account.map_or(Some("the default ServiceAccount".to_owned()), |_| returning))
        })
        .await
}

/// The containers of the Machines that stay, and that nobody has broken on purpose.
async fn running_nodes(containers: &Containers, view: &View) -> Result<Vec<Container>> {
    let Some(cluster) = view.in_docker() else { return Ok(Vec::new()) };
    let staying = view.machines.iter().filter(|it| !it.machine.is_deleting() && it.machine.spec.provider_id.is_some());
    let hosts = staying.filter_map(|member| member.infrastructure.as_ref());
    let hosts: Vec<_> = hosts.filter(|host| host.annotation(fault::ANNOTATION).is_none()).map(Object::name).collect();
    let mut nodes = power::originals(containers, &cluster).await?;
    nodes.retain(|node| node.is_active() && node.label(label::MACHINE).is_some_and(|it| hosts.contains(&it)));
    Ok(nodes)
}

/// What is awaited of the cluster's DNS, if it has one.
async fn dns(client: Client, containers: &Containers, nodes: &[Container]) -> kube::Result<Option<String>> {
    let (servers, all) = (ListParams::default().labels(DNS), ListParams::default());
    let deployments = Api::<Deployment>::namespaced(client.clone(), SYSTEM);
    let policies = Api::<NetworkPolicy>::namespaced(client.clone(), SYSTEM);
    let (deployments, policies) = tokio::try_join!(deployments.list(&servers), policies.list_metadata(&all))?;
    if deployments.iter().all(|it| it.spec.as_ref().is_some_and(|spec| spec.replicas == Some(0))) {
        return Ok(None);
    }

    let ask = async |node| containers.exec(node, "resolve a Service", &["perl", "-e", RESOLVE]).run().await;
    // A policy may let only pods in. None can keep out a pod's own node.
    let unanswered: Vec<_> = if policies.items.is_empty() {
        let answers = nodes.iter().zip(join_all(nodes.iter().map(ask)).await);
        answers.filter(|(_, answer)| answer.is_err()).map(|(node, _)| node).collect()
    } else {
        let answer = select_ok(nodes.iter().map(|node| Box::pin(ask(node)))).await;
        nodes.iter().filter(|_| answer.is_err()).collect()
    };
    if unanswered.is_empty() {
        return Ok(None);
    }
    let pods = Api::<Pod>::namespaced(client, SYSTEM).list(&servers).await?;
    let troubles: String = pods.iter().filter_map(fresh::trouble).map(|trouble| format!("\n  {trouble}")).collect();
    Ok(Some(format!("DNS to answer the {}{troubles}", name_some("node", unanswered.iter().map(|it| &it.name)))))
}

/// The API of a cluster, which may not answer yet.
struct Workload<'a> {
    session: &'a Session<'a>,
    cluster: &'a ClusterName,
    connection: Option<(Client, Instant)>,
}

impl<'a> Workload<'a> {
    fn of(session: &'a Session<'a>, cluster: &'a ClusterName) -> Self {
        Self { session, cluster, connection: None }
    }

    /// Waits until `look`, which completes "waiting for ...", names nothing more.
    async fn until(&mut self, mut look: impl AsyncFnMut(Client) -> kube::Result<Option<String>>) -> Result<()> {
        const SILENT: &str = "the cluster's API to answer";
        let (session, cluster) = (self.session, self.cluster);
        let mut awaited = SILENT.to_owned();
        let looks = wait::poll(LOOK_EVERY, async || {
            let (client, since) = match self.connection.take() {
                Some(connection) => connection,
                None => match kubeconfig::connect(session.client, cluster).await {
                    // The control plane of a copy has yet to write it.
                    Err(Error::Kubeconfig(kubeconfig::Error::Secret(_))) => {
                        awaited = format!("the Secret {}-kubeconfig", cluster.name);
                        return Ok(None);
                    }
                    connected => (connected?, Instant::now()),
                },
            };
            let answer = tokio::time::timeout(DEADLINE, look(client.clone())).await.ok().and_then(Result::ok);
            self.connection = (answer.is_some() || since.elapsed() < RECONNECT_AFTER).then_some((client, since));
            let Some(next) = answer.unwrap_or(Some(SILENT.to_owned())) else { return Ok(Some(())) };
            awaited = next;
            session.observer.awaiting(cluster, Some(&awaited));
            Ok(None)
        });
        let outcome = session.supervise(looks).await;
        outcome.unwrap_or(Err(Error::TimedOut { cluster: cluster.clone(), after: session.timeout, awaited }))?;
        session.observer.awaiting(cluster, None);
        Ok(())
    }
}
