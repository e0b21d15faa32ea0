//! Taking turns with other processes. The kernel frees the lock of one that dies.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::file;

/// Asking again, unlike blocking a thread, lets the caller give up.
const RETRY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    /// A file for one holder. It is created, with its folder, if need be.
    File(&'a Path),
    /// The same file, for any number of such holders.
    SharedFile(&'a Path),
    /// A folder that exists, for one holder.
    Folder(&'a Path),
    /// A folder that exists, for any number of such holders.
    SharedFolder(&'a Path),
}

/// Holds its target until it is dropped.
#[must_use]
pub(crate) struct FileLock {
    _file: File,
}

impl FileLock {
    /// Calls `on_wait` once if another process is in the way.
    pub(crate) async fn take(target: Target<'_>, on_wait: impl FnOnce()) -> io::Result<Self> {
        let mut on_wait = Some(on_wait);
        loop {
            if let Some(lock) = Self::try_take(target)? {
                return Ok(lock);
            }
            if let Some(announce) = on_wait.take() {
                announce();
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    /// `None` if another process is in the way.
    pub(crate) fn try_take(target: Target<'_>) -> io::Result<Option<Self>> {
        let file = match target {
            Target::File(path) | Target::SharedFile(path) => {
                file::create_folder(file::folder_of(path)).and_then(|()| file::open(path))?
            }
            Target::Folder(path) | Target::SharedFolder(path) => File::open(path)?,
        };
        let attempt = if matches!(target, Target::SharedFile(_) | Target::SharedFolder(_)) {
            file.try_lock_shared()
        } else {
            file.try_lock()
        };
        match attempt {
            // A file that was unlinked since it was opened keeps nobody out.
            Ok(()) if matches!(target, Target::File(_) | Target::SharedFile(_)) && file.metadata()?.nlink() == 0 => {
                Ok(None)
            }
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// Where all of this user's processes find the lock of this name, whatever their home.
pub(crate) fn of_user(name: &str) -> PathBuf {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    std::env::temp_dir().join(format!("{name}.{}.lock", rustix::process::geteuid().as_raw()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_holders_of_a_shared_folder_let_each_other_in() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, file) = (folder.path(), &folder.path().join("new/lock"));
        let cases = [
            (Target::File(file), Target::File(file), false),
            (Target::SharedFolder(folder), Target::Folder(folder), false),
            (Target::SharedFolder(folder), Target::SharedFolder(folder), true),
        ];
        for (first, second, is_let_in) in cases {
            let _held = FileLock::try_take(first).unwrap().unwrap();
            assert_eq!(FileLock::try_take(second).unwrap().is_some(), is_let_in);
        }
    }
}
