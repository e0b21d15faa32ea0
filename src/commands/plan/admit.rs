//! What the API server and the webhooks would make of an object, worked out without them.

use serde_json::{Value, json};

use crate::api::admission::{FieldError, Related, Write};
use crate::api::{naming, variables};
use crate::client::submit::Answer;
use crate::client::{Result, input};
use crate::object::{Dynamic, Object};

/// In the API server's order: defaults, the schema of the version that was written, and then the rules.
///
/// Another provider's kind passes as it is.
pub(super) fn judge(object: &Dynamic, old: Option<&Dynamic>, related: &Related) -> Result<Answer> {
    let Some(kind) = object.served() else { return Ok(Ok(object.clone())) };
    if !naming::is_subdomain(object.name()) {
        let message = "must have only lower-case letters, digits, and '-' or '.' between them".to_owned();
        return Ok(Err(vec![FieldError { field: "metadata.name".into(), message }]));
    }
    let mut sent = object.to_json();
    json_patch::merge(&mut sent, &json!({"status": null}));
    let schema = input::schema_of(&object.resource);
    let conform = |whole: &mut Value| schema.as_ref().map(|it| variables::conform(it, whole)).unwrap_or_default();
    // What does not even fit its types cannot be converted or defaulted.
    let misfits = conform(&mut sent);
    let old = old.map(Dynamic::to_json);
    let defaulted = object.rewritten(&sent)?.stored().map(|stored| {
        (kind.defaulted)(&Write { object: &stored.to_json(), old: old.as_ref(), dry_run: false }, related)
    });
    let mut defaulted = match defaulted {
        Err(_) if !misfits.is_empty() => return Ok(Err(misfits)),
        other => other?,
    };

    let is_stored_version = object.resource.version == kind.version;
    let mut refusals = if is_stored_version { conform(&mut defaulted) } else { misfits };
    if refusals.is_empty() {
        refusals = (kind.refusals)(&Write { object: &defaulted, old: old.as_ref(), dry_run: false }, related);
    }
    Ok(if refusals.is_empty() { Ok(object.rewritten(&defaulted)?) } else { Err(refusals) })
}
