//! Where in which file an object and its fields were written.

use std::sync::Arc;

use super::Source;
use crate::render::locate;

#[derive(Clone, Debug)]
pub(crate) struct Origin {
    source: Arc<Source>,
    /// Counts from 0, and leaves out empty documents.
    document: usize,
    /// The way from the document to the object, if that is an item of a `List`.
    within: Vec<String>,
}

impl Origin {
    pub(super) fn new(source: &Arc<Source>, document: usize) -> Self {
        Self { source: source.clone(), document, within: Vec::new() }
    }

    pub(super) fn item(&self, index: usize) -> Self {
        let mut item = self.clone();
        item.within.extend(["items".to_owned(), index.to_string()]);
        item
    }

    /// `FILE:LINE, document N` for a field such as `spec.files[0].path`, or for the nearest one above it that is there.
    pub(crate) fn of(&self, field: &str) -> String {
        format!("{}, document {}", self.line_of(field), self.document + 1)
    }

    /// `FILE:LINE` for the same.
    pub(crate) fn line_of(&self, field: &str) -> String {
        let steps = field.split(['.', '[', ']']).filter(|step| !step.is_empty());
        let path: Vec<_> = self.within.iter().map(String::as_str).chain(steps).collect();
        let line = locate::line_of(&self.source.text, self.document, &path);
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}", self.source.name)
    }

    pub(crate) fn file(&self) -> &str {
        &self.source.name
    }
}
