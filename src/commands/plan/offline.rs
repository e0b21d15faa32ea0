//! A plan from the files alone, as if nothing existed yet.

use super::{Edit, Files, Plan, admit, admit_generated, redacted};
use crate::api::admission::Related;
use crate::api::core::{Cluster, ClusterClass};
use crate::client::resolver::Resolver;
use crate::client::{ClusterName, Result, submit};
use crate::object::Dynamic;
use crate::topology;

pub(crate) async fn offline(Files { objects, origins }: Files) -> Result<Plan> {
    let classes = || objects.iter().filter(|object| object.is_a::<ClusterClass>());
    // One that does not fit its type is refused below.
    let related = Related { classes: classes().filter_map(|class| class.typed().ok()).collect(), ..Related::default() };
    let (mut admitted, mut mistakes) = (Vec::new(), Vec::new());
    for object in &objects {
        match admit::judge(object, None, &related)? {
            Ok(object) => admitted.push(object),
            Err(refusals) => mistakes.extend(refusals.iter().map(|refusal| origins.blame(object, refusal))),
        }
    }
    submit::refuse(mistakes)?;

    let resolver = Resolver { files: &admitted, client: None };
    for class in classes() {
        resolver.templates_of(&class.typed::<ClusterClass>()?, &origins.locate(class, "spec")).await?;
    }
    let created = |object: &Dynamic| Edit { before: None, after: Some(object.clone()) }.to_change(None);
    let mut plan = Plan { changes: admitted.iter().filter_map(created).collect(), ..Plan::default() };
    let mut mistakes = Vec::new();
    for cluster in admitted.iter().filter(|object| object.is_a::<Cluster>()) {
        let (name, place) = (ClusterName::of(cluster), origins.locate(cluster, "spec.topology"));
        let Some(blueprint) = resolver.blueprint(cluster.typed()?, place.clone()).await? else { continue };
        // A seed of its own gives each cluster names that are the same in every run.
        let topology::Rendered { changes, skipped } = match topology::render(&blueprint, &name.to_string()) {
            Ok(rendered) => rendered,
            Err(error) => {
                mistakes.push(format!("{place}: {error}"));
                continue;
            }
        };
        plan.warnings.extend(skipped.iter().map(|patch| {
            format!("the external patch {patch} needs its extension, so Cluster {name} is shown WITHOUT it.")
        }));
        if blueprint.class.discoveries().next().is_some() {
            plan.warnings.push(format!("an extension defines variables for Cluster {name}, so none is checked."));
        }
        match admit_generated(changes, &place)? {
            Ok(edits) => plan.changes.extend(edits.iter().filter_map(|edit| edit.to_change(Some(&name)))),
            // The patch that was left out may be what makes them whole.
            Err(lines) if !skipped.is_empty() => plan.warnings.extend(lines),
            Err(lines) => mistakes.extend(lines),
        }
    }
    submit::refuse(mistakes).map(|()| redacted::hide_secrets(plan, &[]))
}
