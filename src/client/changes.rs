//! Telling a listing when to look again.

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use kube::Client;
use kube::api::ApiResource;
use kube::runtime::{WatchStreamExt, watcher};

use super::request;

/// Changes come in bursts.
const GATHERING: Duration = Duration::from_millis(300);
/// A cluster's health also depends on the time, and on kinds that are not watched.
const AT_THE_LATEST: Duration = Duration::from_secs(5);

pub(crate) struct Changes(BoxStream<'static, ()>);

impl Changes {
    /// Watches these kinds, in one namespace or in all.
    pub(crate) fn of(client: &Client, namespace: Option<&str>, kinds: &[ApiResource]) -> Self {
        let watch = |kind| watcher(request::api(client, namespace, kind), watcher::Config::default());
        // If an error lasts, the listing meets it too.
        Self(stream::select_all(kinds.iter().map(|kind| watch(kind).default_backoff().map(drop).boxed())).boxed())
    }

    /// Returns when something may have changed.
    pub(crate) async fn next(&mut self) {
        let _ = tokio::time::timeout(AT_THE_LATEST, self.0.next()).await;
        tokio::time::sleep(GATHERING).await;
        while self.0.next().now_or_never().flatten().is_some() {}
    }
}
