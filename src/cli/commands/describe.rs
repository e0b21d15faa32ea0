//! `describe`.

use std::env;
use std::io::{self, IsTerminal};

use anyhow::Result;
use clap::{Args, Subcommand};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::cli::arguments::{ManagementCluster, Namespace};
use crate::cli::console::Console;
use crate::cli::naming::Name;
use crate::cli::table::Grid;
use crate::cli::terminal::{self, Width, wrap};
use crate::cli::tree::Pen;
use crate::client::status::history::{self, Entry};
use crate::client::status::tree::{Detail, Tree};
use crate::client::status::{self, Readiness};
use crate::client::view::View;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub(crate) struct Describe {
    #[command(subcommand)]
    as_in_clusterctl: Option<Noun>,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Subcommand)]
enum Noun {
    /// The same, as clusterctl spells it
    Cluster(Cluster),
}

#[derive(Args)]
pub(crate) struct Cluster {
    #[command(flatten)]
    name: Name,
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
    /// How many lines of the timeline to show, or all
    #[arg(long, value_name = "LINES", default_value = "10", value_parser = lines)]
    timeline: usize,
    /// Colour the conditions, unless NO_COLOR is set [default: on a terminal]
    #[arg(short, long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    color: Option<bool>,
    #[command(flatten)]
    api: ManagementCluster,
}

fn lines(text: &str) -> Result<usize, &'static str> {
    if text == "all" { Ok(usize::MAX) } else { text.parse().map_err(|_| "expected a number, or all") }
}

impl Describe {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let flags = self.as_in_clusterctl.map_or(self.cluster, |Noun::Cluster(flags)| flags);
        let api = super::get::api(&flags.api, console).await?;
        let cluster = flags.namespace.or_that_of(&api).to_read(flags.name.given(), &api.client).await?;
        let view = View::load(&api.client, &cluster).await?;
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
        let (tree, past) = tokio::try_join!(Tree::load(&api.client, &view, detail), history::load(&api.client, &view))?;
        let past = &past[past.len().saturating_sub(flags.timeline)..];
        Ok(render(&tree, past, terminal::stdout(), colour, Timestamp::now()))
    }
}

fn timeline(past: &[Entry], width: Width, now: Timestamp) -> String {
    let row = |Entry { at, object, what }: &Entry| {
        let at = at.to_zoned(TimeZone::system());
        let format = if now.duration_since(at.timestamp()).as_hours() < 12 { "%T" } else { "%F %T" };
        vec![at.strftime(format).to_string(), object.clone(), what.clone()]
    };
    let header = ["TIME", "OBJECT", "EVENT"].map(str::to_owned).into();
    let rows: Vec<_> = [header].into_iter().chain(past.iter().map(row)).collect();
    if past.is_empty() { String::new() } else { format!("\n{}", Grid::default().render(&rows, width)) }
}

fn render(tree: &Tree, past: &[Entry], width: Width, colour: bool, now: Timestamp) -> String {
    let pen = Pen { width, colour, is_calm: tree.problem.is_none(), now };
    let outlook = status::outlook(tree.view, now);
    let problem =
        tree.problem.as_ref().filter(|_| !matches!(outlook, Readiness::Failed(_))).map(|it| format!("Problem: {it}"));
    let conclusion = match outlook {
        Readiness::Settled => "The cluster is waiting for nothing.".to_owned(),
        Readiness::Awaiting(awaited) => format!("Waiting for {awaited}"),
        Readiness::Failed(failure) => format!("Stuck: {failure}"),
    };
    let paragraphs =
        problem.into_iter().chain([conclusion]).chain(status::countdowns(tree.view, &tree.health_checks, now));
    pen.draw(&tree.root())
        + &timeline(past, width, now)
        + &wrap(&paragraphs.map(|text| format!("\n{text}\n")).collect::<String>(), width)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;
    use crate::api::condition::Condition;
    use crate::client::view::fixture::{set_condition, settled};

    fn described(view: &View) -> String {
        in_detail(view, Detail::default(), false)
    }

    fn in_detail(view: &View, detail: Detail, colour: bool) -> String {
        within(view, detail, None, colour)
    }

    fn within(view: &View, detail: Detail, width: Width, colour: bool) -> String {
        let now = "2026-01-01T10:05:00Z".parse().unwrap();
        let problem = status::health::of(view, now).1;
        render(
            &Tree { view, detail, bootstraps: Default::default(), health_checks: vec![], problem },
            &[],
            width,
            colour,
            now,
        )
    }

    #[test]
    fn a_new_nodes_complaints_are_shown_only_once_they_have_lasted() {
        const COMPLAINT: &str = "Network plugin returns error";
        for (booted, is_shown) in [("2026-01-01T10:04:50Z", false), ("2026-01-01T10:01:00Z", true)] {
            let mut view = settled();
            let last_transition_time = Some(Time(booted.parse().unwrap()));
            view.cluster.status.conditions.set(Condition::flag("Available", false).because(COMPLAINT));
            view.machines[1].machine.status.conditions.extend([
                Condition { last_transition_time, ..Condition::flag("InfrastructureReady", true) },
                Condition::flag("NodeReady", false),
                Condition::flag("Ready", false).because(COMPLAINT),
            ]);
            let text = in_detail(&view, Detail::default(), true);
            let is_red = text.contains("\x1b[31m");
            assert_eq!(
                [text.contains(COMPLAINT), is_red, !text.contains("waiting for its Node")],
                [is_shown; 3],
                "{text}"
            );
        }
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
            "    ├─DockerMachineTemplate/demo-nodes",
            "    └─MachineSet/demo-md-0-s",
            "      └─Machine/demo-md-0-s-w",
            "        └─DockerMachine/demo-md-0-s-w",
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
    fn a_failure_fits_a_terminal_and_is_whole_in_a_file() {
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
        view.machines[0].machine.metadata.name = Some("demo-control-plane-with-a-name-that-leaves-no-room".into());
        let storage = Condition::no("StorageReady", "NotReady").because("Waiting for the StorageClass");
        set_condition(view.infrastructure.as_mut().unwrap(), storage);

        let on_terminal = within(&view, Detail::default(), Some(80), false);
        assert!(on_terminal.lines().all(|line| terminal::columns(line) <= 80), "{on_terminal}");
        insta::assert_snapshot!(on_terminal);
        assert!(described(&view).contains(account.lines().next().unwrap()));
    }
}
