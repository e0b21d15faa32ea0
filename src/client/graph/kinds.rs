//! The kinds of one management API that can be part of a cluster.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, GroupVersionKind, ListParams};
use kube::{Api, Client, ResourceExt};

use super::marks::FORCE_MOVE;
use super::objects::each;
use super::{Error, Result};
use crate::api;
use crate::client::{Doing, request};
use crate::object::Dynamic;

/// The first is clusterctl's. A provider that was installed without it still has a contract label on its CRDs.
const PROVIDER_LABELS: [&str; 3] =
    ["clusterctl.cluster.x-k8s.io", "cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"];

/// capdock's own kinds, by the names of their CRDs. Their schemas come to megabytes, and are not fetched.
static KNOWN: LazyLock<BTreeMap<String, Kind>> =
    LazyLock::new(|| api::crds().iter().filter_map(|crd| Some((crd.name_any(), Kind::defined_by(crd)?))).collect());

#[derive(Clone)]
pub(crate) struct Kind {
    /// In the stored version, which needs no conversion.
    pub(crate) resource: ApiResource,
    versions: Vec<String>,
    pub(crate) is_namespaced: bool,
    /// Its CRD says that all its objects move.
    pub(crate) always_moves: bool,
}

impl Kind {
    fn built_in(resource: ApiResource) -> Self {
        Self { versions: vec![resource.version.clone()], resource, is_namespaced: true, always_moves: false }
    }

    fn defined_by(crd: &CustomResourceDefinition) -> Option<Self> {
        let spec = &crd.spec;
        let served = || spec.versions.iter().filter(|version| version.served);
        let stored = served().find(|version| version.storage).or_else(|| served().next_back())?;
        let kind = GroupVersionKind::gvk(&spec.group, &stored.name, &spec.names.kind);
        Some(Self {
            resource: ApiResource::from_gvk_with_plural(&kind, &spec.names.plural),
            versions: served().map(|version| version.name.clone()).collect(),
            is_namespaced: spec.scope == "Namespaced",
            always_moves: has_any(crd, &FORCE_MOVE),
        })
    }

    /// With no namespace, those of all namespaces.
    pub(crate) async fn list(&self, client: &Client, namespace: Option<&str>) -> Result<Vec<Dynamic>> {
        // A CRD that has only just come, or has just gone, is not served.
        Ok(request::select(client, namespace, &self.resource, &ListParams::default()).await?.unwrap_or_default())
    }
}

pub(crate) struct Kinds(pub(crate) Vec<Kind>);

impl Kinds {
    pub(crate) async fn of(client: &Client) -> Result<Self> {
        let crds = Api::<CustomResourceDefinition>::all(client.clone());
        let installed = crds.list_metadata(&ListParams::default()).await.doing("list the CRDs")?;

        let mut kinds =
            Vec::from([ApiResource::erase::<Secret>(&()), ApiResource::erase::<ConfigMap>(&())].map(Kind::built_in));
        let mut foreign = Vec::new();
        for found in installed {
            if let Some(known) = KNOWN.get(&found.name_any()) {
                kinds.push(Kind { always_moves: has_any(&found, &FORCE_MOVE), ..known.clone() });
            } else if has_any(&found, &PROVIDER_LABELS) {
                foreign.push(found.name_any());
            }
        }
        let fetch = async |name: &String| Ok(crds.get_opt(name).await.doing(format!("read the CRD {name}"))?);
        kinds.extend(each(&foreign, fetch).await?.iter().flatten().filter_map(Kind::defined_by));
        Ok(Self(kinds))
    }

    pub(crate) fn named(&self, group: &str, kind: &str) -> Option<&Kind> {
        self.0.iter().find(|it| it.resource.group == group && it.resource.kind == kind)
    }

    /// Gives objects from elsewhere the plural that their kind has here. Fails if a kind or its version is not served.
    pub(crate) fn adopt<'a>(&self, objects: impl IntoIterator<Item = &'a mut Dynamic>) -> Result<()> {
        let mut unserved = Vec::new();
        for Dynamic { resource, .. } in objects {
            match self.named(&resource.group, &resource.kind).filter(|it| it.versions.contains(&resource.version)) {
                Some(kind) => resource.plural.clone_from(&kind.resource.plural),
                None => unserved.push(format!("{} in {}", resource.kind, resource.api_version)),
            }
        }
        unserved.sort();
        unserved.dedup();
        if unserved.is_empty() { Ok(()) } else { Err(Error::Unserved(unserved).into()) }
    }
}

fn has_any(crd: &impl ResourceExt, labels: &[&str]) -> bool {
    labels.iter().any(|label| crd.labels().contains_key(*label))
}
