//! What the topology adds to the template of a control plane, of any provider.

use serde_json::json;

use super::super::Part;
use super::fields::{either, machine_spec, put, set_timeouts};
use super::outline::Outline;
use crate::api::common::TemplateMeta;
use crate::api::core::{ControlPlaneClass, ControlPlaneTopology};
use crate::contract::Contract;
use crate::object::Dynamic;

pub(super) fn complete(
    plane: &mut Dynamic,
    outline: &Outline<'_>,
    own: &ControlPlaneTopology,
    class: &ControlPlaneClass,
) {
    let contract = outline.blueprint.control_plane_contract;
    put(plane, "spec.version", json!(outline.version));
    if let Some(replicas) = own.replicas {
        put(plane, "spec.replicas", json!(replicas));
    }
    if let Some(after) = &own.rollout.after {
        let field = if contract == Contract::V1Beta1 { "spec.rolloutAfter" } else { "spec.rollout.after" };
        put(plane, field, json!(after));
    }

    let machine = machine_spec(&outline.unit, contract);
    set_timeouts(plane, &outline.unit, contract, &outline.timeouts);
    let (gates, taints) = (either(&own.readiness_gates, &class.readiness_gates), either(&own.taints, &class.taints));
    if !gates.is_empty() {
        put(plane, &format!("{machine}.readinessGates"), json!(gates));
    }
    if !taints.is_empty() {
        put(plane, &format!("{machine}.taints"), json!(taints));
    }

    // A control plane that a cloud runs has no machine template.
    let Some(source) = outline.source(Part::Machines) else { return };
    let resource = &source.template.resource;
    let reference = match contract {
        Contract::V1Beta2 => json!(outline.reference(Part::Machines)),
        Contract::V1Beta1 => json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "namespace": plane.metadata.namespace,
            "name": source.name,
        }),
    };
    put(plane, &format!("{machine}.infrastructureRef"), reference);

    const METADATA: &str = "spec.machineTemplate.metadata";
    let mut metadata: TemplateMeta = plane.field(METADATA).unwrap_or_default();
    metadata.labels.extend(outline.metadata.labels.clone());
    metadata.annotations.extend(outline.metadata.annotations.clone());
    put(plane, METADATA, json!(metadata));
}
