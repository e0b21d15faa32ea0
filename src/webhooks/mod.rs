//! The admission webhooks. They carry requests to `api`, which holds every rule.

mod configuration;
mod review;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::post;

pub(crate) use self::configuration::{NAME, configurations};

const MUTATE_PATH: &str = "/mutate";
const VALIDATE_PATH: &str = "/validate";

/// A review holds an object twice, and the API server takes objects of up to 3 MiB.
const MAX_REVIEW_BYTES: usize = 8 << 20;

pub(crate) fn router() -> Router {
    Router::new()
        .route(MUTATE_PATH, post(review::mutate))
        .route(VALIDATE_PATH, post(review::validate))
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
}
