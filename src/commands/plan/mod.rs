//! What applying some files would do. Nothing here writes, and every verdict comes from the controllers' own functions.

mod admit;
mod affected;
mod dry_run;
mod machines;
mod offline;
mod online;
mod redacted;
mod report;
#[cfg(test)]
mod tests;

pub(crate) use self::offline::offline;
pub(crate) use self::online::online;
use self::report::Edit;
pub(crate) use self::report::{Action, Change, Departure, Plan, Upgrade};
use crate::api::admission::Related;
use crate::api::core::Cluster;
use crate::client::input::Source;
use crate::client::manifest::{self, Origins};
use crate::client::{Result, submit};
use crate::object::{Dynamic, Object};
use crate::topology;

/// The objects that the user wants, each with a namespace.
pub(crate) struct Files {
    objects: Vec<Dynamic>,
    origins: Origins,
}

impl Files {
    /// Objects that name no namespace get `namespace`, else that of the only Cluster as with `up`, else the default.
    pub(crate) fn parse(sources: Vec<Source>, namespace: Option<&str>) -> Result<Self> {
        let (mut objects, origins) = manifest::read(sources).map_err(manifest::Error::from)?;
        let clusters: Vec<_> = objects.iter().filter(|object| object.is_a::<Cluster>()).collect();
        let of_cluster =
            clusters.first().filter(|_| clusters.len() == 1).and_then(|it| it.metadata.namespace.as_deref());
        let namespace = namespace.or(of_cluster).unwrap_or(crate::client::DEFAULT_NAMESPACE).to_owned();
        for object in
            objects.iter_mut().filter(|object| object.kind() != "Namespace" && object.kind() != "ExtensionConfig")
        {
            object.metadata.namespace.get_or_insert_with(|| namespace.clone());
        }

        let mut seen = std::collections::BTreeSet::new();
        let repeated = objects.iter().filter(|it| !seen.insert((it.namespace().to_owned(), it.to_reference())));
        submit::refuse(
            repeated.map(|it| format!("{}: is in the files twice", origins.locate(it, "metadata"))).collect(),
        )?;
        if objects.is_empty() {
            return Err(submit::mistakes(vec!["the files hold no object".to_owned()]));
        }
        Ok(Self { objects, origins })
    }
}

/// What a topology would write, as it would be stored, or a line for each thing that the API would refuse of it.
fn admit_generated(changes: Vec<topology::Change>, place: &str) -> Result<Result<Vec<Edit>, Vec<String>>> {
    let (mut edits, mut mistakes) = (Vec::new(), Vec::new());
    for topology::Change { action, place: part, before, after, .. } in changes {
        let before = before.map(|before| before.stored()).transpose()?;
        let after = match (action, after) {
            // The API server has seen the others in a dry run.
            (topology::Action::Create, Some(new)) => match admit::judge(&new, None, &Related::default())? {
                Ok(admitted) => Some(admitted),
                Err(refusals) => {
                    mistakes.extend(refusals.iter().map(|it| format!("{place}: {part}, a {}: {it}", new.kind())));
                    continue;
                }
            },
            (_, after) => after.map(|after| after.stored()).transpose()?,
        };
        edits.push(Edit { before, after });
    }
    Ok(if mistakes.is_empty() { Ok(edits) } else { Err(mistakes) })
}
