//! The objects that upstream's v1beta1 always serves, even empty, and that patches for that version rely on.
//!
//! Only patches get them. In the API they would upset server-side apply, which turns an object that it empties into null.

use serde_json::{Value, json};

use super::path::{get, join, put, steps};
use crate::api::keys::group;

/// Each is the path of an object, and those that it always has, within `spec.template.spec`.
type Table = &'static [(&'static str, &'static str)];

const KUBEADM: Table = &[
    ("clusterConfiguration", "apiServer controllerManager dns etcd networking scheduler"),
    ("initConfiguration", "localAPIEndpoint nodeRegistration"),
    ("joinConfiguration", "discovery nodeRegistration"),
    ("joinConfiguration.controlPlane", "localAPIEndpoint"),
    ("joinConfiguration.discovery.file.kubeConfig", "user"),
];

const IN_MEMORY_MACHINE: Table = &[
    ("backend.inMemory.apiServer", "provisioning"),
    ("backend.inMemory.etcd", "provisioning"),
    ("backend.inMemory.node", "provisioning"),
    ("backend.inMemory.vm", "provisioning"),
];

/// The paths of a template's objects, each after that of its parent.
fn paths(template: &Value) -> Vec<String> {
    let group = template["apiVersion"].as_str().and_then(|it| it.strip_suffix("/v1beta1"));
    let (own, kubeadm): (Table, _) = match group.zip(template["kind"].as_str()) {
        Some((group::BOOTSTRAP, "KubeadmConfigTemplate")) => (KUBEADM, None),
        Some((group::CONTROL_PLANE, "KubeadmControlPlaneTemplate")) => {
            (&[("", "kubeadmConfigSpec"), ("machineTemplate", "metadata")], Some("kubeadmConfigSpec"))
        }
        Some((group::INFRASTRUCTURE, "DockerClusterTemplate")) => (&[("", "loadBalancer")], None),
        Some((group::INFRASTRUCTURE, "DevClusterTemplate")) => (&[("backend.docker", "loadBalancer")], None),
        Some((group::INFRASTRUCTURE, "DockerMachineTemplate")) => (&[], None),
        Some((group::INFRASTRUCTURE, "DevMachineTemplate")) => (IN_MEMORY_MACHINE, None),
        Some((group::INFRASTRUCTURE, "DockerMachinePoolTemplate")) => (&[("", "template")], None),
        _ => return Vec::new(),
    };
    let mut paths =
        Vec::from(["spec", "spec.template", "spec.template.metadata", "spec.template.spec"].map(String::from));
    for (base, table) in [("", own)].into_iter().chain(kubeadm.map(|base| (base, KUBEADM))) {
        for (parent, names) in table {
            let parent = join(&join("spec.template.spec", base), parent);
            paths.extend(names.split(' ').map(|name| join(&parent, name)));
        }
    }
    paths
}

fn lacks(template: &Value, path: &[&str]) -> bool {
    get(template, path).is_none_or(Value::is_null)
}

/// Adds each whose parent the template has.
pub(crate) fn add(template: &mut Value) {
    for path in paths(template) {
        let path = steps(&path);
        if lacks(template, &path) && path.split_last().is_some_and(|(_, parent)| !lacks(template, parent)) {
            put(template, &path, json!({}));
        }
    }
}

/// Brings back the parent of a JSON pointer, if it is or holds one of them.
///
/// The stored version keeps no empty object, so `clusterConfiguration: {scheduler: {}}` is read back as nothing.
pub(crate) fn restore_parent(template: &mut Value, pointer: &str) {
    let Some((parent, _)) = pointer.rsplit_once('/') else { return };
    let parent: Vec<_> = parent.split('/').skip(1).collect();
    if lacks(template, &parent) && paths(template).iter().any(|path| steps(path).starts_with(&parent)) {
        put(template, &parent, json!({}));
    }
}

/// Removes those that are still empty, unless `original` has them.
pub(crate) fn remove(template: &mut Value, original: &Value) {
    for path in paths(template).iter().rev().filter(|path| lacks(original, &steps(path))) {
        let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
        let parent = steps(parent).into_iter().try_fold(&mut *template, |value, step| value.get_mut(step));
        if let Some(fields) = parent.and_then(Value::as_object_mut) {
            fields.retain(|key, field| key != name || *field != json!({}));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_gains_what_upstream_serves_below_what_it_has_and_loses_it_again() {
        let cases = [
            (group::BOOTSTRAP, "KubeadmConfigTemplate", Value::Null, json!({})),
            (
                group::BOOTSTRAP,
                "KubeadmConfigTemplate",
                json!({"joinConfiguration": {"controlPlane": {}, "discovery": {}}}),
                json!({"joinConfiguration": {"controlPlane": {"localAPIEndpoint": {}}, "discovery": {}, "nodeRegistration": {}}}),
            ),
            (
                group::CONTROL_PLANE,
                "KubeadmControlPlaneTemplate",
                json!({"kubeadmConfigSpec": {"clusterConfiguration": {"dns": {"imageTag": "a"}}}}),
                json!({"kubeadmConfigSpec": {"clusterConfiguration": {
                    "apiServer": {}, "controllerManager": {}, "dns": {"imageTag": "a"}, "etcd": {}, "networking": {}, "scheduler": {},
                }}}),
            ),
            (group::INFRASTRUCTURE, "DockerClusterTemplate", json!({}), json!({"loadBalancer": {}})),
            (
                group::INFRASTRUCTURE,
                "DevClusterTemplate",
                json!({"backend": {"docker": {}}}),
                json!({"backend": {"docker": {"loadBalancer": {}}}}),
            ),
        ];
        for (group, kind, spec, served) in cases {
            let mut original = json!({"apiVersion": format!("{group}/v1beta1"), "kind": kind});
            if !spec.is_null() {
                original["spec"] = json!({"template": {"spec": spec}});
            }
            let mut template = original.clone();

            add(&mut template);
            assert_eq!(template["spec"], json!({"template": {"metadata": {}, "spec": served}}));

            remove(&mut template, &original);
            assert_eq!(template, original);
        }
    }
}
