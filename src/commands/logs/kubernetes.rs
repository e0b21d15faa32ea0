//! The parts of a bundle that come from the management API and from the cluster's own.

use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{Event, Node, Pod, Secret};
use kube::api::{ListParams, LogParams};
use kube::{Api, Client};
use serde_json::json;

use super::bundle::Bundle;
use super::names::Names;
use crate::api::core::Cluster;
use crate::api::keys::label;
use crate::client::graph::Graph;
use crate::client::{ClusterName, Doing, Result, kubeconfig};
use crate::host::bounded::join_all;
use crate::object::Object;

/// How the kinds that make Machines end.
const OWNERS: [&str; 4] = ["ControlPlane", "MachineDeployment", "MachinePool", "MachineSet"];
const MAX_POD_LOG_LINES: i64 = 20_000;

pub(super) async fn management(bundle: &Bundle, client: &Client, cluster: &ClusterName, exists: bool) -> Names {
    let objects_and_events = async {
        let graph = match exists {
            true => bundle.attempt("objects", Graph::of_cluster(client, cluster)).await,
            false => None,
        };
        let mut names = Names::of(&cluster.name);
        for object in graph.iter().flat_map(Graph::objects) {
            names.objects.insert(object.name().to_owned());
            if OWNERS.iter().any(|kind| object.kind().ends_with(kind)) {
                names.owners.insert(object.name().to_owned());
            }
            let path = Path::new("objects").join(object.kind()).join(format!("{}.yaml", object.name()));
            bundle.add_object(path, object.to_json());
        }
        let (clusters, all) = (Api::<Cluster>::namespaced(client.clone(), &cluster.namespace), ListParams::default());
        let clusters = bundle.attempt("the names of the other clusters", clusters.list_metadata(&all)).await;
        names.clusters = clusters.into_iter().flatten().map(|other| other.metadata.name.unwrap_or_default()).collect();

        let is_ours = |name: &str| name == cluster.name || names.includes(name);
        bundle.log("events.txt".into(), events(Api::namespaced(client.clone(), &cluster.namespace), is_ours)).await;
        names
    };
    tokio::join!(objects_and_events, controllers(bundle, client)).0
}

/// The logs of a daemon that runs in the management cluster, and of other providers there.
async fn controllers(bundle: &Bundle, client: &Client) {
    let mut pods = Vec::new();
    let (key, value) = label::DAEMON;
    for selector in [format!("{key}={value}"), format!("{},{key}!={value}", label::PROVIDER)] {
        let (api, selector) = (Api::<Pod>::all(client.clone()), ListParams::default().labels(&selector));
        pods.extend(bundle.attempt("the controllers' pods", api.list(&selector)).await.into_iter().flatten());
    }
    join_all(pods.iter().map(|pod| controller(bundle, client, pod))).await;
}

async fn controller(bundle: &Bundle, client: &Client, pod: &Pod) {
    let (namespace, name) = (pod.namespace(), pod.name());
    let api = Api::<Pod>::namespaced(client.clone(), namespace);
    let folder = PathBuf::from(format!("management/{namespace}_{name}"));
    bundle.add_object(folder.join("status.yaml"), json!(pod.status));
    for container in pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten()) {
        let runs = [(false, "log")].into_iter().chain((container.restart_count > 0).then_some((true, "previous.log")));
        for (previous, ending) in runs {
            let (container, tail_lines) = (container.name.clone(), Some(MAX_POD_LOG_LINES));
            let path = folder.join(format!("{container}.{ending}"));
            let which = LogParams { container: Some(container), previous, tail_lines, ..LogParams::default() };
            bundle.log(path, api.logs(name, &which)).await;
        }
    }
}

pub(super) async fn workload(bundle: &Bundle, management: &Client, cluster: &ClusterName) {
    let Some(client) = bundle.attempt("all that is in the cluster's API", connect(management, cluster)).await else {
        return;
    };
    let all = ListParams::default();
    let (nodes, pods, secrets) =
        (Api::<Node>::all(client.clone()), Api::<Pod>::all(client.clone()), Api::<Secret>::all(client.clone()));
    let (nodes, pods, secrets, ()) = tokio::join!(
        bundle.attempt("workload/nodes", nodes.list(&all)),
        bundle.attempt("workload/pods", pods.list(&all)),
        bundle.attempt("the values of the cluster's own Secrets, to remove them", secrets.list(&all)),
        bundle.log("workload/events.txt".into(), events(Api::all(client), |_| true)),
    );
    for node in nodes.into_iter().flatten() {
        bundle.add_object(format!("workload/nodes/{}.yaml", node.name()).into(), json!(node));
    }
    for pod in pods.into_iter().flatten() {
        let path = format!("workload/pods/{}_{}.yaml", pod.namespace(), pod.name());
        bundle.add_object(path.into(), json!(pod));
    }
    secrets.into_iter().flatten().for_each(|secret| bundle.withhold(&mut json!(secret)));
}

async fn connect(management: &Client, cluster: &ClusterName) -> Result<Client> {
    let client = kubeconfig::connect(management, cluster).await?;
    client.apiserver_version().await.doing("reach it")?;
    Ok(client)
}

/// A line for each event about an object whose name is `wanted`, the oldest first.
async fn events(api: Api<Event>, wanted: impl Fn(&str) -> bool) -> kube::Result<String> {
    let listed = api.list(&ListParams::default()).await?.into_iter();
    let mut lines: Vec<_> =
        listed.filter(|event| wanted(event.involved_object.name.as_deref().unwrap_or_default())).map(line).collect();
    lines.sort();
    Ok(lines.concat())
}

fn line(event: Event) -> String {
    let series = event.series.unwrap_or_default();
    let precise = series.last_observed_time.or(event.event_time).map(|time| time.0);
    let time = precise.or(event.last_timestamp.or(event.metadata.creation_timestamp).map(|time| time.0));
    let count = series.count.or(event.count).filter(|count| *count > 1).map(|count| format!(" ({count} times)"));
    let about = event.involved_object;
    let name = [about.namespace, about.name].into_iter().flatten().collect::<Vec<_>>().join("/");
    let [type_, reason, kind, message, count] =
        [event.type_, event.reason, about.kind, event.message, count].map(Option::unwrap_or_default);
    format!("{:.3} {type_} {reason} {kind} {name}: {}{count}\n", time.unwrap_or_default(), message.trim_end())
}
