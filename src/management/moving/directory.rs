//! A graph as files, in clusterctl's layout: `<Kind>_<namespace>_<name>.yaml`, each holding one object as JSON.
//!
//! clusterctl takes every file for an object, so what capdock adds is an annotation on the roots.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::{NamedTempFile, TempPath};

use super::graph::{Identity, Item, Role};
use super::marks::{is_class, is_cluster, is_pausable};
use super::objects::{annotate, manifest, take_annotation};
use super::pause::{PAUSED_FOR, holds_still, set_paused};
use super::{Error, Graph, Result};
use crate::api::naming;
use crate::management::clusters::view::Object;
use crate::management::error::OnFile;
use crate::render::yaml;

const STAMP: &str = "capdock/saved";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stamp {
    version: u32,
    /// How many objects of the root's namespace were saved with it.
    objects: usize,
    /// By the user.
    paused: bool,
    shared: bool,
}

impl Graph {
    /// Replaces what was saved there of the same namespace before. Only the user can read the files.
    pub(crate) fn save(&self, directory: &Path) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory).on_file("create", directory)?;
        let namespaces: BTreeSet<_> = self.roots().map(Object::namespace).collect();
        let mut outdated: BTreeSet<_> = files(directory)?.into_iter().filter(|it| is_of(it, &namespaces)).collect();

        // An earlier save is touched only once this one is on the disk.
        let mut drafts = Vec::new();
        for item in &self.items {
            let path = directory.join(file_name(&item.object));
            drafts.push((draft(directory, &self.stamped(item)).on_file("write", &path)?, path));
        }
        for (draft, path) in drafts {
            draft.persist(&path).on_file("write", &path)?;
            outdated.remove(&path);
        }
        Ok(outdated.iter().try_for_each(|path| fs::remove_file(path).on_file("remove", path))?)
    }

    /// Reads what [`Self::save`] or clusterctl wrote. Its objects are paused only if the user had paused them.
    pub(crate) fn load(directory: &Path) -> Result<Self> {
        let damaged = |why| Error::Damaged { path: directory.to_owned(), why };
        let mut objects = files(directory)?.iter().map(|path| read(path)).collect::<Result<Vec<_>>>()?;
        let mut seen = BTreeSet::new();
        if let Some(twin) = objects.iter().find(|object| !seen.insert(Identity::of(object))) {
            return Err(damaged(format!("it holds {twin} twice")));
        }

        let namespaces: Vec<_> = objects.iter().map(|object| object.namespace().to_owned()).collect();
        let mut shared = BTreeSet::new();
        for root in objects.iter_mut().filter(|object| is_pausable(object)) {
            let found = namespaces.iter().filter(|namespace| *namespace == root.namespace()).count();
            match unstamp(root).map_err(damaged)? {
                Some(stamp) if is_cluster(root) && stamp.objects != found => {
                    return Err(damaged(format!(
                        "{root} was saved among {} objects, and {found} are there",
                        stamp.objects
                    )));
                }
                Some(stamp) if stamp.shared => drop(shared.insert(Identity::of(root))),
                _ => {}
            }
        }
        Ok(Self::of_objects(objects, |root| !shared.contains(&Identity::of(root))))
    }

    /// clusterctl restores a Cluster or a class as it finds it, and then resumes it. So those are saved paused.
    fn stamped(&self, item: &Item) -> Object {
        let mut object = item.object.clone();
        if is_pausable(&object) {
            let stamp = Stamp {
                version: VERSION,
                objects: self.objects().filter(|other| other.namespace() == object.namespace()).count(),
                paused: take_annotation(&mut object, PAUSED_FOR).is_none() && holds_still(&object),
                shared: item.role == Role::Shared,
            };
            let paused = stamp.paused || is_cluster(&object) || is_class(&object);
            set_paused(&mut object, paused);
            annotate(&mut object, STAMP, &json!(stamp).to_string());
        }
        object
    }
}

/// Leaves a root as it was before it was paused and saved. clusterctl's have no stamp.
fn unstamp(root: &mut Object) -> Result<Option<Stamp>, String> {
    let stamp = take_annotation(root, STAMP).map(|text| serde_json::from_str::<Stamp>(&text)).transpose();
    let stamp = stamp.map_err(|error| format!("the annotation {STAMP} of {root} is malformed: {error}"))?;
    match &stamp {
        Some(Stamp { version, .. }) if *version > VERSION => {
            return Err(format!("it has format {version}, and this capdock reads only {VERSION}. Upgrade capdock"));
        }
        Some(stamp) => set_paused(root, stamp.paused),
        None if is_cluster(root) || is_class(root) => set_paused(root, false),
        None => {}
    }
    Ok(stamp)
}

fn file_name(object: &Object) -> String {
    format!("{}_{}_{}.yaml", object.kind(), object.namespace(), object.name())
}

/// Whether the file holds a saved object of one of the namespaces, under the name that a save gives it.
fn is_of(path: &Path, namespaces: &BTreeSet<&str>) -> bool {
    read(path).is_ok_and(|object| namespaces.contains(object.namespace()) && path.ends_with(file_name(&object)))
}

/// Not the hidden ones, which include the drafts of a save that was killed.
fn files(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.on_file("read", directory)?.into_iter();
    let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let mut paths: Vec<_> = visible.map(|entry| entry.path()).filter(|path| !path.is_dir()).collect();
    paths.sort();
    Ok(paths)
}

fn draft(directory: &Path, object: &Object) -> io::Result<TempPath> {
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(format!("{:#}\n", manifest(object)).as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file.into_temp_path())
}

fn read(path: &Path) -> Result<Object> {
    let damaged = |why: &str| Error::Damaged { path: path.to_owned(), why: why.to_owned() };
    let text = fs::read_to_string(path).on_file("read", path)?;
    let value = serde_json::from_str(&text).or_else(|_| yaml::read_one(&text));
    let value = value.map_err(|error| damaged(&error.to_string()))?;
    // The cause is left out, since it may quote a Secret.
    let object = DynamicObject::deserialize(value).map_err(|_| damaged("it holds no Kubernetes object"))?;
    let kind = object.types.as_ref().and_then(|types| GroupVersionKind::try_from(types).ok());
    let kind = kind.ok_or_else(|| damaged("its object has no apiVersion or no kind"))?;
    let object = Object::new(ApiResource::from_gvk(&kind), object);
    let is_named =
        naming::is_subdomain(object.name()) && object.metadata.namespace.as_deref().is_none_or(naming::is_subdomain);
    if !is_named || object.metadata.uid.is_none() {
        return Err(damaged("its object needs a valid name and namespace, and the UID by which others refer to it"));
    }
    Ok(object)
}
