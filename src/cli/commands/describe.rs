//! `describe`.

use std::env;
use std::io::{self, IsTerminal};

use anyhow::Result;
use clap::{Args, Subcommand};
use jiff::Timestamp;

use crate::api::condition::{Condition, Status, types};
use crate::cli::arguments::{ManagementCluster, Namespace};
use crate::cli::console::Console;
use crate::cli::table::{self, age};
use crate::client::status::tree::{Detail, Node, Tree};
use crate::client::status::{self, Readiness};
use crate::client::view::View;

/// A longer message would wrap, and break the tree. What matters most is given in full below it.
const MESSAGE_WIDTH: usize = 70;
/// The conditions that are false when all is well.
const UNUSUAL: [&str; 7] = [
    types::PAUSED,
    types::DELETING,
    types::ROLLING_OUT,
    types::SCALING_UP,
    types::SCALING_DOWN,
    types::UPDATING,
    "Remediating",
];

#[derive(Subcommand)]
pub(crate) enum Describe {
    /// Show a cluster's objects, and what it is waiting for
    Cluster(Cluster),
}

#[derive(Args)]
pub(crate) struct Cluster {
    /// The cluster's name
    name: String,
    #[command(flatten)]
    namespace: Namespace,
    /// Show every condition of these objects: all, or a list such as KubeadmControlPlane,Machine/NAME
    #[arg(long, value_name = "OBJECTS", value_delimiter = ',')]
    show_conditions: Vec<String>,
    /// Show the MachineSets between deployments and their Machines
    #[arg(long)]
    show_machinesets: bool,
    /// Show the templates that machines are made from
    #[arg(long)]
    show_templates: bool,
    /// Show whether each resource of a ClusterResourceSet has been applied
    #[arg(long)]
    show_resourcesets: bool,
    /// Show each Machine's infrastructure and bootstrap objects
    #[arg(long)]
    echo: bool,
    /// Give one row to sibling Machines in the same state [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    grouping: Option<bool>,
    #[arg(long, hide = true, conflicts_with = "grouping")]
    disable_grouping: bool,
    /// Colour the conditions, unless NO_COLOR is set [default: on a terminal]
    #[arg(short, long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    color: Option<bool>,
    #[command(flatten)]
    api: ManagementCluster,
}

impl Describe {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let Self::Cluster(flags) = self;
        let api = super::get::api(&flags.api, console).await?;
        let view = View::load(&api.client, &flags.namespace.or_that_of(&api).cluster(&flags.name)).await?;
        let detail = Detail {
            conditions: flags.show_conditions,
            machine_sets: flags.show_machinesets,
            templates: flags.show_templates,
            resources: flags.show_resourcesets,
            echo: flags.echo,
            ungrouped: flags.disable_grouping || flags.grouping == Some(false),
        };
        let colour = flags.color.unwrap_or_else(|| io::stdout().is_terminal())
            && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Ok(render(&Tree::load(&api.client, &view, detail).await?, colour, Timestamp::now()))
    }
}

#[derive(Default)]
struct Row<'a> {
    name: String,
    ready: String,
    condition: Option<&'a Condition>,
    message: String,
}

fn render(tree: &Tree, colour: bool, now: Timestamp) -> String {
    let (root, mut rows) = (tree.root(), Vec::new());
    add_rows(&mut rows, &root, "", "");
    let cells = rows.iter().map(|Row { name, ready, condition, message }| {
        let since = age(condition.and_then(Condition::since), now);
        [name.clone(), ready.clone(), condition.map(state).unwrap_or_default(), since, message.clone()]
    });
    let mut table = table::render(["NAME", "READY", "CONDITION", "SINCE", "MESSAGE"], cells);
    if colour {
        // Afterwards, since the table would count an escape sequence as text.
        let conditions = [None].into_iter().chain(rows.iter().map(|row| row.condition));
        table = table.split_inclusive('\n').zip(conditions).map(|(line, it)| coloured(line, it)).collect();
    }
    let conclusion = match status::outlook(tree.view, now) {
        Readiness::Settled => "The cluster is waiting for nothing.".to_owned(),
        Readiness::Awaiting(awaited) => format!("Waiting for {awaited}"),
        Readiness::Failed(failure) => format!("Stuck: {failure}"),
    };
    format!("{table}\n{conclusion}\n")
}

/// `branch` leads to this node, and `trunk` passes it on the way to those below.
fn add_rows<'a>(rows: &mut Vec<Row<'a>>, node: &'a Node, branch: &str, trunk: &str) {
    let condition = node.condition.as_ref();
    rows.push(Row {
        name: format!("{branch}{}", node.title),
        ready: node.replicas.map(|replicas| replicas.to_string()).unwrap_or_default(),
        condition,
        message: condition.map(gist).unwrap_or_default(),
    });
    let rail = format!("{trunk}{}", if node.children.is_empty() { "" } else { "│" });
    for condition in &node.all_conditions {
        let said =
            [&*condition.reason, &condition.message].into_iter().filter(|it| !it.is_empty() && *it != condition.type_);
        let said = said.collect::<Vec<_>>().join(if condition.message.contains('\n') { ":\n" } else { ": " });
        for (line, at) in said.split('\n').zip(0..) {
            let condition = (at == 0).then_some(condition);
            rows.push(Row { name: rail.clone(), condition, message: line.to_owned(), ..Row::default() });
        }
    }
    let mut children = node.children.iter().peekable();
    while let Some(child) = children.next() {
        let (branch, rail) = if children.peek().is_some() { ("├─", "│ ") } else { ("└─", "  ") };
        add_rows(rows, child, &format!("{trunk}{branch}"), &format!("{trunk}{rail}"));
    }
}

fn state(condition: &Condition) -> String {
    format!("{}={:?}", condition.type_, condition.status)
}

fn coloured(line: &str, condition: Option<&Condition>) -> String {
    const RED: u8 = 31;
    const GREEN: u8 = 32;
    const YELLOW: u8 = 33;
    let Some(condition) = condition else { return line.to_owned() };
    let colour = match (condition.status, UNUSUAL.contains(&condition.type_.as_str())) {
        (Status::True, false) | (Status::False, true) => GREEN,
        (Status::False, false) => RED,
        (Status::True, true) | (Status::Unknown, _) => YELLOW,
    };
    let state = state(condition);
    line.replacen(&state, &format!("\x1b[{colour}m{state}\x1b[0m"), 1)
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
    use crate::client::view::fixture::{set_condition, settled};

    fn described(view: &View) -> String {
        in_detail(view, Detail::default(), false)
    }

    fn in_detail(view: &View, detail: Detail, colour: bool) -> String {
        render(&Tree { view, detail, bootstraps: Default::default() }, colour, "2026-01-01T10:05:00Z".parse().unwrap())
    }

    #[test]
    fn siblings_in_one_state_share_a_row_unless_more_is_asked_of_them() {
        let mut view = settled();
        for name in ["second", "third", "sick"] {
            let mut twin = view.machines[1].clone();
            twin.machine.metadata.name = Some(name.into());
            view.machines.push(twin);
        }
        view.machines[4].machine.status.conditions.set(Condition::no("Ready", "NotReady"));

        let text = described(&view);
        assert!(text.contains("├─3 Machines...") && text.contains("See demo-md-0-s-w, second, ..."), "{text}");
        assert!(text.contains("└─Machine/sick"), "{text}");
        let conditions = Detail { conditions: vec!["machine/third".into()], ..Detail::default() };
        let text = in_detail(&view, conditions, false);
        assert!(text.contains("2 Machines...") && text.matches("NodeReady=True").count() == 1, "{text}");
        assert!(!in_detail(&view, Detail { ungrouped: true, ..Detail::default() }, false).contains("Machines..."));
    }

    #[test]
    fn sets_templates_and_infrastructure_have_their_places_in_the_tree() {
        let detail = Detail { machine_sets: true, templates: true, echo: true, ..Detail::default() };
        let text = in_detail(&settled(), detail, false);
        let names = text.lines().skip_while(|line| !line.contains("Workers")).take_while(|line| !line.is_empty());
        let expected = [
            "└─Workers",
            "  └─MachineDeployment/demo-md-0",
            "    ├─MachineInfrastructureTemplate - DockerMachineTemplate/demo-nodes",
            "    └─MachineSet/demo-md-0-s",
            "      └─Machine/demo-md-0-s-w",
            "        └─MachineInfrastructure - DockerMachine/demo-md-0-s-w",
        ];
        assert!(names.clone().count() == 6 && names.zip(expected).all(|(line, name)| line.starts_with(name)), "{text}");
    }

    #[test]
    fn colour_moves_no_column() {
        let text = in_detail(&settled(), Detail::default(), true);
        assert!(text.contains("\x1b[32mAvailable=True\x1b[0m"));
        assert_eq!(text.replace("\x1b[32m", "").replace("\x1b[0m", ""), described(&settled()));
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
        worker.machine.status.conditions.set(Condition::no("Ready", "NotReady").because(summary));
        set_condition(
            worker.infrastructure.as_mut().unwrap(),
            Condition::no("BootstrapCompleted", "Failed").because(account),
        );
        insta::assert_snapshot!(described(&view));
    }
}
