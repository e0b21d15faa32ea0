//! Scaling and upgrading a cluster that has a class: one edit of `spec.topology`, from which the daemon does the rest.

use crate::api::core::{Cluster, Topology};
use crate::client::images::{self, Need};
use crate::client::request::Requests;
use crate::client::resolver::Resolver;
use crate::client::template::Shape;
use crate::client::view::View;
use crate::client::{Refusal, Result, Session, status};

pub(super) async fn run(session: &Session<'_>, view: &View, shape: &Shape) -> Result<()> {
    let (cluster, edited) = (&view.cluster, edited(view, shape)?);
    if edited == *cluster {
        session.observer.step(&format!("Waiting for cluster {}", view.name()));
        return Ok(());
    }
    if let Some(paused) = status::paused(view) {
        return Err(paused.into());
    }
    // Admission knows which versions this class can reach.
    cluster.try_change_to(session.client, &edited).await?;
    if version_of(&edited) != version_of(cluster) {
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

fn version_of(cluster: &Cluster) -> Option<&str> {
    cluster.spec.topology.as_ref().map(|topology| topology.version.as_str())
}

fn edited(view: &View, shape: &Shape) -> Result<Cluster, Refusal> {
    let mut cluster = view.cluster.clone();
    let Some(Topology { version, control_plane, workers, .. }) = &mut cluster.spec.topology else { return Ok(cluster) };
    if let Some(wanted) = shape.version_among([Some(version), None]) {
        *version = wanted.to_string();
    }
    control_plane.replicas = shape.control_planes.map(i32::from).or(control_plane.replicas);
    if let Some(wanted) = shape.workers {
        let (deployments, pools) = (&mut workers.machine_deployments, &mut workers.machine_pools);
        super::reshape::check_workers(view.name(), wanted, deployments.len(), pools.len())?;
        let of_pool = pools.first_mut().map(|pool| &mut pool.replicas);
        if let Some(replicas) = deployments.first_mut().map(|deployment| &mut deployment.replicas).or(of_pool) {
            *replicas = Some(wanted.into());
        }
    }
    Ok(cluster)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::client::view::fixture::{edit, settled};

    #[test]
    fn workers_means_the_only_deployment_or_else_the_only_pool() {
        let shape = Shape { workers: Some(3), ..Shape::default() };
        let workers = |before: Value| {
            let mut view = settled();
            edit(&mut view.cluster, json!({"spec": {"topology": {"workers": before}}}));
            edited(&view, &shape).ok().map(|cluster| json!(cluster.spec.topology.unwrap().workers))
        };
        let (one, scaled) = (json!([{"class": "c", "name": "a"}]), json!([{"class": "c", "name": "a", "replicas": 3}]));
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
        edit(&mut view.cluster, json!({"spec": {"topology": {"version": "v1.33.99"}}}));
        for (asked, want) in [("v1.33", "v1.33.99"), ("v1.34", "v1.34.11")] {
            let shape = Shape { kubernetes_version: Some(asked.into()), ..Shape::default() };
            assert_eq!(version_of(&edited(&view, &shape).unwrap()), Some(want));
        }
    }
}
