//! The MachineHealthCheck of a control plane or a deployment.

use serde_json::json;

use super::super::{Part, Recipe};
use super::outline::Outline;
use crate::api::core::{
    MachineDeploymentTopologyRemediation, MachineHealthCheck, MachineHealthCheckRemediation, MachineHealthCheckSpec,
};
use crate::api::keys::label;
use crate::object::Dynamic;

/// There is one if it is defined and not disabled. A definition in the topology replaces the class's as a whole.
pub(super) fn of(outline: &Outline<'_>) -> Option<Dynamic> {
    let mut labels = outline.selector();
    labels.remove(label::CLUSTER_NAME);
    let (enabled, definitions) = match outline.recipe {
        Recipe::ControlPlane(own, class) if class.machine_infrastructure.is_some() => {
            labels.insert(label::CONTROL_PLANE.into(), String::new());
            let (own, class) = (&own.health_check, &class.health_check);
            (own.enabled, [(&own.checks, own.remediation.clone()), (&class.checks, class.remediation.clone())])
        }
        Recipe::Deployment(own, class) => {
            let (own, class) = (&own.health_check, &class.health_check);
            (own.enabled, [(&own.checks, of_check(&own.remediation)), (&class.checks, of_check(&class.remediation))])
        }
        _ => return None,
    };

    let mut definitions = definitions.into_iter().map(|(checks, remediation)| MachineHealthCheckSpec {
        checks: checks.clone(),
        remediation,
        ..Default::default()
    });
    let mut spec = definitions.find(|spec| *spec != Default::default()).filter(|_| enabled != Some(false))?;
    spec.cluster_name = outline.cluster_name();
    spec.selector.match_labels = Some(labels);
    Some(outline.object::<MachineHealthCheck>(Part::HealthCheck, json!(spec)))
}

/// `maxInFlight` is the deployment's business, and defines no check.
fn of_check(remediation: &MachineDeploymentTopologyRemediation) -> MachineHealthCheckRemediation {
    MachineHealthCheckRemediation {
        trigger_if: remediation.trigger_if.clone(),
        template_ref: remediation.template_ref.clone(),
    }
}
