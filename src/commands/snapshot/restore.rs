//! Going back to a snapshot.
//!
//! Nothing of the present cluster is reused, so its state does not matter, and neither does how far an earlier restore
//! came. All that is likely to fail comes before the first thing is destroyed.

use serde_json::json;

use super::Request;
use super::save::{check_backend, infra_cluster_of};
use crate::api::core::ClusterClass;
use crate::api::keys::annotation::PAUSED_FOR;
use crate::api::power::Power;
use crate::client::graph::Graph;
use crate::client::kubeconfig::{Added, Contexts};
use crate::client::request::Requests;
use crate::client::snapshots::{self, Error, Folder, Source, Store};
use crate::client::view::View;
use crate::client::{Result, Session, leftovers, request};
use crate::docker::snapshot::{Saved, Staged};
use crate::object::Object;
use crate::{api, setup};

/// What a Cluster is paused for while it is being replaced.
const RESTORE: &str = "restore";

/// What becomes of another cluster, or of other objects, that have taken the saved ones' names.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfAnother {
    Refuse,
    Destroy,
}

/// Returns when the cluster is usable. Gives its context, if the user has a kubeconfig.
pub(crate) async fn restore(request: &Request<'_>, if_another: IfAnother) -> Result<Option<Added>> {
    let Request { home, cluster, tag, timeout, observer } = *request;
    let folder = Folder::of(home, cluster)?;
    if !folder.has(tag) {
        return Err(folder.not_found(tag).into());
    }
    let contexts = Contexts::locate(home);
    contexts.check()?;
    let management = setup::connect(home, observer).await?;
    let session = Session { home, client: &management.client, observer, timeout };
    let store = Store::open(home, folder, &management.engine, observer).await?;

    // For a while the containers have no objects, and would look like leftovers.
    let no_pruning = leftovers::postpone(home).await?;
    let replaced = match prepare(&session, &store, request, if_another).await {
        Ok(plan) => plan.apply(&session, &store).await.map_err(|error| Error::HalfRestored(error.into())),
        Err(error) => Err(Error::NotRestored(tag.clone(), error.into())),
    };
    drop(no_pruning);
    store.tidy(observer).await;
    replaced?;

    let view = snapshots::until_back(&session, &management.engine, cluster).await?;
    contexts.adopt(session.client, &view).await
}

/// A restore that has changed nothing yet.
struct Plan {
    objects: Graph,
    containers: Staged,
    /// The objects that are there now, if any.
    present: Option<Graph>,
}

async fn prepare(session: &Session<'_>, store: &Store, request: &Request<'_>, if_another: IfAnother) -> Result<Plan> {
    let (client, cluster) = (session.client, request.cluster);
    let record = store.folder.read(request.tag)?;
    if record.saved.imported {
        return Err(Error::Imported(Source { cluster: cluster.clone(), tag: request.tag.clone() }).into());
    }
    let objects = store.folder.read_objects(&record)?.addressed_to(client).await?;
    let view = View::find(client, cluster).await?;
    let present = match &view {
        Some(view) => {
            check_replaceable(view)?;
            Some(Graph::of_cluster(client, cluster).await?)
        }
        None => None,
    };
    if if_another == IfAnother::Refuse {
        let has_other_objects = view.as_ref().is_some_and(|view| is_another(view, &record.saved));
        if has_other_objects || store.disks.has_another(&record.saved).await? {
            return Err(Error::Another(cluster.clone()).into());
        }
        let displaced = objects.displaced(client, present.as_ref()).await?;
        if !displaced.is_empty() {
            return Err(Error::Displaced(displaced).into());
        }
    }
    note_changed_class(session, &objects).await?;
    session.observer.step(&format!("Unpacking snapshot {}", request.tag));
    Ok(Plan { objects, containers: store.disks.stage(&record.saved).await?, present })
}

fn check_replaceable(view: &View) -> Result<()> {
    check_backend(view)?;
    match view.cluster.annotation(PAUSED_FOR).filter(|command| *command != RESTORE) {
        Some(command) => Err(Error::Unfinished(view.name(), command.to_owned()).into()),
        None => Ok(()),
    }
}

/// A Cluster that is half restored or half deleted may have lost the object that holds its ID.
fn is_another(view: &View, saved: &Saved) -> bool {
    match infra_cluster_of(view) {
        Ok(infra_cluster) => infra_cluster.id.as_str() != saved.cluster_id,
        Err(_) => view.cluster.annotation(PAUSED_FOR).is_none() && !view.cluster.is_deleting(),
    }
}

/// Other clusters may use the class, so it is not put back.
async fn note_changed_class(session: &Session<'_>, objects: &Graph) -> Result<()> {
    for saved in objects.objects().filter(|object| object.is_a::<ClusterClass>()) {
        let present = request::fetch(session.client, saved.namespace(), &saved.to_reference()).await?;
        if present.is_some_and(|present| present.body["spec"] != saved.body["spec"]) {
            session.observer.note(&format!(
                "{saved} has changed since the snapshot, and stays as it is now. That may replace Machines"
            ));
        }
    }
    Ok(())
}

impl Plan {
    async fn apply(self, session: &Session<'_>, store: &Store) -> Result<()> {
        let (client, cluster) = (session.client, &store.folder.cluster);
        let present = match self.present {
            Some(present) => present.freeze(client, RESTORE, session.timeout, session.observer).await?,
            None => Graph::default(),
        };
        session.observer.step(&format!("Restoring cluster {cluster}"));
        // First, so that the nodes boot meanwhile.
        store.disks.swap(self.containers).await?;
        present.delete(client).await?;
        self.objects.create(client, RESTORE).await?;

        // As after a stop, no Machine is judged until the Nodes have reported.
        let starting = json!({"metadata": {"annotations": {api::power::ANNOTATION: Power::Starting.annotation()}}});
        View::load(client, cluster).await?.cluster.merge(client, &starting).await?;
        self.objects.resume(client, RESTORE).await
    }
}
