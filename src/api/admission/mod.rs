//! Defaults, and the rules that a schema cannot express.

mod addons;
pub(crate) mod class;
mod cluster;
mod control_plane;
mod extension;
mod field;
mod infrastructure;
mod ipam;
mod kubeadm;
mod machine;
mod metadata;
mod policy;
mod pool;
mod records;
mod related;
mod replicas;
mod template;
#[cfg(test)]
mod tests;
pub(crate) mod topology;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use self::field::Field;
pub(crate) use self::field::FieldError;
pub(crate) use self::records::NEVER_DROPPED;
pub(crate) use self::related::{Lookup, Related, Versions};

/// A write that awaits admission.
pub(crate) struct Write<'a> {
    pub(crate) object: &'a Value,
    /// What is stored, unless this is a creation.
    pub(crate) old: Option<&'a Value>,
    pub(crate) dry_run: bool,
}

impl Write<'_> {
    /// The object and what is stored, unless the object does not fit the type.
    fn typed<K: Admit>(&self) -> Option<(K, Option<K>)> {
        Some((K::deserialize(self.object).ok()?, self.old.and_then(|old| K::deserialize(old).ok())))
    }
}

pub(super) trait Admit: Clone + Serialize + DeserializeOwned {
    /// JSON pointers to required fields that the type fills in when they are absent, and that may be left to it.
    const IMPLIED: &[&str] = &[];

    fn apply_defaults(&mut self, _old: Option<&Self>) {}

    /// The rules for an object by itself.
    fn validate(&self, at: &Field<'_>);

    /// The rules for an update.
    fn validate_change(&self, _old: &Self, _at: &Field<'_>) {}

    /// The other objects that the next three need. Most kinds need none, and so do not pay for decoding the write.
    fn lookups(_write: &Write<'_>) -> Vec<Lookup> {
        Vec::new()
    }

    fn apply_defaults_from(&mut self, _related: &Related) {}

    /// The rules for an object among others.
    fn validate_among(&self, _old: Option<&Self>, _related: &Related, _at: &Field<'_>) {}

    /// What the writer should know about a write that is accepted.
    fn warning(_write: &Write<'_>, _related: &Related) -> Option<String> {
        None
    }
}

/// The object as it was sent, with defaults added, capdock's records kept, and nothing else touched.
///
/// Defaulting comes before the schema's checks. What does not fit the type is left to those, which name the field.
pub(super) fn defaulted<K: Admit>(write: &Write<'_>, related: &Related) -> Value {
    let mut sent = write.object.clone();
    if let Ok((before, after)) = before_and_after_defaults::<K>(write, related) {
        copy_changes(&before, &after, &mut sent);
    }
    if let Some(stored) = write.old {
        records::keep(stored, &mut sent);
    }
    sent
}

fn before_and_after_defaults<K: Admit>(write: &Write<'_>, related: &Related) -> serde_json::Result<(Value, Value)> {
    let mut object = K::deserialize(write.object)?;
    let mut before = serde_json::to_value(&object)?;
    for pointer in K::IMPLIED {
        if let Some(implied) = before.pointer_mut(pointer) {
            *implied = Value::Null;
        }
    }
    object.apply_defaults(write.old.and_then(|old| K::deserialize(old).ok()).as_ref());
    object.apply_defaults_from(related);
    Ok((before, serde_json::to_value(&object)?))
}

fn copy_changes(before: &Value, after: &Value, target: &mut Value) {
    match (after, target) {
        (Value::Object(after), Value::Object(target)) => {
            for (key, value) in after.iter().filter(|&(key, value)| before.get(key) != Some(value)) {
                let target = target.entry(key).or_insert_with(|| Map::new().into());
                copy_changes(before.get(key).unwrap_or(&Value::Null), value, target);
            }
        }
        (Value::Array(after), Value::Array(target)) if target.len() <= after.len() => {
            target.resize(after.len(), Value::Null);
            for (index, (value, target)) in after.iter().zip(target).enumerate() {
                if before.get(index) != Some(value) {
                    copy_changes(before.get(index).unwrap_or(&Value::Null), value, target);
                }
            }
        }
        (after, target) => *target = after.clone(),
    }
}

/// Why the write is refused, if it is.
///
/// What is wrong with the stored object does not count against an update. So an object that predates a rule can still
/// be edited, and deleted.
pub(super) fn refusals<K: Admit>(write: &Write<'_>, related: &Related) -> Vec<FieldError> {
    let old = write.old.and_then(|old| K::deserialize(old).ok());
    match K::deserialize(write.object) {
        Ok(object) => judge(&object, old.as_ref(), related, write.dry_run),
        Err(error) => Field::inspect(write.dry_run, |at| at.field("spec").refuse(error.to_string())),
    }
}

fn judge<K: Admit>(object: &K, old: Option<&K>, related: &Related, dry_run: bool) -> Vec<FieldError> {
    let mut refusals = Field::inspect(dry_run, |at| {
        object.validate(at);
        if let Some(old) = old {
            object.validate_change(old, at);
        }
        object.validate_among(old, related, at);
    });
    if let Some(old) = old.filter(|_| !refusals.is_empty()) {
        let tolerated = Field::inspect(dry_run, |at| old.validate(at));
        refusals.retain(|refusal| !tolerated.contains(refusal));
    }
    refusals
}
