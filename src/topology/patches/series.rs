//! Which series of numbers `randInt` and `shuffle` draw from.

use serde_json::{Value, json};

use super::variables::Visible;
use super::{Target, inline};
use crate::api::core::ClassPatch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Series {
    /// Each operation has its own, for each template that it patches.
    PerSite,
    /// All start the same one. capdock 0.1.0 made templates so, and other numbers would replace their Machines.
    PerCluster,
}

impl Series {
    /// The one that explains more of what is in use. So the choice needs no record, and holds from pass to pass.
    pub(super) fn of(target: &Target, patches: &[ClassPatch], variables: &Visible<'_>) -> Self {
        let Some(in_use) = target.in_use.as_ref().filter(|_| patches.iter().any(may_draw)) else {
            return Self::PerSite;
        };
        let fit = |series| {
            let mut trial = target.clone();
            for patch in patches {
                // One that fails may build on an extension's patch. The real run reports it otherwise.
                let _ = inline::apply(patch, variables, series, &mut trial);
            }
            agreement(&trial.template["spec"]["template"]["spec"], in_use)
        };
        if fit(Self::PerCluster) > fit(Self::PerSite) { Self::PerCluster } else { Self::PerSite }
    }

    /// What tells one series from the others. `turn` counts the patch's earlier operations on the same path.
    ///
    /// No position in the class is part of it, so adding or moving a patch changes no other.
    pub(super) fn infra_cluster(self, target: &Target, patch: &str, path: &str, turn: usize) -> String {
        match self {
            Self::PerSite => json!([target.holder.kind, target.to_string(), patch, path, turn]).to_string(),
            Self::PerCluster => String::new(),
        }
    }
}

fn may_draw(patch: &ClassPatch) -> bool {
    let operations = patch.definitions.iter().flatten().flat_map(|definition| &definition.json_patches);
    let templates = operations.filter_map(|operation| operation.value_from.as_ref()?.template.as_ref());
    templates.chain(&patch.enabled_if).any(|text| text.contains("randInt") || text.contains("shuffle"))
}

/// How many values of `patched` are in use, less those that are not.
fn agreement(patched: &Value, in_use: &Value) -> i64 {
    match patched {
        Value::Object(fields) => fields.iter().map(|(name, field)| agreement(field, &in_use[name])).sum(),
        Value::Array(items) => items.iter().enumerate().map(|(at, item)| agreement(item, &in_use[at])).sum(),
        Value::Null => 0,
        leaf if leaf == in_use => 1,
        _ => -1,
    }
}
