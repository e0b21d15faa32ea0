//! The Provider objects by which clusterctl knows what a management cluster has. They also say which home serves a share.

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
use crate::api::share::{Share, Shares};
use crate::management::Result;
use crate::management::error::Doing;

/// The release of Cluster API that capdock stands in for.
pub(crate) const UPSTREAM_VERSION: &str = "v1.14.0";

pub(super) const CRD: &str = "providers.clusterctl.cluster.x-k8s.io";

/// Also the label by which `clusterctl move` finds a CRD.
const GROUP: &str = "clusterctl.cluster.x-k8s.io";
const VERSION: &str = "v1alpha3";
const KIND: &str = "Provider";

const INVENTORY_LABEL: (&str, &str) = ("clusterctl.cluster.x-k8s.io/core", "inventory");

/// What every component of a share's provider bears.
pub(in crate::management) fn labels(share: Share) -> BTreeMap<String, String> {
    [(GROUP, ""), (label::PROVIDER, share.provider().label)].map(owned).into()
}

fn owned((key, value): (&str, &str)) -> (String, String) {
    (key.to_owned(), value.to_owned())
}

pub(in crate::management) fn crd() -> CustomResourceDefinition {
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

/// A Provider for each share, in capdock's namespace.
pub(in crate::management) fn entries(shares: Shares) -> Vec<DynamicObject> {
    let entry = |share: Share| {
        let provider = share.provider();
        let fields = json!({"providerName": provider.name, "type": provider.type_, "version": UPSTREAM_VERSION});
        let mut entry = DynamicObject::new(provider.label, &resource()).within(NAMESPACE).data(fields);
        entry.labels_mut().extend(labels(share).into_iter().chain([owned(INVENTORY_LABEL)]));
        entry
    };
    shares.iter().map(entry).collect()
}

pub(super) async fn record(client: &Client, home_id: &str, shares: Shares) -> Result<()> {
    let writes = entries(shares).into_iter().map(|mut entry| async move {
        entry.annotations_mut().insert(HOME_ID.into(), home_id.into());
        let (name, params) = (entry.name_any(), PatchParams::apply(FIELD_MANAGER).force());
        ours(client).patch(&name, &params, &Patch::Apply(entry)).await.doing(format!("apply the Provider {name}"))
    });
    try_join_all(writes).await.map(drop)
}

pub(super) async fn forget(client: &Client, share: Share) -> Result<()> {
    let name = share.provider().label;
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

    /// The namespace of a share's provider, if it is not `init` that installed it.
    pub(super) fn foreign(&self, share: Share) -> Option<String> {
        self.of(share).find(|entry| !entry.annotations().contains_key(HOME_ID))?.namespace()
    }

    /// The shares that a home answers for. It is `assumed` to answer for some that have no entry: an `init` may have
    /// been cut short, or be older than the inventory.
    pub(super) fn held_by(&self, home_id: &str, assumed: Shares) -> Vec<Share> {
        let is_held = |share: &Share| match self.of(*share).next() {
            Some(_) => {
                self.of(*share).all(|entry| entry.annotations().get(HOME_ID).is_some_and(|home| home == home_id))
            }
            None => assumed.contains(*share),
        };
        Share::ALL.into_iter().filter(is_held).collect()
    }

    fn of(&self, share: Share) -> impl Iterator<Item = &DynamicObject> {
        self.0.iter().filter(move |entry| entry.metadata.name.as_deref() == Some(share.provider().label))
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

    fn entry(share: Share, home: Option<&str>) -> DynamicObject {
        let mut entry = entries(share.into()).remove(0);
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
        assert_eq!(json!(entries(Share::KubeadmControlPlane.into())), want);
    }

    #[test]
    fn a_home_holds_what_it_recorded_and_what_it_chose_unless_another_has_that() {
        let inventory = Inventory(vec![
            entry(Share::Core, None),
            entry(Share::KubeadmBootstrap, Some("other")),
            entry(Share::Docker, Some("mine")),
        ]);

        assert_eq!(inventory.held_by("mine", Shares::ALL), [Share::KubeadmControlPlane, Share::Docker]);
        assert_eq!(inventory.held_by("mine", Share::Core.into()), [Share::Docker]);
        assert_eq!(Share::ALL.map(|share| inventory.foreign(share).is_some()), [true, false, false, false]);
    }
}
