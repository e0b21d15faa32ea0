//! What each provider may do in the management API.
//!
//! Add-ons, drains and bootstrap tokens need nothing here: they go to workload clusters, with those clusters' own
//! credentials.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use super::Names;
use crate::api::keys::group::{ADDONS, BOOTSTRAP, CONTROL_PLANE, CORE, INFRASTRUCTURE, IPAM, RUNTIME};
use crate::api::provider::{Provider, Providers};
use crate::install;

const READ: &[&str] = &["get", "list", "watch"];
const MANAGE: &[&str] = &["get", "list", "watch", "create", "patch", "delete"];

/// A provider whose kinds lie outside the usual API groups grants access to them in a ClusterRole with such a label.
const TO_CORE: &str = "cluster.x-k8s.io/aggregate-to-manager";
const TO_CONTROL_PLANE: &str = "kubeadm.controlplane.cluster.x-k8s.io/aggregate-to-manager";

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<&'static str>,
    resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_names: Vec<String>,
    verbs: &'static [&'static str],
}

fn allow(verbs: &'static [&'static str], groups: &[&'static str], resources: &[&str]) -> Rule {
    let resources = resources.iter().map(ToString::to_string).collect();
    Rule { api_groups: groups.to_vec(), resources, resource_names: Vec::new(), verbs }
}

impl Rule {
    fn named(self, names: impl IntoIterator<Item: ToString>) -> Self {
        Self { resource_names: names.into_iter().map(|name| name.to_string()).collect(), ..self }
    }
}

pub(super) fn objects(providers: Providers, names: Names) -> Vec<Value> {
    let metadata = json!({"name": names.account(), "namespace": names.namespace});
    let mut objects = vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})];

    let rules: BTreeSet<Rule> = upkeep(providers).into_iter().chain(providers.iter().flat_map(controllers)).collect();
    objects.extend(bound("ClusterRole", "manager-role", json!({"rules": rules}), names));

    // Every provider follows references to other providers' objects, and so needs what upstream grants to core alone.
    let labels = [Some(TO_CORE), providers.contains(Provider::KubeadmControlPlane).then_some(TO_CONTROL_PLANE)];
    let selectors: Vec<_> = labels.into_iter().flatten().map(|key| json!({"matchLabels": {key: "true"}})).collect();
    let aggregated = json!({"aggregationRule": {"clusterRoleSelectors": selectors}});
    objects.extend(bound("ClusterRole", "aggregated-manager-role", aggregated, names));

    let authority = [allow(&["create", "update"], &[""], &["secrets"])];
    objects.extend(bound("Role", "webhook-authority-role", json!({"rules": authority}), names));
    objects
}

/// A role, and its binding to the pods' account.
fn bound(kind: &str, suffix: &str, mut role: Value, names: Names) -> [Value; 2] {
    let name = names.with_suffix(suffix);
    let header = |kind: &str, name: &str| {
        let mut header =
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": name}});
        if !kind.starts_with("Cluster") {
            header["metadata"]["namespace"] = names.namespace.into();
        }
        header
    };
    json_patch::merge(&mut role, &header(kind, &name));
    let mut binding = header(&format!("{kind}Binding"), &format!("{name}binding"));
    binding["roleRef"] = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "name": names.account(), "namespace": names.namespace}]);
    [role, binding]
}

/// For leading, and for writing the webhooks' CA where the API server looks for it.
///
/// The leases of all daemons are in one namespace. A Role there would not survive clusterctl, which moves every
/// namespaced object into the provider's own.
fn upkeep(providers: Providers) -> [Rule; 5] {
    let own = || providers.iter().map(Provider::object_name);
    let crds = providers.iter().flat_map(Provider::kinds).map(|kind| format!("{}.{}", kind.plural, kind.group));
    let configurations = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];
    [
        allow(&["get", "create", "update"], &["coordination.k8s.io"], &["leases"]).named(own()),
        allow(&["get"], &["coordination.k8s.io"], &["leases"]).named([Provider::Core.object_name()]),
        allow(&["create", "patch"], &[""], &["namespaces"]).named([install::NAMESPACE]),
        allow(&["get", "update"], &["admissionregistration.k8s.io"], &configurations).named(own()),
        allow(&["patch"], &["apiextensions.k8s.io"], &["customresourcedefinitions"]).named(crds),
    ]
}

fn controllers(provider: Provider) -> Vec<Rule> {
    let mut rules = vec![
        allow(READ, &[CORE, CONTROL_PLANE, INFRASTRUCTURE], &["*"]),
        allow(READ, &["apiextensions.k8s.io"], &["customresourcedefinitions"]),
        allow(READ, &[""], &["namespaces", "secrets"]),
        allow(&["create"], &[""], &["events"]),
        // The admission plugin OwnerReferencesPermissionEnforcement asks this of whoever makes an object a controller.
        allow(&["update"], &[CORE, ADDONS, BOOTSTRAP, CONTROL_PLANE, INFRASTRUCTURE], &["*/finalizers"]),
    ];
    // The init record, the cluster's identity and the marker of a stop are annotations of the Cluster.
    let annotate_clusters = allow(&["patch"], &[CORE], &["clusters"]);
    rules.extend(match provider {
        Provider::Core => vec![
            // Topologies, MachineSets and health checks make and delete objects of any provider's kinds.
            allow(MANAGE, &[CORE, ADDONS, BOOTSTRAP, CONTROL_PLANE, INFRASTRUCTURE], &["*"]),
            allow(READ, &[IPAM], &["ipaddressclaims"]),
            allow(&["get", "list", "watch", "patch"], &[RUNTIME], &["extensionconfigs", "extensionconfigs/status"]),
            // A ClusterResourceSet becomes an owner of its sources, which takes the right to delete them.
            allow(&["get", "list", "watch", "patch", "delete"], &[""], &["configmaps"]),
            allow(&["create", "patch", "delete"], &[""], &["secrets"]),
        ],
        Provider::KubeadmBootstrap => vec![
            allow(&["get", "list", "watch", "patch"], &[BOOTSTRAP], &["kubeadmconfigs", "kubeadmconfigs/status"]),
            allow(&["create", "patch", "delete"], &[""], &["secrets"]),
            annotate_clusters,
        ],
        Provider::KubeadmControlPlane => vec![
            allow(&["patch"], &[CONTROL_PLANE], &["kubeadmcontrolplanes", "kubeadmcontrolplanes/status"]),
            allow(MANAGE, &[CORE], &["machines", "machines/status"]),
            allow(MANAGE, &[BOOTSTRAP], &["kubeadmconfigs"]),
            allow(MANAGE, &[INFRASTRUCTURE], &["*"]),
            allow(READ, &[RUNTIME], &["extensionconfigs"]),
            allow(&["create", "patch", "delete"], &[""], &["secrets"]),
            annotate_clusters,
        ],
        Provider::Docker => {
            let with_status = |plural: &str| [plural.to_owned(), format!("{plural}/status")];
            let resources = provider.kinds().flat_map(|kind| with_status(kind.plural)).collect();
            vec![
                Rule { resources, ..allow(MANAGE, &[INFRASTRUCTURE], &[]) },
                // A pool removes a member by its Machine, so that the Node is drained.
                allow(&["delete"], &[CORE], &["machines"]),
                allow(READ, &[""], &["configmaps"]),
                // Without a control plane's object, these say how long certificates are to last.
                allow(READ, &[BOOTSTRAP], &["kubeadmconfigs"]),
                annotate_clusters,
            ]
        }
    });
    rules
}
