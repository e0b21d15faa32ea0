//! The target's side of a move: copies that are there but do nothing, until they are admitted or discarded.

use std::collections::BTreeSet;
use std::time::Duration;

use kube::Client;
use serde_json::Value;

use super::marks::is_pausable;
use super::objects::{each, edit};
use super::pause::unpause;
use super::{Error, Graph, Identity, Item, MOVE, MoveRole, Result};
use crate::api::keys::annotation::MOVING_FROM;
use crate::client::request::Requests;
use crate::host::{Progress, wait};
use crate::object::{Dynamic, Object};

/// How long the target's controllers get to rebuild status before the command returns anyway.
const TAKE_OVER_WITHIN: Duration = Duration::from_secs(60);
/// Each look lists every kind.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// What comes into one namespace of the target from one origin.
pub(crate) struct Arrival<'a> {
    pub(crate) target: &'a Client,
    pub(crate) namespace: &'a str,
    pub(crate) origin: &'a str,
}

impl Arrival<'_> {
    /// The copies that have not been admitted.
    pub(crate) async fn waiting(&self) -> Result<Graph> {
        Graph::of_roots(self.target, self.namespace, |root| root.annotation(MOVING_FROM) == Some(self.origin)).await
    }

    /// Fails if the target lacks a kind, or has something else under one of the names. Changes nothing.
    pub(crate) async fn check(&self, graph: &Graph) -> Result<()> {
        let (graph, waiting) = (graph.addressed_to(self.target).await?, self.waiting().await?);
        let replaced: BTreeSet<_> = waiting.own().map(|item| Identity::of(&item.object)).collect();
        let rival = async |Item { object, role, .. }: &Item| {
            let found = object.find_in(self.target).await?.filter(|found| !replaced.contains(&Identity::of(found)));
            // Using a class or a template that differs would replace machines.
            let fits = |found: &Dynamic| *role != MoveRole::Part && content(found) == content(object);
            Ok(found.filter(|found| !fits(found)).map(|found| found.to_string()))
        };
        let rivals: Vec<_> = each(&graph.items, rival).await?.into_iter().flatten().collect();
        if rivals.is_empty() { Ok(()) } else { Err(Error::Taken(rivals).into()) }
    }

    /// Replaces the copies of an earlier attempt, which may be outdated, and counts what has arrived.
    pub(crate) async fn copy(&self, graph: &Graph, progress: &dyn Progress) -> Result<()> {
        let expected = graph.items.len();
        progress.step(&format!("Copying {expected} objects"));
        self.discard().await?;
        let mut copies = graph.addressed_to(self.target).await?;
        for item in copies.items.iter_mut().filter(|item| item.is_root && item.role != MoveRole::Shared) {
            item.object.set_annotation(MOVING_FROM, self.origin);
        }
        copies.create(self.target, MOVE).await?;

        let absent = async |object: &Dynamic| {
            Ok(object.find_in(self.target).await?.is_none_or(|found| found.is_deleting()).then(|| object.to_string()))
        };
        let absent: Vec<_> = each(copies.objects(), absent).await?.into_iter().flatten().collect();
        match absent.first() {
            Some(example) => {
                Err(Error::Incomplete { expected, missing: absent.len(), example: example.clone() }.into())
            }
            None => Ok(()),
        }
    }

    pub(crate) async fn discard(&self) -> Result<()> {
        self.waiting().await?.delete(self.target).await
    }

    /// Sets the controllers to work. Classes come before their Clusters.
    pub(crate) async fn admit(&self, waiting: &Graph) -> Result<()> {
        let admit = |root: &mut Dynamic| {
            root.remove_annotation(MOVING_FROM);
            if is_pausable(root) {
                unpause(root, MOVE);
            }
        };
        for item in waiting.items.iter().filter(|item| item.is_root) {
            edit(self.target, &item.object, admit).await?;
        }
        Ok(())
    }

    /// Waits a while for the clusters to have their status again. The move is over whatever comes of it.
    pub(crate) async fn follow(&self, graph: &Graph, progress: &dyn Progress) {
        progress.step("Waiting for the target's controllers");
        let settled = wait::poll(LOOK_EVERY, async || {
            Result::<_>::Ok(graph.again(self.target).await.and_then(|arrived| arrived.check_settled()).ok())
        });
        if tokio::time::timeout(TAKE_OVER_WITHIN, settled).await.is_err() {
            progress.note("The target has not yet found every Node. `capdock describe cluster` there says why");
        }
    }
}

/// All of an object but its metadata and status.
pub(crate) fn content(object: &Dynamic) -> Vec<(&String, &Value)> {
    object.body.as_object().into_iter().flatten().filter(|(field, _)| *field != "status").collect()
}
