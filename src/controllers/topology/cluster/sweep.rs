//! Deleting the generated templates that nothing refers to: a control plane's last one, and what a pass that was cut
//! short has left.

use std::collections::HashSet;

use super::super::templates;
use super::observe;
use crate::api::core::Cluster;
use crate::object::{Dynamic, Object};
use crate::runtime::{Pass, Reader, Result};
use crate::topology::Blueprint;

pub(super) async fn templates(pass: &Pass, cluster: &Cluster, blueprint: &Blueprint) -> Result<()> {
    let mut kinds = HashSet::new();
    for recipe in blueprint.recipes()? {
        let copied = recipe.templates().into_iter().filter(|(part, _)| recipe.unit().place(*part).is_template());
        kinds.extend(copied.map(|(_, template)| observe::resource(template, &template.kind)));
    }
    let (quiet, mut unused) = (pass.ignoring_status(), Vec::new());
    for kind in &kinds {
        unused.extend(quiet.members_dynamic(kind, cluster.name()).await?);
    }
    unused.retain(|it| observe::is_owned(it) && it.is_owned_by(cluster) && !it.is_deleting());

    keep_unused(&mut unused, &quiet, cluster).await?;
    if !unused.is_empty() {
        // The cache may lack a MachineSet that was just made from one of them.
        keep_unused(&mut unused, &quiet.live(), cluster).await?;
    }
    for template in &unused {
        pass.delete(template).await?;
        pass.note("TopologyDelete", format!("Deleted {} {}", template.resource.kind, template.name()));
    }
    Ok(())
}

async fn keep_unused(candidates: &mut Vec<Dynamic>, reader: &Reader, cluster: &Cluster) -> Result<()> {
    let used = templates::in_use(reader, cluster.name(), Some(cluster), |_| true).await?;
    candidates.retain(|template| !used.contains(&template.to_reference()));
    Ok(())
}
