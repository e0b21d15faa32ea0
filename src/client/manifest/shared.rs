//! The objects of a manifest that are there for any cluster to use, and so do not go with this one.

use serde_json::Value;

use super::Manifest;
use crate::api::keys::annotation;
use crate::object::{Dynamic, Object};

const SHARED_KINDS: [&str; 3] = ["ExtensionConfig", "ClusterClass", "ClusterResourceSet"];

impl Manifest {
    /// Takes out classes, add-ons and extensions, with all that they name. Each comes after what it names.
    pub(crate) fn take_shared(&mut self) -> Vec<Dynamic> {
        let is_root = |object: &mut Dynamic| {
            object.resource.group.ends_with("cluster.x-k8s.io") && SHARED_KINDS.contains(&object.kind())
        };
        let mut shared: Vec<_> = self.others.extract_if(.., is_root).collect();
        shared.sort_by_key(|object| SHARED_KINDS.iter().position(|kind| *kind == object.kind()));
        loop {
            let is_used = |object: &mut Dynamic| shared.iter().any(|user| uses(user, object));
            let used: Vec<_> = self.others.extract_if(.., is_used).collect();
            if used.is_empty() {
                return shared;
            }
            shared.splice(..0, used);
        }
    }
}

fn uses(user: &Dynamic, object: &Dynamic) -> bool {
    let is_material = object.kind().ends_with("Template") || ["Secret", "ConfigMap"].contains(&object.kind());
    let holds_its_authority = || {
        let secret = user.annotation(annotation::INJECT_CA_FROM_SECRET);
        secret.and_then(|it| it.split_once('/')) == Some((object.namespace(), object.name()))
    };
    is_material
        && (user.namespace() == object.namespace() && names(&user.body["spec"], object) || holds_its_authority())
}

/// Providers refer to Secrets in shapes of their own, but always by a `name`.
fn names(value: &Value, object: &Dynamic) -> bool {
    match value {
        Value::Object(fields) => {
            let of_its_kind = fields.get("kind").map_or(!object.kind().ends_with("Template"), |it| it == object.kind());
            value["name"] == object.name() && of_its_kind || fields.values().any(|field| names(field, object))
        }
        Value::Array(items) => items.iter().any(|item| names(item, object)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::client::input::Source;

    #[test]
    fn a_class_and_an_add_on_are_shared_with_all_that_they_name_and_come_after_it() {
        let text = "\
            {apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: demo}}\n---\n\
            {apiVersion: addons.cluster.x-k8s.io/v1beta2, kind: ClusterResourceSet, metadata: {name: s}, \
             spec: {resources: [{kind: ConfigMap, name: cni}]}}\n---\n\
            {apiVersion: cluster.x-k8s.io/v1beta2, kind: ClusterClass, metadata: {name: c}, \
             spec: {infrastructure: {templateRef: {kind: BoxTemplate, name: box}}}}\n---\n\
            {apiVersion: a/v1, kind: BoxTemplate, metadata: {name: box}, spec: {login: {name: key}}}\n---\n\
            {apiVersion: v1, kind: Secret, metadata: {name: key}}\n---\n\
            {apiVersion: v1, kind: Secret, metadata: {name: cni}}\n---\n\
            {apiVersion: v1, kind: ConfigMap, metadata: {name: cni}}";
        let mut manifest = Manifest::parse(vec![Source::new("c.yaml", text)], None).unwrap();
        let titles = |objects: &[Dynamic]| objects.iter().map(Dynamic::to_string).collect::<Vec<_>>();

        let shared = titles(&manifest.take_shared());

        assert_eq!(
            shared,
            ["Secret key", "BoxTemplate box", "ConfigMap cni", "ClusterClass c", "ClusterResourceSet s"]
        );
        assert_eq!(titles(&manifest.others), ["Secret cni"]);
    }
}
