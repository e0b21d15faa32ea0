//! A cluster's two files: the journal that holds its state, and the history that people and tests read.
//!
//! The journal is a header line and then one line for each commit. A line is written before its change is
//! acknowledged, and counts only if it is complete, so a daemon killed at any instant loses nothing acknowledged.
//! The history is derived from the journal, and is written anew whenever that is.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::Map;

use super::world::{Delta, Record, World};
use crate::host::{Format, file, format};

const FORMAT: Format = Format { key: "version", version: 1 };
const EXTENSION: &str = "jsonl";
const DRAFT_EXTENSION: &str = "draft";
const JOURNALS: &str = "clusters";
const HISTORIES: &str = "history";
/// The folders that the backend makes in its directory.
pub(crate) const FOLDERS: [&str; 2] = [JOURNALS, HISTORIES];

/// A journal is rewritten when it has outgrown twice its first size by this much.
const SLACK_BYTES: usize = 256 << 10;

/// How many histories of removed clusters are kept.
const KEPT_HISTORIES: usize = 500;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot use {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("line {line} of {} is damaged; remove the file to give up this in-memory cluster", path.display())]
    Damaged { path: PathBuf, line: usize },
    #[error("cannot read {}: {cause}", path.display())]
    Newer { path: PathBuf, cause: format::Error },
}

/// Where the files of all clusters are. A cluster is known by `<namespace>.<name>`.
#[derive(Clone)]
pub(super) struct Directory(pub(super) PathBuf);

impl Directory {
    pub(super) fn journal(&self, cluster: &str) -> PathBuf {
        self.0.join(JOURNALS).join(format!("{cluster}.{EXTENSION}"))
    }

    fn history(&self, cluster: &str) -> PathBuf {
        self.0.join(HISTORIES).join(format!("{cluster}.{EXTENSION}"))
    }

    pub(super) fn clusters(&self) -> Vec<String> {
        self.names_in(JOURNALS)
    }

    fn names_in(&self, folder: &str) -> Vec<String> {
        let files = fs::read_dir(self.0.join(folder)).into_iter().flatten().flatten();
        let name = |file: fs::DirEntry| {
            Some(file.file_name().to_str()?.strip_suffix(EXTENSION)?.strip_suffix('.')?.to_owned())
        };
        files.filter_map(name).collect()
    }

    pub(super) fn load(&self, cluster: &str) -> Result<Option<World>, Error> {
        let path = self.journal(cluster);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(at(&path))?,
        };
        let damaged = |line| Error::Damaged { path: path.clone(), line };
        let mut lines = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        match FORMAT.decode(lines.next().unwrap_or_default()) {
            Ok(IgnoredAny) => {}
            Err(cause @ format::Error::Newer { .. }) => return Err(Error::Newer { path, cause }),
            Err(_) => return Err(damaged(1)),
        }
        let mut world = World::default();
        for (number, line) in (2..).zip(lines) {
            world.replay(serde_json::from_slice(line).map_err(|_| damaged(number))?);
        }
        Ok(Some(world))
    }

    /// Removes a cluster's state. Its history stays, until it is among the oldest.
    pub(super) fn remove(&self, cluster: &str) -> Result<(), Error> {
        for path in [draft(&self.journal(cluster)), self.journal(cluster)] {
            match fs::remove_file(&path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(at(&path)(error)),
                _ => {}
            }
        }
        let gone = self.names_in(HISTORIES).into_iter().filter(|name| !self.journal(name).exists());
        let mut histories: Vec<_> = gone.map(|name| self.history(&name)).collect();
        if histories.len() > KEPT_HISTORIES {
            histories.retain(|path| is_own_file(path));
            histories.sort_by_cached_key(|path| fs::metadata(path).and_then(|file| file.modified()).ok());
            histories.iter().rev().skip(KEPT_HISTORIES).try_for_each(|path| fs::remove_file(path).map_err(at(path)))?;
        }
        Ok(())
    }
}

/// Whether the file is a journal, a history or a draft of one, by its name and its first bytes.
pub(crate) fn is_own_file(path: &Path) -> bool {
    const OPENING: &[u8] = br#"{"version":"#;
    let mut start = Vec::new();
    path.extension().is_some_and(|extension| extension == EXTENSION || extension == DRAFT_EXTENSION)
        && path.file_stem().is_some_and(|cluster| cluster.to_string_lossy().contains('.'))
        && File::open(path).and_then(|file| file.take(OPENING.len() as u64).read_to_end(&mut start)).is_ok()
        && OPENING.starts_with(&start)
}

pub(super) struct Journal {
    path: PathBuf,
    history_path: PathBuf,
    /// `None` while the files may lack something: before the first write, and after one that failed.
    open: Option<Open>,
}

struct Open {
    journal: File,
    history: File,
    room: usize,
}

impl Journal {
    pub(super) fn new(directory: &Directory, cluster: &str) -> Self {
        Self { path: directory.journal(cluster), history_path: directory.history(cluster), open: None }
    }

    /// Makes the files hold `world`, whose latest commit was `delta`.
    pub(super) fn save(&mut self, world: &World, delta: Option<&Delta>) -> Result<(), Error> {
        self.open = Some(match (self.open.take(), delta) {
            (Some(open), None) => open,
            (Some(open), Some(delta)) if open.room > 0 => self.append(open, delta)?,
            _ => self.rewrite(world)?,
        });
        Ok(())
    }

    fn append(&self, mut open: Open, delta: &Delta) -> Result<Open, Error> {
        let line = lines([delta]).map_err(at(&self.path))?;
        open.journal.write_all(&line).map_err(at(&self.path))?;
        open.room = open.room.saturating_sub(line.len());
        history(&delta.history).and_then(|lines| open.history.write_all(&lines)).map_err(at(&self.history_path))?;
        Ok(open)
    }

    fn rewrite(&self, world: &World) -> Result<Open, Error> {
        let content = lines([FORMAT.stamp(Map::new())])
            .and_then(|header| Ok([header, lines([world.snapshot()])?].concat()))
            .map_err(at(&self.path))?;
        let journal = replace(&self.path, &content).map_err(at(&self.path))?;
        let history = history(world.history()).and_then(|lines| replace(&self.history_path, &lines));
        Ok(Open { journal, history: history.map_err(at(&self.history_path))?, room: content.len() + SLACK_BYTES })
    }
}

fn history(records: &[Record]) -> io::Result<Vec<u8>> {
    lines(records.iter().map(|record| FORMAT.stamp(record)))
}

fn lines(values: impl IntoIterator<Item = impl Serialize>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for value in values {
        serde_json::to_writer(&mut bytes, &value)?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

/// Replaces a file in one step, and leaves it open for appending. Only its owner can read it: a journal holds keys.
///
/// The draft has a fixed name, so that a daemon which is killed again and again leaves at most one.
fn replace(path: &Path, content: &[u8]) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;

    file::create_folder(file::folder_of(path))?;
    let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(draft(path))?;
    file.write_all(content)?;
    file.sync_data()?;
    fs::rename(draft(path), path)?;
    Ok(file)
}

fn draft(path: &Path) -> PathBuf {
    path.with_extension(DRAFT_EXTENSION)
}

fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::Io { path: path.to_owned(), source }
}
