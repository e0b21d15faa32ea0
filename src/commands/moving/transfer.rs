//! A move from one management API to another.
//!
//! ```text
//! pause the source ─► copy, paused ─► mark the source ─► hand over claims ─► resume the target ─► delete the source
//! ```
//!
//! The mark is the point of no return. Before it, a failure discards the copies and resumes the source. After it, the
//! source never acts again, and a rerun goes on from wherever the last one ended.

use std::collections::HashMap;

use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};

use super::{Move, Report};
use crate::api::keys::annotation::{MOVED_TO, MOVING_FROM};
use crate::client::graph::arrival::{Arrival, content};
use crate::client::graph::objects::{each, edit};
use crate::client::graph::pause::{pause, unpause};
use crate::client::graph::{Error, Graph, Identity, MOVE, MoveRole, machines};
use crate::client::request::Requests;
use crate::client::{self, Doing, Result};
use crate::docker::handover::NOBODY;
use crate::home::error::OnFile;
use crate::host::{FileLock, digest, lock};
use crate::object::{Dynamic, Object};

/// A target that hangs must not keep the command from ending.
const DISCARD_WITHIN: Duration = Duration::from_secs(60);

impl Move<'_> {
    pub(crate) async fn between(&self, source: &Client, namespace: &str, target: &Client) -> Result<Report> {
        let (origin, destination) = tokio::try_join!(api_id(source), api_id(target))?;
        if origin == destination {
            return Err(Error::SameApi.into());
        }
        let _lock = lock_namespace(&origin, namespace)?;
        let arrival = Arrival { target, namespace, origin: &origin };

        let mut graph = Graph::of_namespace(source, namespace).await?;
        if let Some(marked) = departed(&graph, namespace) {
            if marked.annotation(MOVED_TO) != Some(&destination) {
                return Err(Error::MovedElsewhere(marked.to_string()).into());
            }
            self.progress.note("An earlier move has copied the objects, and this one finishes it");
            graph = departing(source, &arrival).await?;
            check_arrived(&graph, target).await?;
            if self.dry_run {
                return Ok(Report::of(&graph));
            }
        } else {
            self.check(&graph, source, &arrival).await?;
            if self.dry_run {
                return Ok(Report::of(&graph));
            }
            graph = match self.within_timeout(self.copy(&graph, source, &arrival)).await {
                Ok(copied) => copied,
                Err(cause) => return Err(undo(cause, &graph, source, &arrival).await),
            };
        }

        let finished = self.within_timeout(self.finish(&graph, source, &arrival, &destination)).await;
        finished
            .map_err(|cause| cause.leaving("The target has every object. Run the same command again to finish."))?;
        arrival.follow(&graph, self.progress).await;
        Ok(Report::of(&graph))
    }

    async fn check(&self, graph: &Graph, source: &Client, arrival: &Arrival<'_>) -> Result<()> {
        graph.check_movable(arrival.namespace)?;
        let (owner, heir) = tokio::try_join!(machines::owner(source), machines::owner(arrival.target))?;
        graph.check_portable(&heir, None)?;
        arrival.check(graph).await?;
        if owner == NOBODY {
            // No daemon has led the Docker provider in the source, so no claim is in its name.
            return Ok(());
        }
        graph.check_claims(&[&owner, &heir], "The source holds only a copy of its objects. Move it from there.").await
    }

    /// Gives what it copied.
    async fn copy(&self, graph: &Graph, source: &Client, arrival: &Arrival<'_>) -> Result<Graph> {
        let frozen = graph.freeze(source, MOVE, self.timeout, self.progress).await?;
        frozen.check_movable(arrival.namespace)?;
        arrival.copy(&frozen, self.progress).await?;
        match first_difference(&frozen, &frozen.again(source).await?) {
            Some(changed) => Err(Error::Changed(changed).into()),
            None => Ok(frozen),
        }
    }

    /// Every step finds out for itself whether it has been taken.
    async fn finish(&self, graph: &Graph, source: &Client, arrival: &Arrival<'_>, destination: &str) -> Result<()> {
        self.progress.step("Handing over");
        let mark = |root: &mut Dynamic| {
            pause(root, MOVE);
            root.set_annotation(MOVED_TO, destination);
        };
        each(graph.roots(), async |root| edit(source, root, mark).await).await?;

        let waiting = arrival.waiting().await?;
        waiting.hand_over(&machines::owner(arrival.target).await?).await?;
        arrival.admit(&waiting).await?;
        if let Err(error) = self.contexts.release(&graph.cluster_names()).await {
            self.progress.note(&format!("Uninstalling the source may remove the clusters' kubectl contexts: {error}"));
        }

        self.progress.step("Deleting the originals");
        // A class may have gained another Cluster since it was paused.
        let stay = |root: &mut Dynamic| {
            root.remove_annotation(MOVED_TO);
            unpause(root, MOVE);
        };
        let staying =
            graph.items.iter().filter(|it| it.role == MoveRole::Shared && it.object.namespace() == arrival.namespace);
        each(staying.filter(|it| it.is_root), async |item| edit(source, &item.object, stay).await).await?;
        graph.delete(source).await?;

        let rest = graph.again(source).await?;
        rest.own().next().map_or(Ok(()), |item| Err(Error::LeftBehind(item.object.to_string()).into()))
    }
}

async fn undo(cause: client::Error, graph: &Graph, source: &Client, arrival: &Arrival<'_>) -> client::Error {
    let (resumed, discarded) =
        tokio::join!(graph.resume(source, MOVE), tokio::time::timeout(DISCARD_WITHIN, arrival.discard()));
    cause.leaving(match (resumed, discarded) {
        (Ok(()), Ok(Ok(()))) => "Nothing has moved, and the source has resumed.",
        (Ok(()), _) => "The source has resumed. The target may keep paused copies, which the next move replaces.",
        (Err(_), _) => "The source is still paused. Run the same command again.",
    })
}

/// A root that a move has marked.
fn departed<'a>(graph: &'a Graph, namespace: &str) -> Option<&'a Dynamic> {
    graph.objects().find(|object| object.namespace() == namespace && object.annotation(MOVED_TO).is_some())
}

/// What is left in the source of a move that has marked a root. It may have ended before it marked them all.
async fn departing(source: &Client, arrival: &Arrival<'_>) -> Result<Graph> {
    let waiting = arrival.waiting().await?;
    let copies: Vec<_> =
        waiting.objects().filter(|it| it.annotation(MOVING_FROM).is_some()).map(Identity::of).collect();
    let is_departing = |root: &Dynamic| root.annotation(MOVED_TO).is_some() || copies.contains(&Identity::of(root));
    Graph::of_roots(source, arrival.namespace, is_departing).await
}

/// The originals of a cluster that still runs must not go if the target has lost its copies.
async fn check_arrived(graph: &Graph, target: &Client) -> Result<()> {
    for (running, _) in graph.holders().await?.iter().filter(|(_, holder)| holder.is_some()) {
        if let Some(cluster) = graph.clusters().find(|cluster| cluster.name() == running.name)
            && cluster.find_in(target).await?.is_none()
        {
            return Err(Error::MovedElsewhere(cluster.to_string()).into());
        }
    }
    Ok(())
}

/// An object that has come, gone or changed.
fn first_difference(before: &Graph, after: &Graph) -> Option<String> {
    let missing = |from: &Graph, graph: &Graph| {
        let by_uid: HashMap<_, _> = from.objects().filter(|it| !it.is_deleting()).map(|it| (it.uid(), it)).collect();
        let is_missing = |it: &&Dynamic| by_uid.get(it.uid()).is_none_or(|other| content(other) != content(it));
        graph.own().map(|it| &it.object).find(is_missing).map(Dynamic::to_string)
    };
    missing(after, before).or_else(|| missing(before, after))
}

/// An API server makes this namespace once, when it first starts.
async fn api_id(client: &Client) -> Result<String> {
    let namespaces = Api::<Namespace>::all(client.clone());
    let found = namespaces.get_metadata("kube-system").await.doing("read Namespace kube-system")?;
    Ok(found.metadata.uid.unwrap_or_default())
}

/// A second move would take the copies of the first for leftovers.
fn lock_namespace(api: &str, namespace: &str) -> Result<FileLock> {
    let path = lock::of_user(&format!("capdock-move-{}", digest(&[api, namespace])));
    let taken = FileLock::try_take(lock::Target::File(&path)).on_file("lock", &path)?;
    Ok(taken.ok_or_else(|| Error::Busy(namespace.to_owned()))?)
}
