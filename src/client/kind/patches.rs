//! kind's patches to kubeadm's documents.
//!
//! While a document is patched its flags are a mapping, as in v1beta3. So they merge by name, as kind has them do.

use serde_json::{Value, json};

use super::config::JsonPatch;
use super::findings::Findings;
use crate::render::yaml;

pub(super) const CLUSTER: &str = "ClusterConfiguration";
pub(super) const INIT: &str = "InitConfiguration";
pub(super) const JOIN: &str = "JoinConfiguration";
pub(super) const KUBELET: &str = "KubeletConfiguration";
pub(super) const KUBE_PROXY: &str = "KubeProxyConfiguration";

const V1BETA3: &str = "kubeadm.k8s.io/v1beta3";
const V1BETA4: &str = "kubeadm.k8s.io/v1beta4";
/// From this release on, kind writes kubeadm's documents in v1beta4.
const FIRST_IN_V1BETA4: (u64, u64) = (1, 36);
const ARGUMENTS: [&str; 5] = [
    "/apiServer/extraArgs",
    "/controllerManager/extraArgs",
    "/scheduler/extraArgs",
    "/etcd/local/extraArgs",
    "/nodeRegistration/kubeletExtraArgs",
];
const CERTIFICATE_NAMES: &str = "/apiServer/certSANs";

pub(super) struct Patch {
    /// Where it stands in the configuration.
    field: String,
    kind: String,
    api_version: String,
    change: Change,
}

enum Change {
    Merge(Value),
    Json(json_patch::Patch),
}

/// A document of kubeadm's, with the fields of the configuration that have changed it.
pub(super) struct Patched {
    pub(super) kind: &'static str,
    pub(super) value: Value,
    steps: Vec<(String, Value)>,
}

/// The patches of the cluster or of one node, in the order in which they apply. `at` is empty, or ends in a dot.
pub(super) fn read(
    at: &str,
    (merges, operations): (&[String], &[JsonPatch]),
    (kinds, release): (&[&str], (u64, u64)),
    findings: &mut Findings<'_>,
) -> Vec<Patch> {
    let mut patches = Vec::new();
    for (position, text) in merges.iter().enumerate() {
        let field = format!("{at}kubeadmConfigPatches[{position}]");
        for mut value in findings.accept(&field, yaml::read(text)).unwrap_or_default() {
            let mut take = |key| value.as_object_mut().and_then(|fields| fields.remove(key)).unwrap_or_default();
            let [kind, api_version, _] =
                ["kind", "apiVersion", "metadata"].map(|key| take(key).as_str().unwrap_or_default().to_owned());
            patches.push(Patch { field: field.clone(), kind, api_version, change: Change::Merge(value) });
        }
    }
    for (position, JsonPatch { group, version, kind, patch }) in operations.iter().enumerate() {
        let field = format!("{at}kubeadmConfigPatchesJSON6902[{position}]");
        let api_version = if group.is_empty() { version.clone() } else { format!("{group}/{version}") };
        if let Some(patch) = findings.accept(&field, read_operations(patch)) {
            patches.push(Patch { field, kind: kind.clone(), api_version, change: Change::Json(patch) });
        }
    }
    patches.retain(|patch| patch.has_target(kinds, findings));

    // Where a patch is given in both of kubeadm's versions, the one counts that kind would use.
    let (usual, other) = if release < FIRST_IN_V1BETA4 { (V1BETA3, V1BETA4) } else { (V1BETA4, V1BETA3) };
    let covered: Vec<_> = patches.iter().filter(|it| it.api_version == usual).map(|it| it.kind.clone()).collect();
    patches.retain(|patch| patch.api_version != other || !covered.contains(&patch.kind));
    patches.iter_mut().filter(|patch| patch.api_version.is_empty()).for_each(|patch| patch.api_version = usual.into());
    patches
}

/// RFC 6902 operations, in YAML or JSON.
pub(super) fn read_operations(text: &str) -> Result<json_patch::Patch, String> {
    serde_json::from_value(yaml::read_one(text).map_err(|error| error.to_string())?).map_err(|error| error.to_string())
}

impl Patch {
    /// kind passes over a patch that matches none of a node's documents, and working configurations have such.
    fn has_target(&self, kinds: &[&str], findings: &mut Findings<'_>) -> bool {
        let Self { field, kind, api_version, .. } = self;
        let versions: &[_] = match kind.as_str() {
            KUBELET => &["kubelet.config.k8s.io/v1beta1"],
            KUBE_PROXY => &["kubeproxy.config.k8s.io/v1alpha1"],
            _ => &[V1BETA3, V1BETA4],
        };
        let why = if !kinds.contains(&kind.as_str()) {
            format!("nothing here is of the kind {kind:?}")
        } else if !api_version.is_empty() && !versions.contains(&api_version.as_str()) {
            format!("{api_version} is not in use")
        } else {
            return true;
        };
        findings.note(field, format!("has no effect, as in kind: {why}"));
        false
    }

    fn apply(&self, document: &mut Value) -> Result<(), String> {
        match &self.change {
            Change::Merge(patch) => {
                let mut patch = patch.clone();
                arguments_as_maps(&mut patch)?;
                if let Some(Value::Array(added)) = patch.pointer_mut(CERTIFICATE_NAMES)
                    && let Some(Value::Array(present)) = document.pointer(CERTIFICATE_NAMES)
                {
                    added.retain(|name| !present.contains(name));
                    added.splice(..0, present.clone());
                }
                json_patch::merge(document, &patch);
                Ok(())
            }
            Change::Json(operations) => {
                if self.api_version == V1BETA4 {
                    arguments_as_lists(document);
                }
                let outcome = json_patch::patch(document, operations).map_err(|error| error.to_string());
                arguments_as_maps(document).and(outcome)
            }
        }
    }
}

impl Patched {
    pub(super) fn new<'a>(
        kind: &'static str,
        mut value: Value,
        patches: impl IntoIterator<Item = &'a Patch>,
        findings: &mut Findings<'_>,
    ) -> Self {
        let mut steps = vec![("kubeadmConfigPatches".to_owned(), value.clone())];
        for patch in patches.into_iter().filter(|patch| patch.kind == kind) {
            let mut next = value.clone();
            let applied = patch
                .apply(&mut next)
                .and_then(|()| if next.is_object() { Ok(()) } else { Err(format!("would leave no {kind}")) });
            if findings.accept(&patch.field, applied).is_some() {
                steps.push((patch.field.clone(), next.clone()));
                value = next;
            }
        }
        Self { kind, value, steps }
    }

    /// Takes a field such as `networking.podSubnet` out of the document.
    pub(super) fn take(&mut self, path: &str) -> Option<Value> {
        let pointer = pointer(path);
        let (parent, name) = pointer.rsplit_once('/')?;
        self.value.pointer_mut(parent)?.as_object_mut()?.remove(name).filter(|value| !value.is_null())
    }

    /// Refuses a field of the document, in the name of the last patch that changed it.
    pub(super) fn refuse(&self, path: &str, why: impl std::fmt::Display, findings: &mut Findings<'_>) {
        let pointer = pointer(path);
        let changed = self.steps.windows(2).rfind(|pair| pair[0].1.pointer(&pointer) != pair[1].1.pointer(&pointer));
        let field = changed.and_then(<[_]>::last).or(self.steps.last()).map_or("", |(field, _)| field);
        findings.refuse(field, format!("{}.{path}: {why}", self.kind));
    }
}

fn pointer(path: &str) -> String {
    path.split(['.', '[', ']']).filter(|step| !step.is_empty()).flat_map(|step| ["/", step]).collect()
}

fn arguments_as_maps(document: &mut Value) -> Result<(), String> {
    for pointer in ARGUMENTS {
        if let Some(arguments) = document.pointer_mut(pointer)
            && let Value::Array(list) = arguments
        {
            let entries = list.iter().map(|it| Some((it["name"].as_str()?, it["value"].clone())));
            let name = pointer.rsplit('/').next().unwrap_or_default();
            *arguments = entries.collect::<Option<_>>().ok_or(format!("each of {name} needs a name and a value"))?;
        }
    }
    Ok(())
}

/// As v1beta4 and Cluster API have them. A flag's value is a string, however it was written.
pub(super) fn arguments_as_lists(document: &mut Value) {
    for pointer in ARGUMENTS {
        if let Some(arguments) = document.pointer_mut(pointer)
            && let Value::Object(map) = arguments
        {
            let text = |value: &Value| match value {
                Value::Bool(_) | Value::Number(_) => value.to_string().into(),
                other => other.clone(),
            };
            *arguments = map.iter().map(|(name, value)| json!({"name": name, "value": text(value)})).collect();
        }
    }
}
