//! Drawing a cluster's tree of objects. What a condition says stands under its object, so that rows stay short.

use jiff::Timestamp;

use super::table::{GAP, age};
use super::terminal::{Width, columns, wrap};
use crate::api::condition::{Condition, Status, types};
use crate::client::status::tree::Node;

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
/// Less would leave a deep object's message a word to a line.
const MIN_MESSAGE_WIDTH: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct Pen {
    pub(super) width: Width,
    pub(super) colour: bool,
    /// Nothing is wrong with the cluster, so what is not ready is only not ready yet.
    pub(super) is_calm: bool,
    pub(super) now: Timestamp,
}

struct Row<'a> {
    /// What leads to the object, and what passes it on the way to those below.
    branch: String,
    trunk: String,
    node: &'a Node,
}

impl Pen {
    pub(super) fn draw(self, root: &Node) -> String {
        let mut rows = Vec::new();
        add_rows(&mut rows, root, String::new(), String::new());
        let cells = |node: &Node| {
            let (ready, condition) = (node.replicas.map(|it| it.to_string()), node.condition.as_ref());
            let since = age(condition.and_then(Condition::since), self.now);
            [ready.unwrap_or_default(), condition.map(state).unwrap_or_default(), since]
        };
        let header = ["READY", "CONDITION", "SINCE"].map(str::to_owned);
        let widest =
            |at: usize| rows.iter().map(|row| columns(&cells(row.node)[at])).fold(header[at].len(), usize::max);
        let [ready_width, state_width, since_width] = [0, 1, 2].map(widest);
        let room = self.width.map(|width| width.saturating_sub(ready_width + state_width + since_width + 3 * GAP));
        let names = rows.iter().map(|row| columns(&row.branch) + columns(&row.node.title));
        let name_width = names.max().unwrap_or_default().min(room.unwrap_or(usize::MAX));
        let line = |name: &str, [ready, state, since]: &[String; 3]| {
            let [name_width, ready_width, state_width] = [name_width, ready_width, state_width].map(|it| it + GAP);
            format!("{name:name_width$}{ready:ready_width$}{state:state_width$}{since}").trim_end().to_owned() + "\n"
        };

        let mut text = line("NAME", &header);
        for Row { branch, trunk, node } in &rows {
            let rail = format!("{trunk}{}", if node.children.is_empty() { "  " } else { "│ " });
            let name = format!("{branch}{}", node.title);
            let row = match node.condition.is_some() && columns(&name) > name_width {
                true => format!("{name}\n{}", line(&rail, &cells(node))),
                false => line(&name, &cells(node)),
            };
            text += &self.coloured(row, node.condition.as_ref());
            text += &self.details(node, &rail);
        }
        text
    }

    fn details(self, node: &Node, rail: &str) -> String {
        let width = self.width.map(|width| width.saturating_sub(columns(rail) + 2).max(MIN_MESSAGE_WIDTH));
        let lines = |text: &str| wrap(text, width).lines().map(|line| format!("{rail}  {line}\n")).collect::<String>();
        let is_listed = |condition: &&Condition| node.more_conditions.iter().any(|it| it == *condition);
        // A summary repeats the objects below it. On a terminal its first point is enough.
        let summary = node.condition.as_ref().filter(|it| !is_listed(it)).map_or("", |it| it.message.trim_end());
        let mut text = lines(if self.width.is_some() && !node.children.is_empty() { gist(summary) } else { summary });
        for condition in &node.more_conditions {
            let (state, since) = (state(condition), age(condition.since(), self.now));
            let reason = Some(&*condition.reason).filter(|reason| *reason != condition.type_).unwrap_or_default();
            let heading = [&*state, &since, reason].into_iter().filter(|it| !it.is_empty());
            text += &self.coloured(lines(&heading.collect::<Vec<_>>().join("  ")), Some(condition));
            text += &lines(&condition.message.lines().flat_map(|line| ["  ", line, "\n"]).collect::<String>());
        }
        text
    }

    fn coloured(self, line: String, condition: Option<&Condition>) -> String {
        const RED: u8 = 31;
        const GREEN: u8 = 32;
        const YELLOW: u8 = 33;
        let Some(condition) = condition.filter(|_| self.colour) else { return line };
        let colour = match (condition.status, UNUSUAL.contains(&condition.type_.as_str())) {
            (Status::True, false) | (Status::False, true) => GREEN,
            (Status::False, false) if !self.is_calm => RED,
            (Status::False, false) | (Status::True, true) | (Status::Unknown, _) => YELLOW,
        };
        let state = state(condition);
        line.replacen(&state, &format!("\x1b[{colour}m{state}\x1b[0m"), 1)
    }
}

fn add_rows<'a>(rows: &mut Vec<Row<'a>>, node: &'a Node, branch: String, trunk: String) {
    rows.push(Row { branch, trunk: trunk.clone(), node });
    let mut children = node.children.iter().peekable();
    while let Some(child) = children.next() {
        let (branch, rail) = if children.peek().is_some() { ("├─", "│ ") } else { ("└─", "  ") };
        add_rows(rows, child, format!("{trunk}{branch}"), format!("{trunk}{rail}"));
    }
}

fn state(condition: &Condition) -> String {
    format!("{}={:?}", condition.type_, condition.status)
}

/// The first line of a message that is more than a heading.
fn gist(message: &str) -> &str {
    let mut lines = message.lines().map(|line| line.trim_start_matches([' ', '*']));
    lines.clone().find(|line| !line.ends_with(':') || line.contains(": ")).or(lines.next()).unwrap_or_default()
}
