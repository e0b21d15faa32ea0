//! A move by way of a directory. Neither half deletes anything.

use std::collections::BTreeSet;
use std::path::Path;

use kube::Client;

use super::{Move, Report};
use crate::api::keys::annotation::MOVING_FROM;
use crate::client::Result;
use crate::client::graph::arrival::Arrival;
use crate::client::graph::objects::{each, edit};
use crate::client::graph::{Error, Graph, MOVE, machines};
use crate::home::Home;
use crate::object::{Dynamic, Object};

/// The origin of copies that may be incomplete, and that of copies which have been counted.
const ORIGINS: [&str; 2] = ["directory", "directory-complete"];

/// Where a directory is restored, and on what terms.
pub(crate) struct Restoration<'a> {
    pub(crate) target: &'a Client,
    /// The target's, if it is known.
    pub(crate) home: Option<&'a Home>,
    /// Restore only this one.
    pub(crate) namespace: Option<&'a str>,
    /// Take the containers from whoever owns them.
    pub(crate) force: bool,
}

impl Move<'_> {
    /// The source is paused only while it is read. `force` replaces whatever the directory has of the namespace.
    pub(crate) async fn save(&self, source: &Client, namespace: &str, directory: &Path, force: bool) -> Result<Report> {
        let graph = Graph::of_namespace(source, namespace).await?;
        graph.check_movable(namespace)?;
        if !force {
            graph.check_replaces(directory)?;
        }
        if self.dry_run {
            return Ok(Report::of(&graph));
        }
        let frozen = graph.freeze(source, MOVE, self.timeout, self.progress).await;
        let resumed = graph.resume(source, MOVE).await;
        resumed.map_err(|cause| cause.leaving("The source may still be paused. Run the same command again."))?;

        let frozen = frozen?;
        frozen.check_movable(namespace)?;
        self.progress.step(&format!("Writing {} objects", frozen.items.len()));
        frozen.save(directory)?;
        Ok(Report::of(&frozen))
    }

    pub(crate) async fn restore(&self, directory: &Path, into: &Restoration<'_>) -> Result<Report> {
        let whole = Graph::load(directory)?;
        let graph = into.namespace.map_or(whole.clone(), |namespace| whole.part_in(namespace));
        if graph.clusters().next().is_none() {
            let hint = "`capdock move --to-directory` writes such a directory, and -n narrows it to one namespace.";
            return Err(Error::Nothing { place: directory.display().to_string(), hint }.into());
        }

        let namespaces: BTreeSet<_> = graph.clusters().map(Dynamic::namespace).collect();
        for namespace in namespaces {
            self.restore_namespace(&graph.part_in(namespace), namespace, into).await?;
        }
        Ok(Report::of(&graph))
    }

    async fn restore_namespace(&self, graph: &Graph, namespace: &str, into: &Restoration<'_>) -> Result<()> {
        let [copying, complete] = ORIGINS.map(|origin| Arrival { target: into.target, namespace, origin });
        let heir = machines::owner(into.target).await?;

        // One mark says that an earlier run counted all the copies, and may have admitted some.
        if complete.waiting().await?.items.is_empty() {
            graph.check_portable(&heir, into.home)?;
            copying.check(graph).await?;
            if !into.force {
                let hint = "If that one is gone, or no longer has the cluster's objects, pass --force.";
                graph.check_claims(&[&heir], hint).await?;
            }
            if self.dry_run {
                return Ok(());
            }
            if let Err(cause) = self.within_timeout(copying.copy(graph, self.progress)).await {
                return Err(cause.leaving(match self.within_timeout(copying.discard()).await {
                    Ok(()) => "Nothing of this namespace is restored.",
                    Err(_) => "The target may keep paused copies, which the same command replaces.",
                }));
            }
        } else if self.dry_run {
            return Ok(());
        }

        let finish = async {
            let mark = |root: &mut Dynamic| root.set_annotation(MOVING_FROM, complete.origin);
            each(copying.waiting().await?.roots(), async |root| edit(into.target, root, mark).await).await?;
            let waiting = complete.waiting().await?;
            waiting.hand_over(&heir).await?;
            complete.admit(&waiting).await
        };
        self.within_timeout(finish).await.map_err(|cause| cause.leaving("Run the same command again to finish."))?;
        complete.follow(graph, self.progress).await;
        Ok(())
    }
}
