//! How a MachineSet stands to its MachineDeployment.

use jiff::Timestamp;

use crate::api::core::{MachineDeployment, MachineSet, MachineSpec};
use crate::api::keys::{annotation, label};
use crate::object::{Object, Reference};

/// The first stored format has this in place of the [`rollout_mark`].
const MADE_FOR_ROLLOUT: &str = "capdock/made-for-rollout";

/// Ends the template hash of a MachineSet that was made for this `spec.rollout.after`. Its creation time alone cannot say
/// so: where the API server's clock is behind ours, each new MachineSet would look too old.
pub(super) fn rollout_mark(after: Timestamp) -> String {
    format!(".{:x}", after.as_second())
}

fn was_made_for(set: &MachineSet, after: Timestamp) -> bool {
    let hash = set.spec.template.metadata.labels.get(label::TEMPLATE_HASH);
    hash.is_some_and(|hash| hash.ends_with(&rollout_mark(after)))
        || set.annotation(MADE_FOR_ROLLOUT) == Some(&after.to_string())
}

/// Removes the annotation where the creation time says as much.
pub(super) fn drop_spent_annotation(set: &mut MachineSet) {
    let after = set.annotation(MADE_FOR_ROLLOUT).and_then(|text| text.parse::<Timestamp>().ok());
    if after.is_some_and(|after| after <= set.created_at()) {
        set.remove_annotation(MADE_FOR_ROLLOUT);
    }
}

pub(super) fn number(object: &impl Object) -> u64 {
    object.annotation(annotation::REVISION).and_then(|text| text.parse().ok()).unwrap_or(0)
}

pub(super) fn is_superseded(set: &MachineSet, deployment: &MachineDeployment) -> bool {
    number(set) < number(deployment)
}

pub(super) fn rollout_after(deployment: &MachineDeployment) -> Option<Timestamp> {
    deployment.spec.rollout.after.as_ref().map(|time| time.0)
}

/// Why the set's Machines must be replaced. Empty if they need not be.
pub(crate) fn rollout_reasons(set: &MachineSet, deployment: &MachineDeployment, now: Timestamp) -> Vec<String> {
    let [has, wants] = [&set.spec.template.spec, &deployment.spec.template.spec].map(rollout_fields);
    let changed = has.into_iter().zip(wants).filter(|(has, wants)| has != wants);
    let mut reasons: Vec<_> =
        changed.map(|((field, has), (_, wants))| format!("{field} is {has}, and should be {wants}")).collect();

    let requested = requested_rollout(set, deployment, now);
    reasons.extend(requested.map(|after| format!("It was made before spec.rollout.after, {after}")));
    reasons
}

/// The `spec.rollout.after` that has outdated the set.
fn requested_rollout(set: &MachineSet, deployment: &MachineDeployment, now: Timestamp) -> Option<Timestamp> {
    rollout_after(deployment).filter(|&after| after <= now && set.created_at() < after && !was_made_for(set, after))
}

/// Whoever asks for a rollout wants new Machines, and a bootstrap Secret is read only by a new one.
pub(super) fn may_be_updated_in_place(set: &MachineSet, deployment: &MachineDeployment, now: Timestamp) -> bool {
    let (has, wants) = (&set.spec.template.spec.bootstrap, &deployment.spec.template.spec.bootstrap);
    requested_rollout(set, deployment, now).is_none() && has.data_secret_name == wants.data_secret_name
}

/// The fields that a running Machine does not simply inherit.
fn rollout_fields(spec: &MachineSpec) -> [(&'static str, String); 5] {
    let reference = |reference: &Reference| format!("{}.{}/{}", reference.kind, reference.api_group, reference.name);
    [
        ("The version", spec.version.clone()),
        ("The bootstrap template", spec.bootstrap.config_ref.as_ref().map(reference)),
        ("The bootstrap Secret", spec.bootstrap.data_secret_name.clone()),
        ("The infrastructure template", Some(reference(&spec.infrastructure_ref))),
        ("The failure domain", spec.failure_domain.clone()),
    ]
    .map(|(field, value)| (field, value.unwrap_or_else(|| "<unset>".into())))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_a_machine_cannot_change_starts_a_rollout() {
        let template = |spec| json!({"template": {"spec": spec}});
        let after = |year: u32| json!({"rollout": {"after": format!("{year}-01-01T00:00:00Z")}});
        let hash = format!("1-abcde{}", rollout_mark("2012-01-01T00:00:00Z".parse().unwrap()));
        let set = json!({
            "metadata": {
                "creationTimestamp": "2010-01-01T00:00:00Z", "annotations": {MADE_FOR_ROLLOUT: "2011-01-01T00:00:00Z"},
            },
            "spec": {"template": {"metadata": {"labels": {label::TEMPLATE_HASH: hash}}}},
        });
        let cases = [
            (template(json!({"version": "v1.34.3"})), 1),
            (template(json!({"failureDomain": "b", "infrastructureRef": {"name": "large"}})), 2),
            (template(json!({"minReadySeconds": 5, "deletion": {"nodeDrainTimeoutSeconds": 1}})), 0),
            (json!({"template": {"metadata": {"labels": {"a": "b"}}}}), 0),
            (after(2005), 0),
            (after(2011), 0),
            (after(2012), 0),
            (after(2015), 1),
            (after(2025), 0),
        ];
        let (set, now) = (serde_json::from_value(set).unwrap(), "2020-01-01T00:00:00Z".parse().unwrap());
        for (spec, reasons) in cases {
            let deployment = serde_json::from_value(json!({"spec": spec})).unwrap();
            assert_eq!(rollout_reasons(&set, &deployment, now).len(), reasons, "{spec}");
        }
    }
}
