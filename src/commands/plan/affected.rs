//! Which Clusters an edit reaches.

use kube::Client;

use super::name_of;
use crate::api::core::{Cluster, ClusterClass};
use crate::api::keys::label;
use crate::client::view::{Object, Reference};
use crate::client::{Result, list};

/// The Clusters of the files, and those of any namespace whose objects, class or class's templates are `changed`.
pub(super) async fn clusters(client: &Client, files: &[Object], changed: &[Object]) -> Result<Vec<Object>> {
    let mut affected: Vec<_> = files.iter().filter(|object| object.is_core("Cluster")).cloned().collect();
    let classes = changed_classes(client, changed).await?;
    for cluster in list::objects(client, None, "Cluster").await? {
        let typed: Cluster = cluster.typed()?;
        let is_reached =
            changed.iter().any(|object| belongs_to(object, &cluster)) || classes.iter().any(|class| typed.is_of(class));
        if is_reached && !affected.iter().any(|other| name_of(other) == name_of(&cluster)) {
            affected.push(cluster);
        }
    }
    affected.retain(|cluster| !cluster.is_deleting());
    Ok(affected)
}

/// The classes that exist, and change or have a template that does, and the classes that are new.
async fn changed_classes(client: &Client, changed: &[Object]) -> Result<Vec<ClusterClass>> {
    let existing = list::objects(client, None, "ClusterClass").await?;
    let mut classes = Vec::new();
    for class in existing.iter().chain(changed.iter().filter(|object| object.is_core("ClusterClass"))) {
        let typed: ClusterClass = class.typed()?;
        let changes = |part: Reference| changed.iter().any(|it| it.is(&part) && it.namespace() == class.namespace());
        if changes(class.to_reference()) || typed.templates().map(Reference::from).any(changes) {
            classes.push(typed);
        }
    }
    Ok(classes)
}

fn belongs_to(object: &Object, cluster: &Object) -> bool {
    let owner = object.text("/spec/clusterName").or(object.label(label::CLUSTER_NAME));
    object.namespace() == cluster.namespace() && owner == Some(cluster.name())
}
