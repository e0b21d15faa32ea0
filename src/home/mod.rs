//! The directory that holds everything capdock keeps outside the management API and Docker.

pub(crate) mod connection;
mod daemon_options;
pub(crate) mod embedded;
pub(crate) mod error;
pub(crate) mod external;
pub(crate) mod kubeconfigs;
mod management;
mod ownership;
mod reading;
pub(crate) mod route;
pub(crate) mod settings;
pub(crate) mod wait;

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::daemon_options::{DaemonOptions, LogFormat};
use self::error::OnFile;
pub(crate) use self::error::{Error, Result};
pub(crate) use self::management::Management;
pub(crate) use self::reading::Reading;
pub(crate) use self::settings::{DeploymentOptions, ManagementApi, Settings};
use crate::host::Progress;

/// The version of every JSON file that this module writes.
const FORMAT: u32 = 1;

const LOCK_POLL: Duration = Duration::from_millis(50);

/// What a home may hold. A home can be any directory that has none of these yet, and nothing else in it is ever touched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Entry {
    Settings,
    /// Stands in for settings that are lost.
    SettingsCopy,
    Kubeconfig,
    /// The embedded API's certificates and keys.
    Credentials,
    /// Held by a command while it changes the installation.
    Lock,
    /// Held by the daemon while it lives.
    DaemonLock,
    DaemonRecord,
    Log,
    OlderLog,
    /// The state of in-memory clusters.
    Memory,
    /// What failed machines left behind.
    Failures,
    /// The records and objects of snapshots.
    Snapshots,
}

impl Entry {
    /// In the order of removal: while the settings exist, an interrupted `uninstall` can be repeated.
    pub(crate) const ALL: [Self; 12] = [
        Self::Memory,
        Self::Failures,
        Self::Snapshots,
        Self::Kubeconfig,
        Self::Credentials,
        Self::DaemonRecord,
        Self::DaemonLock,
        Self::OlderLog,
        Self::Log,
        Self::Settings,
        Self::SettingsCopy,
        Self::Lock,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Settings => "settings.json",
            Self::SettingsCopy => "settings.copy.json",
            Self::Kubeconfig => "kubeconfig",
            Self::Credentials => "credentials.json",
            Self::Lock => "capdock.lock",
            Self::DaemonLock => "daemon.lock",
            Self::DaemonRecord => "daemon.json",
            Self::Log => "daemon.log",
            Self::OlderLog => "daemon.log.1",
            Self::Memory => "memory",
            Self::Failures => "failures",
            Self::Snapshots => "snapshots",
        }
    }
}

/// One installation of capdock. Homes are independent of each other.
#[derive(Clone, Debug)]
pub(crate) struct Home {
    path: PathBuf,
}

/// While this lives, no other command changes the home's installation.
#[must_use]
pub(crate) struct HomeLock {
    _lock: FileLock,
}

/// The kernel frees the lock of a command that dies.
#[must_use]
pub(crate) struct FileLock {
    _file: File,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl Home {
    /// `$CAPDOCK_HOME`, else `capdock` in the XDG state directory. Creates nothing.
    pub(crate) fn locate() -> Result<Self> {
        let path = default_path(|name| std::env::var_os(name)).ok_or(Error::NoHome)?;
        let path = std::path::absolute(&path).on_file("find", &path)?;
        Ok(Self { path })
    }

    /// The home in a directory, which need not exist.
    pub(crate) fn at(path: PathBuf) -> Self {
        Self { path }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn kubeconfig_path(&self) -> PathBuf {
        self.entry(Entry::Kubeconfig)
    }

    pub(crate) fn log_path(&self) -> PathBuf {
        self.entry(Entry::Log)
    }

    /// The management API's kubeconfig.
    pub(crate) fn read_kubeconfig(&self) -> Result<String> {
        self.require_settings()?;
        let path = self.kubeconfig_path();
        if_present(fs::read_to_string(&path)).on_file("read", &path)?.ok_or_else(|| self.not_initialised())
    }

    /// Whether both paths lead to one directory, however they are spelt.
    pub(crate) fn is_at(&self, directory: &Path) -> bool {
        let place = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        self.path == directory || place(&self.path).is_some_and(|here| place(directory) == Some(here))
    }

    pub(crate) fn require_settings(&self) -> Result<Settings> {
        self.settings()?.ok_or_else(|| self.not_initialised())
    }

    pub(crate) fn not_initialised(&self) -> Error {
        Error::NotInitialised { home: self.path.clone() }
    }

    pub(crate) fn entry(&self, entry: Entry) -> PathBuf {
        self.path.join(entry.name())
    }

    /// The path of a directory in the home, which is created if need be.
    pub(crate) fn directory(&self, entry: Entry) -> Result<PathBuf> {
        let path = self.entry(entry);
        create_private_directory(&path)?;
        Ok(path)
    }

    /// Opens a file for reading and appending, and creates it if need be.
    pub(crate) fn open(&self, entry: Entry) -> Result<File> {
        open_private(&self.entry(entry))
    }

    pub(crate) fn write(&self, entry: Entry, content: &[u8]) -> Result<()> {
        replace_file(&self.entry(entry), content)
    }

    /// Fails on a full disk.
    pub(crate) fn check_space(&self) -> Result<()> {
        tempfile::tempfile_in(&self.path)
            .and_then(|mut probe| probe.write_all(b"probe"))
            .on_file("write in", &self.path)
    }

    pub(crate) fn load<T: DeserializeOwned>(&self, entry: Entry) -> Result<Option<T>> {
        let path = self.entry(entry);
        let Some(text) = if_present(fs::read(&path)).on_file("read", &path)? else { return Ok(None) };
        let damaged = |source| Error::DamagedFile { path: self.entry(entry), source };
        // The version comes first, since the rest of a newer file may make no sense here.
        let Versioned { format, content } = serde_json::from_slice(&text).map_err(damaged)?;
        if format > FORMAT {
            return Err(Error::NewerFormat { path: self.entry(entry), found: format, known: FORMAT });
        }
        serde_json::from_value(content).map(Some).map_err(damaged)
    }

    pub(crate) fn store<T: Serialize>(&self, entry: Entry, content: &T) -> Result<()> {
        let text = serde_json::to_string_pretty(&Versioned { format: FORMAT, content });
        let text = text.map_err(io::Error::from).on_file("write", &self.entry(entry))?;
        self.write(entry, format!("{text}\n").as_bytes())
    }

    pub(crate) fn remove(&self, entry: Entry) -> Result<()> {
        let path = self.entry(entry);
        if_present(fs::remove_file(&path)).map(drop).on_file("remove", &path)
    }

    /// Creates the home if need be, and waits for its lock. Refuses a folder that is in use for something else.
    pub(crate) async fn lock(&self, progress: &dyn Progress) -> Result<HomeLock> {
        self.check_own()?;
        let waiting = "Waiting for another capdock command in this home";
        Ok(HomeLock { _lock: lock_file(&self.entry(Entry::Lock), waiting, progress).await? })
    }
}

/// Creates the file and its folder if need be. `waiting` is the step to report if another command has the lock.
pub(crate) async fn lock_file(path: &Path, waiting: &str, progress: &dyn Progress) -> Result<FileLock> {
    let mut announced = false;
    loop {
        if let Some(lock) = try_lock(path)? {
            return Ok(lock);
        }
        if !std::mem::replace(&mut announced, true) {
            progress.step(waiting);
        }
        tokio::time::sleep(LOCK_POLL).await;
    }
}

fn try_lock(path: &Path) -> Result<Option<FileLock>> {
    create_private_directory(folder_of(path))?;
    let file = open_private(path)?;
    match file.try_lock() {
        // `uninstall` may have unlinked the file since it was opened, and then its lock keeps nobody out.
        Ok(()) => Ok((file.metadata().on_file("lock", path)?.nlink() > 0).then_some(FileLock { _file: file })),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).on_file("lock", path),
    }
}

/// Replaces a file whole, so that a reader or a crash finds the old content or the new. Only the user can read it.
pub(crate) fn replace_file(path: &Path, content: &[u8]) -> Result<()> {
    let replace = || -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(folder_of(path))?;
        draft.write_all(content)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(())
    };
    replace().on_file("write", path)
}

/// Removes the files in `folder` that are `ours`, and the folder if that empties it.
pub(crate) fn clear(folder: &Path, ours: impl Fn(&Path) -> bool) -> Result<()> {
    if !folder.is_dir() {
        return Ok(());
    }
    for entry in fs::read_dir(folder).on_file("read", folder)? {
        let path = entry.on_file("read", folder)?.path();
        if path.is_file() && ours(&path) {
            if_present(fs::remove_file(&path)).on_file("remove", &path)?;
        }
    }
    // Fails when the user keeps other things here.
    let _ = fs::remove_dir(folder);
    Ok(())
}

/// Whether the file is what `tempfile` leaves when its writer is killed.
pub(crate) fn is_draft(path: &Path) -> bool {
    let random = path.file_name().and_then(|name| name.to_str()?.strip_prefix(".tmp"));
    random.is_some_and(|random| random.len() == 6 && random.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

fn open_private(path: &Path) -> Result<File> {
    OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path).on_file("open", path)
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn default_path(variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let path_in = |name| variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    path_in("CAPDOCK_HOME").or_else(|| {
        // The XDG specification says to ignore a relative path.
        let state = path_in("XDG_STATE_HOME").filter(|path| path.is_absolute());
        Some(state.or_else(|| Some(path_in("HOME")?.join(".local/state")))?.join("capdock"))
    })
}

fn create_private_directory(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).on_file("create", path)
}

pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
impl Home {
    /// A home that exists until the returned guard is dropped.
    pub(crate) fn temporary() -> (Self, tempfile::TempDir) {
        let parent = tempfile::tempdir().unwrap();
        let home = Self { path: parent.path().join("home") };
        create_private_directory(&home.path).unwrap();
        (home, parent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_home_is_the_variable_then_the_state_directory() {
        let cases: [(&[(&str, &str)], _); 5] = [
            (&[("CAPDOCK_HOME", "/a"), ("XDG_STATE_HOME", "/b"), ("HOME", "/c")], Some("/a")),
            (&[("CAPDOCK_HOME", ""), ("XDG_STATE_HOME", "/b"), ("HOME", "/c")], Some("/b/capdock")),
            (&[("XDG_STATE_HOME", "relative"), ("HOME", "/c")], Some("/c/.local/state/capdock")),
            (&[("HOME", "/c")], Some("/c/.local/state/capdock")),
            (&[], None),
        ];
        for (variables, want) in cases {
            let lookup = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into());
            assert_eq!(default_path(lookup), want.map(PathBuf::from), "{variables:?}");
        }
    }

    #[test]
    fn settings_come_back_as_stored_and_only_the_user_can_read_them() {
        let (home, _guard) = Home::temporary();
        assert_eq!(home.settings().unwrap(), None);

        home.store(Entry::Settings, &Settings::example()).unwrap();

        assert_eq!(home.settings().unwrap(), Some(Settings::example()));
        assert_eq!(fs::metadata(home.entry(Entry::Settings)).unwrap().mode() & 0o777, 0o600);
        assert_eq!(fs::metadata(home.path()).unwrap().mode() & 0o777, 0o700);
    }

    #[test]
    fn a_newer_format_is_told_from_a_damaged_file() {
        let (home, _guard) = Home::temporary();

        home.write(Entry::Settings, br#"{"format": 2, "id": ["a new shape"]}"#).unwrap();
        assert!(matches!(home.settings(), Err(Error::NewerFormat { found: 2, .. })));

        home.store_settings(&Settings::example()).unwrap();
        home.write(Entry::Settings, br#"{"format": 1, "id": "#).unwrap();
        assert!(matches!(home.settings(), Err(Error::DamagedFile { .. })));
    }

    #[test]
    fn one_command_at_a_time_holds_the_lock() {
        let (home, _guard) = Home::temporary();
        let _held = try_lock(&home.entry(Entry::Lock)).unwrap().expect("the lock is free");
        assert!(try_lock(&home.entry(Entry::Lock)).unwrap().is_none());
    }
}
