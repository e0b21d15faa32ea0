//! The folder that stands for a throw-away cluster.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::client::ClusterName;
use crate::client::snapshots::Source;
use crate::home::error::OnFile;
use crate::home::{self, Entry, Home, Result};
use crate::host::file::{self, if_present, is_draft};
use crate::host::lock::Target;
use crate::host::{FileLock, Format};
use crate::setup::keepers::{self, POST};

const FORMAT: Format = Format { key: "format", version: 1 };
const ORDER: &str = "ticket.json";
const KUBECONFIG: &str = "kubeconfig";

/// What the keeper is to do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Order {
    /// The keeper makes a copy of it. Without one, the command makes the cluster itself.
    pub(crate) original: Option<Original>,
    /// No command has taken it yet.
    pub(crate) is_spare: bool,
}

/// A snapshot of a cluster in the ticket's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Original {
    pub(crate) cluster: String,
    pub(crate) tag: String,
    pub(crate) id: String,
}

/// The small files by which a command and a keeper tell each other how far they are.
#[derive(Clone, Copy)]
pub(crate) enum Note {
    /// A keeper has been at work.
    Kept,
    /// The copy's objects and containers exist.
    Made,
    /// Why the keeper could not make the cluster, or delete it.
    Error,
    /// The ID of the process that uses the cluster.
    Process,
}

impl Note {
    const ALL: [Self; 4] = [Self::Kept, Self::Made, Self::Error, Self::Process];

    fn name(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::Made => "made",
            Self::Error => "error",
            Self::Process => "process",
        }
    }
}

#[derive(Clone)]
pub(crate) struct Ticket {
    pub(crate) cluster: ClusterName,
    pub(crate) path: PathBuf,
}

impl Ticket {
    pub(crate) fn at(path: PathBuf) -> Option<Self> {
        // A namespace has no dot.
        let (namespace, name) = path.file_name()?.to_str()?.split_once('.')?;
        Some(Self { cluster: ClusterName { namespace: namespace.into(), name: name.into() }, path })
    }

    pub(crate) fn all(home: &Home) -> Result<Vec<Self>> {
        Ok(keepers::tickets(home)?.into_iter().filter_map(Self::at).collect())
    }

    /// Gives a new ticket with its lock. `None` if the cluster has one already.
    pub(crate) fn issue(home: &Home, cluster: &ClusterName, order: &Order) -> Result<Option<(Self, FileLock)>> {
        let path = home.directory(Entry::Throwaways)?.join(format!("{}.{}", cluster.namespace, cluster.name));
        file::create_folder(&path).on_file("create", &path)?;
        let ticket = Self { cluster: cluster.clone(), path };
        let Some(lock) = ticket.try_hold()?.filter(|_| !ticket.exists()) else { return Ok(None) };
        ticket.write(order)?;
        file::create_folder(&ticket.path.join(POST)).on_file("create", &ticket.path)?;
        Ok(Some((ticket, lock)))
    }

    pub(crate) fn exists(&self) -> bool {
        self.path.join(POST).is_dir()
    }

    /// `None` if somebody else holds it, or it is gone.
    pub(crate) fn try_hold(&self) -> Result<Option<FileLock>> {
        Ok(if_present(FileLock::try_take(Target::Folder(&self.path))).on_file("lock", &self.path)?.flatten())
    }

    /// `None` if it is gone, or another version's.
    pub(crate) fn order(&self) -> Option<Order> {
        FORMAT.decode(fs::read(self.path.join(ORDER)).ok()?).ok()
    }

    /// For whoever holds it.
    pub(crate) fn write(&self, order: &Order) -> Result<()> {
        self.replace(ORDER, &FORMAT.encode(order)).map(drop)
    }

    pub(crate) fn read(&self, note: Note) -> Option<String> {
        fs::read_to_string(self.path.join(note.name())).ok()
    }

    pub(crate) fn note(&self, note: Note, text: &str) -> Result<()> {
        self.replace(note.name(), text).map(drop)
    }

    pub(crate) fn forget(&self, note: Note) -> Result<()> {
        let path = self.path.join(note.name());
        if_present(fs::remove_file(&path)).map(drop).on_file("remove", &path)
    }

    /// Gives its path.
    pub(crate) fn write_kubeconfig(&self, text: &str) -> Result<PathBuf> {
        self.replace(KUBECONFIG, text)
    }

    fn replace(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.path.join(name);
        file::replace(&path, text.as_bytes()).on_file("write", &path).map(|()| path)
    }

    /// Its keeper ends, and leaves the cluster as it is.
    pub(crate) fn remove(&self) -> Result<()> {
        let is_ours = |file: &Path| {
            let mut names = Note::ALL.map(Note::name).into_iter().chain([ORDER, KUBECONFIG, "kubeconfig.lock"]);
            is_draft(file) || names.any(|name| file.ends_with(name))
        };
        home::clear(&self.path, is_ours)?;
        home::clear(&self.path.join(POST), |_| false)?;
        home::clear(&self.path, is_ours)
    }
}

impl Original {
    pub(crate) fn of(source: &Source, home: &Home) -> crate::client::Result<Self> {
        Ok(Self { cluster: source.cluster.name.clone(), tag: source.tag.to_string(), id: source.id(home)? })
    }

    /// `None` once the snapshot has been deleted or replaced.
    pub(crate) fn source(&self, home: &Home, namespace: &str) -> Option<Source> {
        let cluster = ClusterName { namespace: namespace.to_owned(), name: self.cluster.clone() };
        Some(Source { cluster, tag: self.tag.parse().ok()? }).filter(|it| it.id(home).is_ok_and(|id| id == self.id))
    }
}

/// For a home whose clusters are gone.
pub(crate) fn erase(home: &Home) -> Result<()> {
    Ticket::all(home)?.iter().try_for_each(Ticket::remove)
}
