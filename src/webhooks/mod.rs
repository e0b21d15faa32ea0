//! The admission and conversion webhooks. They carry requests to `api`, which holds every rule.

mod access;
mod configuration;
mod conversion;
mod lookup;
mod review;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use tokio::sync::watch;

pub(crate) use self::access::{Hook, Token};
pub(crate) use self::configuration::{configurations, crds};
use crate::runtime::Reader;

/// A review holds an object twice, and the API server takes objects of up to 3 MiB.
const MAX_REVIEW_BYTES: usize = 8 << 20;
/// A conversion holds all the objects of a list.
const MAX_LIST_BYTES: usize = 128 << 20;

/// Serves at the paths of any of the `tokens`.
pub(crate) fn router(reader: Reader, tokens: watch::Receiver<Vec<Token>>) -> Router {
    Router::new()
        .route(&Hook::Mutate.route(), post(review::mutate))
        .route(&Hook::Validate.route(), post(review::validate))
        .route(&Hook::Convert.route(), post(conversion::convert).layer(DefaultBodyLimit::max(MAX_LIST_BYTES)))
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
        .route_layer(axum::middleware::from_fn_with_state(tokens, access::guard))
        .with_state(reader)
}
