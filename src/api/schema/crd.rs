//! What a CRD says of a kind besides its fields.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceDefinitionNames,
    CustomResourceDefinitionSpec, CustomResourceDefinitionVersion, CustomResourceSubresourceScale,
    CustomResourceSubresourceStatus, CustomResourceSubresources, CustomResourceValidation,
};
use kube::core::ObjectMeta;

use super::Schema;
use crate::api::keys::group;

pub(crate) const VERSION: &str = "v1beta2";

/// These tell core controllers which version of a provider's kind follows which version of the contract. Newest first.
const CONTRACT_LABELS: [(&str, &str); 2] =
    [("cluster.x-k8s.io/v1beta2", VERSION), ("cluster.x-k8s.io/v1beta1", "v1beta1")];

pub(crate) struct Group {
    pub(crate) name: &'static str,
    pub(crate) api_version: &'static str,
}

pub(crate) const CORE: Group = Group { name: group::CORE, api_version: "cluster.x-k8s.io/v1beta2" };
pub(crate) const BOOTSTRAP: Group = Group { name: group::BOOTSTRAP, api_version: "bootstrap.cluster.x-k8s.io/v1beta2" };
pub(crate) const CONTROL_PLANE: Group =
    Group { name: group::CONTROL_PLANE, api_version: "controlplane.cluster.x-k8s.io/v1beta2" };
pub(crate) const INFRASTRUCTURE: Group =
    Group { name: group::INFRASTRUCTURE, api_version: "infrastructure.cluster.x-k8s.io/v1beta2" };
pub(crate) const ADDONS: Group = Group { name: group::ADDONS, api_version: "addons.cluster.x-k8s.io/v1beta2" };
pub(crate) const IPAM: Group = Group { name: group::IPAM, api_version: "ipam.cluster.x-k8s.io/v1beta2" };
pub(crate) const RUNTIME: Group = Group { name: group::RUNTIME, api_version: "runtime.cluster.x-k8s.io/v1beta2" };

pub(crate) struct Definition {
    pub(crate) short_names: &'static [&'static str],
    /// The top-level fields that must be present.
    pub(crate) required: &'static [&'static str],
    /// The schema accepts an absent spec, but not a default one.
    pub(crate) omit_empty_spec: bool,
    /// `kubectl scale` works.
    pub(crate) scalable: bool,
    pub(crate) columns: &'static [Column],
}

impl Definition {
    pub(crate) const PLAIN: Self =
        Self { short_names: &[], required: &[], omit_empty_spec: false, scalable: false, columns: &[] };
}

pub(crate) trait Kind: k8s_openapi::Resource {
    const DEFINITION: Definition;
    /// The scope, as a CRD spells it.
    const SCOPE: &str;

    /// The schema of `spec` and `status`.
    fn body() -> Schema;

    fn crd() -> CustomResourceDefinition {
        define(Self::GROUP, Self::KIND, Self::URL_PATH_SEGMENT, Self::SCOPE, &Self::DEFINITION, Self::body())
    }
}

fn define(
    group: &str,
    kind: &str,
    plural: &str,
    scope: &str,
    definition: &Definition,
    body: Schema,
) -> CustomResourceDefinition {
    let (has_status, has_selector) = (body.has_status(), body.has_selector());
    let schema = body
        .optional("apiVersion", Schema::of::<String>().about("The API group and version of this object."))
        .optional("kind", Schema::of::<String>().about("The kind of this object."))
        .optional("metadata", Schema::object())
        .requiring(definition.required);
    let version = CustomResourceDefinitionVersion {
        name: VERSION.to_owned(),
        served: true,
        storage: true,
        schema: Some(CustomResourceValidation { open_api_v3_schema: Some(*schema.0) }),
        additional_printer_columns: Some(definition.columns.iter().map(Column::define).collect()),
        subresources: has_status.then(|| CustomResourceSubresources {
            status: Some(CustomResourceSubresourceStatus(serde_json::json!({}))),
            scale: definition.scalable.then(|| CustomResourceSubresourceScale {
                spec_replicas_path: ".spec.replicas".to_owned(),
                status_replicas_path: ".status.replicas".to_owned(),
                label_selector_path: has_selector.then(|| ".status.selector".to_owned()),
            }),
        }),
        ..Default::default()
    };
    let short_names: Vec<_> = definition.short_names.iter().map(|&name| name.to_owned()).collect();
    CustomResourceDefinition {
        metadata: ObjectMeta {
            name: Some(format!("{plural}.{group}")),
            labels: [BOOTSTRAP.name, CONTROL_PLANE.name, INFRASTRUCTURE.name]
                .contains(&group)
                .then(|| CONTRACT_LABELS.map(|(key, value)| (key.into(), value.into())).into()),
            ..Default::default()
        },
        spec: CustomResourceDefinitionSpec {
            group: group.to_owned(),
            scope: scope.to_owned(),
            names: CustomResourceDefinitionNames {
                kind: kind.to_owned(),
                list_kind: Some(format!("{kind}List")),
                plural: plural.to_owned(),
                singular: Some(kind.to_lowercase()),
                short_names: (!short_names.is_empty()).then_some(short_names),
                categories: Some(vec!["cluster-api".to_owned()]),
            },
            versions: vec![version],
            ..Default::default()
        },
        status: None,
    }
}

impl Schema {
    /// The schema of the version in which objects are stored.
    pub(in crate::api) fn stored_by(crd: &CustomResourceDefinition) -> Self {
        let stored = crd.spec.versions.iter().find(|version| version.storage);
        Self(Box::new(stored.and_then(|it| it.schema.clone()?.open_api_v3_schema).unwrap_or_default()))
    }

    fn has_selector(&self) -> bool {
        let status = self.0.properties.as_ref().and_then(|fields| fields.get("status")?.properties.as_ref());
        status.is_some_and(|fields| fields.contains_key("selector"))
    }

    fn has_status(&self) -> bool {
        self.0.properties.as_ref().is_some_and(|fields| fields.contains_key("status"))
    }
}

pub(crate) fn add_older_version(crd: &mut CustomResourceDefinition, name: &str, schema: Schema) {
    let subresources = crd.spec.versions.first().and_then(|stored| stored.subresources.clone());
    let subresources = match crd.spec.names.kind.as_str() {
        // Upstream serves the subresource, though the kind has no status.
        "ClusterResourceSetBinding" => Some(CustomResourceSubresources {
            status: Some(CustomResourceSubresourceStatus(serde_json::json!({}))),
            scale: None,
        }),
        _ => subresources.filter(|_| schema.has_status()),
    };
    let schema = schema.about(&format!("An older version of {}. {VERSION} has descriptions.", crd.spec.names.kind));
    crd.spec.versions.push(CustomResourceDefinitionVersion {
        name: name.to_owned(),
        served: true,
        deprecated: Some(true),
        schema: Some(CustomResourceValidation { open_api_v3_schema: Some(*schema.0) }),
        subresources,
        ..Default::default()
    });
}

/// A column of `kubectl get`.
pub(crate) struct Column {
    name: &'static str,
    type_: &'static str,
    path: &'static str,
    wide: bool,
}

impl Column {
    pub(crate) const AGE: Self = Self::new("Age", "date", ".metadata.creationTimestamp");
    pub(crate) const CLUSTER: Self = Self::text("Cluster", ".spec.clusterName");
    pub(crate) const CLUSTER_LABEL: Self =
        Self::text("Cluster", r".metadata.labels['cluster\.x-k8s\.io/cluster-name']");
    pub(crate) const OWNING_CLASS: Self =
        Self::text("ClusterClass", r#".metadata.ownerReferences[?(@.kind=="ClusterClass")].name"#);
    pub(crate) const AVAILABLE: Self = Self::text("Available", r#".status.conditions[?(@.type=="Available")].status"#);
    pub(crate) const PAUSED: Self = Self::text("Paused", r#".status.conditions[?(@.type=="Paused")].status"#).wide();
    pub(crate) const PHASE: Self = Self::text("Phase", ".status.phase");
    pub(crate) const DESIRED_REPLICAS: Self = Self::count("Desired", ".spec.replicas");
    pub(crate) const CURRENT_REPLICAS: Self = Self::count("Current", ".status.replicas");
    pub(crate) const READY_REPLICAS: Self = Self::count("Ready", ".status.readyReplicas");
    pub(crate) const AVAILABLE_REPLICAS: Self = Self::count("Available", ".status.availableReplicas");
    pub(crate) const UP_TO_DATE_REPLICAS: Self = Self::count("Up-to-date", ".status.upToDateReplicas");

    pub(crate) const fn new(name: &'static str, type_: &'static str, path: &'static str) -> Self {
        Self { name, type_, path, wide: false }
    }

    pub(crate) const fn text(name: &'static str, path: &'static str) -> Self {
        Self::new(name, "string", path)
    }

    pub(crate) const fn count(name: &'static str, path: &'static str) -> Self {
        Self::new(name, "integer", path)
    }

    /// Shown only with `-o wide`.
    pub(crate) const fn wide(self) -> Self {
        Self { wide: true, ..self }
    }

    fn define(&self) -> CustomResourceColumnDefinition {
        CustomResourceColumnDefinition {
            name: self.name.to_owned(),
            type_: self.type_.to_owned(),
            json_path: self.path.to_owned(),
            priority: self.wide.then_some(10),
            ..Default::default()
        }
    }
}
