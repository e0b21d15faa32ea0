//! The cache's folder: each manifest and layer under its digest, and the digest that a name last stood for.
//!
//! Any file may be removed at any time. A file's time of change is that of its last use.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{Context, SHA256, digest};
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use serde::Serialize;
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;

use crate::host::{self, file};

/// The files' names begin with the version of their format.
const CONTENT: &str = "v1-sha256-";
const NAME: &str = "v1-name-";
/// containerd takes no larger one.
pub(super) const MAX_MANIFEST_BYTES: u64 = 4 << 20;
/// What was used this recently may belong to a pull that is underway, and stays even if the cache is over its size.
const IN_USE: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Digest(String);

impl Digest {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let is_hex = |hex: &&str| hex.len() == 64 && hex.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
        text.strip_prefix("sha256:").filter(is_hex).map(|hex| Self(hex.to_owned()))
    }

    pub(super) fn of(content: &[u8]) -> Self {
        Self(hex::encode(digest(&SHA256, content)))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.0)
    }
}

pub(crate) fn is_own_file(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.starts_with(CONTENT) || name.starts_with(NAME) || file::is_draft(path)
}

#[derive(Clone)]
pub(super) struct Store {
    folder: PathBuf,
    max_bytes: u64,
}

impl Store {
    pub(super) fn new(folder: PathBuf, max_bytes: u64) -> Self {
        Self { folder, max_bytes }
    }

    fn path_of(&self, digest: &Digest) -> PathBuf {
        self.folder.join(format!("{CONTENT}{}", digest.0))
    }

    fn path_of_name(&self, name: &impl Serialize) -> PathBuf {
        self.folder.join(format!("{NAME}{}", host::digest(name)))
    }

    pub(super) fn open(&self, digest: &Digest) -> Option<File> {
        open(&self.path_of(digest))
    }

    /// For a manifest.
    pub(super) fn read(&self, digest: &Digest) -> Option<Vec<u8>> {
        let mut content = Vec::new();
        self.open(digest)?.take(MAX_MANIFEST_BYTES).read_to_end(&mut content).ok()?;
        (Digest::of(&content) == *digest).then_some(content)
    }

    pub(super) fn recall(&self, name: &impl Serialize) -> Option<Digest> {
        Digest::parse(&io::read_to_string(open(&self.path_of_name(name))?).ok()?)
    }

    pub(super) fn remember(&self, name: &impl Serialize, digest: &Digest) -> io::Result<()> {
        if self.recall(name).as_ref() == Some(digest) {
            return Ok(());
        }
        file::create_folder(&self.folder)?;
        file::replace(&self.path_of_name(name), digest.to_string().as_bytes())
    }

    pub(super) fn draft(&self) -> io::Result<NamedTempFile> {
        file::create_folder(&self.folder)?;
        NamedTempFile::new_in(&self.folder)
    }

    /// Fills the draft and keeps it, unless another digest was `expected`. `on_written` hears how much can be read.
    pub(super) async fn add(
        &self,
        draft: NamedTempFile,
        content: impl Stream<Item = io::Result<Bytes>>,
        expected: Option<&Digest>,
        on_written: impl Fn(u64),
    ) -> io::Result<(Digest, u64)> {
        let (mut file, mut content) = (tokio::fs::File::from_std(draft.reopen()?), pin!(content));
        let (mut hash, mut size) = (Context::new(&SHA256), 0);
        while let Some(chunk) = content.try_next().await? {
            file.write_all(&chunk).await?;
            hash.update(&chunk);
            file.flush().await?;
            size += chunk.len() as u64;
            on_written(size);
        }
        let digest = Digest(hex::encode(hash.finish()));
        if let Some(expected) = expected.filter(|expected| **expected != digest) {
            return Err(io::Error::other(format!("the registry sent other content for {expected}")));
        }
        if self.open(&digest).is_none() {
            file.sync_all().await?;
            draft.persist(self.path_of(&digest))?;
            let store = self.clone();
            tokio::task::spawn_blocking(move || store.trim(SystemTime::now())).await??;
        }
        Ok((digest, size))
    }

    /// Blocks. Removes what was used longest ago until the rest fits, and the drafts of a daemon that was killed.
    pub(super) fn trim(&self, now: SystemTime) -> io::Result<()> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let path = entry.ok()?.path();
            let found = path.metadata().ok().filter(|_| is_own_file(&path))?;
            Some((found.modified().ok()?, found.len(), path))
        };
        let mut files: Vec<_> = fs::read_dir(&self.folder)?.filter_map(describe).collect();
        files.sort_by_key(|(used, _, path)| (!file::is_draft(path), *used));
        let mut total: u64 = files.iter().map(|(_, size, _)| size).sum();
        for (used, size, path) in files {
            if used + IN_USE < now && (total > self.max_bytes || file::is_draft(&path)) {
                file::if_present(fs::remove_file(path))?;
                total -= size;
            }
        }
        Ok(())
    }
}

fn open(path: &Path) -> Option<File> {
    // At worst, it is removed before its turn.
    File::open(path).ok().inspect(|file| drop(file.set_modified(SystemTime::now())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_was_used_longest_ago_goes_first_but_not_during_a_pull() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path().into(), 8);
        let mut digests = Vec::new();
        for content in ["1111", "2222", "3333"] {
            let content = futures::stream::iter([Ok(content.into())]);
            digests.push(store.add(store.draft().unwrap(), content, None, drop).await.unwrap().0);
        }
        let (_, abandoned) = store.draft().unwrap().keep().unwrap();
        let users = folder.path().join("notes");
        fs::write(&users, "more than the cache may hold").unwrap();
        let kept = || digests.iter().map(|digest| store.path_of(digest).exists()).collect::<Vec<_>>();
        assert_eq!(kept(), [true, true, true]);

        for digest in &digests {
            store.open(digest).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        store.open(&digests[0]);
        store.open(&digests[2]);
        store.trim(SystemTime::now() + 2 * IN_USE).unwrap();

        assert_eq!(kept(), [true, false, true]);
        assert!(users.exists() && !abandoned.exists());
    }

    #[test]
    fn only_a_digest_becomes_a_files_name() {
        assert_eq!(Digest::parse(&Digest::of(b"a").to_string()), Some(Digest::of(b"a")));
        for text in ["latest", "sha256:00", &format!("sha256:../{}", "0".repeat(61))] {
            assert_eq!(Digest::parse(text), None, "{text}");
        }
    }
}
