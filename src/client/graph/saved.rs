//! A graph as it is stored: a list of objects that clusterctl could restore too.
//!
//! What capdock adds is an annotation on the roots, by which it tells that the list is whole.

use std::collections::BTreeSet;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::marks::{is_class, is_cluster, is_pausable};
use super::pause::{holds_still, set_paused};
use super::{Graph, Identity, Item, MoveRole};
use crate::api::keys::annotation::PAUSED_FOR;
use crate::api::naming;
use crate::host::Format;
use crate::object::{Dynamic, Object};

const STAMP: &str = "capdock/saved";
const FORMAT: Format = Format { key: "version", version: 1 };

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stamp {
    /// How many objects of the root's namespace were saved with it.
    objects: usize,
    /// The user had paused it.
    paused: bool,
    shared: bool,
}

impl Graph {
    pub(crate) fn to_saved(&self) -> impl Iterator<Item = Dynamic> {
        self.items.iter().map(|item| self.stamped(item))
    }

    /// Like [`Self::from_saved`], for objects that have yet to be parsed.
    pub(crate) fn from_values(values: Vec<Value>) -> Result<Self, String> {
        Self::from_saved(values.into_iter().map(parse).collect::<Result<_, _>>()?)
    }

    /// Its objects are paused only if the user had paused them.
    pub(crate) fn from_saved(mut objects: Vec<Dynamic>) -> Result<Self, String> {
        let mut seen = BTreeSet::new();
        if let Some(twin) = objects.iter().find(|object| !seen.insert(Identity::of(object))) {
            return Err(format!("it holds {twin} twice"));
        }

        let namespaces: Vec<_> = objects.iter().map(|object| object.namespace().to_owned()).collect();
        let mut shared = BTreeSet::new();
        for root in objects.iter_mut().filter(|object| is_pausable(object)) {
            let Some(stamp) = unstamp(root)? else { continue };
            let found = namespaces.iter().filter(|namespace| *namespace == root.namespace()).count();
            if is_cluster(root) && stamp.objects != found {
                return Err(format!("{root} was saved as one of {} objects, and {found} are there", stamp.objects));
            }
            shared.extend(stamp.shared.then(|| Identity::of(root)));
        }
        Ok(Self::of_objects(objects, |root| !shared.contains(&Identity::of(root))))
    }

    /// clusterctl restores a Cluster or a class as it finds it, and then resumes it. So those are saved paused.
    fn stamped(&self, item: &Item) -> Dynamic {
        let mut object = item.object.clone();
        if is_pausable(&object) {
            let stamp = Stamp {
                objects: self.objects().filter(|other| other.namespace() == object.namespace()).count(),
                paused: object.take_annotation(PAUSED_FOR).is_none() && holds_still(&object),
                shared: item.role == MoveRole::Shared,
            };
            let paused = stamp.paused || is_cluster(&object) || is_class(&object);
            set_paused(&mut object, paused);
            object.set_annotation(STAMP, FORMAT.encode(stamp));
        }
        object
    }
}

/// How many objects of its namespace capdock saved with this one. `None` if it bears no such stamp.
pub(crate) fn saved_with(object: &Dynamic) -> Option<usize> {
    serde_json::from_str::<Stamp>(object.annotation(STAMP)?).ok().map(|stamp| stamp.objects)
}

/// Leaves a root as it was before it was paused and saved. Those that clusterctl saved have no stamp.
fn unstamp(root: &mut Dynamic) -> Result<Option<Stamp>, String> {
    let stamp = root.take_annotation(STAMP).map(|text| FORMAT.decode::<Stamp>(text)).transpose();
    let stamp = stamp.map_err(|error| format!("the annotation {STAMP} of {root} cannot be read: {error}"))?;
    match &stamp {
        Some(stamp) => set_paused(root, stamp.paused),
        None if is_cluster(root) || is_class(root) => set_paused(root, false),
        None => {}
    }
    Ok(stamp)
}

/// No error quotes the value, which may be a Secret.
pub(crate) fn parse(value: Value) -> Result<Dynamic, &'static str> {
    let object = DynamicObject::deserialize(value).map_err(|_| "it is no Kubernetes object")?;
    let kind = object.types.as_ref().and_then(|types| GroupVersionKind::try_from(types).ok());
    let object = Dynamic::new(ApiResource::from_gvk(&kind.ok_or("an object needs an apiVersion and a kind")?), object);
    if !naming::is_subdomain(object.name()) || !object.metadata.namespace.as_deref().is_none_or(naming::is_subdomain) {
        return Err("an object needs a valid name and namespace");
    }
    object.metadata.uid.is_some().then_some(object).ok_or("an object needs the UID by which others refer to it")
}
