//! Why a request is refused, in the form of Kubernetes' `Status`.

use std::fmt::Display;

use http::StatusCode;
use serde_json::{Value, json};

use super::Key;

#[derive(Debug)]
pub(crate) struct StatusError {
    pub(crate) code: StatusCode,
    reason: &'static str,
    message: String,
    details: Value,
}

impl StatusError {
    pub(crate) fn new(code: StatusCode, reason: &'static str, message: impl Display) -> Self {
        Self { code, reason, message: message.to_string(), details: json!({}) }
    }

    pub(crate) fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequest", message)
    }

    pub(crate) fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", message)
    }

    pub(crate) fn not_found(key: &Key) -> Self {
        Self::about(key, StatusCode::NOT_FOUND, "NotFound", "not found")
    }

    pub(crate) fn already_exists(key: &Key) -> Self {
        Self::about(key, StatusCode::CONFLICT, "AlreadyExists", "already exists")
    }

    pub(crate) fn conflict(key: &Key) -> Self {
        Self::about(key, StatusCode::CONFLICT, "Conflict", "has been modified; read it again and retry")
    }

    pub(crate) fn forbidden(key: &Key, why: impl Display) -> Self {
        Self::about(key, StatusCode::FORBIDDEN, "Forbidden", format_args!("is forbidden: {why}"))
    }

    pub(crate) fn invalid(key: &Key, why: impl Display) -> Self {
        // kubectl shows the causes of this reason, and not its message.
        Self::about(key, StatusCode::UNPROCESSABLE_ENTITY, "Invalid", format_args!("is invalid: {why}"))
            .caused_by("FieldValueInvalid", why)
    }

    fn about(key: &Key, code: StatusCode, reason: &'static str, predicate: impl Display) -> Self {
        let resource = key.kind.resource();
        Self {
            details: json!({"name": key.name, "group": resource.group, "kind": resource.plural}),
            ..Self::new(code, reason, format_args!("{} {:?} {predicate}", resource.plural, key.name))
        }
    }

    pub(crate) fn caused_by(mut self, reason: &str, message: impl Display) -> Self {
        json_patch::merge(&mut self.details, &json!({"causes": [{"reason": reason, "message": message.to_string()}]}));
        self
    }

    pub(crate) fn status(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "code": self.code.as_u16(),
            "reason": self.reason,
            "message": self.message,
            "details": self.details,
        })
    }
}
