//! Single objects of any kind: their text, and the requests that every step of a move shares.

use futures::{StreamExt, stream};
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::Result;
use crate::client::view::Object;
use crate::client::{Doing, FIELD_MANAGER};

const REQUESTS_AT_ONCE: usize = 8;

/// The object as the API server sent it.
pub(crate) fn manifest(object: &Object) -> Value {
    let resource = &object.resource;
    let mut whole = object.fields.as_object().cloned().unwrap_or_default();
    whole.insert("apiVersion".to_owned(), json!(resource.api_version));
    whole.insert("kind".to_owned(), json!(resource.kind));
    whole.insert("metadata".to_owned(), json!(object.metadata));
    whole.into()
}

pub(crate) fn uid(object: &Object) -> &str {
    object.metadata.uid.as_deref().unwrap_or_default()
}

pub(crate) fn annotate(object: &mut Object, key: &str, value: &str) {
    object.metadata.annotations.get_or_insert_default().insert(key.to_owned(), value.to_owned());
}

pub(crate) fn take_annotation(object: &mut Object, key: &str) -> Option<String> {
    object.metadata.annotations.as_mut()?.remove(key)
}

/// The object of that kind and name in this API, whichever API `object` is from.
pub(crate) async fn find(client: &Client, object: &Object) -> Result<Option<Object>> {
    let found = object.api(client).get_opt(object.name()).await.doing(|| format!("read {object}"))?;
    Ok(found.map(|found| Object::new(object.resource.clone(), found)))
}

/// Reads the object, and writes what `change` does to it, unless someone else writes first: then it starts again.
/// An object that is gone is not created again.
pub(crate) async fn edit(client: &Client, object: &Object, change: impl Fn(&mut Object)) -> Result<()> {
    let parameters = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
    while let Some(before) = find(client, object).await? {
        let mut after = before.clone();
        change(&mut after);
        let mut patch = difference(&manifest(&before), &manifest(&after));
        if patch == json!({}) {
            break;
        }
        patch["metadata"]["resourceVersion"] = json!(before.metadata.resource_version);
        match object.api(client).patch_metadata(object.name(), &parameters, &Patch::Merge(patch)).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
            written => return Ok(written.map(drop).doing(|| format!("change {object}"))?),
        }
    }
    Ok(())
}

/// The JSON merge patch from one value to the other.
fn difference(before: &Value, after: &Value) -> Value {
    let (Some(old), Some(new)) = (before.as_object(), after.as_object()) else { return after.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(*value));
    Value::Object(changed.map(|(key, value)| (key.clone(), difference(&before[key], value))).chain(removed).collect())
}

/// Runs `task` for every item, a few at once. A failure is reported only when the others have ended too, so that no
/// write is still on its way while the caller cleans up.
pub(crate) async fn each<'a, I: 'a, T>(
    items: impl IntoIterator<Item = &'a I>,
    task: impl AsyncFn(&'a I) -> Result<T>,
) -> Result<Vec<T>> {
    let mut tasks = Vec::new();
    for item in items {
        tasks.push(task(item));
    }
    stream::iter(tasks).buffered(REQUESTS_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
}
