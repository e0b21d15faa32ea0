//! JSON values by dotted path.

use serde_json::{Map, Value};

pub(super) fn join(prefix: &str, path: &str) -> String {
    let dot = if prefix.is_empty() || path.is_empty() { "" } else { "." };
    format!("{prefix}{dot}{path}")
}

pub(super) fn steps(path: &str) -> Vec<&str> {
    path.split_terminator('.').collect()
}

pub(super) fn get<'a>(value: &'a Value, steps: &[&str]) -> Option<&'a Value> {
    steps.iter().try_fold(value, |value, step| value.get(step))
}

/// Also removes the objects that this leaves empty.
pub(super) fn take(value: &mut Value, steps: &[&str]) -> Option<Value> {
    let (fields, (&first, rest)) = (value.as_object_mut()?, steps.split_first()?);
    if rest.is_empty() {
        return fields.remove(first);
    }
    let inner = fields.get_mut(first)?;
    let taken = take(inner, rest)?;
    if inner.as_object().is_some_and(Map::is_empty) {
        fields.remove(first);
    }
    Some(taken)
}

/// Also adds the objects on the way. Does nothing if something else is in their place.
pub(super) fn put(value: &mut Value, steps: &[&str], new: Value) {
    let place = steps
        .iter()
        .try_fold(value, |value, &step| Some(value.as_object_mut()?.entry(step).or_insert_with(|| Map::new().into())));
    if let Some(place) = place {
        *place = new;
    }
}
