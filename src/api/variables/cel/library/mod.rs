//! The functions and operators of CEL, with the libraries that Kubernetes adds.

mod conversions;
mod formats;
mod lists;
mod network;
mod operators;
mod printf;
mod quantity;
mod strings;
mod time;
mod version;

pub(super) use self::lists::sorted_by;
pub(super) use self::time::{parse_timestamp, zone_offset};
use super::budget::Budget;
use super::value::{Fault, Outcome, Value};

/// Gives [`Fault::Mismatch`] for a call that is not its own.
type Family = fn(&str, &[Value], &mut Budget) -> Outcome;

/// These pay for reading their arguments here, and for anything more themselves.
const READERS: [Family; 8] = [
    strings::call,
    lists::call,
    conversions::call,
    time::call,
    network::call,
    quantity::call,
    version::call,
    formats::call,
];

pub(super) fn call(name: &str, arguments: &[Value], budget: &mut Budget) -> Outcome {
    match operators::call(name, arguments, budget) {
        Err(Fault::Mismatch) => budget.spend_bytes(arguments.iter().map(Value::bytes).sum())?,
        outcome => return outcome,
    }
    let mut outcomes = READERS.iter().map(|family| family(name, arguments, budget));
    outcomes.find(|outcome| !matches!(outcome, Err(Fault::Mismatch))).unwrap_or(Err(Fault::Mismatch))
}

/// A position in a string or list of this length. Its end is one too.
fn position(index: i64, length: usize) -> Outcome<usize> {
    usize::try_from(index).ok().filter(|&index| index <= length).ok_or_else(|| "an index is out of range".into())
}
