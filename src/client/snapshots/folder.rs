//! The home's part of one cluster's snapshots: `<tag>.json` for each record, and `<ID>/` for its objects.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::record::{self, Record, is_id};
use super::{Error, Result, Tag};
use crate::api::naming;
use crate::client::graph::{Graph, directory};
use crate::client::{self, ClusterName};
use crate::home::error::OnFile;
use crate::home::{self, Entry, Home};
use crate::host::file::{self, if_present, is_draft};
use crate::host::lock::Target;
use crate::host::{self, FileLock, Progress};

const LOCK: &str = "lock";
const RECORD_SUFFIX: &str = ".json";

pub(crate) struct Folder {
    pub(crate) cluster: ClusterName,
    path: PathBuf,
}

impl Folder {
    /// Creates nothing.
    pub(crate) fn of(home: &Home, cluster: &ClusterName) -> Result<Self> {
        if !naming::is_subdomain(&cluster.name) {
            return Err(Error::BadName(cluster.name.clone()).into());
        }
        let path = home.entry(Entry::Snapshots).join(format!("{}.{}", cluster.namespace, cluster.name));
        Ok(Self { cluster: cluster.clone(), path })
    }

    pub(crate) fn all(home: &Home) -> home::Result<Vec<Self>> {
        let named = |name: String| {
            // A namespace has no dot.
            let (namespace, name) = name.split_once('.')?;
            Self::of(home, &ClusterName { namespace: namespace.into(), name: name.into() }).ok().filter(Self::exists)
        };
        Ok(names_in(&home.entry(Entry::Snapshots))?.into_iter().filter_map(named).collect())
    }

    /// Whether a save of this cluster has ever begun.
    pub(crate) fn exists(&self) -> bool {
        self.path.join(LOCK).metadata().is_ok_and(|lock| lock.is_file() && lock.len() == 0)
    }

    pub(crate) async fn lock(&self, progress: &dyn Progress) -> Result<FileLock> {
        self.wait_for(Target::File(&self.path.join(LOCK)), progress).await
    }

    /// Keeps the snapshots as they are, for any number of readers.
    pub(crate) async fn share(&self, progress: &dyn Progress) -> Result<FileLock> {
        self.wait_for(Target::SharedFile(&self.path.join(LOCK)), progress).await
    }

    async fn wait_for(&self, lock: Target<'_>, progress: &dyn Progress) -> Result<FileLock> {
        let waiting = format!("Waiting for another snapshot command on cluster {}", self.cluster);
        Ok(FileLock::take(lock, || progress.step(&waiting)).await.on_file("lock", &self.path.join(LOCK))?)
    }

    pub(crate) fn tags(&self) -> home::Result<Vec<Tag>> {
        Ok(names_in(&self.path)?.iter().filter_map(|name| name.strip_suffix(RECORD_SUFFIX)?.parse().ok()).collect())
    }

    /// The tags whose files are records, whole or cut short. Any other file may be the user's, and goes only by name.
    pub(crate) fn own_tags(&self) -> home::Result<Vec<Tag>> {
        let is_own = |tag: &Tag| fs::read(self.record_path(tag)).is_ok_and(|text| record::resembles(&text));
        Ok(self.tags()?.into_iter().filter(is_own).collect())
    }

    pub(crate) fn has(&self, tag: &Tag) -> bool {
        self.record_path(tag).exists()
    }

    pub(crate) fn read(&self, tag: &Tag) -> Result<Record> {
        let path = self.record_path(tag);
        let text = if_present(fs::read(&path)).on_file("read", &path)?.ok_or_else(|| self.not_found(tag))?;
        Record::parse(&path, &text)
    }

    /// In one step, so that the tag names either the old snapshot or the new one.
    pub(crate) fn write(&self, tag: &Tag, record: &Record) -> Result<()> {
        let path = self.record_path(tag);
        let text = serde_json::to_vec_pretty(&record::FORMAT.stamp(record)).on_file("write", &path)?;
        file::replace(&path, &text).on_file("write", &path)?;
        // The record must be on the disk before the snapshot that it replaces is swept away.
        Ok(fs::File::open(&self.path).and_then(|folder| folder.sync_all()).on_file("write", &self.path)?)
    }

    /// Fails for the record of a newer version, which alone knows what belongs to it. A damaged one may go.
    pub(crate) fn check_removable(&self, tag: &Tag) -> Result<()> {
        match self.read(tag) {
            Ok(_) | Err(client::Error::Snapshot(Error::Damaged { .. })) => Ok(()),
            Err(other) => Err(other),
        }
    }

    pub(crate) fn remove(&self, tag: &Tag) -> Result<()> {
        self.check_removable(tag)?;
        let path = self.record_path(tag);
        Ok(fs::remove_file(&path).on_file("remove", &path)?)
    }

    /// Returns the digest for the record.
    pub(crate) fn write_objects(&self, id: &str, graph: &Graph) -> Result<String> {
        graph.save(&self.path.join(id))?;
        self.digest(id)
    }

    pub(crate) fn read_objects(&self, record: &Record) -> Result<Graph> {
        self.check_objects(record)?;
        Graph::load(&self.path.join(&record.saved.id))
    }

    pub(crate) fn check_objects(&self, record: &Record) -> Result<()> {
        if self.digest(&record.saved.id)? == record.objects_digest {
            return Ok(());
        }
        let why = "its files are not those that were saved".to_owned();
        Err(Error::Damaged { path: self.path.join(&record.saved.id), why }.into())
    }

    /// Leaves out hidden files, which file managers add.
    fn digest(&self, id: &str) -> Result<String> {
        let folder = self.path.join(id);
        let paths = names_in(&folder)?.into_iter().filter(|name| !name.starts_with('.')).map(|name| folder.join(name));
        let contents = paths.map(|path| fs::read(&path).map(hex::encode).on_file("read", &path));
        Ok(host::digest(&contents.collect::<home::Result<Vec<_>>>()?))
    }

    /// The IDs of the snapshots. `None` if a record cannot be read, since it might name any.
    pub(crate) fn ids(&self) -> Result<Option<BTreeSet<String>>> {
        Ok(self.tags()?.iter().map(|tag| self.read(tag).ok().map(|record| record.saved.id)).collect())
    }

    /// Removes drafts, and the objects of snapshots that are not `wanted`.
    pub(crate) fn sweep(&self, wanted: impl Fn(&str) -> bool) -> home::Result<()> {
        for id in names_in(&self.path)?.into_iter().filter(|name| is_id(name) && !wanted(name)) {
            home::clear(&self.path.join(id), |file| is_draft(file) || directory::is_object_file(file))?;
        }
        home::clear(&self.path, is_draft)
    }

    /// Removes every snapshot, and the folder unless the user keeps something in it.
    pub(crate) fn erase(&self) -> home::Result<()> {
        let records: Vec<_> = self.own_tags()?.iter().map(|tag| self.record_path(tag)).collect();
        home::clear(&self.path, |file| records.iter().any(|record| record == file))?;
        self.sweep(|_| false)?;
        home::clear(&self.path, |file| file.ends_with(LOCK))
    }

    pub(crate) fn not_found(&self, tag: &Tag) -> Error {
        let hint = match self.tags().unwrap_or_default().as_slice() {
            [] => "`capdock snapshot list -A` shows those of other clusters.".to_owned(),
            tags => format!("It has: {}.", Tag::join(tags)),
        };
        Error::NotFound { cluster: self.cluster.clone(), tag: tag.clone(), hint }
    }

    fn record_path(&self, tag: &Tag) -> PathBuf {
        self.path.join(format!("{tag}{RECORD_SUFFIX}"))
    }
}

/// A folder that does not exist is empty.
fn names_in(folder: &Path) -> home::Result<BTreeSet<String>> {
    let entries = if_present(fs::read_dir(folder)).on_file("read", folder)?.into_iter().flatten();
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    names.collect::<io::Result<_>>().on_file("read", folder)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use serde_json::{Value, json};

    use super::*;

    const ID: &str = "0123456789ab";

    fn folder() -> (Folder, Home, tempfile::TempDir) {
        let (home, guard) = Home::temporary();
        let folder = Folder::of(&home, &ClusterName { namespace: "team".into(), name: "a.b".into() }).unwrap();
        fs::create_dir_all(folder.path.join(ID)).unwrap();
        fs::write(folder.path.join(LOCK), "").unwrap();
        fs::write(folder.path.join(ID).join("Cluster_team_a.b.yaml"), "{}").unwrap();
        (folder, home, guard)
    }

    fn record(folder: &Folder) -> Value {
        json!({
            "format": 1, "created": "2026-01-01T00:00:00Z", "objectsDigest": folder.digest(ID).unwrap(),
            "id": ID, "clusterId": "0123456789abcdef", "containers": [],
        })
    }

    fn tag(text: &str) -> Tag {
        text.parse().unwrap()
    }

    #[test]
    fn a_record_is_private_and_found_again_by_its_cluster_and_tag() {
        let (folder, home, _guard) = folder();

        folder.write(&tag("v1.json"), &serde_json::from_value(record(&folder)).unwrap()).unwrap();

        let found = Folder::all(&home).unwrap().remove(0);
        assert_eq!((&found.cluster, found.tags().unwrap()), (&folder.cluster, vec![tag("v1.json")]));
        assert_eq!(found.ids().unwrap(), Some([ID.to_owned()].into()));
        assert_eq!(fs::metadata(found.record_path(&tag("v1.json"))).unwrap().mode() & 0o777, 0o600);
        assert!(found.remove(&tag("v2")).unwrap_err().to_string().ends_with("no snapshot v2\nIt has: v1.json."));
    }

    #[test]
    fn a_name_cannot_lead_out_of_the_home() {
        let (home, _guard) = Home::temporary();
        let outside = ClusterName { namespace: "default".into(), name: "x/../../..".into() };
        assert!(matches!(Folder::of(&home, &outside), Err(client::Error::Snapshot(Error::BadName(_)))));
    }

    #[test]
    fn a_newer_record_is_refused_and_kept_and_a_damaged_one_can_be_deleted() {
        let (folder, _home, _guard) = folder();
        let mut astray = record(&folder);
        astray["id"] = json!("../..");
        fs::write(folder.record_path(&tag("newer")), r#"{"format": 2, "id": ["a new shape"]}"#).unwrap();
        fs::write(folder.record_path(&tag("cut")), r#"{"format": 1, "id": "#).unwrap();
        fs::write(folder.record_path(&tag("astray")), astray.to_string()).unwrap();

        assert!(folder.remove(&tag("newer")).unwrap_err().to_string().contains("has format 2"));
        for damaged in ["cut", "astray"].map(tag) {
            assert!(matches!(folder.read(&damaged), Err(client::Error::Snapshot(Error::Damaged { .. }))));
            folder.remove(&damaged).unwrap();
        }
        assert_eq!(folder.ids().unwrap(), None, "nothing may be swept that the newer one might name");
    }

    #[test]
    fn a_change_to_the_saved_objects_is_noticed() {
        let (folder, _home, _guard) = folder();
        let record = serde_json::from_value(record(&folder)).unwrap();
        folder.check_objects(&record).unwrap();

        fs::write(folder.path.join(ID).join("Cluster_team_a.b.yaml"), "{ }").unwrap();

        assert!(matches!(folder.check_objects(&record), Err(client::Error::Snapshot(Error::Damaged { .. }))));
    }

    #[test]
    fn a_sweep_takes_only_what_an_interrupted_save_has_left() {
        let (folder, _home, _guard) = folder();
        fs::create_dir(folder.path.join("ffffffffffff")).unwrap();
        fs::create_dir(folder.path.join("202601011200")).unwrap();
        for file in [".tmpAb12Cd", "notes.txt", "ffffffffffff/Cluster_team_a.b.yaml", "202601011200/db.sql"] {
            fs::write(folder.path.join(file), "").unwrap();
        }

        folder.sweep(|id| id == ID).unwrap();

        assert_eq!(Vec::from_iter(names_in(&folder.path).unwrap()), [ID, "202601011200", LOCK, "notes.txt"]);
    }

    #[test]
    fn erasing_takes_whole_and_cut_records_with_their_objects_and_none_of_the_users_files() {
        let (folder, _home, _guard) = folder();
        folder.write(&tag("whole"), &serde_json::from_value(record(&folder)).unwrap()).unwrap();
        fs::write(folder.record_path(&tag("cut")), "{\n  \"for").unwrap();
        fs::write(folder.record_path(&tag("notes")), r#"{"mine": true}"#).unwrap();

        folder.erase().unwrap();

        assert_eq!(Vec::from_iter(names_in(&folder.path).unwrap()), ["notes.json"]);
    }
}
