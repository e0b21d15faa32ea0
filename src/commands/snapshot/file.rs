//! A snapshot as one file: a tar, compressed by Zstandard with a checksum.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::client::snapshots::record::Record;
use crate::docker::load::spool;
use crate::docker::snapshot::Bulk;
use crate::host::{Format, file};

const FORMAT: Format = Format { key: "format", version: 1 };
/// In their order.
const MEMBERS: [&str; 3] = ["snapshot.json", "disks.tar", "images.tar"];
const MAX_MANIFEST_BYTES: u64 = 256 << 20;
const NOT_OURS: &str = "`capdock snapshot export` did not write it";

/// It has no `Debug`, as it holds Secrets.
#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) namespace: String,
    pub(super) cluster: String,
    pub(super) tag: String,
    pub(super) record: Record,
    pub(super) objects: Vec<Value>,
}

/// Blocks. Only the user can read the draft, which is beside `path`.
pub(super) fn draft(path: &Path, manifest: &Manifest, bulk: Bulk) -> io::Result<NamedTempFile> {
    let mut encoder =
        zstd::Encoder::new(NamedTempFile::new_in(file::folder_of(path))?, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    encoder.include_checksum(true)?;
    let mut archive = tar::Builder::new(encoder);
    for (name, content) in
        MEMBERS.into_iter().zip([spool(FORMAT.encode(manifest).as_bytes())?, bulk.disks, bulk.images])
    {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.metadata()?.len());
        header.set_mode(0o600);
        archive.append_data(&mut header, name, BufReader::with_capacity(1 << 20, content))?;
    }
    let mut draft = archive.into_inner()?.finish()?;
    draft.flush()?;
    draft.as_file().sync_all().map(|()| draft)
}

/// Blocks. Returns only when the whole file has been read, and matches its checksum.
pub(super) fn read(file: File) -> io::Result<(Manifest, Bulk)> {
    let mut archive = tar::Archive::new(zstd::Decoder::new(file)?);
    let mut entries = archive.entries()?;
    let mut next = |name: &str| {
        let entry = entries.next().and_then(Result::ok).filter(|entry| entry.path().is_ok_and(|it| *it == *name));
        entry.ok_or_else(|| io::Error::other(if name == MEMBERS[0] { NOT_OURS } else { "it is damaged or cut short" }))
    };
    let mut text = Vec::new();
    next(MEMBERS[0])?.take(MAX_MANIFEST_BYTES).read_to_end(&mut text).map_err(damaged)?;
    let manifest = FORMAT.decode(text).map_err(io::Error::other)?;
    let bulk =
        Bulk { disks: spool(next(MEMBERS[1])?).map_err(damaged)?, images: spool(next(MEMBERS[2])?).map_err(damaged)? };
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
    Ok((manifest, bulk))
}

/// What the system reports, such as a full disk, is no fault of the file's.
fn damaged(error: io::Error) -> io::Error {
    if error.raw_os_error().is_some() {
        error
    } else {
        io::Error::other(format!("it is damaged or cut short ({error})"))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_is_private_and_is_read_only_when_it_is_whole() {
        let folder = tempfile::tempdir().unwrap();
        let record = json!({"created": "2030-01-01T00:00:00Z", "objectsDigest": "", "id": "0123456789ab",
            "clusterId": "", "containers": []});
        let manifest = json!({"namespace": "default", "cluster": "demo", "tag": "a", "record": record, "objects": []});
        let noise: Vec<u8> = (0..200_000).map(|_| rand::random()).collect();
        let bulk = Bulk { disks: spool(&b"disks"[..]).unwrap(), images: spool(&noise[..]).unwrap() };

        let written = draft(&folder.path().join("a"), &serde_json::from_value(manifest).unwrap(), bulk).unwrap();

        assert_eq!(written.as_file().metadata().unwrap().mode() & 0o777, 0o600);
        let whole = fs::read(written.path()).unwrap();
        let (manifest, bulk) = read(spool(&whole[..]).unwrap()).unwrap();
        assert_eq!((manifest.cluster.as_str(), io::read_to_string(bulk.disks).unwrap().as_str()), ("demo", "disks"));

        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        let cases = [
            (&flipped[..], "damaged"),
            (&whole[..whole.len() - 1], "cut short"),
            (&whole[..whole.len() * 3 / 4], "cut short"),
            (&b""[..], NOT_OURS),
            (&noise[..], NOT_OURS),
        ];
        for (content, expected) in cases {
            let error = read(spool(content).unwrap()).err().unwrap().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
