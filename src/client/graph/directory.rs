//! A graph as files, in clusterctl's layout: `<Kind>_<namespace>_<name>.yaml`, each holding one object as JSON.

use std::collections::BTreeSet;
use std::fs::{self};
use std::io::{self};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::marks::is_cluster;
use super::{Error, Graph, Result, saved};
use crate::home;
use crate::home::error::OnFile;
use crate::host::file;
use crate::object::{Dynamic, Object};
use crate::render::yaml;

impl Graph {
    /// Replaces what was saved there of the same namespace before. Only the user can read the files.
    pub(crate) fn save(&self, directory: &Path) -> Result<()> {
        file::create_folder(directory).on_file("create", directory)?;
        let namespaces: BTreeSet<_> = self.roots().map(Dynamic::namespace).collect();
        let mut outdated: BTreeSet<_> = files(directory)?.into_iter().filter(|it| is_of(it, &namespaces)).collect();

        // An earlier save is touched only once this one is on the disk.
        let mut drafts = Vec::new();
        for object in self.to_saved() {
            let path = directory.join(file_name(&object));
            drafts.push((draft(&path, &object).on_file("write", &path)?, path));
        }
        for (draft, path) in drafts {
            draft.persist(&path).on_file("write", &path)?;
            outdated.remove(&path);
        }
        Ok(outdated.iter().try_for_each(|path| fs::remove_file(path).on_file("remove", path))?)
    }

    /// Fails if [`Self::save`] would overwrite or remove anything but an earlier save of these same clusters.
    pub(crate) fn check_replaces(&self, directory: &Path) -> Result<()> {
        if !directory.exists() {
            return Ok(());
        }
        let foreign = |path: PathBuf| Err(home::Error::ForeignFile { path }.into());
        let mut targets = self.objects().map(|object| directory.join(file_name(object)));
        if let Some(path) = targets.find(|path| path.symlink_metadata().is_ok() && saved_in(path).is_none()) {
            return foreign(path);
        }
        let mut earlier: Vec<_> = files(directory)?.iter().filter_map(|path| saved_in(path)).collect();
        earlier.retain(|object| self.clusters().any(|cluster| cluster.namespace() == object.namespace()));
        if earlier.iter().filter_map(saved::saved_with).all(|count| count < earlier.len()) {
            let is_new = |object: &&Dynamic| self.objects().all(|ours| file_name(ours) != file_name(object));
            if let Some(object) = earlier.iter().find(is_new).or(earlier.first()) {
                return foreign(directory.join(file_name(object)));
            }
        }
        match earlier.iter().find(|it| is_cluster(it) && !self.has_cluster(it, &earlier)) {
            Some(lost) => {
                Err(Error::OtherBackup { path: directory.to_owned(), cluster: lost.name().to_owned() }.into())
            }
            None => Ok(()),
        }
    }

    /// A Cluster that was moved or restored has a new UID, and its old CA.
    fn has_cluster(&self, saved: &Dynamic, saved_with: &[Dynamic]) -> bool {
        let name = format!("{}-ca", saved.name());
        let is_ca = |it: &&Dynamic| it.kind() == "Secret" && it.namespace() == saved.namespace() && it.name() == name;
        let authorities = self.objects().find(is_ca).zip(saved_with.iter().find(is_ca));
        let has_same_ca = authorities.is_some_and(|(now, then)| now.body["data"] == then.body["data"]);
        self.clusters().any(|now| now.name() == saved.name() && (has_same_ca || now.uid() == saved.uid()))
    }

    /// Reads what [`Self::save`] or clusterctl wrote.
    pub(crate) fn load(directory: &Path) -> Result<Self> {
        let objects = files(directory)?.iter().map(|path| read(path)).collect::<Result<_>>()?;
        Ok(Self::from_saved(objects).map_err(|why| Error::Damaged { path: directory.to_owned(), why })?)
    }
}

fn file_name(object: &Dynamic) -> String {
    format!("{}_{}_{}.yaml", object.kind(), object.namespace(), object.name())
}

/// Whether the file holds a saved object of one of the namespaces, under the name that a save gives it.
fn is_of(path: &Path, namespaces: &BTreeSet<&str>) -> bool {
    saved_in(path).is_some_and(|object| namespaces.contains(object.namespace()))
}

fn saved_in(path: &Path) -> Option<Dynamic> {
    read(path).ok().filter(|object| path.ends_with(file_name(object)))
}

/// Whether the file has a name of the kind that a save gives, whatever has become of its content.
pub(crate) fn is_object_file(path: &Path) -> bool {
    let stem = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".yaml"));
    stem.is_some_and(|stem| stem.starts_with(char::is_uppercase) && stem.split('_').count() == 3)
}

/// The `.yaml` files. The drafts of a save that was killed are not among them.
fn files(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut paths: Vec<_> = entries.on_file("read", directory)?.iter().map(fs::DirEntry::path).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    paths.sort();
    Ok(paths)
}

fn draft(path: &Path, object: &Dynamic) -> io::Result<TempPath> {
    Ok(file::draft(path, yaml::escape_json(&format!("{:#}\n", object.to_json())).as_bytes())?.into_temp_path())
}

fn read(path: &Path) -> Result<Dynamic> {
    let damaged = |why: String| Error::Damaged { path: path.to_owned(), why };
    let text = fs::read_to_string(path).on_file("read", path)?;
    let value = yaml::read_one(&text);
    Ok(saved::parse(value.map_err(|error| damaged(error.to_string()))?).map_err(|why| damaged(why.to_owned()))?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use serde_json::json;

    use super::super::pause::{holds_still, pause};
    use super::*;
    use crate::client::graph::tests::{graph, object};

    /// Of the two Clusters, a move has paused `moving` and the user `resting`.
    fn frozen(machine: &str) -> Graph {
        let mut moving = object("Cluster/a/moving", &[], json!({}));
        pause(&mut moving, "move");
        let resting = object("Cluster/a/resting", &[], json!({"spec": {"paused": true}}));
        graph(vec![moving, resting, object(&format!("Machine/a/{machine}"), &["Cluster/a/moving"], json!({}))], |_| {
            true
        })
    }

    fn states(graph: &Graph) -> Vec<(&str, bool)> {
        graph.objects().map(|object| (object.name(), holds_still(object))).collect()
    }

    #[test]
    fn a_second_save_replaces_the_first_and_only_the_users_pause_comes_back() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("notes.txt"), "mine").unwrap();
        for machine in ["old", "new"] {
            frozen(machine).save(directory.path()).unwrap();
        }

        let loaded = Graph::load(directory.path()).unwrap();
        assert_eq!(states(&loaded), [("moving", false), ("resting", true), ("new", false)]);
        assert!(loaded.objects().all(|it| it.metadata.annotations.iter().flatten().next().is_none()));
        let file = directory.path().join("Cluster_a_moving.yaml");
        assert!(holds_still(&read(&file).unwrap()), "clusterctl would create it running");
        assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
        assert!(directory.path().join("notes.txt").exists());
    }

    #[test]
    fn a_save_may_replace_only_an_earlier_one_of_the_same_clusters() {
        let cluster = |name: &str, uid: &str, key: &str| {
            let cluster = object(&format!("Cluster/a/{name}"), &[], json!({"metadata": {"uid": uid}}));
            graph(vec![cluster, object(&format!("Secret/a/{name}-ca"), &[uid], json!({"data": {"key": key}}))], |_| {
                true
            })
        };
        let directory = tempfile::tempdir().unwrap();
        let refusal = |graph: Graph| graph.check_replaces(directory.path()).err().map(|error| error.to_string());
        cluster("one", "first", "key").save(directory.path()).unwrap();

        assert_eq!(refusal(cluster("one", "first", "rotated")), None);
        assert_eq!(refusal(cluster("one", "restored", "key")), None);
        for other in [cluster("one", "second", "other"), cluster("two", "second", "other")] {
            assert!(refusal(other).unwrap().contains("a save of cluster one"));
        }

        let exported = object("ConfigMap/a/mine", &[], json!({})).to_json().to_string();
        for (file, text) in [("ConfigMap_a_mine.yaml", exported.as_str()), ("Cluster_a_one.yaml", "# mine")] {
            fs::write(directory.path().join(file), text).unwrap();
            assert!(refusal(cluster("one", "first", "key")).unwrap().contains(file));
        }
    }

    #[test]
    fn what_clusterctl_saved_is_resumed() {
        let directory = tempfile::tempdir().unwrap();
        let cluster = object("Cluster/a/one", &[], json!({"spec": {"paused": true}}));
        fs::write(directory.path().join(file_name(&cluster)), cluster.to_json().to_string()).unwrap();

        assert_eq!(states(&Graph::load(directory.path()).unwrap()), [("one", false)]);
    }

    #[test]
    fn a_directory_that_is_incomplete_garbled_or_newer_is_refused() {
        let refusal = |file: &str, damage: fn(String) -> Option<String>| {
            let directory = tempfile::tempdir().unwrap();
            frozen("m").save(directory.path()).unwrap();
            let path = directory.path().join(file);
            match damage(fs::read_to_string(&path).unwrap()) {
                Some(text) => fs::write(path, text).unwrap(),
                None => fs::remove_file(path).unwrap(),
            }
            Graph::load(directory.path()).err().unwrap().to_string()
        };

        assert!(refusal("Machine_a_m.yaml", |_| None).contains("one of 3 objects, and 2 are there"));
        assert!(refusal("Machine_a_m.yaml", |text| Some(text[..40].into())).contains("Machine_a_m.yaml cannot be"));
        assert!(refusal("Machine_a_m.yaml", |text| Some(text.replace("\"m\"", "\"../m\""))).contains("valid name"));
        let newer = |text: String| Some(text.replace(r#"\"version\":1"#, r#"\"version\":2"#));
        assert!(refusal("Cluster_a_moving.yaml", newer).contains("has version 2"));
    }
}
