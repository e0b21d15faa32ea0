//! Scaling and upgrading a cluster that has a class: one edit of `spec.topology`, from which the daemon does the rest.

use serde_json::{Value, json};

use crate::client::images::{self, Need};
use crate::client::resolver::Resolver;
use crate::client::template::Shape;
use crate::client::view::{Object, View};
use crate::client::{Refusal, Result, Session, status};

const DEPLOYMENTS: &str = "/spec/topology/workers/machineDeployments";
const POOLS: &str = "/spec/topology/workers/machinePools";

pub(super) async fn run(session: &Session<'_>, view: &View, shape: &Shape) -> Result<()> {
    let (cluster, edited) = (&view.cluster, edited(view, shape)?);
    if edited.fields == cluster.fields {
        session.observer.step(&format!("Waiting for cluster {}", view.name()));
        return Ok(());
    }
    if let Some(paused) = status::paused(view) {
        return Err(paused.into());
    }
    // Admission knows which versions this class can reach.
    cluster.try_change_to(session.client, &edited).await?;
    if edited.fields["spec"]["topology"]["version"] != cluster.fields["spec"]["topology"]["version"] {
        let resolver = Resolver { files: &[], client: Some(session.client) };
        let (before, after) =
            (Need::of_topology(resolver, cluster).await?, Need::of_topology(resolver, &edited).await?);
        let mut customs = after.iter().filter_map(Need::custom_image);
        if let Some(image) = customs.find(|&image| before.iter().any(|need| need.custom_image() == Some(image))) {
            return Err(Refusal::FixedImage { template: "its class".into(), image: image.into() }.into());
        }
        images::ensure(&after, session.observer).await?;
    }
    session.observer.step(&format!("Updating the topology of cluster {}", view.name()));
    cluster.change_to(session.client, &edited).await
}

fn edited(view: &View, shape: &Shape) -> Result<Object, Refusal> {
    let mut cluster = view.cluster.clone();
    let mut merge = |pointer: &str, patch: Value| {
        cluster.fields.pointer_mut(pointer).into_iter().for_each(|part| json_patch::merge(part, &patch));
    };
    if let Some(version) = shape.version_among([view.cluster.text("/spec/topology/version"), None]) {
        merge("/spec/topology", json!({"version": version.to_string()}));
    }
    if let Some(replicas) = shape.control_planes {
        merge("/spec/topology", json!({"controlPlane": {"replicas": replicas}}));
    }
    if let Some(replicas) = shape.workers {
        let [deployments, pools] = [DEPLOYMENTS, POOLS].map(|list| view.cluster.items(list).len());
        super::reshape::check_workers(view.name(), replicas, deployments, pools)?;
        merge(&format!("{}/0", if deployments > 0 { DEPLOYMENTS } else { POOLS }), json!({"replicas": replicas}));
    }
    Ok(cluster)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::view::fixture::settled;

    #[test]
    fn workers_means_the_only_deployment_or_else_the_only_pool() {
        let shape = Shape { workers: Some(3), ..Shape::default() };
        let workers = |before: Value| {
            let mut view = settled();
            view.cluster.fields["spec"]["topology"] = json!({"workers": before});
            edited(&view, &shape).ok().map(|cluster| cluster.fields["spec"]["topology"]["workers"].clone())
        };
        let (one, scaled) = (json!([{"name": "a"}]), json!([{"name": "a", "replicas": 3}]));
        assert_eq!(workers(json!({"machinePools": one})), Some(json!({"machinePools": scaled})));
        assert_eq!(
            workers(json!({"machineDeployments": one, "machinePools": one})),
            Some(json!({"machineDeployments": scaled, "machinePools": one}))
        );
        assert_eq!(workers(json!({"machinePools": [{}, {}]})), None);
        assert_eq!(workers(json!({})), None);
    }

    #[test]
    fn a_release_that_the_topology_meets_changes_nothing() {
        let mut view = settled();
        view.cluster.fields["spec"]["topology"] = json!({"version": "v1.33.99"});
        for (asked, want) in [("v1.33", "v1.33.99"), ("v1.34", "v1.34.3")] {
            let shape = Shape { kubernetes_version: Some(asked.into()), ..Shape::default() };
            assert_eq!(edited(&view, &shape).unwrap().text("/spec/topology/version"), Some(want));
        }
    }
}
