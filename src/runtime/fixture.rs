//! A cache that a test fills by hand, to count what is read and to see who is woken.

use std::net::TcpListener;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use kube::core::ApiResource;
use serde_json::{Value, json};

use super::entry::Entry;
use super::store::Store;
use super::wake::Alarm;
use super::{Cache, Manager, Reader, Scope};
use crate::object::Kind;

const NAMESPACE: &str = "default";

pub(crate) struct Fixture {
    cache: Arc<Cache>,
    version: AtomicU64,
    /// No request is ever answered, so nothing but the test changes the cache.
    _silence: TcpListener,
}

/// What a pass would sleep on.
pub(crate) struct Sleeper(Arc<Alarm>);

impl Fixture {
    pub(crate) fn new(scope_of: fn(&ApiResource) -> Scope) -> Self {
        let silence = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = kube::Config::new(format!("http://{}", silence.local_addr().unwrap()).parse().unwrap());
        Self { cache: Cache::new(config.try_into().unwrap(), scope_of), version: AtomicU64::new(1), _silence: silence }
    }

    /// Makes a kind readable, though it has no object yet.
    pub(crate) fn serve<K: Kind>(&self) {
        let store = self.store::<K>();
        if store.lists() == 0 {
            store.listed(Vec::new());
        }
    }

    /// Adds or replaces an object. Its UID is its name, and its generation is 1 unless it names another.
    pub(crate) fn put<K: Kind>(&self, name: &str, rest: Value) {
        let version = self.version.fetch_add(1, Relaxed).to_string();
        let mut object = json!({
            "metadata": {"namespace": NAMESPACE, "name": name, "uid": name, "generation": 1, "resourceVersion": version},
        });
        json_patch::merge(&mut object, &rest);
        self.serve::<K>();
        let store = self.store::<K>();
        store.watched(Entry::new(serde_json::from_value(object).unwrap(), &store.scope));
    }

    pub(super) fn store<K: Kind>(&self) -> Arc<Store> {
        self.cache.store(&K::api_resource())
    }

    pub(crate) fn reader(&self) -> (Reader, Sleeper) {
        let alarm = Alarm::new(Duration::from_secs(3600));
        (self.cache.reader(&alarm.waker()).within(NAMESPACE), Sleeper(alarm))
    }

    /// It has one place for each controller, and pauses nothing.
    pub(super) fn manager(&self) -> Manager {
        let rules = super::Rules { pause: |_, _, _| Box::pin(async { Ok(None) }), status: |_, _, _| {} };
        Manager::new(self.cache.clone(), NonZeroUsize::MIN, rules)
    }
}

impl Sleeper {
    pub(crate) fn is_woken(&self) -> bool {
        self.0.has_rung()
    }

    pub(crate) fn objects_read(&self) -> usize {
        self.0.objects_read()
    }
}
