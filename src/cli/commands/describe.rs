//! `describe`.

use anyhow::Result;
use clap::Subcommand;
use jiff::Timestamp;

use crate::api::condition::Condition;
use crate::cli::arguments::Namespace;
use crate::cli::console::Console;
use crate::cli::table::{self, age};
use crate::management::Home;
use crate::management::clusters::status::tree::{self, Node};
use crate::management::clusters::status::{self, Verdict};
use crate::management::clusters::view::View;

/// A longer message would wrap, and break the tree. What matters most is given in full below it.
const MESSAGE_WIDTH: usize = 70;

#[derive(Subcommand)]
pub(crate) enum Describe {
    /// Show a cluster's objects, and what it is waiting for
    Cluster {
        /// The cluster's name
        name: String,
        #[command(flatten)]
        namespace: Namespace,
    },
}

impl Describe {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let Self::Cluster { name, namespace } = self;
        let client = super::get::reader(&Home::locate()?, console).await?;
        Ok(render(&View::load(&client, &namespace.cluster(&name)).await?, Timestamp::now()))
    }
}

fn render(view: &View, now: Timestamp) -> String {
    let mut rows = Vec::new();
    add_rows(&mut rows, &tree::of(view), "", "", now);
    let conclusion = match status::outlook(view, now) {
        Verdict::Settled => "The cluster is waiting for nothing.".to_owned(),
        Verdict::Awaiting(awaited) => format!("Waiting for {awaited}"),
        Verdict::Failed(failure) => format!("Stuck: {failure}"),
    };
    format!("{}\n{conclusion}\n", table::render(["NAME", "READY", "CONDITION", "SINCE", "MESSAGE"], rows))
}

/// `branch` leads to this node, and `trunk` passes it on the way to those below.
fn add_rows(rows: &mut Vec<[String; 5]>, node: &Node, branch: &str, trunk: &str, now: Timestamp) {
    let condition = node.condition.as_ref();
    rows.push([
        format!("{branch}{}", node.title),
        node.replicas.map(|replicas| replicas.to_string()).unwrap_or_default(),
        condition.map(|condition| format!("{}={:?}", condition.type_, condition.status)).unwrap_or_default(),
        age(condition.and_then(Condition::since), now),
        condition.map(gist).unwrap_or_default(),
    ]);
    let mut children = node.children.iter().peekable();
    while let Some(child) = children.next() {
        let (branch, rail) = if children.peek().is_some() { ("├─", "│ ") } else { ("└─", "  ") };
        add_rows(rows, child, &format!("{trunk}{branch}"), &format!("{trunk}{rail}"), now);
    }
}

/// The first line of a message that is more than a heading.
fn gist(condition: &Condition) -> String {
    let mut lines = condition.message.lines().map(|line| line.trim_start_matches([' ', '*']));
    let line =
        lines.clone().find(|line| !line.ends_with(':') || line.contains(": ")).or(lines.next()).unwrap_or_default();
    match line.char_indices().nth(MESSAGE_WIDTH) {
        Some((end, _)) => format!("{}…", line.split_at(end).0),
        None => line.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::management::clusters::view::fixture::settled;

    fn described(view: &View) -> String {
        render(view, "2026-01-01T10:05:00Z".parse().unwrap())
    }

    #[test]
    fn a_settled_cluster_is_a_tree_with_nothing_to_wait_for() {
        insta::assert_snapshot!(described(&settled()));
    }

    #[test]
    fn a_failure_is_cut_short_in_the_tree_and_given_in_full_below() {
        let mut view = settled();
        let account =
            "`apt-get install --yes a-package-whose-name-is-rather-long` exited with 100:\nE: no such package";
        let worker = &mut view.machines[1];
        let summary = format!("* InfrastructureReady:\n  * BootstrapCompleted: {account}");
        worker.machine.conditions.set(Condition::no("Ready", "NotReady").because(summary));
        worker
            .infrastructure
            .as_mut()
            .unwrap()
            .conditions
            .set(Condition::no("BootstrapCompleted", "Failed").because(account));
        insta::assert_snapshot!(described(&view));
    }
}
