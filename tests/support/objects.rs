//! One namespace of one API server, by kind and name.

use kube::Api;
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

use super::{Object, kinds};

const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

/// Reads and writes objects as JSON. A request that fails fails the test, unless the method's name begins with `try`.
#[derive(Clone)]
pub struct Objects {
    client: kube::Client,
    namespace: String,
}

impl Objects {
    pub fn new(client: kube::Client, namespace: &str) -> Self {
        Self { client, namespace: namespace.to_owned() }
    }

    /// The `default` namespace of the cluster that a kubeconfig's current context leads to.
    pub async fn connect(kubeconfig: Kubeconfig) -> Self {
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        Self::new(config.try_into().unwrap(), "default")
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// The namespace's name.
    pub fn name(&self) -> &str {
        &self.namespace
    }

    /// Another namespace of the same API server.
    pub fn within(&self, namespace: &str) -> Self {
        Self::new(self.client(), namespace)
    }

    /// For whatever the other methods do not cover.
    pub fn api(&self, kind: &str) -> Api<DynamicObject> {
        self.api_in_version(kinds::api_version(kind), kind)
    }

    fn api_in_version(&self, api_version: &str, kind: &str) -> Api<DynamicObject> {
        let resource = kinds::resource(api_version, kind);
        if kinds::is_namespaced(kind) {
            Api::namespaced_with(self.client(), &self.namespace, &resource)
        } else {
            Api::all_with(self.client(), &resource)
        }
    }

    /// The API for `object`, and the object with its `apiVersion`, which tests may leave out, like its namespace.
    fn locate(&self, object: &Value) -> (Api<DynamicObject>, DynamicObject) {
        let mut object = object.clone();
        if object["apiVersion"].is_null() {
            object["apiVersion"] = kinds::api_version(object.kind()).into();
        }
        let home = self.within(object["metadata"]["namespace"].as_str().unwrap_or(self.name()));
        (home.api_in_version(object.text("/apiVersion"), object.kind()), serde_json::from_value(object).unwrap())
    }

    pub async fn get(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).await.unwrap_or_else(|| panic!("{kind} {name} does not exist"))
    }

    pub async fn find(&self, kind: &str, name: &str) -> Option<Value> {
        expect(self.api(kind).get_opt(name).await, "get", kind, name).map(json)
    }

    /// Every object of a kind, by name.
    pub async fn list(&self, kind: &str) -> Vec<Value> {
        self.select(kind, "").await
    }

    /// The objects that match a label selector, such as `a=b,!c`.
    pub async fn select(&self, kind: &str, labels: &str) -> Vec<Value> {
        expect(self.try_select(kind, labels).await, "list", kind, labels)
    }

    pub async fn try_select(&self, kind: &str, labels: &str) -> kube::Result<Vec<Value>> {
        let mut items: Vec<Value> =
            self.api(kind).list(&ListParams::default().labels(labels)).await?.into_iter().map(json).collect();
        // Items of built-in kinds come without it.
        items.iter_mut().for_each(|item| item["kind"] = kind.into());
        Ok(items)
    }

    pub async fn create(&self, object: &Value) -> Value {
        expect(self.try_create(object).await, "create", object.kind(), object.name())
    }

    pub async fn try_create(&self, object: &Value) -> kube::Result<Value> {
        let (api, object) = self.locate(object);
        api.create(&PostParams::default(), &object).await.map(json)
    }

    /// Like `kubectl apply --server-side --force-conflicts`.
    pub async fn apply(&self, object: &Value) -> Value {
        let (api, body) = self.locate(object);
        let applied = api.patch(object.name(), &PatchParams::apply("test").force(), &Patch::Apply(body)).await;
        json(expect(applied, "apply", object.kind(), object.name()))
    }

    pub async fn apply_all(&self, objects: &[Value]) {
        for object in objects {
            self.apply(object).await;
        }
    }

    /// Sends a JSON merge patch, in which null removes a field.
    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        expect(self.try_patch(kind, name, patch).await, "patch", kind, name)
    }

    pub async fn try_patch(&self, kind: &str, name: &str, patch: Value) -> kube::Result<Value> {
        self.api(kind).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.map(json)
    }

    /// Like `kubectl replace`, which takes the present resource version for a manifest that names none.
    pub async fn replace(&self, object: &Value) -> Value {
        expect(self.try_replace(object).await, "replace", object.kind(), object.name())
    }

    pub async fn try_replace(&self, object: &Value) -> kube::Result<Value> {
        let (api, mut body) = self.locate(object);
        loop {
            body.metadata.resource_version = api.get(object.name()).await?.metadata.resource_version;
            match api.replace(object.name(), &PostParams::default(), &body).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                replaced => return replaced.map(json),
            }
        }
    }

    /// Puts these in place of all the object's annotations, by a JSON patch.
    pub async fn try_replace_annotations(&self, object: &Value, annotations: Value) -> kube::Result<Value> {
        let patch = serde_json::json!([{"op": "add", "path": "/metadata/annotations", "value": annotations}]);
        let patch = Patch::<()>::Json(serde_json::from_value(patch).unwrap());
        self.api(object.kind()).patch(object.name(), &PatchParams::default(), &patch).await.map(json)
    }

    /// Deletes objects of a paused Cluster as `clusterctl move` does. The garbage collector may come first.
    pub async fn delete_as_clusterctl(&self, objects: impl IntoIterator<Item = &Value>) {
        for object in objects {
            let (kind, name) = (object.kind(), object.name());
            let _ = self.try_replace_annotations(object, serde_json::json!({DELETE_FOR_MOVE: ""})).await;
            let _ = self.api(kind).delete(name, &DeleteParams::background()).await;
            let _ = self.try_patch(kind, name, serde_json::json!({"metadata": {"finalizers": null}})).await;
            assert_eq!(self.find(kind, name).await, None);
        }
    }

    pub async fn patch_status(&self, kind: &str, name: &str, patch: Value) -> Value {
        let patched = self.api(kind).patch_status(name, &PatchParams::default(), &Patch::Merge(patch)).await;
        json(expect(patched, "patch the status of", kind, name))
    }

    /// Sets an annotation, or removes it.
    pub async fn annotate(&self, kind: &str, name: &str, key: &str, value: Option<&str>) -> Value {
        self.patch(kind, name, serde_json::json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// Asks for deletion, and does not wait. The object may be gone already.
    pub async fn delete(&self, kind: &str, name: &str) {
        self.delete_with(kind, name, &DeleteParams::background()).await;
    }

    pub async fn try_delete(&self, kind: &str, name: &str) -> kube::Result<()> {
        self.api(kind).delete(name, &DeleteParams::background()).await.map(drop)
    }

    pub async fn delete_with(&self, kind: &str, name: &str, params: &DeleteParams) {
        match self.api(kind).delete(name, params).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => {}
            other => drop(expect(other, "delete", kind, name)),
        }
    }
}

fn json(object: DynamicObject) -> Value {
    serde_json::to_value(object).unwrap()
}

fn expect<T>(result: kube::Result<T>, verb: &str, kind: &str, name: &str) -> T {
    result.unwrap_or_else(|error| panic!("cannot {verb} {kind} {name}: {error}"))
}
