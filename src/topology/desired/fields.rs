//! Setting fields in objects whose kinds are known only by their contract.

use serde_json::{Map, Value};

use super::super::Unit;
use crate::api::core::MachineDeletionSpec;
use crate::api::duration;
use crate::contract::Contract;
use crate::object::Dynamic;

/// Sets the field at a dotted path, and makes the objects on the way to it.
pub(in crate::topology) fn put(object: &mut Dynamic, path: &str, value: Value) {
    let field = path.split('.').fold(&mut object.body, |parent, step| {
        if !parent.is_object() {
            *parent = Map::new().into();
        }
        &mut parent[step]
    });
    *field = value;
}

/// Where a unit describes its Machines. Only a control plane's layout depends on the contract.
pub(super) fn machine_spec(unit: &Unit, contract: Contract) -> &'static str {
    match (unit, contract) {
        (Unit::ControlPlane, Contract::V1Beta1) => "spec.machineTemplate",
        (Unit::ControlPlane, Contract::V1Beta2) => "spec.machineTemplate.spec",
        _ => "spec.template.spec",
    }
}

/// Sets those timeouts that `timeouts` has, and tells whether that changed any.
pub(crate) fn set_timeouts(
    object: &mut Dynamic,
    unit: &Unit,
    contract: Contract,
    timeouts: &MachineDeletionSpec,
) -> bool {
    let within = machine_spec(unit, contract);
    let mut changed = false;
    for (name, seconds) in [
        ("nodeDrainTimeout", timeouts.node_drain_timeout_seconds),
        ("nodeVolumeDetachTimeout", timeouts.node_volume_detach_timeout_seconds),
        ("nodeDeletionTimeout", timeouts.node_deletion_timeout_seconds),
    ] {
        let Some(seconds) = seconds else { continue };
        let (path, value) = match (unit, contract) {
            (Unit::ControlPlane, Contract::V1Beta1) => {
                (format!("{within}.{name}"), duration::format(seconds.unsigned_abs().into()).into())
            }
            _ => (format!("{within}.deletion.{name}Seconds"), Value::from(seconds)),
        };
        changed |= object.field::<Value>(&path).as_ref() != Some(&value);
        put(object, &path, value);
    }
    changed
}

/// Templates of older providers cannot leave the endpoint out. To apply it would undo what the provider fills in.
pub(super) fn drop_empty_endpoint(object: &mut Dynamic) {
    const FIELD: &str = "controlPlaneEndpoint";
    let Some(Value::Object(spec)) = object.body.get_mut("spec") else { return };
    if let Some(Value::Object(endpoint)) = spec.get_mut(FIELD) {
        endpoint.retain(|_, value| value.as_str() != Some("") && value.as_i64() != Some(0));
        if endpoint.is_empty() {
            spec.remove(FIELD);
        }
    }
}

/// A list in the topology replaces the class's.
pub(super) fn either<T: Clone>(own: &[T], class: &[T]) -> Vec<T> {
    if own.is_empty() { class } else { own }.to_vec()
}
