//! Work that is done once for all who ask at the same time.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

/// `None` until the work has something to say.
pub(super) type News<T> = watch::Receiver<Option<T>>;

#[derive(Clone)]
pub(super) struct Flights<T>(Arc<Mutex<HashMap<String, News<T>>>>);

impl<T> Default for Flights<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Flights<T> {
    /// Starts the work unless it is underway. It goes on if all who asked give up, so that a later try finds it done.
    pub(super) fn join<F>(&self, key: &str, work: impl FnOnce(watch::Sender<Option<T>>) -> F) -> News<T>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut flights = self.0.lock();
        flights.retain(|_, news| news.has_changed().is_ok());
        let start = || {
            let (sender, news) = watch::channel(None);
            tokio::spawn(work(sender));
            news
        };
        flights.entry(key.to_owned()).or_insert_with(start).clone()
    }
}

pub(super) async fn first<T: Clone>(news: &mut News<T>) -> std::io::Result<T> {
    let heard = news.wait_for(Option::is_some).await.ok().and_then(|heard| heard.clone());
    heard.ok_or_else(|| std::io::Error::other("the daemon gave it up"))
}
