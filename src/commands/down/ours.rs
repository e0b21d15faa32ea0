//! Whether a cluster is on this home's infrastructure. A management API may also hold clusters in a cloud.

use kube::Client;

use crate::api::core::{Cluster, ClusterClass};
use crate::api::provider::Provider;
use crate::client::view::View;
use crate::client::{Result, request};
use crate::controllers::WATCH_FILTER;
use crate::home::DaemonOptions;
use crate::object::{Object, Reference};

/// Why the cluster is not this home's to delete unasked, if it is not. Doubt counts as a reason.
pub(super) async fn objection(client: &Client, view: &View, daemon: &DaemonOptions) -> Result<Option<String>> {
    let mut infrastructure = infrastructure_of(view);
    if view.cluster.spec.infrastructure_ref.is_none() {
        infrastructure.extend(infrastructure_of_class(client, &view.cluster).await?);
    }
    Ok(judge(&view.cluster, &infrastructure, daemon))
}

fn infrastructure_of(view: &View) -> Vec<Reference> {
    let of_owners = view.groups().filter_map(|group| group.owner.infrastructure_ref());
    let of_machines = view.machines.iter().map(|member| member.machine.spec.infrastructure_ref.clone());
    view.cluster.spec.infrastructure_ref.clone().into_iter().chain(of_owners).chain(of_machines).collect()
}

/// What a topology has yet to make.
async fn infrastructure_of_class(client: &Client, cluster: &Cluster) -> Result<Option<Reference>> {
    let Some((namespace, name)) = cluster.class_key() else { return Ok(None) };
    let Some(class) = request::fetch(client, namespace, &Reference::class(name)).await? else { return Ok(None) };
    Ok(Some((&class.typed::<ClusterClass>()?.spec.infrastructure.template_ref).into()))
}

fn judge(cluster: &Cluster, infrastructure: &[Reference], daemon: &DaemonOptions) -> Option<String> {
    let is_filtered_out = daemon.namespace.as_ref().is_some_and(|only| only != cluster.namespace())
        || daemon.watch_filter.as_deref().is_some_and(|only| cluster.label(WATCH_FILTER) != Some(only));
    Some(match infrastructure.iter().find(|it| !it.is_of_docker_provider()) {
        Some(foreign) => format!("{} {} is another provider's", foreign.kind, foreign.name),
        None if infrastructure.is_empty() => "it names no infrastructure".to_owned(),
        None if !daemon.providers().contains(Provider::Docker) => {
            "this home does not run the Docker provider".to_owned()
        }
        None if is_filtered_out => "this home's --namespace or --watch-filter leaves it out".to_owned(),
        None => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::client::view::fixture::{edit, settled};

    #[test]
    fn a_cluster_is_ours_only_if_all_its_infrastructure_is_and_our_daemon_runs_that() {
        type Change = fn(&mut View, &mut DaemonOptions);
        let cases: [(Change, &str); 7] = [
            (|_, _| {}, ""),
            (
                |view, _| edit(&mut view.cluster, json!({"spec": {"infrastructureRef": {"kind": "AWSCluster"}}})),
                "AWSCluster demo",
            ),
            (
                |view, _| edit(&mut view.cluster, json!({"spec": {"infrastructureRef": {"apiGroup": "example.com"}}})),
                "DockerCluster",
            ),
            (
                |view, _| {
                    edit(&mut view.machines[1].machine, json!({"spec": {"infrastructureRef": {"kind": "AWSMachine"}}}))
                },
                "AWSMachine",
            ),
            (|_, daemon| daemon.controllers = "core,kubeadm".parse().ok(), "this home does not"),
            (|_, daemon| daemon.namespace = Some("team".into()), "this home's"),
            (|_, daemon| daemon.watch_filter = Some("blue".into()), "this home's"),
        ];
        for (change, want) in cases {
            let (mut view, mut daemon) = (settled(), DaemonOptions::default());
            change(&mut view, &mut daemon);
            let why = judge(&view.cluster, &infrastructure_of(&view), &daemon).unwrap_or_default();
            assert!(why.starts_with(want) && why.is_empty() == want.is_empty(), "{want}: {why}");
        }
        assert!(judge(&settled().cluster, &[], &DaemonOptions::default()).is_some());
    }
}
