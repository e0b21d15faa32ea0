//! Reading many clusters at once, with one list for each kind.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use kube::Client;
use kube::api::ListParams;

use super::View;
use crate::api::core::{Cluster, Machine, MachineDeployment, MachinePool, MachineSet};
use crate::api::keys::label;
use crate::client::{Result, request};
use crate::object::{Dynamic, Kind, Object, Reference};

impl View {
    /// The clusters of one namespace or of all, without their add-ons.
    pub(crate) async fn all(client: &Client, namespace: Option<&str>) -> Result<Vec<Self>> {
        let kinds = [
            Cluster::api_resource(),
            MachineDeployment::api_resource(),
            MachinePool::api_resource(),
            MachineSet::api_resource(),
            Machine::api_resource(),
        ];
        let core = try_join_all(kinds.map(|kind| request::list_dynamic(client, namespace, kind))).await?.concat();
        let kinds: BTreeSet<_> = core.iter().flat_map(parts).map(|it| (it.api_group, it.kind)).collect();
        let of_providers = try_join_all(kinds.iter().map(|kind| of_provider(client, namespace, kind))).await?.concat();
        let of_providers: BTreeMap<_, _> =
            of_providers.iter().map(|object| ((object.namespace(), object.to_reference()), object)).collect();

        let mut clusters = BTreeMap::<_, Vec<&Dynamic>>::new();
        for object in &core {
            let cluster =
                if object.is_a::<Cluster>() { Some(object.name()) } else { object.label(label::CLUSTER_NAME) };
            let parts = parts(object).filter_map(|part| of_providers.get(&(object.namespace(), part)).copied());
            clusters.entry((object.namespace(), cluster)).or_default().extend(parts.chain([object]));
        }
        Ok(clusters.values().filter_map(|objects| Self::assemble(objects, None)).collect())
    }
}

/// The providers' objects that a view has of this one.
fn parts(object: &Dynamic) -> impl Iterator<Item = Reference> + use<> {
    let names_templates = object.is_a::<MachineDeployment>() || object.is_a::<MachineSet>();
    let infrastructure = object.infrastructure_ref().filter(|_| !names_templates);
    infrastructure.into_iter().chain(object.control_plane_ref())
}

async fn of_provider(client: &Client, namespace: Option<&str>, kind: &(String, String)) -> Result<Vec<Dynamic>> {
    let Some(resource) = request::resource_of(client, &kind.0, &kind.1).await? else { return Ok(Vec::new()) };
    match request::select(client, namespace, &resource, &ListParams::default()).await {
        // Someone may be allowed to list clusters, and not what they are made of.
        Err(error) if error.refusal() == Some(403) => Ok(Vec::new()),
        found => Ok(found?.unwrap_or_default()),
    }
}
