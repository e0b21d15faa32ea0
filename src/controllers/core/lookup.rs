//! A provider's object as the object that refers to it finds it, and the condition that mirrors it.

use crate::api::condition::{Condition, types};
use crate::api::core::Cluster;
use crate::contract::{self, Provided, ProviderRole};
use crate::object::{Dynamic, Reference};
use crate::runtime::{Pass, Reader, Result};

pub(super) struct Lookup {
    pub(super) reference: Reference,
    role: ProviderRole,
    /// An error if no provider serves the kind.
    outcome: Result<Option<Provided>, contract::Error>,
}

impl Lookup {
    pub(super) async fn of(reader: &Reader, reference: &Reference, role: ProviderRole) -> Result<Self> {
        let outcome = match contract::resolve(reader, &reference.api_group, &reference.kind).await? {
            Ok(served) => Ok(served.get(reader, &reference.name).await?),
            Err(unserved) => Err(unserved),
        };
        Ok(Self { reference: reference.clone(), role, outcome })
    }

    pub(super) async fn of_optional(
        reader: &Reader,
        reference: Option<&Reference>,
        role: ProviderRole,
    ) -> Result<Option<Self>> {
        match reference {
            Some(reference) => Self::of(reader, reference, role).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) fn found(&self) -> Option<&Provided> {
        self.outcome.as_ref().ok()?.as_ref()
    }

    pub(super) fn found_mut(&mut self) -> Option<&mut Provided> {
        self.outcome.as_mut().ok()?.as_mut()
    }

    pub(super) fn initialized(&self) -> Option<&Provided> {
        self.found().filter(|provided| provided.is_initialized(self.role))
    }

    /// The object's own verdict as `type_`. `was_initialized` is the flag that the referrer has latched.
    pub(super) fn mirror(&self, type_: &str, was_initialized: bool) -> Condition {
        let source = if self.role == ProviderRole::ControlPlane { types::AVAILABLE } else { types::READY };
        let subject = format!("{} {}", self.reference.kind, self.reference.name);
        match &self.outcome {
            Err(unserved) => Condition::unknown(type_, "InternalError").because(unserved.to_string()),
            Ok(None) if was_initialized => {
                Condition::no(type_, "ObjectDeleted").because(format!("{subject} was deleted"))
            }
            Ok(None) => Condition::no(type_, "ObjectDoesNotExist").because(format!("{subject} does not exist")),
            Ok(Some(provided)) => match provided.condition_or_error(source) {
                Some(own) if own.reason.is_empty() => {
                    Condition { reason: "NoReasonReported".into(), ..own }.mirrored_as(type_)
                }
                Some(own) => own.mirrored_as(type_),
                None if was_initialized => Condition::yes(type_, source),
                None => Condition::no(type_, &format!("Not{source}")).because(format!("Waiting for {subject}")),
            },
        }
    }
}

/// A template of the cluster, or why it cannot be had.
pub(super) async fn template(reference: &Reference, cluster: &Cluster, pass: &Pass) -> Result<Result<Dynamic, String>> {
    if let Err(unserved) = contract::resolve(pass, &reference.api_group, &reference.kind).await? {
        return Ok(Err(unserved.to_string()));
    }
    let template = contract::claim_template(pass, cluster, reference).await?;
    Ok(template.ok_or_else(|| format!("{} {} does not exist", reference.kind, reference.name)))
}

#[cfg(test)]
impl Lookup {
    pub(super) fn example(role: ProviderRole, body: Option<serde_json::Value>) -> Self {
        let reference = Reference { api_group: "example.org".into(), kind: "Thing".into(), name: "thing".into() };
        Self { reference, role, outcome: Ok(body.as_ref().map(Provided::example)) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::condition::Status::{False, True};

    #[test]
    fn the_latched_flag_speaks_for_an_object_that_does_not() {
        let says = |reason| json!({"status": {"conditions": [{"type": "Ready", "status": "False", "reason": reason}]}});
        let cases = [
            (Some(says("Booting")), true, False, "Booting"),
            (Some(says("")), true, False, "NoReasonReported"),
            (Some(json!({})), true, True, "Ready"),
            (Some(json!({})), false, False, "NotReady"),
            (None, true, False, "ObjectDeleted"),
            (None, false, False, "ObjectDoesNotExist"),
        ];
        for (body, was_initialized, status, reason) in cases {
            let mirrored =
                Lookup::example(ProviderRole::Infrastructure, body).mirror("InfrastructureReady", was_initialized);
            assert_eq!((mirrored.status, mirrored.reason.as_str()), (status, reason));
        }
    }
}
