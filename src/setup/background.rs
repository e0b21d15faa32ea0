//! Starting and stopping the daemon, and the forwarder, from another process.

use std::ffi::OsStr;
use std::process::Stdio;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Signal, kill_process};
use tokio::process::{Child, Command};

use crate::daemon::configuration::Configuration;
use crate::daemon::forwarder;
use crate::daemon::lock::{self, Holder};
use crate::daemon::log::Bookmark;
use crate::daemon::record::{Accept, Record};
use crate::home::{Entry, Error, Home, Management, Result};
use crate::host::{Progress, wait};

/// The one after standard error.
const FIRST_EXTRA_DESCRIPTOR: i32 = 3;

/// A daemon may be killed at any instant, so there is little reason to wait for one that ignores SIGTERM.
const GRACE: Duration = Duration::from_secs(10);

/// Returns once a suitable daemon serves, and says whether it had to be started. The caller holds the home's lock.
pub(crate) async fn ensure(
    home: &Home,
    management: &Management,
    accept: Accept,
    progress: &dyn Progress,
) -> Result<bool> {
    let wanted = Record::of_this_process(&Configuration::read(home, management).await?);
    if settled(home).await?.is_some_and(|running| running.suits(&wanted, accept)) {
        return Ok(false);
    }
    progress.step("Starting the daemon");
    // A daemon that died of a full disk could not say so in its log.
    home.check_space()?;
    stop(home).await?;

    let bookmark = Bookmark::at_end(home)?;
    let mut child = spawn(home, &["serve".as_ref()])?;
    super::keepers::revive(home)?;
    let serves = async || Ok::<_, Error>(serving(home)?.is_some());
    let what = format!("the daemon to start; see {}", home.log_path().display());
    let status = tokio::select! {
        outcome = wait::until(&what, wait::PATIENCE, serves) => return outcome.map(|()| true),
        status = child.wait() => status.map_err(|source| Error::Process { doing: "wait for the daemon", source })?,
    };
    // The daemon of a command that was interrupted may have beaten ours to the lock.
    match settled(home).await? {
        Some(_) => Ok(true),
        None => Err(Error::DaemonDied { status, last_words: bookmark.last_words(), log: home.log_path() }),
    }
}

/// The caller holds the home's lock.
pub(super) async fn ensure_forwarder(home: &Home, progress: &dyn Progress) -> Result<()> {
    if forwarder::is_running(home)? {
        return Ok(());
    }
    progress.step("Forwarding the engine's ports to this machine");
    let mut child = spawn(home, &["forward".as_ref()])?;
    let status = tokio::select! {
        outcome = wait::until("the forwarder to start", wait::PATIENCE, async || forwarder::is_running(home)) => return outcome,
        status = child.wait() => status.map_err(|source| Error::Process { doing: "wait for the forwarder", source })?,
    };
    // That of a command that was interrupted may have beaten ours to the lock.
    if forwarder::is_running(home)? { Ok(()) } else { Err(Error::ForwarderDied { status, log: home.log_path() }) }
}

fn serving(home: &Home) -> Result<Option<Record>> {
    Ok(lock::holder(home)?.and_then(|holder| Record::of(home, holder)))
}

/// The running daemon's record. One that is just starting is given the time to serve or to fail.
async fn settled(home: &Home) -> Result<Option<Record>> {
    let has_settled =
        async || Ok::<_, Error>(lock::holder(home)?.is_none_or(|holder| Record::of(home, holder).is_some()));
    match wait::until("the daemon to start", GRACE, has_settled).await {
        Ok(()) | Err(Error::Timeout(_)) => serving(home),
        Err(error) => Err(error),
    }
}

/// `arguments` are those of `capdock daemon`.
pub(super) fn spawn(home: &Home, arguments: &[&OsStr]) -> Result<Child> {
    // A daemon that inherited a test runner's pipe, or the file of `flock`, would hold up its caller for ever.
    close_fds::set_fds_cloexec_threadsafe(FIRST_EXTRA_DESCRIPTOR, &[]);
    let log = home.open(Entry::Log)?;
    let child = std::env::current_exe().and_then(|executable| {
        Command::new(executable)
            .arg("daemon")
            .args(arguments)
            .env("CAPDOCK_HOME", home.path())
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log)
            .spawn()
    });
    child.map_err(|source| Error::Process { doing: "start the daemon", source })
}

/// Ends the daemon and waits until it is gone. Says whether it was running.
pub(crate) async fn stop(home: &Home) -> Result<bool> {
    let Some(holder) = lock::holder(home)? else { return Ok(false) };
    match end(home, holder, Signal::TERM, GRACE).await {
        Err(Error::Timeout(_)) => end(home, holder, Signal::KILL, wait::PATIENCE).await?,
        other => other?,
    }
    Ok(true)
}

async fn end(home: &Home, holder: Holder, signal: Signal, limit: Duration) -> Result<()> {
    let Holder::Process(pid) = holder else { return Err(Error::DaemonOutOfSight { home: home.path().into() }) };
    match kill_process(pid, signal) {
        Ok(()) | Err(Errno::SRCH) => {}
        Err(errno) => return Err(Error::Process { doing: "signal the daemon", source: errno.into() }),
    }
    wait::until("the daemon to exit", limit, async || Ok::<_, Error>(lock::holder(home)? != Some(holder))).await
}
