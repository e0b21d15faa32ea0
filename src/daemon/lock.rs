//! One daemon for each home.
//!
//! The daemon holds a POSIX record lock for as long as it lives. Unlike a pid file, that cannot be stale: the kernel
//! names the holder, and frees the lock however the holder ends. Asking takes no lock, so it disturbs no daemon that
//! is starting. The price is that closing *any* descriptor of the file frees the lock, so the daemon never asks.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use rustix::process::{FlockType, Pid, fcntl_getlk};

use crate::home::error::OnFile;
use crate::home::{Entry, Error, Home, Result};
use crate::host::file::if_present;

const REMOVAL_CHECK: Duration = Duration::from_secs(2);

/// Makes this process the home's daemon.
#[must_use]
pub(crate) struct DaemonLock {
    file: File,
    home: Home,
}

impl DaemonLock {
    /// Returns when the lock's file has been deleted, after which no command could find this daemon, or has moved with
    /// the home, after which the daemon would write to the wrong place.
    pub(super) async fn removed(&self) -> Error {
        while !self.is_deleted() && !self.has_moved() {
            tokio::time::sleep(REMOVAL_CHECK).await;
        }
        Error::HomeRemoved(self.home.path().into())
    }

    fn has_moved(&self) -> bool {
        match (if_present(self.home.entry(Entry::DaemonLock).metadata()), self.file.metadata()) {
            (Ok(at_path), Ok(held)) => at_path.is_none_or(|found| found.ino() != held.ino()),
            _ => false,
        }
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }
}

/// The process that holds a home's [`DaemonLock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    Process(Pid),
    /// In another PID namespace, such as a container that shares the home.
    OutOfSight,
}

impl Holder {
    pub(crate) fn pid(self) -> Option<u32> {
        match self {
            Self::Process(pid) => Some(pid.as_raw_pid().unsigned_abs()),
            Self::OutOfSight => None,
        }
    }
}

pub(super) fn acquire(home: &Home) -> Result<DaemonLock> {
    let file = home.open(Entry::DaemonLock)?;
    match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
        Ok(()) => Ok(DaemonLock { file, home: home.clone() }),
        Err(Errno::AGAIN | Errno::ACCESS) => Err(Error::DaemonRunning { home: home.path().into() }),
        Err(errno) => Err(errno).on_file("lock", &home.entry(Entry::DaemonLock)),
    }
}

pub(crate) fn holder(home: &Home) -> Result<Option<Holder>> {
    // Another program's daemon may have a lock of this name.
    if !home.was_used() {
        return Ok(None);
    }
    let path = home.entry(Entry::DaemonLock);
    let Some(file) = if_present(File::open(&path)).on_file("open", &path)? else { return Ok(None) };
    let lock = fcntl_getlk(&file, &FlockType::WriteLock.into()).on_file("inspect", &path)?;
    Ok(lock.map(|lock| lock.pid.map_or(Holder::OutOfSight, Holder::Process)))
}
