//! Carrying a snapshot to another home.

use std::fs::File;
use std::io;
use std::path::Path;

use super::IfExists;
use super::file::{self, Manifest};
use crate::api::naming;
use crate::client::graph::Graph;
use crate::client::snapshots::record::Record;
use crate::client::snapshots::{Error, Folder, Source, Store, Tag};
use crate::client::{ClusterName, Result};
use crate::docker::engine::Engine;
use crate::docker::snapshot::Checked;
use crate::home::error::OnFile;
use crate::home::{Home, settings};
use crate::host::Progress;
use crate::object::Object;
use crate::setup;

/// Gives the size of the file. It needs no management API.
pub(crate) async fn export(
    home: &Home,
    source: &Source,
    (path, if_exists): (&Path, IfExists),
    progress: &dyn Progress,
) -> Result<u64> {
    let folder = source.folder(home)?;
    if path.is_dir() || if_exists == IfExists::Refuse && path.symlink_metadata().is_ok() {
        return Err(Error::FileExists(path.to_owned()).into());
    }
    // A folder that cannot be written to shows before the long work.
    tempfile::tempfile_in(crate::host::file::folder_of(path)).on_file("write", path)?;

    let store = Store::open(home, folder, &Engine::connect().await?, progress).await?;
    let record = store.folder.read(&source.tag)?;
    let objects = store.folder.read_objects(&record)?.to_saved().map(|object| object.to_json()).collect();
    progress.step(&format!("Reading snapshot {source}"));
    let bulk = store.disks.export(&record.saved).await;
    store.tidy(progress).await;
    drop(store);

    progress.step(&format!("Writing {}", path.display()));
    let ClusterName { namespace, name: cluster } = source.cluster.clone();
    let (manifest, bulk) = (Manifest { namespace, cluster, tag: source.tag.to_string(), record, objects }, bulk?);
    let beside = path.to_owned();
    let draft = blocking(move || file::draft(&beside, &manifest, bulk)).await.on_file("write", path)?;
    let written = if if_exists == IfExists::Replace { draft.persist(path) } else { draft.persist_noclobber(path) };
    Ok(written.map_err(io::Error::from).and_then(|file| file.metadata()).on_file("write", path)?.len())
}

/// Nothing changes until the whole file has been read. Without `tag`, the snapshot keeps its own.
pub(crate) async fn import(
    home: &Home,
    path: &Path,
    (tag, if_exists): (Option<Tag>, IfExists),
    progress: &dyn Progress,
) -> Result<Source> {
    let opened = File::open(path).on_file("read", path)?;
    progress.step(&format!("Reading {}", path.display()));
    let unpacked = blocking(move || unpack(opened)).await;
    let Unpacked { mut source, record, objects, bulk } =
        unpacked.map_err(|cause| Error::NotImported { path: path.to_owned(), why: cause.to_string() })?;
    source.tag = tag.unwrap_or(source.tag);

    let folder = Folder::of(home, &source.cluster)?;
    let management = setup::connect_or_init(home, progress).await?;
    let store = Store::open(home, folder, &management.engine, progress).await?;
    store.check_free(&source.tag, if_exists == IfExists::Replace)?;
    progress.step(&format!("Importing snapshot {source}"));
    let taken = async {
        let id = settings::random_id();
        let saved = store.disks.import(&id, &record.saved, bulk).await?;
        let objects_digest = store.folder.write_objects(&id, &objects)?;
        store.folder.write(&source.tag, &Record { objects_digest, saved, ..record })
    };
    let taken = taken.await;
    store.tidy(progress).await;
    taken.map(|()| source)
}

struct Unpacked {
    source: Source,
    record: Record,
    objects: Graph,
    bulk: Checked,
}

/// Blocks. Each name is checked, since it becomes part of a path.
fn unpack(file: File) -> io::Result<Unpacked> {
    let (Manifest { namespace, cluster, tag, record, objects }, bulk) = file::read(file)?;
    let (cluster, tag) = (ClusterName { namespace, name: cluster }, tag.parse().map_err(io::Error::other)?);
    let objects = Graph::from_values(objects).map_err(io::Error::other)?;
    let is_word = |kind: &str| kind.chars().all(|letter| letter.is_ascii_alphanumeric());
    let are_names_sound = naming::is_dns_label(&cluster.namespace)
        && objects.cluster_names() == [cluster.clone()]
        && objects.objects().all(|object| is_word(&object.resource().kind))
        && record.saved.names().all(naming::is_subdomain);
    if !are_names_sound {
        return Err(io::Error::other("the names in it are not those of one cluster"));
    }
    let bulk = bulk.check(&record.saved).map_err(io::Error::other)?;
    Ok(Unpacked { source: Source { cluster, tag }, record, objects, bulk })
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
