//! Whose a container is.
//!
//! Its labels tie it to a cluster ID for life. Which home owns that ID is a separate claim, a labelled volume, so
//! that a cluster can change hands. With no claim, as after `docker volume prune`, it is the home that created it.

use std::collections::BTreeSet;

use bollard::models::Volume;

use super::containers::{Container, Containers};
use super::engine::Engine;
use super::error::Result;
use super::handover::{NOBODY, replace_claim};
use super::label::Labels;
use super::{Error, Removal, label, storage};
use crate::api::identity::ClusterRef;
use crate::host::bounded::try_join_all;

pub(crate) const FORMAT: &str = "1";
pub(crate) const CONTROL_PLANE_ROLE: &str = "control-plane";
const BALANCER_ROLE: &str = "external-load-balancer";

fn identity(cluster: &ClusterRef) -> [(&'static str, &str); 4] {
    [
        (label::FORMAT, FORMAT),
        (label::KIND_CLUSTER, &cluster.name),
        (label::NAMESPACE, &cluster.namespace),
        (label::CLUSTER_ID, cluster.id.as_str()),
    ]
}

pub(crate) fn labels(cluster: &ClusterRef, more: &[(&str, &str)]) -> Labels {
    identity(cluster).iter().chain(more).map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub(crate) fn filter(labels: &[(&str, &str)]) -> Vec<String> {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect()
}

fn has(labels: &Labels, wanted: &[(&str, &str)]) -> bool {
    wanted.iter().all(|&(key, value)| labels.get(key).is_some_and(|found| found == value))
}

pub(crate) fn balancer_labels(home: &str, cluster: &ClusterRef) -> Labels {
    labels(cluster, &[(label::CREATED_BY, home), (label::KIND_ROLE, BALANCER_ROLE)])
}

impl Container {
    pub(crate) fn is_in(&self, cluster: &ClusterRef) -> bool {
        has(&self.labels, &identity(cluster))
    }

    pub(crate) fn is_control_plane(&self) -> bool {
        self.label(label::KIND_ROLE) == Some(CONTROL_PLANE_ROLE)
    }

    pub(crate) fn is_balancer(&self) -> bool {
        self.label(label::KIND_ROLE) == Some(BALANCER_ROLE)
    }
}

/// The cluster's containers, whoever owns them.
pub(crate) async fn members(containers: &Containers, cluster: &ClusterRef) -> Result<Vec<Container>> {
    containers.labelled(filter(&identity(cluster))).await
}

/// The containers of every cluster of this name, whoever made them.
pub(crate) async fn namesakes(containers: &Containers, cluster: &str) -> Result<Vec<Container>> {
    containers.labelled(filter(&[(label::KIND_CLUSTER, cluster)])).await
}

/// Says whose the containers in the way are, and how to be rid of them.
pub(crate) fn refusal(name: &str, home: &str, in_the_way: &[&Container]) -> String {
    let whose = match in_the_way.first().map(|first| (first.label(label::CREATED_BY), first.label(label::NAMESPACE))) {
        Some((Some(creator), Some(namespace))) if creator == home => {
            format!("that this home made for another cluster or machine, in the namespace {namespace}")
        }
        Some((Some(_), _)) => "of another capdock home, or of one that was wiped".to_owned(),
        _ => "that capdock did not make".to_owned(),
    };
    let names = in_the_way.iter().map(|container| container.name.as_str()).collect::<Vec<_>>().join(" ");
    let prune =
        if in_the_way.iter().all(|it| it.label(label::CREATED_BY).is_some()) { "`capdock prune` or " } else { "" };
    format!(
        "the name {name} is held by containers {whose}. Choose another name or, if they are leftovers, run {prune}`docker rm -fv {names}`"
    )
}

pub(crate) fn claim_name(cluster_id: &str) -> String {
    format!("capdock-cluster-{cluster_id}")
}

/// The volume that counts while the claim is being replaced.
pub(crate) fn stand_in_name(cluster_id: &str) -> String {
    format!("{}-next", claim_name(cluster_id))
}

pub(crate) async fn find_claim(containers: &Containers, cluster_id: &str) -> Result<Option<Volume>> {
    // A handover may end between the first two looks.
    for name in [claim_name(cluster_id), stand_in_name(cluster_id), claim_name(cluster_id)] {
        if let Some(claim) = containers.volume(&name).await? {
            return Ok(Some(claim));
        }
    }
    Ok(None)
}

pub(crate) async fn create_claim(
    containers: &Containers,
    name: &str,
    owner: &str,
    cluster: &ClusterRef,
) -> Result<Volume> {
    containers.create_volume(name, labels(cluster, &[(label::CLAIMED_BY, owner)])).await
}

pub(crate) fn grants(claim: &Volume, home: &str, cluster: &ClusterRef) -> bool {
    has(&claim.labels, &identity(cluster)) && has(&claim.labels, &[(label::CLAIMED_BY, home)])
}

/// Claims the cluster's ID unless it is claimed. Says why not, if the claim is another's.
pub(crate) async fn claim(containers: &Containers, home: &str, cluster: &ClusterRef) -> Result<Option<String>> {
    let name = claim_name(cluster.id.as_str());
    let claim = match find_claim(containers, cluster.id.as_str()).await? {
        Some(claim) if grants(&claim, NOBODY, cluster) => {
            replace_claim(containers, cluster, home).await?;
            create_claim(containers, &name, home, cluster).await?
        }
        Some(claim) => claim,
        None => create_claim(containers, &name, home, cluster).await?,
    };
    Ok((!grants(&claim, home, cluster)).then(|| {
        format!(
            "the cluster ID {} is claimed by another home, whose containers hold the name. If this Cluster is a copy, \
             give it another name. To take over from a home that is gone, run `docker volume rm {name}`",
            cluster.id
        )
    }))
}

/// Keeps those of `found` that the home owns.
pub(crate) async fn owned(containers: &Containers, home: &str, found: Vec<Container>) -> Result<Vec<Container>> {
    let mut owned = Vec::new();
    for container in found {
        let Some(cluster_id) = container.label(label::CLUSTER_ID) else { continue };
        let is_ours = match find_claim(containers, cluster_id).await? {
            Some(claim) => has(&claim.labels, &[(label::CLAIMED_BY, home)]),
            None => container.label(label::CREATED_BY) == Some(home),
        };
        if is_ours {
            owned.push(container);
        }
    }
    Ok(owned)
}

pub(crate) async fn remove_all(containers: &Containers, doomed: &[Container]) -> Result<Removal> {
    let removals = try_join_all(doomed.iter().map(|container| containers.remove(container))).await?;
    Ok(if removals.contains(&Removal::Underway) { Removal::Underway } else { Removal::Gone })
}

/// Removes the load balancers, any node whose machine was released by force, the storage, and last the claim.
pub(crate) async fn remove_cluster(containers: &Containers, home: &str, cluster: &ClusterRef) -> Result<Removal> {
    let found = members(containers, cluster).await?;
    let removal = remove_all(containers, &owned(containers, home, found).await?).await?;
    let claim = find_claim(containers, cluster.id.as_str()).await?;
    if removal == Removal::Gone && claim.as_ref().is_none_or(|claim| grants(claim, home, cluster)) {
        remove_storage(containers, cluster.id.as_str()).await?;
        if let Some(claim) = claim {
            containers.remove_volume(&claim.name).await?;
        }
    }
    Ok(removal)
}

/// With no claim, it may be in use by containers that another home created.
async fn remove_storage(containers: &Containers, cluster_id: &str) -> Result<()> {
    match containers.remove_volume(&storage::volume_name(cluster_id)).await {
        Err(error) if error.is_conflict() && find_claim(containers, cluster_id).await?.is_none() => Ok(()),
        removed => removed,
    }
}

async fn all_owned(containers: &Containers, home: &str) -> Result<Vec<Container>> {
    owned(containers, home, containers.labelled(filter(&[(label::FORMAT, FORMAT)])).await?).await
}

/// The names of a home's nodes and load balancers.
pub(crate) async fn owned_containers(engine: &Engine, home: &str) -> Result<Vec<String>> {
    Ok(all_owned(&Containers::new(engine), home).await?.into_iter().map(|container| container.name).collect())
}

/// Removes every node, load balancer, storage and claim of a home, and gives the containers' names. It needs no API.
pub(crate) async fn remove_owned(engine: &Engine, home: &str) -> Result<Vec<String>> {
    let containers = Containers::new(engine);
    let doomed = all_owned(&containers, home).await?;
    let removal = remove_all(&containers, &doomed).await?;
    let names = doomed.iter().map(|container| container.name.clone()).collect();
    if removal == Removal::Underway {
        return Err(Error::StillThere(names));
    }

    let claims = containers.volumes(filter(&[(label::CLAIMED_BY, home)])).await?;
    let labels = claims.iter().map(|claim| &claim.labels).chain(doomed.iter().map(|container| &container.labels));
    for cluster_id in labels.filter_map(|labels| labels.get(label::CLUSTER_ID)).collect::<BTreeSet<_>>() {
        remove_storage(&containers, cluster_id).await?;
    }
    for claim in claims {
        containers.remove_volume(&claim.name).await?;
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::identity::ClusterId;

    fn cluster(namespace: &str, id: &ClusterId) -> ClusterRef {
        ClusterRef { namespace: namespace.into(), name: "demo".into(), id: id.clone() }
    }

    #[test]
    fn a_container_is_in_a_cluster_only_if_both_its_id_and_its_place_agree() {
        let id = ClusterId::random();
        let balancer = Container { labels: balancer_labels("home", &cluster("a", &id)), ..Container::default() };

        assert!(balancer.is_in(&cluster("a", &id)));
        assert!(!balancer.is_in(&cluster("a", &ClusterId::random())), "a later cluster of the name");
        assert!(!balancer.is_in(&cluster("b", &id)), "a copy of the object");
    }

    #[test]
    fn a_refusal_says_whose_the_containers_are_and_how_to_remove_them() {
        let labels = balancer_labels("home", &cluster("a", &ClusterId::random()));
        let ours = Container { name: "demo-lb".into(), labels, ..Container::default() };
        let kinds = Container { name: "demo-control-plane".into(), ..Container::default() };

        assert!(
            refusal("demo", "home", &[&ours])
                .contains("this home made for another cluster or machine, in the namespace a")
        );
        assert!(refusal("demo", "other", &[&ours]).contains("of another capdock home"));
        let message = refusal("demo", "home", &[&kinds, &ours]);
        assert!(message.contains("did not make") && message.ends_with("`docker rm -fv demo-control-plane demo-lb`"));
    }
}
