//! The forms in which a client can ask for objects.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::table;
use crate::backend::memory::store::Kind;

const META: &str = "meta.k8s.io/v1";
const PARTIAL: &str = "PartialObjectMetadata";

#[derive(Clone, Copy)]
pub(super) enum Presentation {
    Whole,
    Table,
    Metadata,
}

impl Presentation {
    pub(super) fn accepted_by(accept: &str) -> Self {
        if accept.contains("as=Table") {
            Self::Table
        } else if accept.contains("as=PartialObjectMetadata") {
            Self::Metadata
        } else {
            Self::Whole
        }
    }

    pub(super) fn of_one(self, kind: Kind, object: &Value) -> Cow<'_, Value> {
        match self {
            Self::Whole => Cow::Borrowed(object),
            Self::Table => Cow::Owned(table::of_one(kind, object)),
            Self::Metadata => Cow::Owned(json!({"apiVersion": META, "kind": PARTIAL, "metadata": object["metadata"]})),
        }
    }

    pub(super) fn of_list(self, kind: Kind, objects: &[&Value], revision: &str) -> Value {
        let (api_version, name) = match self {
            Self::Whole => (kind.api_version(), kind.name()),
            Self::Table => return table::of(kind, objects, revision),
            Self::Metadata => (META.to_owned(), PARTIAL.to_owned()),
        };
        let items: Vec<_> = objects.iter().map(|object| self.of_one(kind, object)).collect();
        json!({
            "apiVersion": api_version,
            "kind": name + "List",
            "metadata": {"resourceVersion": revision},
            "items": items,
        })
    }
}
