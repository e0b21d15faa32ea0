//! The condition in which a MachineHealthCheck says which Machines it is about to find unhealthy.

use jiff::Timestamp;

use super::condition::{Condition, Conditions};

const COUNTING_DOWN: &str = "CountingDown";
/// A message has a limit, and the first deadlines matter most.
const MAX_REPORTED: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Countdown {
    pub(crate) deadline: Timestamp,
    pub(crate) machine: String,
    /// What the verdict will say.
    pub(crate) symptom: String,
}

/// The condition has a line for each countdown, and is absent while there is none.
pub(crate) fn report(conditions: &mut Conditions, countdowns: &[Countdown]) {
    let mut countdowns = countdowns.to_vec();
    countdowns.sort();
    let line = |it: &Countdown| format!("* Machine {} fails at {:.0}: {}", it.machine, it.deadline, it.symptom);
    let lines: Vec<_> = countdowns.iter().take(MAX_REPORTED).map(line).collect();
    if lines.is_empty() {
        conditions.remove(COUNTING_DOWN);
    } else {
        conditions.set(Condition::flag(COUNTING_DOWN, true).because(lines.join("\n")));
    }
}

pub(crate) fn read(conditions: &Conditions) -> impl Iterator<Item = Countdown> {
    conditions.get(COUNTING_DOWN).into_iter().flat_map(|condition| condition.message.lines()).filter_map(|line| {
        let (machine, rest) = line.strip_prefix("* Machine ")?.split_once(" fails at ")?;
        let (deadline, symptom) = rest.split_once(": ")?;
        Some(Countdown { deadline: deadline.parse().ok()?, machine: machine.to_owned(), symptom: symptom.to_owned() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_deadlines_are_read_as_they_were_reported_and_none_leaves_no_condition() {
        let countdown = |second| Countdown {
            deadline: Timestamp::from_second(second).unwrap(),
            machine: format!("m{second}"),
            symptom: "Ready: no".into(),
        };
        let mut conditions = Conditions::default();

        report(&mut conditions, &Vec::from_iter((0..30).rev().map(countdown)));
        assert_eq!(Vec::from_iter(read(&conditions)), Vec::from_iter((0..10).map(countdown)));
        report(&mut conditions, &[]);
        assert_eq!(conditions, Conditions::default());
    }
}
