//! Waiting by watch. Polling would be late, and would take the API server's time from what is measured.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use kube::ResourceExt;
use kube::runtime::watcher::{Config, Event, watcher};

use crate::support::{Objects, Value};

const PATIENCE: Duration = Duration::from_secs(1200);

/// Returns once exactly `count` objects of a kind exist, and all pass `check`.
pub async fn until(objects: &Objects, kind: &str, count: usize, check: impl Fn(&Value) -> bool) {
    let watching = async {
        let mut events = pin!(watcher(objects.api(kind), Config::default()));
        let (mut verdicts, mut listed) = (BTreeMap::new(), false);
        while !(listed && verdicts.len() == count && verdicts.values().all(|passed| *passed)) {
            match events.try_next().await.unwrap().unwrap() {
                Event::Init => (verdicts, listed) = (BTreeMap::new(), false),
                Event::InitDone => listed = true,
                Event::InitApply(object) | Event::Apply(object) => {
                    verdicts.insert(object.name_any(), check(&serde_json::to_value(&object).unwrap()));
                }
                Event::Delete(object) => drop(verdicts.remove(&object.name_any())),
            }
        }
    };
    tokio::time::timeout(PATIENCE, watching).await.unwrap_or_else(|_| panic!("gave up waiting for {count} of {kind}"));
}
