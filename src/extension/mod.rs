//! Calls to runtime extensions. This module asks; controllers decide when, and what follows.
//!
//! There is no registry to fill: the handlers are those in the status of the cached ExtensionConfigs.

mod caller;
mod client_certificate;
mod discovery;
pub(crate) mod hooks;
pub(crate) mod in_place;
mod memory;
pub(crate) mod pending;
mod roster;
mod service;
mod transport;

use std::sync::Arc;

use serde_json::Value;

pub(crate) use self::caller::{Blocked, Caller};
pub(crate) use self::client_certificate::present_client_certificate;
use self::memory::Memory;
pub(crate) use self::transport::dial_services_directly;
use crate::runtime;

/// The messages of those that may pass without an edit begin with "Waiting".
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("Waiting for ExtensionConfig {config} to be discovered{}", after_colon(cause))]
    Undiscovered { config: String, cause: String },
    #[error(
        "Waiting for an ExtensionConfig that selects the namespace {namespace} to offer the {hook} handler {handler}"
    )]
    NotOffered { hook: String, handler: String, namespace: String },
    #[error("Waiting for an extension that handles {hook} in the namespace {namespace}")]
    NoHandler { hook: &'static str, namespace: String },
    #[error("only one extension may handle {hook}, and there are {}", handlers.join(", "))]
    SeveralHandlers { hook: &'static str, handlers: Vec<String> },
    #[error("Waiting for the {hook} handler {handler} to answer: {cause}")]
    Unanswered { hook: String, handler: String, cause: transport::Error },
    #[error("the {hook} handler {handler} answered Failure{}", after_colon(message))]
    Failure { hook: String, handler: String, message: String },
    #[error("the answer of the {hook} handler {handler} is unusable: {fault}")]
    Unusable { hook: String, handler: String, fault: String },
}

impl From<Error> for runtime::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

fn after_colon(detail: &str) -> String {
    if detail.is_empty() { String::new() } else { format!(": {detail}") }
}

/// What a controller remembers of recent answers, so that a pass in which nothing has changed makes no call.
#[derive(Clone, Default)]
pub(crate) struct Extensions {
    answers: Arc<Memory<Value>>,
    blocks: Arc<Memory<Blocked>>,
}
