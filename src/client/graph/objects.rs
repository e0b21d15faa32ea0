//! The requests that every step of a move shares.

use futures::{StreamExt, stream};
use kube::Client;
use kube::api::{Patch, PatchParams};

use super::Result;
use crate::client::request::Requests;
use crate::client::{Doing, FIELD_MANAGER};
use crate::object::{Dynamic, Object, merge_patch};

const REQUESTS_AT_ONCE: usize = 8;

/// Reads the object, and writes what `change` does to it, unless someone else writes first: then it starts again.
/// An object that is gone is not created again.
pub(crate) async fn edit(client: &Client, object: &Dynamic, change: impl Fn(&mut Dynamic)) -> Result<()> {
    let parameters = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
    while let Some(before) = object.find_in(client).await? {
        let mut after = before.clone();
        change(&mut after);
        let Some(patch) = merge_patch(&before, &after)? else { break };
        match object.api(client).patch_metadata(object.name(), &parameters, &Patch::Merge(patch)).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
            written => return Ok(written.map(drop).doing(format!("change {object}"))?),
        }
    }
    Ok(())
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
    stream::iter(tasks)
        .buffered(REQUESTS_AT_ONCE)
        .inspect(|_| crate::host::wait::advance())
        .collect::<Vec<_>>()
        .await
        .into_iter()
        .collect()
}
