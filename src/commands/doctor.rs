//! `capdock doctor`.

use crate::client::doctor::observe::{Host, Installation};
use crate::client::doctor::{Finding, judge};
use crate::docker::engine::Engine;
use crate::home::Home;
use crate::host::Progress;

/// Every check, in the order in which their findings are best mended.
pub(crate) async fn examine(home: &Home, progress: &dyn Progress) -> Vec<Finding> {
    let engine = match Engine::connect().await {
        Ok(engine) => engine,
        Err(error) => return vec![judge::absent_engine(&error)],
    };
    let (host, installation) = tokio::join!(Host::read(home, &engine), Installation::read(home, &engine, progress));
    judge::host(&host).into_iter().chain(judge::installation(&installation)).collect()
}
