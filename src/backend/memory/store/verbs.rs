//! Create, update and delete, under the rules of the Kubernetes API.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{apps, core, policy, storage};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rand::distr::{Alphanumeric, SampleString};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Json, Key, Kind, Object, StatusError, Store, time};

const DEFAULT_GRACE_SECONDS: i64 = 30;

/// Well within what the JSON parser takes, so that the journal around an object can always be read back.
const MAX_DEPTH: usize = 100;

/// What an update may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Main,
    Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DeleteOptions {
    pub(crate) grace_period_seconds: Option<i64>,
    pub(crate) preconditions: Value,
    pub(crate) dry_run: Option<Vec<String>>,
}

impl DeleteOptions {
    pub(crate) fn at_once() -> Self {
        Self { grace_period_seconds: Some(0), ..Self::default() }
    }
}

impl Store {
    pub(crate) fn create(
        &mut self,
        kind: Kind,
        namespace: &str,
        mut object: Value,
        now: Timestamp,
    ) -> Result<Object, StatusError> {
        let key = kind.at(namespace, &name_for(&object["metadata"]));
        if key.name.is_empty() || key.name.contains(['/', '%']) {
            return Err(StatusError::invalid(&key, "metadata.name is required, and may not contain / or %"));
        }
        admit(&key, &mut object)?;
        if kind.resource().namespaced && self.find(&Kind::Namespace.named(namespace))?.is_deleting() {
            return Err(StatusError::forbidden(&key, format_args!("namespace {namespace} is being terminated")));
        }
        if self.get(&key).is_some() {
            return Err(StatusError::already_exists(&key));
        }
        // Only a kubelet registers its object with a status.
        if kind != Kind::Node {
            object.merge(json!({"status": null}));
        }
        object.merge(json!({"status": initial_status(kind, &object)}));
        Ok(self.install(&key, object, now))
    }

    /// Stores an object of the cluster's own making, in place of any of its name.
    pub(crate) fn install(&mut self, key: &Key, mut object: Value, now: Timestamp) -> Object {
        self.remove(key);
        identify(key, &mut object);
        let generation = object.get("spec").map(|_| 1);
        object.merge(json!({"metadata": {
            "uid": uid(),
            "generation": generation,
            "creationTimestamp": time(now),
            "deletionTimestamp": null,
            "deletionGracePeriodSeconds": null,
        }}));
        self.put(key, object)
    }

    pub(crate) fn update(&mut self, key: &Key, mut given: Value, part: Part) -> Result<Object, StatusError> {
        let stored = self.find(key)?;
        check_preconditions(key, &stored, &given["metadata"])?;
        admit(key, &mut given)?;
        let (mut object, status) = match part {
            Part::Main => (given, stored["status"].clone()),
            Part::Status => (Value::clone(&stored), given["status"].clone()),
        };
        object.merge(json!({"status": null}));
        object.merge(json!({"status": status}));

        let metadata = &stored["metadata"];
        let generation = metadata["generation"].as_i64().map(|old| old + i64::from(object["spec"] != stored["spec"]));
        object.merge(json!({"metadata": {
            "uid": metadata["uid"],
            "generation": generation,
            "resourceVersion": metadata["resourceVersion"],
            "creationTimestamp": metadata["creationTimestamp"],
            "deletionTimestamp": metadata["deletionTimestamp"],
            "deletionGracePeriodSeconds": metadata["deletionGracePeriodSeconds"],
        }}));
        Ok(self.put_or_release(key, object))
    }

    /// Removes the object, or marks it if a finalizer, its kubelet or its content must act first.
    pub(crate) fn delete(&mut self, key: &Key, options: &DeleteOptions, now: Timestamp) -> Result<Object, StatusError> {
        let stored = self.find(key)?;
        check_preconditions(key, &stored, &options.preconditions)?;
        if key.kind == Kind::Namespace && matches!(key.name.as_str(), "default" | "kube-public" | "kube-system") {
            return Err(StatusError::forbidden(key, "this namespace may not be deleted"));
        }
        let grace = if key.kind == Kind::Pod { grace_seconds(&stored, options) } else { 0 };
        if stored["metadata"]["deletionGracePeriodSeconds"].as_i64().is_some_and(|granted| granted <= grace) {
            return Ok(stored);
        }
        let deadline = now.checked_add(SignedDuration::from_secs(grace)).map_err(StatusError::bad_request)?;
        let mut object = Value::clone(&stored);
        object.merge(json!({"metadata": {"deletionTimestamp": time(deadline), "deletionGracePeriodSeconds": grace}}));
        if key.kind == Kind::Namespace {
            object.merge(json!({"status": {"phase": "Terminating"}}));
        }
        Ok(self.put_or_release(key, object))
    }

    /// Removes a deleted object that nothing holds any more. A namespace is held by its content.
    fn put_or_release(&mut self, key: &Key, object: Value) -> Object {
        let metadata = &object["metadata"];
        let is_free = metadata["deletionGracePeriodSeconds"] == 0 && metadata["finalizers"].items().is_empty();
        if is_free && key.kind != Kind::Namespace {
            self.remove(key);
            return Object::new(object);
        }
        self.put(key, object)
    }
}

/// Whether a pod's containers have ended for good.
pub(crate) fn is_finished(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed")
}

fn grace_seconds(pod: &Value, options: &DeleteOptions) -> i64 {
    if pod["spec"]["nodeName"].text().is_empty() || is_finished(pod) {
        return 0;
    }
    let asked = options.grace_period_seconds.or(pod["spec"]["terminationGracePeriodSeconds"].as_i64());
    asked.unwrap_or(DEFAULT_GRACE_SECONDS).max(0)
}

fn check_preconditions(key: &Key, stored: &Value, expected: &Value) -> Result<(), StatusError> {
    let holds = |field| expected[field].text().is_empty() || expected[field] == stored["metadata"][field];
    if holds("uid") && holds("resourceVersion") { Ok(()) } else { Err(StatusError::conflict(key)) }
}

/// Checks a client's object against its URL and its type, and brings it into stored form.
fn admit(key: &Key, object: &mut Value) -> Result<(), StatusError> {
    let metadata = &object["metadata"];
    let agrees = |given: &Value, wanted: &str| given.text().is_empty() || wanted.is_empty() || given == wanted;
    if !metadata.is_object()
        || !agrees(&object["kind"], &key.kind.name())
        || !agrees(&metadata["namespace"], &key.namespace)
        || !agrees(&metadata["name"], &key.name)
    {
        return Err(StatusError::bad_request("the object's kind, namespace and name must be those of the URL"));
    }
    if depth(object) > MAX_DEPTH {
        return Err(StatusError::invalid(key, format_args!("it is nested more than {MAX_DEPTH} deep")));
    }
    identify(key, object);
    decode(key.kind, object).map_err(|error| StatusError::invalid(key, error))?;
    if key.kind == Kind::CustomResourceDefinition && Kind::defined_by(object).is_none() {
        return Err(StatusError::invalid(key, "it needs a group, a kind, a plural and a storage version"));
    }
    if key.kind == Kind::Secret {
        let plain = object["stringData"].as_object().into_iter().flatten();
        let encoded: Map<_, _> =
            plain.map(|(name, value)| (name.clone(), BASE64_STANDARD.encode(value.text()).into())).collect();
        let secret_type = object["type"].as_str().unwrap_or("Opaque");
        object.merge(json!({"data": encoded, "stringData": null, "type": secret_type}));
    }
    Ok(())
}

fn depth(value: &Value) -> usize {
    let fields = value.as_object().into_iter().flat_map(Map::values);
    1 + fields.chain(value.items()).map(depth).max().unwrap_or(0)
}

/// One malformed object would break every typed list of its kind, so those that controllers read are decoded in full.
fn decode(kind: Kind, object: &Value) -> serde_json::Result<()> {
    match kind {
        Kind::ConfigMap => core::v1::ConfigMap::deserialize(object).map(drop),
        Kind::DaemonSet => apps::v1::DaemonSet::deserialize(object).map(drop),
        Kind::Deployment => apps::v1::Deployment::deserialize(object).map(drop),
        Kind::Node => core::v1::Node::deserialize(object).map(drop),
        Kind::Pod => core::v1::Pod::deserialize(object).map(drop),
        Kind::PodDisruptionBudget => policy::v1::PodDisruptionBudget::deserialize(object).map(drop),
        Kind::Secret => core::v1::Secret::deserialize(object).map(drop),
        Kind::VolumeAttachment => storage::v1::VolumeAttachment::deserialize(object).map(drop),
        _ => ObjectMeta::deserialize(&object["metadata"]).map(drop),
    }
}

fn identify(key: &Key, object: &mut Value) {
    object.merge(json!({
        "apiVersion": key.kind.api_version(),
        "kind": key.kind.name(),
        "metadata": {"name": key.name, "namespace": (!key.namespace.is_empty()).then_some(&key.namespace)},
    }));
    if key.kind == Kind::Namespace {
        object.merge(json!({"metadata": {"labels": {"kubernetes.io/metadata.name": key.name}}}));
    }
}

fn initial_status(kind: Kind, object: &Value) -> Value {
    match kind {
        Kind::Namespace => json!({"phase": "Active"}),
        Kind::Pod => json!({"phase": "Pending"}),
        Kind::CustomResourceDefinition => {
            let holds = |type_| json!({"type": type_, "status": "True"});
            json!({"acceptedNames": object["spec"]["names"], "conditions": [holds("NamesAccepted"), holds("Established")]})
        }
        // A driver would attach it in a moment.
        Kind::VolumeAttachment => json!({"attached": true}),
        _ => object["status"].clone(),
    }
}

fn name_for(metadata: &Value) -> String {
    match (metadata["name"].text(), metadata["generateName"].text()) {
        ("", "") => String::new(),
        ("", prefix) => format!("{prefix}{}", Alphanumeric.sample_string(&mut rand::rng(), 5).to_lowercase()),
        (name, _) => name.to_owned(),
    }
}

fn uid() -> String {
    let group = |bytes| hex::encode((0..bytes).map(|_| rand::random()).collect::<Vec<u8>>());
    [4, 2, 2, 2, 6].map(group).join("-")
}
