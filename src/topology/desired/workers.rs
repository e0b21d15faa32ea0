//! MachineDeployments and MachinePools. A field that the topology sets wins over the class's.

use serde_json::json;

use super::super::Part;
use super::fields::either;
use super::outline::Outline;
use crate::api::core::{
    Bootstrap, MachineDeployment, MachineDeploymentClass, MachineDeploymentSpec, MachineDeploymentTopology,
    MachinePool, MachinePoolClass, MachinePoolSpec, MachinePoolTopology, MachineSpec, MachineTemplateSpec,
};
use crate::api::keys::finalizer;
use crate::object::Dynamic;

pub(super) fn deployment(
    outline: &Outline<'_>,
    own: &MachineDeploymentTopology,
    class: &MachineDeploymentClass,
) -> Dynamic {
    let mut spec = MachineDeploymentSpec {
        cluster_name: outline.cluster_name(),
        replicas: own.replicas,
        template: machine_template(outline),
        rollout: own.rollout.clone(),
        ..Default::default()
    };
    if spec.rollout == Default::default() {
        spec.rollout.strategy.clone_from(&class.rollout.strategy);
    }
    spec.selector.match_labels = Some(outline.selector());
    spec.deletion.order = own.deletion.order.or(class.deletion.order);
    let in_flight = own.health_check.remediation.max_in_flight.as_ref();
    spec.remediation.max_in_flight = in_flight.or(class.health_check.remediation.max_in_flight.as_ref()).cloned();

    let machine = &mut spec.template.spec;
    machine.failure_domain = own.failure_domain.as_ref().or(class.failure_domain.as_ref()).cloned();
    machine.min_ready_seconds = own.min_ready_seconds.or(class.min_ready_seconds);
    machine.readiness_gates = either(&own.readiness_gates, &class.readiness_gates);
    machine.taints = either(&own.taints, &class.taints);

    let mut deployment = outline.object::<MachineDeployment>(Part::Itself, json!(spec));
    deployment.metadata.finalizers = Some(vec![finalizer::TOPOLOGY_DEPLOYMENT.to_owned()]);
    deployment
}

pub(super) fn pool(outline: &Outline<'_>, own: &MachinePoolTopology, class: &MachinePoolClass) -> Dynamic {
    let mut spec = MachinePoolSpec {
        cluster_name: outline.cluster_name(),
        replicas: own.replicas,
        template: machine_template(outline),
        failure_domains: either(&own.failure_domains, &class.failure_domains),
        ..Default::default()
    };
    spec.template.spec.min_ready_seconds = own.min_ready_seconds.or(class.min_ready_seconds);
    spec.template.spec.taints = either(&own.taints, &class.taints);
    outline.object::<MachinePool>(Part::Itself, json!(spec))
}

fn machine_template(outline: &Outline<'_>) -> MachineTemplateSpec {
    let spec = MachineSpec {
        cluster_name: outline.cluster_name(),
        version: Some(outline.version.clone()),
        bootstrap: Bootstrap { config_ref: outline.reference(Part::Bootstrap), data_secret_name: None },
        infrastructure_ref: outline.reference(Part::Machines).unwrap_or_default(),
        deletion: outline.timeouts.clone(),
        ..Default::default()
    };
    MachineTemplateSpec { metadata: outline.metadata.clone(), spec }
}
