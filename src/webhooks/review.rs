//! Answers to the API server's AdmissionReviews.

use axum::Json;
use axum::extract::State;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kube::core::response::{StatusCause, StatusDetails};
use kube::core::{DynamicObject, Status};
use kube::{Api, Client};
use serde::Deserialize;

use crate::api::admission::{self, Refusal, Write};
use crate::api::ipam::{IPAddress, IPAddressClaim};
use crate::api::{KINDS, Served};

type Review = AdmissionReview<DynamicObject>;
type Request = AdmissionRequest<DynamicObject>;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("capdock does not serve {0}")]
    UnknownKind(String),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Patch(#[from] kube::core::admission::SerializePatchError),
}

pub(super) async fn mutate(Json(review): Json<Review>) -> Json<Review> {
    answer(review, |request, kind, write| {
        Ok(AdmissionResponse::from(request).with_patch(json_patch::diff(write.object, &(kind.defaulted)(write)))?)
    })
}

pub(super) async fn validate(State(client): State<Client>, Json(review): Json<Review>) -> Json<Review> {
    let conflicts = conflicts_with_claim(client, review.request.as_ref()).await.unwrap_or_default();
    answer(review, |request, kind, write| {
        let mut response = AdmissionResponse::from(request);
        response.warnings = (kind.warning)(write).map(|warning| vec![warning.to_owned()]);
        let refusals = [(kind.refusals)(write), conflicts].concat();
        if !refusals.is_empty() {
            (response.allowed, response.result) = (false, invalid(request, refusals));
        }
        Ok(response)
    })
}

/// The one rule that needs another object. `None` unless this creates an IPAddress whose claim can be read.
async fn conflicts_with_claim(client: Client, request: Option<&Request>) -> Option<Vec<Refusal>> {
    let request = request.filter(|request| request.kind.kind == "IPAddress" && request.old_object.is_none())?;
    let address = IPAddress::deserialize(&request.object.as_ref()?.data).ok()?;
    let claims = Api::<IPAddressClaim>::namespaced(client, request.namespace.as_deref()?);
    Some(admission::against_claim(&address, &claims.get(&address.spec.claim_ref.name).await.ok()?))
}

fn answer(
    review: Review,
    decide: impl FnOnce(&Request, &Served, &Write<'_>) -> Result<AdmissionResponse, Error>,
) -> Json<Review> {
    let response = match TryInto::<Request>::try_into(review) {
        Ok(request) => consider(&request, decide).unwrap_or_else(|error| AdmissionResponse::from(&request).deny(error)),
        Err(error) => AdmissionResponse::invalid(error),
    };
    Json(response.into_review())
}

fn consider(
    request: &Request,
    decide: impl FnOnce(&Request, &Served, &Write<'_>) -> Result<AdmissionResponse, Error>,
) -> Result<AdmissionResponse, Error> {
    let kind = KINDS
        .iter()
        .find(|kind| kind.group == request.resource.group && kind.plural == request.resource.resource)
        .ok_or_else(|| Error::UnknownKind(request.kind.kind.clone()))?;
    let object = serde_json::to_value(&request.object)?;
    let old = request.old_object.as_ref().map(serde_json::to_value).transpose()?;
    decide(request, kind, &Write { object: &object, old: old.as_ref(), dry_run: request.dry_run })
}

/// The status that the API server itself gives for an invalid object, so that clients show the two alike.
fn invalid(request: &Request, refusals: Vec<Refusal>) -> Status {
    let reasons: Vec<_> = refusals.iter().map(Refusal::to_string).collect();
    let message = format!("{} {:?} is invalid: {}", request.kind.kind, request.name, reasons.join("; "));
    let causes = refusals.into_iter().map(|Refusal { field, message }| StatusCause {
        reason: "FieldValueInvalid".to_owned(),
        message,
        field,
    });
    Status::failure(&message, "Invalid").with_code(422).with_details(StatusDetails {
        name: request.name.clone(),
        group: request.kind.group.clone(),
        kind: request.kind.kind.clone(),
        uid: String::new(),
        causes: causes.collect(),
        retry_after_seconds: 0,
    })
}
