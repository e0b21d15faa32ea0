//! The Provider objects by which clusterctl knows what a management cluster has. They also say which home serves a provider.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceDefinitionNames,
    CustomResourceDefinitionSpec, CustomResourceDefinitionVersion, CustomResourceValidation, JSONSchemaProps,
};
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, Patch, PatchParams,
};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::{FIELD_MANAGER, NAMESPACE, none_if_unserved};
use crate::api::keys::annotation::HOME_ID;
use crate::api::keys::label;
use crate::api::provider::{Provider, Providers};
use crate::home::Result;
use crate::home::error::Doing;

/// The release of Cluster API that capdock stands in for.
pub(crate) const UPSTREAM_VERSION: &str = "v1.14.0";

pub(super) const CRD: &str = "providers.clusterctl.cluster.x-k8s.io";

/// Also the label by which `clusterctl move` finds a CRD.
const GROUP: &str = "clusterctl.cluster.x-k8s.io";
const VERSION: &str = "v1alpha3";
const KIND: &str = "Provider";

const INVENTORY_LABEL: (&str, &str) = ("clusterctl.cluster.x-k8s.io/core", "inventory");

/// What every component of a provider bears.
pub(crate) fn labels(provider: Provider) -> BTreeMap<String, String> {
    [(GROUP, ""), (label::PROVIDER, provider.upstream().label)].map(owned).into()
}

fn owned((key, value): (&str, &str)) -> (String, String) {
    (key.to_owned(), value.to_owned())
}

pub(crate) fn crd() -> CustomResourceDefinition {
    let of_type = |type_: &str| JSONSchemaProps { type_: Some(type_.into()), ..Default::default() };
    let texts = ["apiVersion", "kind", "providerName", "type", "version", "watchedNamespace"];
    let properties = texts.map(|name| (name.to_owned(), of_type("string"))).into_iter();
    let properties = Some(properties.chain([("metadata".to_owned(), of_type("object"))]).collect());
    let columns = [
        ("Age", "date", ".metadata.creationTimestamp"),
        ("Type", "string", ".type"),
        ("Provider", "string", ".providerName"),
        ("Version", "string", ".version"),
    ];
    let columns = columns.map(|(name, type_, path)| CustomResourceColumnDefinition {
        name: name.into(),
        type_: type_.into(),
        json_path: path.into(),
        ..Default::default()
    });
    let schema = Some(JSONSchemaProps { properties, ..of_type("object") });
    let version = CustomResourceDefinitionVersion {
        name: VERSION.into(),
        served: true,
        storage: true,
        schema: Some(CustomResourceValidation { open_api_v3_schema: schema }),
        additional_printer_columns: Some(columns.into()),
        ..Default::default()
    };
    let names = CustomResourceDefinitionNames {
        kind: KIND.into(),
        plural: resource().plural,
        categories: Some(vec!["cluster-api".into()]),
        ..Default::default()
    };
    let labels = Some([owned(INVENTORY_LABEL)].into());
    CustomResourceDefinition {
        metadata: ObjectMeta { name: Some(CRD.into()), labels, ..Default::default() },
        spec: CustomResourceDefinitionSpec {
            group: GROUP.into(),
            scope: "Namespaced".into(),
            names,
            versions: vec![version],
            ..Default::default()
        },
        status: None,
    }
}

/// An entry for each provider, in capdock's namespace.
pub(crate) fn entries(providers: Providers) -> Vec<DynamicObject> {
    let entry = |provider: Provider| {
        let upstream = provider.upstream();
        let fields = json!({"providerName": upstream.name, "type": upstream.type_, "version": UPSTREAM_VERSION});
        let mut entry = DynamicObject::new(upstream.label, &resource()).within(NAMESPACE).data(fields);
        entry.labels_mut().extend(labels(provider).into_iter().chain([owned(INVENTORY_LABEL)]));
        entry
    };
    providers.iter().map(entry).collect()
}

pub(super) async fn record(client: &Client, home_id: &str, providers: Providers) -> Result<()> {
    let writes = entries(providers).into_iter().map(|mut entry| async move {
        entry.annotations_mut().insert(HOME_ID.into(), home_id.into());
        let (name, params) = (entry.name_any(), PatchParams::apply(FIELD_MANAGER).force());
        ours(client).patch(&name, &params, &Patch::Apply(entry)).await.doing(format!("apply the Provider {name}"))
    });
    try_join_all(writes).await.map(drop)
}

pub(super) async fn forget(client: &Client, provider: Provider) -> Result<()> {
    let name = provider.upstream().label;
    match ours(client).delete(name, &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => other.map(drop).doing(format!("delete the Provider {name}")),
    }
}

/// Every Provider of a cluster, whoever wrote it.
pub(super) struct Inventory(Vec<DynamicObject>);

impl Inventory {
    pub(super) async fn read(client: &Client) -> Result<Self> {
        let listed = Api::all_with(client.clone(), &resource()).list(&ListParams::default()).await;
        none_if_unserved(listed).map(Self).doing("list clusterctl's Providers")
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has_entries_in(&self, namespace: &str) -> bool {
        self.0.iter().any(|entry| entry.metadata.namespace.as_deref() == Some(namespace))
    }

    /// The namespace of a provider, if it is not `init` that installed it.
    pub(super) fn foreign(&self, provider: Provider) -> Option<String> {
        self.of(provider).find(|entry| !entry.annotations().contains_key(HOME_ID))?.namespace()
    }

    /// The providers that a home answers for. It is `assumed` to answer for some that have no entry: an `init` may have
    /// been cut short, or be older than the inventory.
    pub(super) fn held_by(&self, home_id: &str, assumed: Providers) -> Vec<Provider> {
        let is_held = |provider: &Provider| match self.of(*provider).next() {
            Some(_) => {
                self.of(*provider).all(|entry| entry.annotations().get(HOME_ID).is_some_and(|home| home == home_id))
            }
            None => assumed.contains(*provider),
        };
        Provider::ALL.into_iter().filter(is_held).collect()
    }

    fn of(&self, provider: Provider) -> impl Iterator<Item = &DynamicObject> {
        self.0.iter().filter(move |entry| entry.metadata.name.as_deref() == Some(provider.upstream().label))
    }
}

fn ours(client: &Client) -> Api<DynamicObject> {
    Api::namespaced_with(client.clone(), NAMESPACE, &resource())
}

fn resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, VERSION, KIND))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(provider: Provider, home: Option<&str>) -> DynamicObject {
        let mut entry = entries(provider.into()).remove(0);
        entry.annotations_mut().extend(home.map(|home| owned((HOME_ID, home))));
        entry
    }

    #[test]
    fn an_entry_has_the_shape_that_clusterctl_writes() {
        let labels = json!({
            "cluster.x-k8s.io/provider": "control-plane-kubeadm",
            "clusterctl.cluster.x-k8s.io": "",
            "clusterctl.cluster.x-k8s.io/core": "inventory",
        });
        let want = json!([{
            "apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3",
            "kind": "Provider",
            "metadata": {"name": "control-plane-kubeadm", "namespace": "capdock-system", "labels": labels},
            "providerName": "kubeadm",
            "type": "ControlPlaneProvider",
            "version": "v1.14.0",
        }]);
        assert_eq!(json!(entries(Provider::KubeadmControlPlane.into())), want);
    }

    #[test]
    fn a_home_holds_what_it_recorded_and_what_it_chose_unless_another_has_that() {
        let inventory = Inventory(vec![
            entry(Provider::Core, None),
            entry(Provider::KubeadmBootstrap, Some("other")),
            entry(Provider::Docker, Some("mine")),
        ]);

        assert_eq!(inventory.held_by("mine", Providers::ALL), [Provider::KubeadmControlPlane, Provider::Docker]);
        assert_eq!(inventory.held_by("mine", Provider::Core.into()), [Provider::Docker]);
        assert_eq!(Provider::ALL.map(|provider| inventory.foreign(provider).is_some()), [true, false, false, false]);
    }
}
