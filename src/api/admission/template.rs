//! Templates that cannot change.

use super::Field;

/// `new` and `old` are what each holds at `spec.template.spec`.
pub(super) fn validate_change<S: PartialEq>(new: &S, old: &S, at: &Field<'_>) {
    at.field("spec.template.spec").require(new == old, "cannot be changed: make a new template, and refer to that");
}
