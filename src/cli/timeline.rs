//! When each phase of a command began and ended, drawn as a waterfall.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::time::Duration;

use crate::client::status::{State, Step};

/// The bars take what the labels and times leave of 80 columns, within these bounds.
const BAR_WIDTHS: (usize, usize) = (10, 40);
const ROOM: usize = 80 - "    0.0s    0.0s  ".len() - 1;

/// Times count from the start of the command.
#[derive(Default)]
pub(super) struct Timeline {
    phases: Vec<Phase>,
    /// The place of each machine's present phase, and of the command's.
    open: HashMap<Option<String>, usize>,
}

struct Phase {
    /// `None` for a step of the command itself.
    machine: Option<String>,
    doing: String,
    began: Duration,
    ended: Option<Duration>,
}

impl Timeline {
    pub(super) fn step(&mut self, doing: &str, now: Duration) {
        self.turn_to(None, Some(doing), now);
    }

    pub(super) fn machines(&mut self, steps: &[Step], now: Duration) {
        let present: HashSet<_> = steps.iter().map(|step| &step.machine).collect();
        let gone: Vec<_> = self.open.keys().flatten().filter(|name| !present.contains(name)).cloned().collect();
        for machine in gone {
            self.turn_to(Some(&machine), None, now);
        }
        for step in steps {
            self.turn_to(Some(&step.machine), (step.state == State::Underway).then_some(step.doing), now);
        }
    }

    fn turn_to(&mut self, machine: Option<&str>, doing: Option<&str>, now: Duration) {
        let machine = machine.map(str::to_owned);
        match self.open.get(&machine).and_then(|&place| self.phases.get_mut(place)) {
            Some(current) if Some(current.doing.as_str()) == doing => return,
            Some(current) => current.ended = Some(now),
            None => {}
        }
        self.open.remove(&machine);
        if let Some(doing) = doing {
            self.open.insert(machine.clone(), self.phases.len());
            self.phases.push(Phase { machine, doing: doing.to_owned(), began: now, ended: None });
        }
    }

    /// The command's steps, then each machine's phases, in the order in which they began.
    pub(super) fn waterfall(&self, now: Duration) -> String {
        let mut firsts = HashMap::new();
        for (place, phase) in self.phases.iter().enumerate() {
            firsts.entry(&phase.machine).or_insert(place);
        }
        let mut phases: Vec<_> = self.phases.iter().collect();
        phases.sort_by_key(|phase| (phase.machine.is_some(), firsts.get(&phase.machine).copied()));
        let label = |phase: &Phase| format!("{}{}", if phase.machine.is_some() { "  " } else { "" }, phase.doing);
        let width = phases.iter().map(|phase| label(phase).chars().count()).fold("Phase".len(), usize::max);
        let bar_width = ROOM.saturating_sub(width).clamp(BAR_WIDTHS.0, BAR_WIDTHS.1);
        let column = |time: Duration| (time.as_millis() * bar_width as u128 / now.as_millis().max(1)) as usize;

        let (mut text, mut machine) = (format!("{:width$}   Start    Took\n", "Phase"), None);
        for phase in phases {
            if let Some(name) = phase.machine.as_ref().filter(|name| machine.replace(*name) != Some(name)) {
                let _ = writeln!(text, "{name}");
            }
            let ended = phase.ended.unwrap_or(now);
            let (start, took) = (phase.began.as_secs_f32(), ended.saturating_sub(phase.began).as_secs_f32());
            let from = column(phase.began);
            let bar = " ".repeat(from) + &"█".repeat(column(ended).saturating_sub(from).max(1));
            let _ = writeln!(text, "{:width$}  {start:5.1}s  {took:5.1}s  {bar}", label(phase));
        }
        text + &format!("{:width$}  {:13.1}s\n", "Total", now.as_secs_f32())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_machine_has_its_phases_together_and_they_end_when_it_is_done_or_gone() {
        let at = Duration::from_secs;
        let step = |machine: &str, doing, state| Step { machine: machine.into(), doing, state };
        let mut timeline = Timeline::default();
        timeline.step("Starting", at(0));
        timeline.step("Creating", at(2));
        timeline.machines(&[step("a", "booting", State::Underway)], at(2));
        timeline.machines(&[step("a", "booting", State::Underway), step("b", "draining", State::Underway)], at(3));
        timeline.machines(&[step("a", "joining", State::Underway), step("b", "draining", State::Underway)], at(4));
        timeline.machines(&[step("a", "ready", State::Done)], at(8));

        let expected = [
            "Phase        Start    Took",
            "Starting      0.0s    2.0s  ████████",
            "Creating      2.0s    8.0s          ████████████████████████████████",
            "a",
            "  booting     2.0s    2.0s          ████████",
            "  joining     4.0s    4.0s                  ████████████████",
            "b",
            "  draining    3.0s    5.0s              ████████████████████",
            "Total                10.0s",
        ];
        assert_eq!(timeline.waterfall(at(10)).lines().collect::<Vec<_>>(), expected);
    }
}
