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

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::daemon_options::{DaemonOptions, LogFormat};
use self::error::OnFile;
pub(crate) use self::error::{Error, Result};
pub(crate) use self::management::Management;
pub(crate) use self::reading::Reading;
pub(crate) use self::settings::{DeploymentOptions, ManagementApi, Settings};
use crate::host::file::{self, if_present};
use crate::host::lock::Target;
use crate::host::{FileLock, Format, Progress, format};

/// The version of every JSON file that this module writes.
const FORMAT: Format = Format { key: "format", version: 1 };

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
    /// Held by the forwarder of a remote engine's ports while it serves.
    ForwarderLock,
    Log,
    OlderLog,
    /// The state of in-memory clusters.
    Memory,
    /// What failed machines left behind.
    Failures,
    /// The records and objects of snapshots.
    Snapshots,
    /// The images that nodes have pulled.
    ImageCache,
    /// The tickets of the clusters of `capdock with`.
    Throwaways,
}

impl Entry {
    /// In the order of removal: while the settings exist, an interrupted `uninstall` can be repeated.
    pub(crate) const ALL: [Self; 15] = [
        Self::Throwaways,
        Self::Memory,
        Self::Failures,
        Self::Snapshots,
        Self::ImageCache,
        Self::Kubeconfig,
        Self::Credentials,
        Self::DaemonRecord,
        Self::DaemonLock,
        Self::ForwarderLock,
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
            Self::ForwarderLock => "forwarder.lock",
            Self::Log => "daemon.log",
            Self::OlderLog => "daemon.log.1",
            Self::Memory => "memory",
            Self::Failures => "failures",
            Self::Snapshots => "snapshots",
            Self::ImageCache => "image-cache",
            Self::Throwaways => "throwaways",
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
        file::create_folder(&path).on_file("create", &path)?;
        Ok(path)
    }

    /// Opens a file for reading and appending, and creates it if need be.
    pub(crate) fn open(&self, entry: Entry) -> Result<File> {
        let path = self.entry(entry);
        file::open(&path).on_file("open", &path)
    }

    pub(crate) fn write(&self, entry: Entry, content: &[u8]) -> Result<()> {
        let path = self.entry(entry);
        file::replace(&path, content).on_file("write", &path)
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
        FORMAT.decode(text).map(Some).map_err(|source| match source {
            format::Error::Newer { .. } => Error::NewerFormat { path, cause: source },
            _ => Error::DamagedFile { path, source },
        })
    }

    pub(crate) fn store<T: Serialize>(&self, entry: Entry, content: &T) -> Result<()> {
        let text = serde_json::to_string_pretty(&FORMAT.stamp(content));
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
        let path = self.entry(Entry::Lock);
        let lock =
            FileLock::take(Target::File(&path), || progress.step("Waiting for another capdock command in this home"));
        Ok(HomeLock { _lock: lock.await.on_file("lock", &path)? })
    }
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

fn default_path(variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let path_in = |name| variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    path_in("CAPDOCK_HOME").or_else(|| {
        // The XDG specification says to ignore a relative path.
        let state = path_in("XDG_STATE_HOME").filter(|path| path.is_absolute());
        Some(state.or_else(|| Some(path_in("HOME")?.join(".local/state")))?.join("capdock"))
    })
}

#[cfg(test)]
impl Home {
    /// A home that exists until the returned guard is dropped.
    pub(crate) fn temporary() -> (Self, tempfile::TempDir) {
        let parent = tempfile::tempdir().unwrap();
        let home = Self { path: parent.path().join("home") };
        file::create_folder(&home.path).unwrap();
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
        assert!(matches!(home.settings(), Err(Error::NewerFormat { .. })));

        home.store_settings(&Settings::example()).unwrap();
        home.write(Entry::Settings, br#"{"format": 1, "id": "#).unwrap();
        assert!(matches!(home.settings(), Err(Error::DamagedFile { .. })));
    }
}
