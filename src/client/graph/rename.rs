//! The objects of a cluster, as those of its copy.

use std::collections::{BTreeSet, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::links::kind_named_by;
use super::marks::is_cluster;
use super::{Graph, Identity, MoveRole};
use crate::api::keys::{annotation, label};
use crate::api::{fault, identity};
use crate::docker::snapshot::Changes;
use crate::object::{Dynamic, Object};

/// The labels whose value names a part of a cluster.
const NAMING_LABELS: [&str; 5] =
    [label::CLUSTER_NAME, label::CONTROL_PLANE_NAME, label::DEPLOYMENT_NAME, label::SET_NAME, label::POOL_NAME];

struct Renaming<'a> {
    changes: &'a Changes,
    /// The kind and the old name of each.
    parts: BTreeSet<(&'a str, &'a str)>,
    label_values: HashMap<String, String>,
}

impl Graph {
    /// What the Cluster shares with others, such as its class, stays as it is. Fails with a name that two would have.
    pub(crate) fn renamed(&self, changes: &Changes) -> Result<Self, String> {
        let parts = || self.items.iter().filter(|item| item.role == MoveRole::Part).map(|item| &item.object);
        let as_labels = |part: &Dynamic| (label::value_for(part.name()), label::value_for(&changes.name(part.name())));
        let renaming = Renaming {
            changes,
            parts: parts().map(|part| (part.kind(), part.name())).collect(),
            label_values: parts().map(as_labels).collect(),
        };

        let mut graph = self.clone();
        // The control plane writes it anew, with the copy's name in it.
        let kubeconfig = format!("{}-kubeconfig", changes.from);
        let is_generated = |it: &Dynamic| it.kind() == "Secret" && it.name() == kubeconfig && has_owner(it);
        graph.items.retain(|item| !is_generated(&item.object));
        for item in &mut graph.items {
            if item.role == MoveRole::Part {
                // Nobody but the copy has a use for it, so it goes when that does.
                if !has_owner(&item.object) && !is_cluster(&item.object) {
                    item.object.metadata.owner_references = Some(self.clusters().map(Object::as_owner).collect());
                }
                renaming.part(&mut item.object);
            } else {
                item.role = MoveRole::Shared;
            }
            for owner in item.object.metadata.owner_references.iter_mut().flatten() {
                renaming.name(&owner.kind, &mut owner.name);
            }
        }

        let mut seen = BTreeSet::new();
        let twin = graph.objects().find(|object| !seen.insert(Identity::of(object))).map(ToString::to_string);
        twin.map_or(Ok(graph), Err)
    }

    /// The Cluster, and all that must exist before it.
    pub(crate) fn head(&self) -> Self {
        let end = self.items.iter().position(|item| is_cluster(&item.object)).map_or(0, |at| at + 1);
        Self { namespace: self.namespace.clone(), items: self.items[..end].to_vec() }
    }
}

fn has_owner(object: &Dynamic) -> bool {
    object.metadata.owner_references.as_ref().is_some_and(|owners| !owners.is_empty())
}

impl Renaming<'_> {
    fn part(&self, object: &mut Dynamic) {
        object.metadata.name = Some(self.changes.name(object.name()));
        for key in annotation::COPIES.into_iter().chain(identity::ON_INFRASTRUCTURE).chain([fault::ANNOTATION]) {
            object.remove_annotation(key);
        }
        let template = object.annotation(annotation::CLONED_FROM_GROUP_KIND).and_then(|it| it.split('.').next());
        if let Some((kind, name)) = template.zip(object.annotation(annotation::CLONED_FROM_NAME)) {
            let mut name = name.to_owned();
            self.name(kind, &mut name);
            object.set_annotation(annotation::CLONED_FROM_NAME, name);
        }
        object.metadata.labels.iter_mut().flatten().for_each(|(key, value)| self.label(key, value));

        if let Some(spec) = object.body.get_mut("spec") {
            self.field("spec", spec);
        }
        // Such as the bootstrap data of a pool, which its next machine joins by.
        let is_secret = object.kind() == "Secret";
        let data = object.body.get_mut("data").and_then(Value::as_object_mut).filter(|_| is_secret);
        for value in data.into_iter().flat_map(|data| data.values_mut()) {
            let text = value.as_str().and_then(|encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok());
            if let Some(text) = text {
                *value = BASE64_STANDARD.encode(self.changes.text(&text)).into();
            }
        }
    }

    fn name(&self, kind: &str, name: &mut String) {
        if self.parts.contains(&(kind, name.as_str())) {
            *name = self.changes.name(name);
        }
    }

    fn label(&self, key: &str, value: &mut String) {
        if let Some(new) = self.label_values.get(value).filter(|_| NAMING_LABELS.contains(&key)) {
            value.clone_from(new);
        }
    }

    fn field(&self, key: &str, value: &mut Value) {
        let kind = kind_named_by(key, value).map(str::to_owned);
        let selected = value["key"].as_str().map(str::to_owned);
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.field(key, item)),
            Value::Object(fields) => {
                for (key, value) in fields {
                    match (key.as_str(), value, &kind, &selected) {
                        ("name", Value::String(name), Some(kind), _) => self.name(kind, name),
                        // In a selector's expression.
                        ("values", values, _, Some(label)) => self.field(label, values),
                        (key, value, ..) => self.field(key, value),
                    }
                }
            }
            Value::String(name) if key == "clusterName" => self.name("Cluster", name),
            Value::String(name) if key == "dataSecretName" => self.name("Secret", name),
            Value::String(name) if NAMING_LABELS.contains(&key) => self.label(key, name),
            Value::String(text) => *text = self.changes.text(text),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::client::graph::saved::parse;

    fn graph(objects: impl IntoIterator<Item = (&'static str, &'static str, Value)>) -> Graph {
        let object = |(kind, name, more): (&str, &str, Value)| {
            let version = if kind == "Secret" { "v1" } else { "cluster.x-k8s.io/v1beta2" };
            let metadata = json!({"name": name, "namespace": "default", "uid": format!("{kind}/{name}")});
            let mut whole = json!({"apiVersion": version, "kind": kind, "metadata": metadata});
            json_patch::merge(&mut whole, &more);
            parse(whole).unwrap()
        };
        Graph::of_objects(objects.into_iter().map(object).collect(), |_| false)
    }

    #[test]
    fn a_copy_names_only_its_own_parts_and_addresses() {
        let metadata = json!({"labels": {label::CLUSTER_NAME: "demo", "team": "demo"}});
        let workers = |cluster: &str, secret: &str| {
            let expression = json!({"key": label::CLUSTER_NAME, "operator": "In", "values": [cluster, "other"]});
            json!({
                "clusterName": cluster,
                "selector": {"matchLabels": {label::CLUSTER_NAME: cluster}, "matchExpressions": [expression]},
                "template": {"spec": {"bootstrap": {"dataSecretName": secret}, "providerID": "docker:////demo-a"}},
                "files": [{"secret": {"name": secret}}, {"secret": {"name": "shared"}}],
            })
        };
        let join = |address: &str| json!({"value": BASE64_STANDARD.encode(format!("join {address}:6443"))});
        let original = graph([
            ("Cluster", "demo", json!({"spec": {"controlPlaneEndpoint": {"host": "172.30.0.2"}}})),
            ("MachineSet", "workers", json!({"metadata": metadata, "spec": workers("demo", "demo-join")})),
            ("Secret", "demo-join", json!({"metadata": metadata, "data": join("172.30.0.2")})),
            ("Secret", "shared", json!({})),
        ]);

        let copy = original.renamed(&Changes::example()).unwrap();

        let named = |name: &str| copy.objects().find(|object| object.name() == name).unwrap();
        assert_eq!(named("twin").text("spec.controlPlaneEndpoint.host"), Some("172.30.1.7"));
        assert_eq!(named("twin-workers").body["spec"], workers("twin", "twin-join"));
        assert_eq!(named("twin-join").body["data"], join("172.30.1.7"));
        assert_eq!(json!(named("twin-join").metadata.labels), json!({label::CLUSTER_NAME: "twin", "team": "demo"}));
        assert_eq!(named("twin-join").metadata.owner_references.as_ref().unwrap()[0].name, "twin");
        assert!(!has_owner(named("shared")));
    }

    #[test]
    fn two_parts_that_would_get_one_name_are_refused() {
        let part = json!({"metadata": {"labels": {label::CLUSTER_NAME: "demo"}}});
        let original =
            graph([("Cluster", "demo", json!({})), ("Secret", "a", part.clone()), ("Secret", "demo-a", part)]);
        assert!(original.renamed(&Changes::example()).is_err_and(|twin| twin.contains("twin-a")));
    }
}
