//! What there is to say about the fields of a configuration, each with its line.

use std::fmt::Display;

use crate::client::input::{self, Origin};

/// All refusals are gathered, so that one run tells of everything that has to change.
pub(super) struct Findings<'a> {
    origin: &'a Origin,
    refusals: Vec<String>,
    notes: Vec<String>,
}

impl<'a> Findings<'a> {
    pub(super) fn new(origin: &'a Origin) -> Self {
        Self { origin, refusals: Vec::new(), notes: Vec::new() }
    }

    pub(super) fn refuse(&mut self, field: &str, why: impl Display) {
        let line = self.line(field, why);
        // A patch for the whole cluster is met once for each node.
        if !self.refusals.contains(&line) {
            self.refusals.push(line);
        }
    }

    /// The value, or else a refusal of the field.
    pub(super) fn accept<T>(&mut self, field: &str, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|why| self.refuse(field, why)).ok()
    }

    pub(super) fn note(&mut self, field: &str, what: impl Display) {
        self.notes.push(self.line(field, what));
    }

    fn line(&self, field: &str, text: impl Display) -> String {
        format!("{}: {field}: {text}", self.origin.line_of(field))
    }

    /// The notes, unless anything was refused.
    pub(super) fn verdict(self) -> Result<Vec<String>, input::Error> {
        if self.refusals.is_empty() { Ok(self.notes) } else { Err(input::Error::Mistakes(self.refusals)) }
    }
}
