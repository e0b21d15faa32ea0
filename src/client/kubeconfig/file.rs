//! One kubeconfig file, edited under the lock that kubectl takes.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Error;
use super::entries::Kubeconfig;
use crate::host::file;
use crate::render::text;

/// How long one holder may keep the lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);
/// A reader waits less, since a lock that someone left behind need not stop it.
const READ_PATIENCE: Duration = Duration::from_secs(2);
const LOCK_RETRY: Duration = Duration::from_millis(20);

/// A missing file reads as an empty one.
fn read_now(path: &Path) -> Result<Kubeconfig, Error> {
    let malformed = |reason| Error::Malformed { path: path.to_owned(), reason };
    match fs::read(path) {
        Ok(bytes) => text::decode(&bytes).and_then(|text| Kubeconfig::parse(&text)).map_err(malformed),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Kubeconfig::default()),
        Err(source) => Err(Error::Read { path: path.to_owned(), source }),
    }
}

/// `None` if someone was writing meanwhile: kubectl and kind empty the file, and then fill it.
///
/// Taking the lock to read would make those fail, as they do not wait for it.
pub(super) fn try_read(path: &Path) -> Option<Result<Kubeconfig, Error>> {
    let stamp = || path.metadata().ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
    let (before, config) = (stamp(), read_now(path));
    (!lock_of(path).exists() && stamp() == before).then_some(config)
}

pub(super) async fn read(path: &Path) -> Result<Kubeconfig, Error> {
    let deadline = Instant::now() + READ_PATIENCE;
    while Instant::now() < deadline {
        match try_read(path) {
            Some(config) => return config,
            None => sleep(LOCK_RETRY).await,
        }
    }
    read_now(path)
}

/// Writes the file only if `change` changes it. Returns what `change` has said of the content that counts.
pub(super) async fn edit<T>(path: &Path, change: impl Fn(&mut Kubeconfig) -> T) -> Result<T, Error> {
    let changed = |before: Kubeconfig| {
        let mut after = before.clone();
        (change(&mut after), (after != before).then_some(after))
    };
    // A file that needs no change needs no lock, and may be in a read-only folder.
    if let (said, None) = changed(read(path).await?) {
        return Ok(said);
    }
    let _lock = Lock::take(path).await?;
    // Nothing is awaited from here on, so Ctrl-C cannot come between the lock and its release.
    let (said, after) = changed(read_now(path)?);
    if let Some(config) = after {
        write(path, &config.to_yaml()).map_err(|source| Error::Write { path: path.to_owned(), source })?;
    }
    Ok(said)
}

fn lock_of(file: &Path) -> PathBuf {
    file.with_added_extension("lock")
}

/// client-go's lock: whoever creates `<file>.lock` holds it, and removes it afterwards.
struct Lock(PathBuf);

impl Lock {
    async fn take(file: &Path) -> Result<Self, Error> {
        let failed = |source| Error::Write { path: file.to_owned(), source };
        if let Some(folder) = file.parent() {
            DirBuilder::new().recursive(true).mode(0o750).create(folder).map_err(failed)?;
        }
        let lock = lock_of(file);
        let (mut holder, mut deadline) = (None, Instant::now() + LOCK_PATIENCE);
        loop {
            // Many jobs that each hold it briefly are no reason to give up.
            let current = lock.metadata().and_then(|metadata| metadata.modified()).ok();
            if current.is_some() && std::mem::replace(&mut holder, current) != current {
                deadline = Instant::now() + LOCK_PATIENCE;
            }
            match OpenOptions::new().write(true).create_new(true).open(&lock) {
                Ok(_) => return Ok(Self(lock)),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(failed(error)),
                Err(_) if Instant::now() >= deadline => return Err(Error::Locked { lock }),
                Err(_) => sleep(LOCK_RETRY).await,
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // If this fails, the next writer names the lock.
        let _ = fs::remove_file(&self.0);
    }
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    // Opening follows links, gives a new file a private mode, and fails on a file that the user made read-only.
    let mut file = OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    let metadata = file.metadata()?;
    if metadata.nlink() == 1 {
        match swap_in(&fs::canonicalize(path)?, &metadata, text) {
            Err(error) if !is_full_disk(&error) => {}
            swapped => return swapped,
        }
    }
    // A hard link, a bind mount or another user's file cannot be swapped for a copy. It first grows by blank lines,
    // so that a full disk is met while the old text is whole.
    let growth = vec![b'\n'; text.len().saturating_sub(metadata.len() as usize)];
    if let Err(error) = file.write_all_at(&growth, metadata.len()) {
        return file.set_len(metadata.len()).and(Err(error));
    }
    file.write_all(text.as_bytes())?;
    file.set_len(text.len() as u64)
}

pub(super) fn is_full_disk(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// Replaces the file in one step, so that neither a reader nor a full disk sees half of it.
fn swap_in(path: &Path, like: &fs::Metadata, text: &str) -> io::Result<()> {
    let copy = file::draft(path, text.as_bytes())?;
    fchown(copy.as_file(), Some(like.uid()), Some(like.gid()))?;
    copy.as_file().set_permissions(like.permissions())?;

    copy.persist(path).map(drop).map_err(|failure| failure.error)
}
