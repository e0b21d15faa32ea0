//! From the desired objects to the writes that are due.

use std::collections::BTreeMap;

use serde_json::Value;

use super::desired::{Desired, Intent, put};
use super::{Part, Place};
use crate::api::keys::annotation;
use crate::object::{Dynamic, Object};

/// What existing objects would become if their intents were applied, as the API server says after defaulting and
/// conversion. An object that is not listed is known to stay as it is.
pub(crate) type Forecasts = BTreeMap<Place, Dynamic>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Create,
    Update,
    /// Creates a template under a new name. The old one goes when nothing refers to it.
    Rotate,
    Delete,
}

#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) action: Action,
    pub(crate) place: Place,
    /// What is applied, or deleted.
    pub(crate) intent: Dynamic,
    pub(crate) before: Option<Dynamic>,
    /// The whole object afterwards. For a new one it is the intent.
    pub(crate) after: Option<Dynamic>,
}

/// In an order in which nothing ever refers to what does not exist.
pub(crate) fn changes(desired: Desired, mut forecasts: Forecasts) -> Vec<Change> {
    let mut changes = Vec::new();
    // The fields of the next unit that must name a rotated template.
    let mut moved: Vec<(String, Value)> = Vec::new();

    for Intent { place, mut object, current, succession } in desired.intents {
        let mut after = forecasts.remove(&place).or_else(|| current.clone()).unwrap_or_else(|| object.clone());
        if place.part == Part::Itself {
            for (field, name) in moved.drain(..) {
                [&mut object, &mut after].into_iter().for_each(|it| put(it, &field, name.clone()));
            }
        }
        let action = match (&current, succession) {
            (None, _) => Action::Create,
            (Some(current), Some(succession)) if current.body.get("spec") != after.body.get("spec") => {
                object.metadata.name = Some(succession.name.clone());
                after.metadata = object.metadata.clone();
                moved.push((succession.field, succession.name.into()));
                Action::Rotate
            }
            (Some(current), _) if differs(current, &after) => Action::Update,
            (Some(_), _) => continue,
        };
        changes.push(Change { action, place, intent: object, before: current, after: Some(after) });
    }

    changes.extend(desired.surplus.into_iter().map(|(place, object)| Change {
        action: Action::Delete,
        place,
        intent: object.clone(),
        before: Some(object),
        after: None,
    }));
    changes
}

/// Whether two states of an object differ in anything that an intent can hold.
pub(crate) fn differs(before: &Dynamic, after: &Dynamic) -> bool {
    fn annotations(object: &Dynamic) -> impl Iterator<Item = (&String, &String)> {
        object.annotations().iter().filter(|(key, _)| *key != annotation::CONVERSION_DATA)
    }
    before.body.get("spec") != after.body.get("spec")
        || before.labels() != after.labels()
        || annotations(before).ne(annotations(after))
        || before.owners() != after.owners()
        || before.metadata.finalizers != after.metadata.finalizers
}
