//! A topology's templates go with the last MachineDeployment or MachineSet that uses them.

use std::marker::PhantomData;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::api::core::{Cluster, MachineDeployment, MachineSet, MachineSpec};
use crate::api::keys::{finalizer, label};
use crate::contract;
use crate::object::{Kind, Object, Reference};
use crate::runtime::{Controller, Outcome, Pass, Reader, Result};
use crate::topology::{Part, Unit};

/// A kind that refers to a bootstrap template and a machine template.
pub(super) trait User: Kind {
    const CONTROLLER: &'static str;
    const FINALIZER: &'static str;

    fn machine(&self) -> &MachineSpec;

    fn templates(&self) -> impl Iterator<Item = &Reference> {
        self.machine().bootstrap.config_ref.iter().chain([&self.machine().infrastructure_ref])
    }
}

impl User for MachineDeployment {
    const CONTROLLER: &'static str = "topology-machinedeployment";
    const FINALIZER: &'static str = finalizer::TOPOLOGY_DEPLOYMENT;

    fn machine(&self) -> &MachineSpec {
        &self.spec.template.spec
    }
}

impl User for MachineSet {
    const CONTROLLER: &'static str = "topology-machineset";
    const FINALIZER: &'static str = finalizer::TOPOLOGY_SET;

    fn machine(&self) -> &MachineSpec {
        &self.spec.template.spec
    }
}

#[derive(Default)]
pub(super) struct TemplateCollector<K>(PhantomData<K>);

impl<K: User> Controller for TemplateCollector<K> {
    type Object = K;
    const NAME: &'static str = K::CONTROLLER;
    const FINALIZER: Option<&'static str> = Some(K::FINALIZER);
    const OWNS_STATUS: bool = false;

    async fn reconcile(&self, user: &mut K, pass: &Pass) -> Result<Outcome> {
        if !user.is_deleting() {
            return Ok(Outcome::Idle);
        }
        delete_unused(user, pass).await.map(|()| Outcome::Released)
    }

    fn needs_finalizer(user: &K) -> bool {
        Unit::labelled(user.labels()).is_some()
    }
}

async fn delete_unused(user: &impl User, pass: &Pass) -> Result<()> {
    let name = &user.machine().cluster_name;
    let cluster = pass.ignoring_status().get::<Cluster>(name).await?;
    if cluster.as_ref().is_some_and(Object::is_deleting) {
        // It owns them all.
        return Ok(());
    }
    let used = in_use(&pass.live(), name, cluster.as_ref(), |other| other.deletion_timestamp.is_none()).await?;
    let unused: Vec<_> = user.templates().filter(|reference| !used.contains(reference)).cloned().collect();
    for reference in &unused {
        let template = contract::find_for_deletion(pass, reference).await?.map(|provided| provided.object);
        if let Some(template) = template.filter(|it| it.label(label::TOPOLOGY_OWNED).is_some()) {
            pass.delete(&template).await?;
        }
    }
    Ok(())
}

/// The templates of a cluster's control plane, and of those of its deployments and sets that `counts`.
pub(super) async fn in_use(
    reader: &Reader,
    name: &str,
    cluster: Option<&Cluster>,
    counts: fn(&ObjectMeta) -> bool,
) -> Result<Vec<Reference>> {
    let mut used = Vec::new();
    // Deployments first: a template that one gives up meanwhile is still its set's.
    let deployments = reader.members::<MachineDeployment>(name).await?;
    used.extend(deployments.iter().filter(|it| counts(&it.metadata)).flat_map(User::templates).cloned());
    let sets = reader.members::<MachineSet>(name).await?;
    used.extend(sets.iter().filter(|it| counts(&it.metadata)).flat_map(User::templates).cloned());

    if let Some(reference) = cluster.and_then(|cluster| cluster.spec.control_plane_ref.as_ref())
        && let Some(plane) = contract::find(reader, reference).await?
    {
        let field = Unit::ControlPlane.reference_field(Part::Machines, plane.contract);
        used.extend(plane.object.reference_at(&field));
    }
    Ok(used)
}
