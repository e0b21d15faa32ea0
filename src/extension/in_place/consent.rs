//! Asking whether a change can be made in place. It can if the extension's patches make all of it.

use serde_json::{Value, json};

use super::super::Caller;
use super::super::caller::unusable;
use super::super::hooks::{CanUpdateMachine, CanUpdateMachineSet, MachineObjects, MachineSetObjects, Patch, Question};
use crate::api::common::StringMap;
use crate::api::core::{Machine, MachineSet};
use crate::object::{Dynamic, Object};
use crate::runtime::Result;

/// Where a kind says what a Machine is like. The rest of it is no concern of the extension.
const SPEC: &str = "/spec";
const TEMPLATE_SPEC: &str = "/spec/template/spec";

/// A Machine with its parts, or a MachineSet with its templates.
pub(crate) struct Subject<K> {
    pub(crate) object: K,
    pub(crate) infrastructure: Dynamic,
    pub(crate) bootstrap: Option<Dynamic>,
}

/// The extension that updates a namespace's Machines in place.
pub(crate) struct Updater<'a> {
    caller: &'a Caller<'a>,
    handler: String,
}

impl<'a> Updater<'a> {
    pub(crate) fn of_machines(caller: &'a Caller<'a>) -> Result<Option<Self>> {
        Self::new(caller, caller.sole_handler::<CanUpdateMachine>()?)
    }

    pub(crate) fn of_machine_sets(caller: &'a Caller<'a>) -> Result<Option<Self>> {
        Self::new(caller, caller.sole_handler::<CanUpdateMachineSet>()?)
    }

    /// An update that nobody would carry out is never begun.
    fn new(caller: &'a Caller<'a>, handler: Option<String>) -> Result<Option<Self>> {
        let Some(handler) = handler else { return Ok(None) };
        Ok(caller.can_carry_out_updates()?.then_some(Self { caller, handler }))
    }

    pub(crate) async fn can_update_machine(
        &self,
        current: &Subject<Machine>,
        desired: &Subject<Machine>,
    ) -> Result<bool> {
        let Some(change) = Change::between(current, desired)? else { return Ok(false) };
        let objects = |Sketches { object, infrastructure, bootstrap }| MachineObjects {
            machine: object,
            infrastructure_machine: infrastructure,
            bootstrap_config: bootstrap,
        };
        let request =
            CanUpdateMachine { current: objects(change.current.clone()), desired: objects(change.desired.clone()) };
        let answer = self.caller.ask(&self.handler, &request, &StringMap::new()).await?;
        let patches = [&answer.machine_patch, &answer.infrastructure_machine_patch, &answer.bootstrap_config_patch];
        Ok(change.yields_to(patches, SPEC).map_err(|fault| unusable(CanUpdateMachine::HOOK, &self.handler, fault))?)
    }

    pub(crate) async fn can_update_machine_set(
        &self,
        current: &Subject<MachineSet>,
        desired: &Subject<MachineSet>,
    ) -> Result<bool> {
        let Some(change) = Change::between(current, desired)? else { return Ok(false) };
        let objects = |Sketches { object, infrastructure, bootstrap }| MachineSetObjects {
            machine_set: object,
            infrastructure_machine_template: infrastructure,
            bootstrap_config_template: bootstrap,
        };
        let request =
            CanUpdateMachineSet { current: objects(change.current.clone()), desired: objects(change.desired.clone()) };
        let answer = self.caller.ask(&self.handler, &request, &StringMap::new()).await?;
        let patches = [
            &answer.machine_set_patch,
            &answer.infrastructure_machine_template_patch,
            &answer.bootstrap_config_template_patch,
        ];
        let is_made = change.yields_to(patches, TEMPLATE_SPEC);
        Ok(is_made.map_err(|fault| unusable(CanUpdateMachineSet::HOOK, &self.handler, fault))?)
    }
}

#[derive(Clone)]
struct Sketches {
    object: Value,
    infrastructure: Value,
    bootstrap: Option<Value>,
}

struct Change {
    current: Sketches,
    desired: Sketches,
}

impl Change {
    /// `None` if a part would change its kind, which no update can do.
    fn between<K: Object>(current: &Subject<K>, desired: &Subject<K>) -> Result<Option<Self>> {
        let kinds = |subject: &Subject<K>| {
            (subject.infrastructure.resource(), subject.bootstrap.as_ref().map(Object::resource))
        };
        let sketches = |subject: &Subject<K>| -> Result<_> {
            Ok(Sketches {
                object: sketch(&subject.object)?,
                infrastructure: sketch(&subject.infrastructure)?,
                bootstrap: subject.bootstrap.as_ref().map(sketch).transpose()?,
            })
        };
        if kinds(current) != kinds(desired) {
            return Ok(None);
        }
        Ok(Some(Self { current: sketches(current)?, desired: sketches(desired)? }))
    }

    /// Whether the patches leave no difference at `pointer`.
    fn yields_to(self, [object, infrastructure, bootstrap]: [&Patch; 3], pointer: &str) -> Result<bool, String> {
        let Self { current, desired } = self;
        let arrives = |mut current: Value, desired: Value, patch: &Patch| -> Result<bool, String> {
            let kind = current.get("kind").and_then(Value::as_str).unwrap_or_default().to_owned();
            patch.apply(&mut current).map_err(|cause| format!("its patch does not fit the {kind}: {cause}"))?;
            Ok(substance(&current, pointer) == substance(&desired, pointer))
        };
        let configs = current.bootstrap.zip(desired.bootstrap);
        Ok(arrives(current.object, desired.object, object)?
            && arrives(current.infrastructure, desired.infrastructure, infrastructure)?
            && configs.map_or(Ok(true), |(current, desired)| arrives(current, desired, bootstrap))?)
    }
}

/// A spec without its references to parts or templates, as those are compared by their content.
fn substance(object: &Value, pointer: &str) -> Value {
    let mut spec = object.pointer(pointer).cloned().unwrap_or_else(|| json!({}));
    let kind = object.get("kind").and_then(Value::as_str);
    if matches!(kind, Some("Machine" | "MachineSet")) {
        json_patch::merge(&mut spec, &json!({"infrastructureRef": null, "bootstrap": {"configRef": null}}));
    }
    spec
}

/// An object without its status, and with no metadata but what names and describes it.
fn sketch(object: &impl Object) -> Result<Value> {
    let (resource, key) = (object.resource(), object.key());
    let (labels, annotations) = (object.labels(), object.annotations());
    Ok(json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": key.name, "namespace": key.namespace, "labels": labels, "annotations": annotations},
        "spec": object.encode()?.get("spec").unwrap_or(&json!({})),
    }))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;
    use kube::core::{ApiResource, GroupVersionKind};

    use super::*;

    fn template(kind: &str, spec: Value) -> Dynamic {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.org", "v1", kind));
        Dynamic::decode(&resource, &json!({"metadata": {}, "spec": {"template": {"spec": spec}}}).to_string()).unwrap()
    }

    fn set(version: &str, size: u32, files: Value) -> Subject<MachineSet> {
        let machine = json!({"version": version, "infrastructureRef": {"name": format!("size-{size}")}});
        Subject {
            object: serde_json::from_value(json!({"spec": {"replicas": size, "template": {"spec": machine}}})).unwrap(),
            infrastructure: template("BoxTemplate", json!({"size": size})),
            bootstrap: Some(template("ConfigTemplate", json!({"files": files}))),
        }
    }

    fn patch(kind: &str, content: &Value) -> Patch {
        Patch { patch_type: kind.into(), patch: Some(ByteString(content.to_string().into())) }
    }

    fn setting(spec: Value) -> Patch {
        patch("JSONMergePatch", &json!({"spec": {"template": {"spec": spec}}}))
    }

    fn change_to(desired: &Subject<MachineSet>) -> Option<Change> {
        Change::between(&set("v1.33.4", 1, json!(["a"])), desired).unwrap()
    }

    #[test]
    fn a_change_is_made_in_place_only_if_the_patches_make_all_of_it_and_no_more() {
        let (none, files) = (setting(json!({})), setting(json!({"files": ["b"]})));
        let (version, size) = (setting(json!({"version": "v1.34.3"})), setting(json!({"size": 2})));
        let cases = [
            ("files", set("v1.33.4", 1, json!(["b"])), [&none, &none, &files], true),
            ("declined", set("v1.33.4", 1, json!(["b"])), [&none, &none, &none], false),
            ("other files", set("v1.33.4", 1, json!(["c"])), [&none, &none, &files], false),
            ("not the version", set("v1.34.3", 1, json!(["b"])), [&none, &none, &files], false),
            ("too much", set("v1.33.4", 1, json!(["b"])), [&none, &size, &files], false),
            ("all, whatever the names", set("v1.34.3", 2, json!(["b"])), [&version, &size, &files], true),
        ];
        for (case, desired, patches, want) in cases {
            assert_eq!(change_to(&desired).unwrap().yields_to(patches, TEMPLATE_SPEC), Ok(want), "{case}");
        }
    }

    #[test]
    fn a_patch_that_does_not_fit_is_an_error_and_no_refusal() {
        let (none, broken) = (setting(json!({})), patch("JSONPatch", &json!([{"op": "remove", "path": "/absent"}])));
        let change = change_to(&set("v1.33.4", 2, json!(["a"]))).unwrap();
        let error = change.yields_to([&none, &broken, &none], TEMPLATE_SPEC).unwrap_err();
        assert!(error.contains("does not fit the BoxTemplate"), "{error}");
    }

    #[test]
    fn a_part_never_changes_its_kind() {
        let same = || set("v1.33.4", 1, json!(["a"]));
        assert!(change_to(&Subject { bootstrap: None, ..same() }).is_none());
        assert!(change_to(&Subject { infrastructure: template("CrateTemplate", json!({})), ..same() }).is_none());
    }
}
