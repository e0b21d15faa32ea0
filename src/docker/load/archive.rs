//! A tar file on disk, from which many readers take single members at once.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use tokio::io::{AsyncSeekExt, AsyncWriteExt};

const CHUNK_BYTES: u64 = 1 << 20;
const BLOCK_BYTES: u64 = 512;
/// Far more than any manifest or configuration has.
const MAX_DOCUMENT_BYTES: u64 = 16 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(super) struct Archive {
    file: Arc<File>,
    members: HashMap<PathBuf, Extent>,
}

/// A file's place in the archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Extent {
    pub(super) offset: u64,
    pub(super) size: u64,
}

/// A file that is gone once it is closed, however the process ends.
pub(super) fn scratch_file() -> io::Result<File> {
    // /tmp is often memory, and images are large.
    let folder = std::env::var_os("TMPDIR").unwrap_or_else(|| "/var/tmp".into());
    tempfile::tempfile_in(folder).or_else(|_| tempfile::tempfile_in("/tmp"))
}

impl Archive {
    /// Blocks. What comes through a pipe, or is compressed, goes into a scratch file first.
    pub(super) fn open(mut file: File) -> io::Result<Self> {
        if !file.metadata()?.is_file() {
            file = spool(file)?;
        }
        let mut magic = [0; 2];
        file.rewind()?;
        if file.read_at(&mut magic, 0)? == magic.len() && magic == GZIP_MAGIC {
            file = spool(MultiGzDecoder::new(BufReader::new(file)))?;
        }
        Ok(Self { members: index(&file)?, file: Arc::new(file) })
    }

    pub(super) fn member(&self, path: &str) -> Option<Extent> {
        self.members.get(&tidy(Path::new(path))).copied()
    }

    /// Blocks.
    pub(super) fn read(&self, member: Extent) -> io::Result<Vec<u8>> {
        if member.size > MAX_DOCUMENT_BYTES {
            return Err(io::Error::other("a manifest or a configuration in it is too large"));
        }
        read_at(&self.file, member.offset, member.size)
    }

    pub(super) fn content(&self, member: Extent) -> BoxStream<'static, io::Result<Bytes>> {
        content(self.file.clone(), member)
    }

    /// Another tar file: one made-up `document`, then some of this one's members under new names.
    pub(super) fn excerpt(
        &self,
        (name, document): (&str, String),
        members: Vec<(String, Extent)>,
    ) -> BoxStream<'static, io::Result<Bytes>> {
        let file = self.file.clone();
        let first = entry(name, document.len() as u64, stream::iter([Ok(document.into())]).boxed());
        let others = stream::iter(members).flat_map(move |(name, it)| entry(&name, it.size, content(file.clone(), it)));
        first.chain(others).chain(stream::iter([Ok(zeros(2 * BLOCK_BYTES))])).boxed()
    }
}

/// Blocks. Gives a scratch file with that content.
pub(crate) fn spool(mut source: impl io::Read) -> io::Result<File> {
    let mut file = scratch_file()?;
    io::copy(&mut source, &mut file)?;
    file.rewind()?;
    Ok(file)
}

/// The same for what the engine sends.
pub(crate) async fn spool_stream<E: From<io::Error>>(chunks: impl Stream<Item = Result<Bytes, E>>) -> Result<File, E> {
    let (mut file, mut chunks) = (tokio::fs::File::from_std(scratch_file()?), pin!(chunks));
    while let Some(chunk) = chunks.try_next().await? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    file.rewind().await?;
    Ok(file.into_std().await)
}

fn index(file: &File) -> io::Result<HashMap<PathBuf, Extent>> {
    // The parser's own errors quote the bytes that it could not read.
    let not_tar = |_| io::Error::other("it is no tar file, or it is cut short");
    let (length, mut members, mut links) = (file.metadata()?.len(), HashMap::new(), Vec::new());
    for entry in tar::Archive::new(file).entries_with_seek()? {
        let entry = entry.map_err(not_tar)?;
        let (path, kind) = (tidy(&entry.path()?), entry.header().entry_type());
        let member = Extent { offset: entry.raw_file_position(), size: entry.size() };
        if member.offset.saturating_add(member.size) > length {
            return Err(io::Error::other("it is cut short"));
        }
        // `docker save` writes a layer that it has written before as a link.
        match entry.link_name()? {
            Some(target) if kind.is_symlink() => links.push((tidy(&path.join("..").join(target)), path)),
            Some(target) if kind.is_hard_link() => links.push((tidy(&target), path)),
            _ if kind.is_file() => drop(members.insert(path, member)),
            _ => {}
        }
    }
    for (target, path) in links {
        members.extend(members.get(&target).copied().map(|member| (path, member)));
    }
    Ok(members)
}

fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => tidied.push(name),
            Component::ParentDir => drop(tidied.pop()),
            _ => {}
        }
    }
    tidied
}

fn entry(
    name: &str,
    size: u64,
    content: BoxStream<'static, io::Result<Bytes>>,
) -> BoxStream<'static, io::Result<Bytes>> {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Regular);
    header.set_size(size);
    header.set_mode(0o644);
    let header = header.set_path(name).map(|()| {
        header.set_cksum();
        Bytes::copy_from_slice(header.as_bytes())
    });
    let padding = zeros(size.next_multiple_of(BLOCK_BYTES) - size);
    stream::iter([header]).chain(content).chain(stream::iter([Ok(padding)])).boxed()
}

fn content(file: Arc<File>, member: Extent) -> BoxStream<'static, io::Result<Bytes>> {
    let chunk = move |start: u64| {
        let (file, size) = (file.clone(), CHUNK_BYTES.min(member.size - start));
        async move { tokio::task::spawn_blocking(move || read_at(&file, member.offset + start, size)).await? }
    };
    stream::iter((0..member.size).step_by(CHUNK_BYTES as usize)).then(chunk).map_ok(Bytes::from).boxed()
}

fn read_at(file: &File, offset: u64, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes)
}

fn zeros(count: u64) -> Bytes {
    vec![0; count as usize].into()
}
