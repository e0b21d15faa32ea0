//! `plan`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::Value;
use similar::{DiffTag, TextDiff};

use crate::cli::arguments::{Namespace, Output};
use crate::cli::console::Console;
use crate::cli::terminal::prose;
use crate::client::{ClusterName, input};
use crate::commands::plan::{self, Action, Change, Departure, Files, Upgrade};
use crate::home::Home;
use crate::render::yaml;
use crate::setup;

/// How many unchanged lines stand around a changed one.
const CONTEXT: usize = 3;

#[derive(Args)]
#[command(after_help = "Nothing is written. The exit code is 0 whether or not anything would change.")]
pub(crate) struct Plan {
    /// The objects as you want them: a file, a folder, a URL, or - for standard input; may be repeated
    #[arg(short, long, required = true)]
    file: Vec<PathBuf>,
    /// Use no management API: check the files, and render each Cluster from its class as if it were new
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    output: Output,
}

impl Plan {
    pub(super) async fn run(self, console: &Console) -> Result<String> {
        let files = Files::parse(input::read(self.file).await?, self.namespace.given())?;
        let plan = if self.offline {
            plan::offline(files).await?
        } else {
            let home = Home::locate()?;
            anyhow::ensure!(
                home.settings()?.is_some(),
                "there is no management API to compare with\n`capdock plan --offline` needs none, and `capdock init` sets one up."
            );
            let management = setup::connect(&home, console).await?;
            management.settings.daemon.identify_to_extensions();
            plan::online(&management.client, files).await?
        };
        self.output.render(&plan, render)
    }
}

fn render(plan: &plan::Plan) -> String {
    let mut paragraphs: Vec<_> = plan.changes.iter().map(change).collect();
    paragraphs.extend(plan.upgrades.iter().map(upgrade));
    let groups = plan.machines.chunk_by(|a, b| (&a.namespace, &a.owner) == (&b.namespace, &b.owner));
    paragraphs.extend(groups.map(departures));
    paragraphs.extend(plan.warnings.iter().map(|warning| prose(format!("Warning: {warning}\n"))));
    paragraphs.push(prose(summary(plan)));
    paragraphs.join("\n")
}

fn verb(action: Action) -> &'static str {
    match action {
        Action::Create => "create",
        Action::Update => "change",
        Action::Replace => "replace",
        Action::Delete => "delete",
    }
}

fn qualified(namespace: &str, name: &str) -> String {
    ClusterName { namespace: namespace.to_owned(), name: name.to_owned() }.to_string()
}

fn change(Change { action, kind, namespace, name, cluster, before, after }: &Change) -> String {
    let name = namespace.as_ref().map_or(name.clone(), |namespace| qualified(namespace, name));
    let cause = cluster.as_ref().map(|cluster| format!(", for the topology of {cluster}")).unwrap_or_default();
    let heading = format!("# {} {kind} {name}{cause}\n", verb(*action));
    match action {
        // The user has this one in a file, and knows what the other was.
        Action::Create if cluster.is_none() => heading,
        Action::Delete => heading,
        _ => heading + &diff(before.as_ref(), after.as_ref()),
    }
}

/// A unified diff whose hunks are headed by the path to their first change, since the lines have no numbers.
fn diff(before: Option<&Value>, after: Option<&Value>) -> String {
    let [before, after] = [before, after].map(|object| object.map(yaml::write).unwrap_or_default());
    let diff = TextDiff::from_lines(&before, &after);
    let mut text = String::new();
    for hunk in diff.grouped_ops(CONTEXT) {
        let path = match hunk.iter().find(|operation| operation.tag() != DiffTag::Equal) {
            Some(first) if first.tag() == DiffTag::Insert => path_to(&after, first.new_range().start),
            first => path_to(&before, first.map_or(0, |first| first.old_range().start)),
        };
        if !path.is_empty() || !text.is_empty() {
            text += format!("@@ {path}").trim_end();
            text.push('\n');
        }
        let lines = hunk.iter().flat_map(|operation| diff.iter_changes(operation));
        text.extend(lines.map(|line| format!("{} {}", line.tag(), line.value())));
    }
    text
}

/// The keys under which a line of our own YAML stands.
fn path_to(yaml: &str, line: usize) -> String {
    let content = |line: &'_ str| line.trim_start_matches([' ', '-']).len();
    let mut lines = yaml.lines().take(line + 1).collect::<Vec<_>>().into_iter().rev();
    let mut depth = lines.next().map_or(0, |line| line.len() - content(line));
    let mut keys = Vec::new();
    for line in lines.filter(|line| !line.is_empty()) {
        let (margin, rest) = line.split_at(line.len() - content(line));
        if margin.len() < depth {
            depth = margin.len();
            keys.extend(rest.split_once(':').map(|(key, _)| key));
        }
    }
    keys.reverse();
    keys.join(".")
}

fn upgrade(Upgrade { namespace, cluster, control_plane, workers }: &Upgrade) -> String {
    let parts = [("control plane", control_plane), ("workers", workers)].into_iter();
    let steps = parts
        .filter(|(_, steps)| !steps.is_empty())
        .map(|(part, steps)| format!("  {part}: {}\n", steps.join(", then ")));
    format!("# upgrade Cluster {}\n{}", qualified(namespace, cluster), steps.collect::<String>())
}

/// For Machines of one owner. Those that go for the same reasons share them.
fn departures(machines: &[Departure]) -> String {
    let mut text = String::new();
    for alike in machines.chunk_by(|a, b| a.reasons == b.reasons) {
        for Departure { action, namespace, name, owner, .. } in alike {
            text += &format!("# {} Machine {}, of {owner}\n", verb(*action), qualified(namespace, name));
        }
        text.extend(alike.iter().take(1).flat_map(|it| &it.reasons).map(|reason| format!("  {reason}\n")));
    }
    text
}

fn summary(plan: &plan::Plan) -> String {
    let tally = |subject: &str, actions: Vec<Action>| {
        let counts =
            [Action::Create, Action::Update, Action::Replace, Action::Delete].into_iter().filter_map(|action| {
                let count = actions.iter().filter(|&&other| other == action).count();
                (count > 0).then(|| format!("{count} to {}", verb(action)))
            });
        (!actions.is_empty()).then(|| format!("{subject}: {}.", counts.collect::<Vec<_>>().join(", ")))
    };
    let machines = tally("Machines", plan.machines.iter().map(|machine| machine.action).collect());
    match tally("Objects", plan.changes.iter().map(|change| change.action).collect()) {
        Some(objects) => format!("{objects} {}\n", machines.as_deref().unwrap_or("No Machine would be replaced.")),
        None => "Nothing would change.\n".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::client::template::Flavor;

    #[tokio::test]
    async fn the_built_in_class_renders_offline() {
        let manifest = crate::render::yaml::write_all(&Flavor::DevelopmentMp.demo());
        let files = Files::parse(vec![input::Source::new("demo.yaml", &manifest)], None).unwrap();
        insta::assert_snapshot!(render(&plan::offline(files).await.unwrap()));
    }

    #[test]
    fn an_edit_is_a_diff_with_its_path_followed_by_the_machines_that_go() {
        let plane = |command: &str| {
            let config = json!({"a": 1, "files": [{"b": 1, "c": 1, "d": 1, "e": 1, "run": command}]});
            Some(json!({"kind": "KubeadmControlPlane", "spec": {"kubeadmConfigSpec": config}}))
        };
        let machine = |name: &str| Departure {
            action: Action::Replace,
            namespace: "team".into(),
            name: name.into(),
            cluster: "demo".into(),
            owner: "KubeadmControlPlane/demo".into(),
            reasons: vec!["KubeadmConfig is not up-to-date: files".into()],
        };
        let steps = |versions: &[&str]| versions.iter().map(|&version| version.to_owned()).collect();
        let plan = plan::Plan {
            changes: vec![Change {
                action: Action::Update,
                kind: "KubeadmControlPlane".into(),
                namespace: Some("team".into()),
                name: "demo".into(),
                cluster: Some("demo".into()),
                before: plane("old"),
                after: plane("new"),
            }],
            upgrades: vec![Upgrade {
                namespace: "team".into(),
                cluster: "demo".into(),
                control_plane: steps(&["v1.33.4", "v1.34.3"]),
                workers: steps(&["v1.34.3"]),
            }],
            machines: vec![machine("a"), machine("b")],
            warnings: vec!["Cluster team/demo is paused.".into()],
        };
        insta::assert_snapshot!(render(&plan));
    }
}
