//! The kinds of one management API that can be part of a cluster.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client, ResourceExt};

use super::marks::{FORCE_MOVE, PROVIDER_CRD};
use super::objects::each;
use super::{Error, Result};
use crate::api;
use crate::management::clusters::Doing;
use crate::management::clusters::view::Object;

/// A provider that was installed without clusterctl still has one of these on its CRDs.
const CONTRACT_LABELS: [&str; 2] = ["cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"];

pub(super) struct Kind {
    /// In the stored version, which needs no conversion.
    pub(super) resource: ApiResource,
    versions: Vec<String>,
    pub(super) is_namespaced: bool,
    /// Its CRD says that all its objects move.
    pub(super) always_moves: bool,
}

impl Kind {
    fn built_in(resource: ApiResource) -> Self {
        Self { versions: vec![resource.version.clone()], resource, is_namespaced: true, always_moves: false }
    }

    fn defined_by(crd: CustomResourceDefinition) -> Option<Self> {
        let spec = &crd.spec;
        let served = || spec.versions.iter().filter(|version| version.served);
        let stored = served().find(|version| version.storage).or_else(|| served().next_back())?;
        let kind = GroupVersionKind::gvk(&spec.group, &stored.name, &spec.names.kind);
        Some(Self {
            resource: ApiResource::from_gvk_with_plural(&kind, &spec.names.plural),
            versions: served().map(|version| version.name.clone()).collect(),
            is_namespaced: spec.scope == "Namespaced",
            always_moves: FORCE_MOVE.iter().any(|label| crd.labels().contains_key(*label)),
        })
    }

    /// With no namespace, those of all namespaces.
    pub(super) async fn list(&self, client: &Client, namespace: Option<&str>) -> Result<Vec<Object>> {
        let api = match namespace {
            Some(namespace) => Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &self.resource),
            None => Api::all_with(client.clone(), &self.resource),
        };
        let listed = api.list(&ListParams::default()).await.doing(|| format!("list {}", self.resource.plural))?;
        Ok(listed.into_iter().map(|object| Object::new(self.resource.clone(), object)).collect())
    }
}

pub(super) struct Kinds(pub(super) Vec<Kind>);

impl Kinds {
    pub(super) async fn of(client: &Client) -> Result<Self> {
        let crds = Api::<CustomResourceDefinition>::all(client.clone());
        let installed = crds.list_metadata(&ListParams::default()).await.doing(|| "list the CRDs".to_owned())?;
        let mut built_in: BTreeMap<_, _> = api::crds().into_iter().map(|crd| (crd.name_any(), crd)).collect();

        let (mut definitions, mut foreign) = (Vec::new(), Vec::new());
        for found in installed {
            // The schemas of capdock's own kinds come to megabytes, and are not fetched.
            if let Some(known) = built_in.remove(&found.name_any()) {
                definitions.push(CustomResourceDefinition { metadata: found.metadata, ..known });
            } else if CONTRACT_LABELS.iter().chain(&[PROVIDER_CRD]).any(|label| found.labels().contains_key(*label)) {
                foreign.push(found.name_any());
            }
        }
        let fetch = async |name: &String| Ok(crds.get(name).await.doing(|| format!("read the CRD {name}"))?);
        definitions.extend(each(&foreign, fetch).await?);

        let core = [ApiResource::erase::<Secret>(&()), ApiResource::erase::<ConfigMap>(&())].map(Kind::built_in);
        Ok(Self(definitions.into_iter().filter_map(Kind::defined_by).chain(core).collect()))
    }

    pub(super) fn named(&self, group: &str, kind: &str) -> Option<&Kind> {
        self.0.iter().find(|it| it.resource.group == group && it.resource.kind == kind)
    }

    /// Gives objects from elsewhere the plural that their kind has here. Fails if a kind or its version is not served.
    pub(super) fn adopt<'a>(&self, objects: impl IntoIterator<Item = &'a mut Object>) -> Result<()> {
        let mut unserved = Vec::new();
        for Object { resource, .. } in objects {
            match self.named(&resource.group, &resource.kind).filter(|it| it.versions.contains(&resource.version)) {
                Some(kind) => resource.plural.clone_from(&kind.resource.plural),
                None => unserved.push(format!("{} in {}", resource.kind, resource.api_version)),
            }
        }
        unserved.sort();
        unserved.dedup();
        if unserved.is_empty() { Ok(()) } else { Err(Error::Unserved(unserved)) }
    }
}
