//! `capdock run`: an `init` that then becomes the daemon.

use super::{InitOptions, in_cluster, init};
use crate::daemon::lock;
use crate::daemon::log::Log;
use crate::daemon::serve::Daemon;
use crate::home::{Error, Home, Result};
use crate::host::Progress;

/// Does what `init` does, and then is the daemon until SIGTERM or SIGINT.
pub(crate) async fn run(home: &Home, options: &InitOptions, progress: &dyn Progress) -> Result<()> {
    let home_lock = home.lock(progress).await?;
    if lock::holder(home)?.is_some() {
        return Err(Error::DaemonRunning { home: home.path().into() });
    }
    if crate::setup::placement::is_in_cluster(home) && options.placement.is_none() {
        return Err(in_cluster::Error::Deployed.into());
    }
    let management = init::prepare(home, &home_lock, options, progress).await?;
    Log::open(home)?.install(management.settings.daemon.log_format.unwrap_or_default());
    let serving = Daemon::start(home).await?.run(home);
    tokio::pin!(serving);
    tokio::select! {
        ended = &mut serving => return ended,
        proven = management.prove(home, progress) => drop(proven?),
    }
    drop(home_lock);
    progress.note("The daemon is running. Ctrl-C stops it");
    serving.await
}
