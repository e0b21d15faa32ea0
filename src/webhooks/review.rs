//! Answers to the API server's AdmissionReviews.

use axum::Json;
use axum::extract::State;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview, Operation};
use kube::core::response::{StatusCause, StatusDetails};
use kube::core::{DynamicObject, Status};
use serde::Deserialize;
use serde_json::Value;

use super::lookup;
use crate::api::admission::{FieldError, Lookup, Write, class};
use crate::api::{KINDS, Served};
use crate::runtime::{self, Reader};

type Review = AdmissionReview<DynamicObject>;
type Request = AdmissionRequest<DynamicObject>;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("capdock does not serve {0}")]
    UnknownKind(String),
    #[error(transparent)]
    Lookup(#[from] runtime::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Patch(#[from] kube::core::admission::SerializePatchError),
}

/// A request, in the form that `api` takes.
struct Subject {
    kind: &'static Served,
    object: Value,
    old: Option<Value>,
    dry_run: bool,
    /// Reads the object's namespace.
    reader: Reader,
}

impl Subject {
    fn of(request: &Request, reader: &Reader) -> Result<Self, Error> {
        let mut kinds = KINDS.iter();
        let kind = kinds.find(|kind| kind.group == request.resource.group && kind.plural == request.resource.resource);
        Ok(Self {
            kind: kind.ok_or_else(|| Error::UnknownKind(request.kind.kind.clone()))?,
            object: serde_json::to_value(&request.object)?,
            old: request.old_object.as_ref().map(serde_json::to_value).transpose()?,
            dry_run: request.dry_run,
            reader: reader.within(request.namespace.as_deref().unwrap_or_default()),
        })
    }

    fn write(&self) -> Write<'_> {
        Write { object: &self.object, old: self.old.as_ref(), dry_run: self.dry_run }
    }
}

pub(super) async fn mutate(State(reader): State<Reader>, Json(review): Json<Review>) -> Json<Review> {
    match review.try_into() {
        Ok(request) => answer(&request, add_defaults(&request, &reader).await),
        Err(error) => Json(AdmissionResponse::invalid(error).into_review()),
    }
}

pub(super) async fn validate(State(reader): State<Reader>, Json(review): Json<Review>) -> Json<Review> {
    match review.try_into() {
        Ok(request) => answer(&request, judge(&request, &reader).await),
        Err(error) => Json(AdmissionResponse::invalid(error).into_review()),
    }
}

fn answer(request: &Request, outcome: Result<AdmissionResponse, Error>) -> Json<Review> {
    Json(outcome.unwrap_or_else(|error| AdmissionResponse::from(request).deny(error)).into_review())
}

async fn add_defaults(request: &Request, reader: &Reader) -> Result<AdmissionResponse, Error> {
    let subject = Subject::of(request, reader)?;
    let (kind, write) = (subject.kind, subject.write());
    let mut lookups = (kind.lookups)(&write);
    lookups.retain(Lookup::bears_on_defaults);
    let defaulted = (kind.defaulted)(&write, &lookup::fetch(&subject.reader, lookups).await?);
    Ok(AdmissionResponse::from(request).with_patch(json_patch::diff(write.object, &defaulted))?)
}

/// Only the deletion of a ClusterClass is reviewed.
async fn judge_deletion(request: &Request, reader: &Reader) -> Result<AdmissionResponse, Error> {
    let class = Deserialize::deserialize(&serde_json::to_value(&request.old_object)?)?;
    let related = lookup::fetch(reader, vec![Lookup::Clusters]).await?;
    let mut response = AdmissionResponse::from(request);
    if let Some(why) = class::deletion_refusal(&class, &related.clusters) {
        (response.allowed, response.result) = (false, Status::failure(&why, "Forbidden").with_code(403));
    }
    Ok(response)
}

async fn judge(request: &Request, reader: &Reader) -> Result<AdmissionResponse, Error> {
    if request.operation == Operation::Delete {
        return judge_deletion(request, reader).await;
    }
    let subject = Subject::of(request, reader)?;
    let (kind, write) = (subject.kind, subject.write());
    let related = lookup::fetch(&subject.reader, (kind.lookups)(&write)).await?;
    let (mut response, refusals) = (AdmissionResponse::from(request), (kind.refusals)(&write, &related));
    if refusals.is_empty() {
        response.warnings = (kind.warning)(&write, &related).map(|warning| vec![warning]);
    } else {
        (response.allowed, response.result) = (false, invalid(request, refusals));
    }
    Ok(response)
}

/// The status that the API server itself gives for an invalid object, so that clients show the two alike.
fn invalid(request: &Request, refusals: Vec<FieldError>) -> Status {
    let reasons: Vec<_> = refusals.iter().map(FieldError::to_string).collect();
    let message = format!("{} {:?} is invalid: {}", request.kind.kind, request.name, reasons.join("; "));
    let causes = refusals.into_iter().map(|FieldError { field, message }| StatusCause {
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
