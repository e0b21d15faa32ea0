//! Telling a change from a default. Only the API server can, so it is asked, but once for each intent and spec.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::MANAGER;
use crate::api::common::StringMap;
use crate::api::keys::annotation;
use crate::object::{Dynamic, Object};
use crate::runtime::{Reader, Result};
use crate::topology::{self, Desired, Forecasts, Place};

/// For each object of one cluster, the last intent that it was known to satisfy.
#[derive(Default)]
pub(super) struct Agreements(BTreeMap<Place, u64>);

impl Agreements {
    pub(super) fn note(&mut self, place: &Place, intent: &Dynamic, object: &Dynamic) {
        self.0.insert(place.clone(), fingerprint(intent, object));
    }

    fn holds(&self, place: &Place, intent: &Dynamic, object: &Dynamic) -> bool {
        self.0.get(place) == Some(&fingerprint(intent, object)) && has_metadata(object, intent)
    }
}

/// An object's generation stands for its spec.
fn fingerprint(intent: &Dynamic, object: &Dynamic) -> u64 {
    let mut hasher = DefaultHasher::new();
    (intent.encode().unwrap_or_default(), object.uid(), object.metadata.generation).hash(&mut hasher);
    hasher.finish()
}

fn has_metadata(object: &Dynamic, intent: &Dynamic) -> bool {
    let within = |ours: &StringMap, all: &StringMap| ours.iter().all(|(key, value)| all.get(key) == Some(value));
    within(intent.labels(), object.labels())
        && within(intent.annotations(), object.annotations())
        && intent.owners().iter().all(|owner| object.owners().contains(owner))
        && intent.metadata.finalizers.iter().flatten().all(|ours| object.has_finalizer(ours))
}

pub(super) async fn of(reader: &Reader, desired: &Desired, agreements: &mut Agreements) -> Result<Forecasts> {
    let mut forecasts = Forecasts::new();
    for intent in &desired.intents {
        let (place, Some(current)) = (&intent.place, &intent.current) else { continue };
        if agreements.holds(place, &intent.object, current) {
            continue;
        }
        let mut trial = intent.object.clone();
        trial.metadata.uid.clone_from(&current.metadata.uid);
        // It asks a provider's webhook to waive the immutability of a template.
        trial.set_annotation(annotation::TOPOLOGY_DRY_RUN, "");
        if place.is_template() {
            // A difference from a stale copy would replace Machines for nothing.
            trial.metadata.resource_version.clone_from(&current.metadata.resource_version);
        }
        let mut forecast = reader.forecast(MANAGER, &trial).await?;
        forecast.remove_annotation(annotation::TOPOLOGY_DRY_RUN);
        if topology::differs(current, &forecast) {
            forecasts.insert(place.clone(), forecast);
        } else {
            agreements.note(place, &intent.object, current);
        }
    }
    Ok(forecasts)
}
