//! The forms in which a client can ask for objects.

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

    pub(super) fn of_one(self, kind: Kind, object: &Value) -> Value {
        match self {
            Self::Whole => object.clone(),
            Self::Table => table::of_one(kind, object),
            Self::Metadata => json!({"apiVersion": META, "kind": PARTIAL, "metadata": object["metadata"]}),
        }
    }

    pub(super) fn of_list(self, kind: Kind, objects: &[&Value], revision: &str) -> Value {
        let (api_version, name) = match self {
            Self::Whole => (kind.api_version(), kind.name()),
            Self::Table => return table::of(kind, objects, revision),
            Self::Metadata => (META.to_owned(), PARTIAL.to_owned()),
        };
        let items: Value = objects.iter().map(|object| self.of_one(kind, object)).collect();
        let mut list =
            json!({"apiVersion": api_version, "kind": name + "List", "metadata": {"resourceVersion": revision}});
        list["items"] = items;
        list
    }
}
