//! Who may call the webhooks.
//!
//! They read other objects with the daemon's rights, and any pod can reach their port. An API server shows a client
//! certificate only if its own flags say so. So each webhook is at a secret path, which only its configuration has.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde::Serialize;
use tokio::sync::watch;

use crate::pki::Sensitive;

const PATH_BYTES: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Hook {
    Mutate,
    Validate,
    Convert,
}

impl Hook {
    const ALL: [Self; 3] = [Self::Mutate, Self::Validate, Self::Convert];

    fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
            Self::Convert => "convert",
        }
    }

    pub(super) fn route(self) -> String {
        format!("/{}/{{secret}}", self.name())
    }
}

/// The secret from which the paths follow. One path tells nothing of another, since many may read a CRD.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Token(pub(crate) Sensitive);

impl Token {
    pub(crate) fn path(&self, hook: Hook) -> String {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, self.0.expose().as_bytes()), hook.name().as_bytes());
        format!("/{}/{}", hook.name(), hex::encode(&tag.as_ref()[..PATH_BYTES]))
    }

    fn admits(&self, path: &str) -> bool {
        Hook::ALL.iter().any(|&hook| verify_slices_are_equal(self.path(hook).as_bytes(), path.as_bytes()).is_ok())
    }
}

/// It answers before the body is read.
pub(super) async fn guard(State(tokens): State<watch::Receiver<Vec<Token>>>, request: Request, next: Next) -> Response {
    let is_admitted = tokens.borrow().iter().any(|token| token.admits(request.uri().path()));
    if is_admitted { next.run(request).await } else { StatusCode::FORBIDDEN.into_response() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_opens_only_its_own_webhook_under_its_own_token() {
        let [token, other] = ["a", "b"].map(|text| Token(Sensitive::new(text)));
        let conversion = token.path(Hook::Convert);

        assert!(token.admits(&conversion) && !other.admits(&conversion));
        assert!(!token.admits(&conversion.replace("convert", "mutate")) && !token.admits("/convert"));
        let quoted = crate::render::redact::redact_urls(format!("https://hooks{conversion}"));
        assert_eq!(quoted, "https://hooks/convert/<redacted>");
    }
}
