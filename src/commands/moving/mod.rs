//! Taking clusters' objects out of a management API, and putting them into one, without touching their machines.
//!
//! A [`Graph`] is those objects, with the steps that can be taken on them. A [`Move`] puts the steps together.

mod backup;
mod transfer;

use std::time::Duration;

use kube::Client;

pub(crate) use self::backup::Restoration;
use crate::client::graph::{Error, Graph, MoveRole};
use crate::client::kubeconfig::Contexts;
use crate::client::{ClusterName, Result};
use crate::host::Progress;
use crate::host::wait::Limit;
use crate::object::Object;

pub(crate) struct Move<'a> {
    pub(crate) progress: &'a dyn Progress,
    pub(crate) contexts: &'a Contexts,
    /// For copying, and again for handing over.
    pub(crate) timeout: Limit,
    /// Check all that can be checked, and change nothing.
    pub(crate) dry_run: bool,
}

/// What was moved, or would be.
pub(crate) struct Report {
    pub(crate) clusters: Vec<ClusterName>,
    /// The objects, in the order of their creation.
    pub(crate) objects: Vec<Entry>,
}

pub(crate) struct Entry {
    pub(crate) kind: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// The source keeps it too.
    pub(crate) stays: bool,
}

impl Move<'_> {
    /// What a move of the namespace would take, wherever it went.
    pub(crate) async fn survey(source: &Client, namespace: &str) -> Result<Report> {
        let graph = Graph::of_namespace(source, namespace).await?;
        graph.check_movable(namespace).map(|()| Report::of(&graph))
    }

    async fn within_timeout<T>(&self, steps: impl Future<Output = Result<T>>) -> Result<T> {
        // A step that waits for something has the same limit, and a moment to say what that is.
        let outcome = self.timeout.extended(Duration::from_secs(5)).bound(steps).await;
        outcome.unwrap_or_else(|| Err(Error::TimedOut("a management API to answer".to_owned()).into()))
    }
}

impl Report {
    fn of(graph: &Graph) -> Self {
        let objects = graph.items.iter().map(|item| Entry {
            kind: item.object.kind().to_owned(),
            namespace: item.object.namespace().to_owned(),
            name: item.object.name().to_owned(),
            stays: item.role == MoveRole::Shared,
        });
        Self { clusters: graph.cluster_names(), objects: objects.collect() }
    }
}
