//! Telling one write from another, in a way that holds from one run to the next.

use std::fmt;

use http::Method;
use http::header::USER_AGENT;
use http::request::Parts;
use serde_json::Value;

use crate::state::without_random_suffixes;
use crate::support::Object;

/// The status fields that others act on. All other status writes of a controller count as one step.
const MILESTONES: [&str; 4] = ["initialization", "nodeRef", "deletion", "lastRemediation"];

/// A kind of write: who does what to which object, and at which step of its work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Write {
    controller: String,
    pub verb: Verb,
    resource: String,
    name: String,
    /// The fields that a patch changes.
    step: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Create,
    Update,
    Delete,
}

impl Write {
    /// The request's namespace and what it writes. `None` for reads, and for Events, on which nothing depends.
    pub fn of(request: &Parts, body: &[u8]) -> Option<(String, Self)> {
        let verb = match request.method {
            Method::POST => Verb::Create,
            Method::PATCH | Method::PUT => Verb::Update,
            Method::DELETE => Verb::Delete,
            _ => return None,
        };
        let mut path = request.uri.path().split_once("/namespaces/")?.1.split('/');
        let (namespace, resource) = (path.next()?, path.next().filter(|&resource| resource != "events")?);
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let agent = request.headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default();
        let write = Self {
            controller: agent.trim_start_matches("capdock/").to_owned(),
            verb,
            resource: resource.to_owned(),
            name: without_random_suffixes(path.next().unwrap_or(body.name())),
            step: if verb == Verb::Update { changed_fields(&body).join(",") } else { String::new() },
        };
        Some((namespace.to_owned(), write))
    }
}

fn changed_fields(patch: &Value) -> Vec<String> {
    let keys = |part: &str| patch[part].as_object().into_iter().flat_map(|fields| fields.keys().cloned());
    let metadata = keys("metadata").filter(|key| key != "resourceVersion");
    let spec = keys("spec").map(|key| format!("spec.{key}"));
    let milestone = keys("status").find(|key| MILESTONES.contains(&key.as_str()));
    let status = patch.get("status").map(|_| milestone.map_or("status".to_owned(), |key| format!("status.{key}")));
    metadata.chain(spec).chain(status).collect()
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { controller, verb, resource, name, step } = self;
        write!(f, "{controller} {} {resource}/{name} [{step}]", format!("{verb:?}").to_lowercase())
    }
}
