//! Remediation by another controller, which acts on a request that has the Machine's name.

use kube::core::{ApiResource, GroupVersionKind};

use super::WAITING_FOR_REMEDIATION;
use crate::api::condition::Condition;
use crate::api::core::{EXTERNALLY_REMEDIATED, Machine, RemediationTemplateReference};
use crate::api::keys::label;
use crate::contract;
use crate::object::Object;
use crate::runtime::{Pass, Result};

/// Makes sure that the Machine has a request, or says on the Machine why it has none.
pub(super) async fn request(
    pass: &Pass,
    reference: &RemediationTemplateReference,
    machine: &mut Machine,
) -> Result<()> {
    let outcome = ensure_request(pass, reference, machine).await;
    let condition = match &outcome {
        Ok(condition) => condition.clone(),
        Err(error) if error.is_conflict() => return outcome.map(drop),
        Err(error) => unremediated("RemediationRequestCreationFailed", error.to_string()),
    };
    pass.edit(machine, |machine| machine.status.conditions.set(condition)).await?;
    outcome.map(drop)
}

async fn ensure_request(
    pass: &Pass,
    reference: &RemediationTemplateReference,
    machine: &mut Machine,
) -> Result<Condition> {
    let (reader, requests) = (pass.ignoring_status(), request_resource(reference));
    let waiting = unremediated(WAITING_FOR_REMEDIATION, format!("Waiting for {} {}", requests.kind, machine.name()));
    if reader.get_dynamic(&requests, machine.name()).await?.is_some() {
        return Ok(waiting);
    }
    let Some(template) = reader.get_dynamic(&resource(reference, &reference.kind), &reference.name).await? else {
        let message = format!("{} {} does not exist", reference.kind, reference.name);
        return Ok(unremediated("RemediationTemplateNotFound", message));
    };

    let mut request = contract::instantiate(&template)?;
    request.metadata.name = Some(machine.name().to_owned());
    request.set_label(label::CLUSTER_NAME, &machine.spec.cluster_name);
    request.set_owner(machine.as_owner());
    // The condition comes first, since it is how `withdraw` knows that there may be a request.
    if machine.status.conditions.get(EXTERNALLY_REMEDIATED).is_none() {
        pass.edit(machine, |machine| machine.status.conditions.set(waiting.clone())).await?;
    }
    pass.create(request).await?;
    Ok(waiting)
}

/// Deletes the request of a Machine that is healthy again.
pub(super) async fn withdraw(
    pass: &Pass,
    reference: &RemediationTemplateReference,
    machine: &mut Machine,
) -> Result<()> {
    if machine.status.conditions.get(EXTERNALLY_REMEDIATED).is_none() {
        return Ok(());
    }
    let request = pass.live().get_dynamic(&request_resource(reference), machine.name()).await?;
    if let Some(request) = request.filter(|request| request.is_owned_by(machine)) {
        pass.delete(&request).await?;
    }
    pass.edit(machine, |machine| machine.status.conditions.remove(EXTERNALLY_REMEDIATED)).await
}

fn unremediated(reason: &str, message: String) -> Condition {
    Condition::no(EXTERNALLY_REMEDIATED, reason).because(message)
}

fn request_resource(reference: &RemediationTemplateReference) -> ApiResource {
    resource(reference, reference.kind.strip_suffix("Template").unwrap_or(&reference.kind))
}

fn resource(reference: &RemediationTemplateReference, kind: &str) -> ApiResource {
    let (group, version) = reference.api_version.split_once('/').unwrap_or_default();
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}
