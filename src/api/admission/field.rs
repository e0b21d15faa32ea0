//! Where in an object a rule looks, and what it has to say.

use std::cell::RefCell;
use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FieldError {
    /// A path such as `spec.taints[0].key`.
    pub(crate) field: String,
    pub(crate) message: String,
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// A place in the object under admission.
pub(in crate::api) struct Field<'a> {
    path: String,
    dry_run: bool,
    refusals: &'a RefCell<Vec<FieldError>>,
}

impl<'a> Field<'a> {
    /// Runs rules from the top of an object, and gathers what they refuse.
    pub(super) fn inspect(dry_run: bool, rules: impl FnOnce(&Field<'_>)) -> Vec<FieldError> {
        let refusals = RefCell::default();
        rules(&Field { path: String::new(), dry_run, refusals: &refusals });
        refusals.into_inner()
    }

    /// Goes down by one name, or by several with dots between them.
    pub(super) fn field(&self, name: &str) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { path: format!("{}{dot}{name}", self.path), ..*self }
    }

    /// The items of the list `name`, each with its place.
    pub(super) fn each<'t, T>(&self, name: &str, items: &'t [T]) -> impl Iterator<Item = (&'t T, Field<'a>)> {
        items.iter().enumerate().map(move |(index, item)| (item, self.field(&format!("{name}[{index}]"))))
    }

    /// The same for a list whose items have names, which say more than positions and outlast a reordering.
    pub(super) fn each_named<'t, T>(
        &self,
        name: &str,
        items: &'t [T],
        name_of: impl Fn(&'t T) -> &'t String,
    ) -> impl Iterator<Item = (&'t T, Field<'a>)> {
        items.iter().map(move |item| (item, self.field(&format!("{name}[{}]", name_of(item)))))
    }

    pub(super) fn path(&self) -> &str {
        &self.path
    }

    /// Takes in refusals that have their whole paths already.
    pub(super) fn adopt(&self, refusals: impl IntoIterator<Item = FieldError>) {
        self.refusals.borrow_mut().extend(refusals);
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    pub(super) fn refuse(&self, message: impl Into<String>) {
        self.refusals.borrow_mut().push(FieldError { field: self.path.clone(), message: message.into() });
    }

    pub(super) fn require(&self, holds: bool, otherwise: &str) {
        if !holds {
            self.refuse(otherwise);
        }
    }

    pub(super) fn require_ok<T>(&self, outcome: Result<T, impl fmt::Display>) {
        if let Err(error) = outcome {
            self.refuse(error.to_string());
        }
    }

    pub(super) fn require_same<T: PartialEq>(&self, new: &T, old: &T) {
        self.require(new == old, "cannot be changed");
    }
}
