//! Which Clusters an edit reaches.

use kube::Client;

use crate::api::core::{Cluster, ClusterClass};
use crate::api::keys::label;
use crate::client::{Result, request};
use crate::object::{Dynamic, Object, Reference};

/// The Clusters of the files, and those of any namespace whose objects, class or class's templates are `changed`.
pub(super) async fn clusters(client: &Client, files: &[Dynamic], changed: &[Dynamic]) -> Result<Vec<Dynamic>> {
    let mut affected: Vec<_> = files.iter().filter(|object| object.is_a::<Cluster>()).cloned().collect();
    let classes = changed_classes(client, changed).await?;
    for cluster in request::list::<Cluster>(client, None).await? {
        let is_reached = changed.iter().any(|object| belongs_to(object, &cluster))
            || classes.iter().any(|class| cluster.is_of(class));
        if is_reached && !affected.iter().any(|other| other.key() == cluster.key()) {
            affected.push(Dynamic::erase(&cluster)?);
        }
    }
    affected.retain(|cluster| !cluster.is_deleting());
    Ok(affected)
}

/// The classes that exist, and change or have a template that does, and the classes that are new.
async fn changed_classes(client: &Client, changed: &[Dynamic]) -> Result<Vec<ClusterClass>> {
    let mut classes = request::list::<ClusterClass>(client, None).await?;
    classes.extend(changed.iter().filter_map(Dynamic::read));
    classes.retain(|class| {
        let changes = |part: Reference| changed.iter().any(|it| it.is(&part) && it.namespace() == class.namespace());
        changes(class.to_reference()) || class.templates().map(Reference::from).any(changes)
    });
    Ok(classes)
}

fn belongs_to(object: &Dynamic, cluster: &Cluster) -> bool {
    let owner = object.cluster_name().or(object.label(label::CLUSTER_NAME));
    object.namespace() == cluster.namespace() && owner == Some(cluster.name())
}
