//! Progress on standard error: redrawn in place on a terminal, and a line for each change elsewhere.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;

use super::terminal::{self, wrap};
use super::timeline::Timeline;
use crate::client::status::{State, Step};
use crate::client::{ClusterName, Observer};
use crate::host::Progress;

/// What a cluster waits for changes many times a second. It is worth explaining once it has stayed this long.
const LONG_WAIT: Duration = Duration::from_secs(5);
/// More would not fit a small terminal, and what has scrolled away cannot be redrawn.
const MAX_LIVE_MACHINES: usize = 12;
const MAX_LIVE_REASONS: usize = 8;

pub(super) struct Console {
    /// `None` where standard error is no terminal.
    live: Option<ProgressBar>,
    is_quiet: bool,
    started: Instant,
    state: Mutex<Board>,
    timeline: Mutex<Timeline>,
}

#[derive(Default)]
struct Board {
    step: Option<String>,
    clusters: BTreeMap<String, Panel>,
}

struct Panel {
    machines: Vec<Step>,
    awaited: Option<String>,
    since: Instant,
    explained: bool,
}

impl Console {
    pub(super) fn plain() -> Self {
        let (state, timeline) = Default::default();
        Self { live: None, is_quiet: false, started: Instant::now(), state, timeline }
    }

    pub(super) fn quiet() -> Self {
        Self { is_quiet: true, ..Self::plain() }
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.is_quiet
    }

    pub(super) fn detect() -> Self {
        let target = ProgressDrawTarget::stderr();
        let style = ProgressStyle::with_template("{spinner:.cyan} {prefix} {elapsed:.dim}{msg}");
        let live = style.ok().filter(|_| !target.is_hidden());
        Self { live: live.map(|style| ProgressBar::with_draw_target(None, target).with_style(style)), ..Self::plain() }
    }

    /// A line that stays. If nobody reads standard error any more, the command still finishes its work.
    pub(super) fn say(&self, line: &str) {
        let line = crate::render::redact::redact_urls(line.to_owned());
        let line = wrap(&line, terminal::stderr());
        match self.live.as_ref().filter(|bar| !bar.is_finished() && !bar.prefix().is_empty()) {
            Some(bar) => bar.println(line),
            None => drop(writeln!(io::stderr(), "{line}")),
        }
    }

    /// Ends the last step, and leaves the terminal to the command's result.
    pub(super) fn close(&self, succeeded: bool) {
        let Some(bar) = &self.live else { return };
        let mut board = self.state.lock();
        bar.finish_and_clear();
        let mark = if succeeded { '✓' } else { '✗' };
        if let Some(step) = board.step.take() {
            self.say(&format!("{mark} {step}{}", machine_lines(&board)));
        }
    }

    /// Where the command's time has gone so far.
    pub(super) fn timings(&self) -> String {
        self.timeline.lock().waterfall(self.started.elapsed())
    }

    pub(super) async fn explain_long_waits(&self) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let mut board = self.state.lock();
            for panel in board.clusters.values_mut().filter(|it| !it.explained && it.since.elapsed() >= LONG_WAIT) {
                panel.explained = true;
                if let Some(awaited) = &panel.awaited {
                    self.log(&format!("Waiting for {awaited}"));
                }
            }
            self.redraw(&board);
        }
    }

    /// A line of the plain form.
    fn log(&self, line: &str) {
        if self.live.is_none() && !self.is_quiet {
            self.say(&format!("[{:5.1}s] {line}", self.started.elapsed().as_secs_f32()));
        }
    }

    fn redraw(&self, board: &Board) {
        let Some(bar) = self.live.as_ref().filter(|_| board.step.is_some()) else { return };
        let explained = board.clusters.values().filter(|panel| panel.explained);
        let waits: String =
            explained.filter_map(|it| Some(format!("Waiting for {}\n", it.awaited.as_ref()?))).collect();
        let waits = wrap(&waits, terminal::stderr().map(|width| width - 2));
        let reasons: String = waits.lines().take(MAX_LIVE_REASONS).flat_map(|line| ["\n  ", line]).collect();
        bar.set_message(machine_lines(board) + &reasons);
    }
}

impl Progress for Console {
    fn step(&self, doing: &str) {
        self.timeline.lock().step(doing, self.started.elapsed());
        self.log(doing);
        let Some(bar) = &self.live else { return };
        if let Some(done) = self.state.lock().step.replace(doing.to_owned()) {
            bar.println(wrap(&format!("✓ {done}"), terminal::stderr()));
        }
        bar.reset_elapsed();
        bar.set_prefix(doing.to_owned());
        bar.enable_steady_tick(Duration::from_millis(120));
    }

    fn note(&self, fact: &str) {
        match self.live {
            Some(_) => self.say(&format!("• {fact}")),
            None => self.log(fact),
        }
    }
}

impl Observer for Console {
    fn cluster(&self, cluster: &ClusterName, awaited: Option<&str>, machines: &[Step]) {
        self.timeline.lock().machines(machines, self.started.elapsed());
        let mut board = self.state.lock();
        let before = board.clusters.remove(&cluster.to_string());
        let known = before.as_ref().map_or(&[][..], |panel| &panel.machines);
        for line in changes(known, machines) {
            self.log(&line);
        }
        let (since, explained) = match before {
            Some(panel) if panel.awaited.as_deref() == awaited => (panel.since, panel.explained),
            _ => (Instant::now(), false),
        };
        let panel = Panel { machines: machines.to_vec(), awaited: awaited.map(str::to_owned), since, explained };
        board.clusters.insert(cluster.to_string(), panel);
        self.redraw(&board);
    }

    fn awaiting(&self, cluster: &ClusterName, awaited: Option<&str>) {
        let machines = self.state.lock().clusters.get(&cluster.to_string()).map(|panel| panel.machines.clone());
        self.cluster(cluster, awaited, &machines.unwrap_or_default());
    }
}

fn changes(before: &[Step], after: &[Step]) -> Vec<String> {
    let [was, is] = [before, after].map(|steps| steps.iter().map(|it| (&it.machine, it)).collect::<HashMap<_, _>>());
    let gone = before.iter().filter(|old| !is.contains_key(&old.machine));
    let moved = after.iter().filter(|new| was.get(&new.machine) != Some(new));
    let gone = gone.map(|step| format!("{}: gone", step.machine));
    gone.chain(moved.map(|step| format!("{}: {}", step.machine, step.doing))).collect()
}

/// Each line comes with the break before it. Where there are too many, those that are done are left out first.
fn machine_lines(board: &Board) -> String {
    let mut machines: Vec<_> = board.clusters.values().flat_map(|panel| &panel.machines).collect();
    let hidden = machines.len().saturating_sub(MAX_LIVE_MACHINES);
    if hidden > 0 {
        machines.sort_by_key(|step| step.state == State::Done);
        machines.truncate(MAX_LIVE_MACHINES);
    }
    let width = machines.iter().map(|step| step.machine.len()).max().unwrap_or_default();
    let lines = machines.iter().map(|step| {
        let mark = match step.state {
            State::Underway => '·',
            State::Done => '✓',
            State::Failed => '✗',
        };
        format!("\n  {mark} {:width$}  {}", step.machine, step.doing)
    });
    lines.chain((hidden > 0).then(|| format!("\n    and {hidden} more"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(machine: &str, doing: &'static str, state: State) -> Step {
        Step { machine: machine.into(), doing, state }
    }

    #[test]
    fn the_plain_form_tells_each_change_once() {
        let before = [step("a", "draining", State::Underway), step("b", "ready", State::Done)];
        let after = [step("b", "ready", State::Done), step("c", "booting", State::Underway)];
        assert_eq!(changes(&before, &after), ["a: gone", "c: booting"]);
        assert!(changes(&after, &after).is_empty());
    }

    #[test]
    fn a_long_list_still_shows_the_machine_that_is_not_done() {
        let mut machines: Vec<_> = (0..30).map(|n| step(&format!("m{n}"), "ready", State::Done)).collect();
        machines.push(step("slow", "booting", State::Underway));
        let panel = Panel { machines, awaited: None, since: Instant::now(), explained: false };
        let text = machine_lines(&Board { step: None, clusters: [("demo".to_owned(), panel)].into() });
        assert!(text.starts_with("\n  · slow  booting") && text.ends_with("and 19 more"), "{text}");
    }
}
