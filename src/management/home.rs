//! The directory that holds everything capdock keeps outside the management API and Docker.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::OnFile;
use super::{Error, Progress, Result, Settings};

/// The version of every JSON file that this module writes.
const FORMAT: u32 = 1;

const LOCK_POLL: Duration = Duration::from_millis(50);

/// What a home may hold. A home can be any directory, so nothing else in it is ever touched.
#[derive(Clone, Copy, Debug)]
pub(super) enum Entry {
    Settings,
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
    const ALL: [Self; 11] = [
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
        Self::Lock,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Settings => "settings.json",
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
pub(super) struct HomeLock {
    _lock: FileLock,
}

/// The kernel frees the lock of a command that dies.
#[must_use]
pub(super) struct FileLock {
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
    pub(super) fn at(path: PathBuf) -> Self {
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

    /// `None` before the first `init` and after `uninstall`.
    pub(crate) fn settings(&self) -> Result<Option<Settings>> {
        self.load(Entry::Settings)
    }

    /// The management API's kubeconfig.
    pub(crate) fn read_kubeconfig(&self) -> Result<String> {
        self.read(Entry::Kubeconfig)?.ok_or_else(|| self.not_initialised())
    }

    /// Whether any command has worked here. If not, files that bear the names of ours are somebody else's.
    pub(super) fn was_used(&self) -> bool {
        self.entry(Entry::Lock).exists() || self.entry(Entry::Settings).exists()
    }

    pub(super) fn require_settings(&self) -> Result<Settings> {
        self.settings()?.ok_or_else(|| self.not_initialised())
    }

    pub(super) fn not_initialised(&self) -> Error {
        Error::NotInitialised { home: self.path.clone() }
    }

    pub(super) fn entry(&self, entry: Entry) -> PathBuf {
        self.path.join(entry.name())
    }

    /// The path of a directory in the home, which is created if need be.
    pub(super) fn directory(&self, entry: Entry) -> Result<PathBuf> {
        let path = self.entry(entry);
        create_private_directory(&path)?;
        Ok(path)
    }

    /// Opens a file for reading and appending, and creates it if need be.
    pub(super) fn open(&self, entry: Entry) -> Result<File> {
        open_private(&self.entry(entry))
    }

    fn read(&self, entry: Entry) -> Result<Option<String>> {
        let path = self.entry(entry);
        if_present(fs::read_to_string(&path)).on_file("read", &path)
    }

    pub(super) fn write(&self, entry: Entry, content: &[u8]) -> Result<()> {
        replace_file(&self.entry(entry), content)
    }

    /// Fails on a full disk.
    pub(super) fn check_space(&self) -> Result<()> {
        tempfile::tempfile_in(&self.path)
            .and_then(|mut probe| probe.write_all(b"probe"))
            .on_file("write in", &self.path)
    }

    pub(super) fn load<T: DeserializeOwned>(&self, entry: Entry) -> Result<Option<T>> {
        let Some(text) = self.read(entry)? else { return Ok(None) };
        let damaged = |source| Error::DamagedFile { path: self.entry(entry), source };
        // The version comes first, since the rest of a newer file may make no sense here.
        let Versioned { format, content } = serde_json::from_str(&text).map_err(damaged)?;
        if format > FORMAT {
            return Err(Error::NewerFormat { path: self.entry(entry), found: format, known: FORMAT });
        }
        serde_json::from_value(content).map(Some).map_err(damaged)
    }

    pub(super) fn store<T: Serialize>(&self, entry: Entry, content: &T) -> Result<()> {
        let text = serde_json::to_string_pretty(&Versioned { format: FORMAT, content });
        let text = text.map_err(io::Error::from).on_file("write", &self.entry(entry))?;
        self.write(entry, format!("{text}\n").as_bytes())
    }

    pub(super) fn remove(&self, entry: Entry) -> Result<()> {
        let path = self.entry(entry);
        let removal = if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
        if_present(removal).map(drop).on_file("remove", &path)
    }

    /// Removes capdock's files, and the directory if that empties it.
    pub(super) fn erase(&self, _lock: HomeLock) -> Result<()> {
        Entry::ALL.into_iter().try_for_each(|entry| self.remove(entry))?;
        // Fails when the user keeps other things here.
        let _ = fs::remove_dir(&self.path);
        Ok(())
    }

    /// Creates the home if need be, and waits for its lock.
    pub(super) async fn lock(&self, progress: &dyn Progress) -> Result<HomeLock> {
        let waiting = "Waiting for another capdock command in this home";
        Ok(HomeLock { _lock: lock_file(&self.entry(Entry::Lock), waiting, progress).await? })
    }
}

/// Creates the file and its folder if need be. `waiting` is the step to report if another command has the lock.
pub(super) async fn lock_file(path: &Path, waiting: &str, progress: &dyn Progress) -> Result<FileLock> {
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
        // `erase` may have unlinked the file since it was opened, and then its lock keeps nobody out.
        Ok(()) => Ok((file.metadata().on_file("lock", path)?.nlink() > 0).then_some(FileLock { _file: file })),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).on_file("lock", path),
    }
}

/// Replaces a file whole, so that a reader or a crash finds the old content or the new. Only the user can read it.
pub(super) fn replace_file(path: &Path, content: &[u8]) -> Result<()> {
    let replace = || -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(folder_of(path))?;
        draft.write_all(content)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(())
    };
    replace().on_file("write", path)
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

pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
impl Home {
    /// A home that exists until the returned guard is dropped.
    pub(super) fn temporary() -> (Self, tempfile::TempDir) {
        let parent = tempfile::tempdir().unwrap();
        let home = Self { path: parent.path().join("home") };
        create_private_directory(&home.path).unwrap();
        (home, parent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::management::ManagementApi;

    fn settings() -> Settings {
        Settings {
            id: "0123456789ab".into(),
            api: ManagementApi::Embedded { port: 20443 },
            network: "capdock-0123456789ab".into(),
            webhook_port: Some(20444),
            daemon: Default::default(),
            components: None,
            in_cluster: None,
            installed: None,
        }
    }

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

        home.store(Entry::Settings, &settings()).unwrap();

        assert_eq!(home.settings().unwrap(), Some(settings()));
        assert_eq!(fs::metadata(home.entry(Entry::Settings)).unwrap().mode() & 0o777, 0o600);
        assert_eq!(fs::metadata(home.path()).unwrap().mode() & 0o777, 0o700);
    }

    #[test]
    fn a_newer_format_is_told_from_a_damaged_file() {
        let (home, _guard) = Home::temporary();

        home.write(Entry::Settings, br#"{"format": 2, "id": ["a new shape"]}"#).unwrap();
        assert!(matches!(home.settings(), Err(Error::NewerFormat { found: 2, .. })));

        home.write(Entry::Settings, br#"{"format": 1, "id": "#).unwrap();
        assert!(matches!(home.settings(), Err(Error::DamagedFile { .. })));
    }

    #[test]
    fn one_command_at_a_time_holds_the_lock() {
        let (home, _guard) = Home::temporary();
        let _held = try_lock(&home.entry(Entry::Lock)).unwrap().expect("the lock is free");
        assert!(try_lock(&home.entry(Entry::Lock)).unwrap().is_none());
    }

    #[test]
    fn erasing_a_home_spares_the_users_own_files() {
        let (home, _guard) = Home::temporary();
        home.store(Entry::Settings, &settings()).unwrap();
        fs::write(home.directory(Entry::Memory).unwrap().join("state"), "ours").unwrap();
        fs::write(home.path().join("notes.txt"), "theirs").unwrap();

        home.erase(HomeLock { _lock: try_lock(&home.entry(Entry::Lock)).unwrap().unwrap() }).unwrap();

        let left: Vec<_> = fs::read_dir(home.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(left, ["notes.txt"]);
    }
}
