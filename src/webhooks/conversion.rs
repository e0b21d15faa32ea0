//! Answers to the API server's ConversionReviews.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use axum::extract::State;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::conversion::{ConversionRequest, ConversionResponse, ConversionReview};
use kube::core::{ApiResource, GroupVersionKind, Status, Version};
use kube::{Api, Client};
use serde_json::Value;

use crate::api::conversion::{self, Error};
use crate::api::{CONTRACT_LABELS, KINDS, VERSION};

pub(super) async fn convert(
    State(client): State<Client>,
    Json(review): Json<ConversionReview>,
) -> Json<ConversionReview> {
    let failure = |error: &dyn std::error::Error| Status::failure(&error.to_string(), "ConversionFailed");
    let response = match ConversionRequest::from_review(review) {
        Ok(request) => match convert_all(&client, &request.objects, &request.desired_api_version).await {
            Ok(objects) => ConversionResponse::for_request(request).success(objects),
            Err(error) => ConversionResponse::for_request(request).failure(failure(&error)),
        },
        Err(error) => ConversionResponse::invalid(failure(&error)),
    };
    Json(response.into_review())
}

/// Converts a second time only if the first met a reference to another provider's kind.
async fn convert_all(client: &Client, objects: &[Value], api_version: &str) -> Result<Vec<Value>, Error> {
    let (converted, foreign) = convert_knowing(&BTreeMap::new(), objects, api_version)?;
    let mut versions = BTreeMap::new();
    for crd in foreign {
        if let Some(version) = contract_version(client, &crd).await {
            versions.insert(crd, version);
        }
    }
    if versions.is_empty() { Ok(converted) } else { Ok(convert_knowing(&versions, objects, api_version)?.0) }
}

/// Also gives the names of the foreign CRDs that the objects refer to. One that is not in `versions` is taken for
/// v1beta2, so that a misspelt reference cannot make a whole list unreadable.
fn convert_knowing(
    versions: &BTreeMap<String, String>,
    objects: &[Value],
    api_version: &str,
) -> Result<(Vec<Value>, BTreeSet<String>), Error> {
    let foreign = RefCell::new(BTreeSet::new());
    let version_of = |group: &str, kind: &str| {
        let plural = ApiResource::from_gvk(&GroupVersionKind::gvk(group, VERSION, kind)).plural;
        let crd = format!("{plural}.{group}");
        let version = versions.get(&crd).map_or(VERSION, String::as_str).to_owned();
        if !KINDS.iter().any(|ours| ours.group == group && ours.plural == plural) {
            foreign.borrow_mut().insert(crd);
        }
        version
    };
    let converted = objects.iter().map(|object| conversion::convert(object.clone(), api_version, &version_of));
    Ok((converted.collect::<Result<_, _>>()?, foreign.take()))
}

async fn contract_version(client: &Client, crd: &str) -> Option<String> {
    let labels = Api::<CustomResourceDefinition>::all(client.clone()).get_metadata(crd).await.ok()?.metadata.labels?;
    let listed = CONTRACT_LABELS.iter().find_map(|(key, _)| labels.get(*key).filter(|listed| !listed.is_empty()))?;
    listed.split('_').max_by_key(|version| Version::parse(version).priority()).map(str::to_owned)
}
