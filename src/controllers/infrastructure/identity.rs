//! Gives a Cluster its identity, before anything is made for it.
//!
//! A Cluster that was moved or restored comes with the same records as one that was made from an export. What tells
//! them apart is whether anything of the recorded cluster still exists.

use std::marker::PhantomData;
use std::net::IpAddr;

use super::kinds::InfraCluster;
use super::{Context, ask};
use crate::api::common::ApiEndpoint;
use crate::api::core::{Cluster, Machine};
use crate::api::identity::{ClusterId, ClusterRef, Identity};
use crate::api::keys::annotation::{CLUSTER_ID, PUBLISHED_ENDPOINT, PUBLISHED_PORTS};
use crate::api::record::Record;
use crate::api::{init_record, power};
use crate::object::Object;
use crate::runtime::{Controller, Error, Outcome, Pass, Result};

pub(super) struct Identities<K>(pub(super) Context, pub(super) PhantomData<K>);

impl<K: InfraCluster> Controller for Identities<K> {
    type Object = Cluster;
    const NAME: &'static str = K::IDENTITY_CONTROLLER;
    const FINALIZER: Option<&'static str> = None;
    const OWNS_STATUS: bool = false;

    async fn reconcile(&self, cluster: &mut Cluster, pass: &Pass) -> Result<Outcome> {
        let kind = K::default().to_reference();
        let reference = cluster.spec.infrastructure_ref.as_ref();
        let reference = reference.filter(|it| it.kind == kind.kind && it.api_group == kind.api_group);
        let Some(reference) = reference.filter(|_| Identity::confirmed(&cluster.metadata).is_none()) else {
            return Ok(Outcome::Idle);
        };
        let infrastructure = pass.get::<K>(&reference.name).await?;
        let seen = observe(&self.0, pass, cluster, infrastructure.as_ref()).await?;
        apply(cluster, infrastructure.as_ref(), plan(seen));
        Ok(Outcome::Idle)
    }
}

#[derive(Debug, Default)]
struct Observed {
    has_infrastructure: bool,
    /// The ID that came with the objects.
    id: Option<ClusterId>,
    /// The address that came with them.
    address: Option<String>,
    /// Whether a status, a Machine or the backend shows that this cluster is not new.
    is_established: bool,
    is_deleting: bool,
}

#[derive(Debug, PartialEq)]
enum Step {
    Wait,
    /// The Cluster is the one that its records describe. With no ID, none of them is capdock's.
    Adopt {
        id: Option<ClusterId>,
        address: Option<String>,
    },
    /// The Cluster is new, and any records are those of another, whose load balancer had this address.
    Begin {
        former_address: Option<String>,
    },
}

async fn observe(
    context: &Context,
    pass: &Pass,
    cluster: &Cluster,
    infrastructure: Option<&impl InfraCluster>,
) -> Result<Observed> {
    let record = Identity::of(&cluster.metadata).map_err(Error::other)?;
    let served = infrastructure.and_then(|it| ClusterId::parse(it.status().cluster_id.as_deref()?));
    let id = served.clone().or_else(|| ClusterId::of(&cluster.metadata, infrastructure.map(Object::metadata)));
    // The first stored format does not say who chose the address, and a name is never capdock's choice.
    let migrated = infrastructure.filter(|it| it.annotation(CLUSTER_ID).is_some() || served.is_some());
    let migrated = migrated.and_then(|it| it.endpoint().host.clone()).filter(|host| host.parse::<IpAddr>().is_ok());

    let mut is_established = served.is_some() || cluster.status.initialization.infrastructure_provisioned == Some(true);
    if !is_established && (id.is_some() || cluster.annotation(init_record::ANNOTATION).is_some()) {
        let machines = pass.live().members::<Machine>(cluster.name()).await?;
        is_established = machines.iter().any(|machine| machine.spec.provider_id.is_some());
    }
    if let Some(id) = id.clone().filter(|_| !is_established) {
        let place = ClusterRef { namespace: cluster.key().namespace, name: cluster.name().to_owned(), id };
        is_established = ask(pass, "look for the cluster's machines", context.backends.have(&place)).await?;
    }
    Ok(Observed {
        has_infrastructure: infrastructure.is_some(),
        address: record.filter(|record| Some(&record.id) == id.as_ref()).map_or(migrated, |record| record.address),
        id,
        is_established,
        is_deleting: cluster.is_deleting(),
    })
}

fn plan(Observed { has_infrastructure, id, address, is_established, is_deleting }: Observed) -> Step {
    match id {
        // The infrastructure cluster may yet bring an ID.
        None if !has_infrastructure || is_deleting => Step::Wait,
        id if is_established => Step::Adopt { id, address },
        _ => Step::Begin { former_address: address },
    }
}

fn apply(cluster: &mut Cluster, infrastructure: Option<&impl InfraCluster>, step: Step) {
    let (id, address) = match step {
        Step::Wait => return,
        Step::Adopt { id, address } => {
            for key in [PUBLISHED_ENDPOINT, PUBLISHED_PORTS] {
                if let Some(value) = infrastructure.and_then(|it| it.annotation(key)) {
                    cluster.set_annotation(key, value);
                }
            }
            (id, address)
        }
        Step::Begin { former_address } => {
            for key in [init_record::ANNOTATION, power::ANNOTATION, PUBLISHED_ENDPOINT, PUBLISHED_PORTS] {
                cluster.remove_annotation(key);
            }
            if former_address.is_some() && cluster.spec.control_plane_endpoint.host == former_address {
                cluster.spec.control_plane_endpoint = ApiEndpoint::default();
            }
            (None, former_address)
        }
    };
    let identity = Identity { id: id.unwrap_or_else(ClusterId::random), cluster_uid: cluster.uid().into(), address };
    cluster.set_annotation(Identity::ANNOTATION, identity.to_annotation());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_keeps_the_id_that_it_came_with_only_if_something_of_it_exists() {
        let (id, address) = (Some(ClusterId::random()), Some("10.0.0.1".to_owned()));
        let fresh = || Observed { has_infrastructure: true, ..Observed::default() };
        let recorded = || Observed { id: id.clone(), address: address.clone(), ..fresh() };
        let adopt = || Step::Adopt { id: id.clone(), address: address.clone() };
        let begin = || Step::Begin { former_address: address.clone() };
        let cases = [
            ("new", fresh(), Step::Begin { former_address: None }),
            ("before its infrastructure cluster", Observed::default(), Step::Wait),
            ("deleted before anything was made", Observed { is_deleting: true, ..fresh() }, Step::Wait),
            ("moved or restored", Observed { is_established: true, ..recorded() }, adopt()),
            ("restored and deleted", Observed { is_established: true, is_deleting: true, ..recorded() }, adopt()),
            ("made from an export", recorded(), begin()),
            ("a topology's export", Observed { has_infrastructure: false, ..recorded() }, begin()),
            (
                "another provider's",
                Observed { is_established: true, ..fresh() },
                Step::Adopt { id: None, address: None },
            ),
        ];
        for (case, seen, expected) in cases {
            assert_eq!(plan(seen), expected, "{case}");
        }
    }
}
