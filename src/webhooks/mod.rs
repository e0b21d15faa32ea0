//! The admission and conversion webhooks. They carry requests to `api`, which holds every rule.

mod configuration;
mod conversion;
mod lookup;
mod review;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::post;

pub(crate) use self::configuration::{configurations, crds};
use crate::runtime::Reader;

const MUTATE_PATH: &str = "/mutate";
const VALIDATE_PATH: &str = "/validate";
const CONVERT_PATH: &str = "/convert";

/// A review holds an object twice, and the API server takes objects of up to 3 MiB.
const MAX_REVIEW_BYTES: usize = 8 << 20;
/// A conversion holds all the objects of a list.
const MAX_LIST_BYTES: usize = 128 << 20;

pub(crate) fn router(reader: Reader) -> Router {
    Router::new()
        .route(MUTATE_PATH, post(review::mutate))
        .route(VALIDATE_PATH, post(review::validate))
        .route(CONVERT_PATH, post(conversion::convert).layer(DefaultBodyLimit::max(MAX_LIST_BYTES)))
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
        .with_state(reader)
}
