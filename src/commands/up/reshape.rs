//! Scaling and upgrading a cluster that exists.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::api::version::Version;
use crate::client::images::{self, Need};
use crate::client::request::Requests;
use crate::client::template::{Flavor, Shape};
use crate::client::upgrade::check_step;
use crate::client::view::{MachineOwner, View};
use crate::client::{ClusterName, Refusal, Result, Session, request, status};
use crate::object::Object;

/// One object's part of a new shape.
#[derive(Debug)]
struct Change<'a> {
    owner: &'a MachineOwner,
    replicas: Option<u16>,
    version: Option<Version>,
}

impl Change<'_> {
    fn patch(&self) -> Value {
        let mut patch = json!({"spec": {}});
        if let Some(replicas) = self.replicas {
            patch["spec"]["replicas"] = replicas.into();
        }
        match self.version.as_ref().map(Version::to_string) {
            Some(version) if self.owner.as_control_plane().is_some() => patch["spec"]["version"] = version.into(),
            Some(version) => patch["spec"]["template"] = json!({"spec": {"version": version}}),
            None => {}
        }
        patch
    }

    fn announcement(&self) -> String {
        let owner = self.owner;
        match (&self.version, self.replicas) {
            (Some(version), Some(replicas)) => format!("Moving {owner} to {version}, and scaling it to {replicas}"),
            (Some(version), None) => format!("Moving {owner} to {version}"),
            (None, replicas) => format!("Scaling {owner} to {}", replicas.unwrap_or_default()),
        }
    }
}

/// The workers' new version is written right after the control plane's. They then make no Machine until
/// the control plane has finished, so the order holds without this command.
pub(super) async fn run(session: &Session<'_>, view: &View, shape: &Shape) -> Result<()> {
    if view.cluster.spec.topology.is_some() {
        check_flavor(&view.name(), shape.flavor, Some(flavor_of(view)))?;
        return super::reshape_topology::run(session, view, shape).await;
    }
    let changes = plan(view, shape)?;
    if let Some(paused) = status::paused(view).filter(|_| !changes.is_empty()) {
        return Err(paused.into());
    }
    if changes.is_empty() {
        session.observer.step(&format!("Waiting for cluster {}", view.name()));
    }
    let mut needs = BTreeSet::new();
    for change in &changes {
        if !view.is_in_memory() {
            needs.extend(image_for(session, change).await?);
        }
        change.owner.try_merge(session.client, &change.patch()).await?;
    }
    images::ensure(&needs, session.observer).await?;
    for change in &changes {
        session.observer.step(&change.announcement());
        change.owner.merge(session.client, &change.patch()).await?;
    }
    Ok(())
}

pub(super) fn check_flavor(cluster: &ClusterName, asked: Option<Flavor>, has: Option<Flavor>) -> Result<(), Refusal> {
    if asked.zip(has).is_some_and(|(asked, has)| asked != has) {
        Err(Refusal::OtherFlavor(cluster.clone()))
    } else {
        Ok(())
    }
}

/// `--workers` means the only MachineDeployment or, where there is none, the only MachinePool.
pub(super) fn check_workers(
    cluster: ClusterName,
    wanted: u16,
    deployments: usize,
    pools: usize,
) -> Result<(), Refusal> {
    match (deployments, pools) {
        (1, _) | (0, 1) => Ok(()),
        (0, 0) if wanted == 0 => Ok(()),
        _ => Err(Refusal::NotOneGroup { cluster, deployments, pools }),
    }
}

/// The flavour that the cluster is most like.
pub(super) fn flavor_of(view: &View) -> Flavor {
    match &view.cluster.spec.topology {
        _ if view.is_in_memory() => Flavor::InMemory,
        None => Flavor::Default,
        Some(topology) if topology.workers.machine_pools.is_empty() => Flavor::Development,
        Some(_) => Flavor::DevelopmentMp,
    }
}

/// The control plane's change comes first. What is as asked already is left out.
fn plan<'a>(view: &'a View, shape: &Shape) -> Result<Vec<Change<'a>>, Refusal> {
    check_flavor(&view.name(), shape.flavor, Some(flavor_of(view)))?;
    let of_plane = view.control_plane.as_ref().and_then(MachineOwner::version);
    let version = shape.version_among([of_plane, None]);
    if view.control_plane.is_none() && (version.is_some() || shape.control_planes.is_some()) {
        return Err(Refusal::NoControlPlane(view.name()));
    }
    if let Some(wanted) = shape.workers {
        check_workers(view.name(), wanted, view.deployments.len(), view.pools.len())?;
    }
    if let Some(to) = version.as_ref().filter(|_| view.came_up()) {
        check_step(view.machines.iter().filter(|member| member.is_control_plane()), to)?;
    }

    let control_plane = view.control_plane.iter().map(|owner| (owner, shape.control_planes));
    let workers = view.deployments.iter().map(|owner| (owner, shape.workers));
    let pools =
        view.pools.iter().map(|pool| (&pool.machine_pool, shape.workers.filter(|_| view.deployments.is_empty())));
    let changes = control_plane.chain(workers).chain(pools).map(|(owner, replicas)| Change {
        owner,
        replicas: replicas.filter(|&replicas| owner.replicas() != Some(replicas.into())),
        version: shape
            .version_among([owner.version(), of_plane])
            .filter(|version| owner.version().and_then(|it| it.parse().ok()).as_ref() != Some(version)),
    });
    Ok(changes.filter(|change| change.replicas.is_some() || change.version.is_some()).collect())
}

async fn image_for(session: &Session<'_>, change: &Change<'_>) -> Result<Option<Need>> {
    let (Some(version), Some(reference)) = (&change.version, change.owner.infrastructure_ref()) else {
        return Ok(None);
    };
    let Some(template) = request::fetch(session.client, change.owner.namespace(), &reference).await? else {
        return Ok(None);
    };
    match Need::node(&version.to_string(), &template) {
        Some(Need::Node { custom: Some(image), .. }) => {
            Err(Refusal::FixedImage { template: template.to_string(), image }.into())
        }
        need => Ok(need),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::view::fixture::{edit, settled};

    fn patches(view: &View, shape: Shape) -> Result<Vec<(String, Value)>, Refusal> {
        Ok(plan(view, &shape)?.iter().map(|change| (change.owner.name().to_owned(), change.patch())).collect())
    }

    fn version(version: &str) -> Shape {
        Shape { kubernetes_version: Some(version.into()), ..Shape::default() }
    }

    #[test]
    fn only_what_is_said_and_differs_is_changed() {
        assert_eq!(patches(&settled(), Shape::default()), Ok(vec![]));
        let shape = Shape { control_planes: Some(1), workers: Some(0), ..version("v1.33.4") };
        assert_eq!(patches(&settled(), shape), Ok(vec![("demo-md-0".into(), json!({"spec": {"replicas": 0}}))]));
    }

    #[test]
    fn the_control_plane_is_upgraded_first() {
        let expected = vec![
            ("demo-control-plane".into(), json!({"spec": {"version": "v1.34.3"}})),
            ("demo-md-0".into(), json!({"spec": {"template": {"spec": {"version": "v1.34.3"}}}})),
        ];
        assert_eq!(patches(&settled(), version("v1.34.3")), Ok(expected));
    }

    #[test]
    fn a_release_that_is_met_changes_nothing_and_workers_that_lag_get_the_control_planes_patch() {
        let mut view = settled();
        edit(view.control_plane.as_mut().unwrap(), json!({"spec": {"version": "v1.33.99"}}));
        assert_eq!(patches(&view, version("v1.33")), Ok(vec![]));

        edit(&mut view.deployments[0], json!({"spec": {"template": {"spec": {"version": "v1.32.3"}}}}));
        let caught_up = json!({"spec": {"template": {"spec": {"version": "v1.33.99"}}}});
        assert_eq!(patches(&view, version("v1.33")), Ok(vec![("demo-md-0".into(), caught_up)]));
        assert_eq!(patches(&view, version("v1.34")).unwrap()[0].1["spec"]["version"], "v1.34.11");
    }

    #[test]
    fn what_kubeadm_cannot_do_is_refused() {
        assert!(matches!(patches(&settled(), version("v1.32.3")), Err(Refusal::Downgrade { .. })));
        assert!(matches!(patches(&settled(), version("v1.35.0")), Err(Refusal::Leap { .. })));
        assert!(patches(&settled(), version("v1.33.1")).is_ok());
    }

    #[test]
    fn what_is_ambiguous_or_needs_another_cluster_is_refused() {
        let mut view = settled();
        let in_memory = Shape { flavor: Some(Flavor::InMemory), ..Shape::default() };
        assert!(matches!(patches(&view, in_memory), Err(Refusal::OtherFlavor(_))));

        view.deployments.push(view.deployments[0].clone());
        let two = Shape { workers: Some(2), ..Shape::default() };
        assert!(matches!(patches(&view, two), Err(Refusal::NotOneGroup { deployments: 2, .. })));
    }
}
