//! Functions of lists, and of lists taken as sets.

use std::cmp::Ordering;

use super::super::budget::Budget;
use super::super::value::Value::{self, Bool, Int, List};
use super::super::value::{Fault, Outcome};
use super::{operators, position};

const UNORDERED: &str = "the items of a list have no order among them";

pub(super) fn call(name: &str, arguments: &[Value], budget: &mut Budget) -> Outcome {
    if let ("lists.range", [Int(length)]) = (name, arguments) {
        budget.spend(usize::try_from(*length).unwrap_or(0))?;
        return Ok(List((0..*length).map(Int).collect()));
    }
    let [List(items), rest @ ..] = arguments else { return Err(Fault::Mismatch) };
    let index = |found: Option<usize>| found.map_or(Int(-1), Value::count);
    Ok(match (name, rest) {
        (".first", []) => Value::optional(items.first().cloned()),
        (".last", []) => Value::optional(items.last().cloned()),
        (".indexOf", [item]) => index(find(items.iter(), item, budget)?),
        (".lastIndexOf", [item]) => index(find(items.iter().rev(), item, budget)?.map(|back| items.len() - 1 - back)),
        (".isSorted", []) => Bool(is_sorted(items, budget)?),
        (".min", []) => extreme(items, Ordering::Less, budget)?,
        (".max", []) => extreme(items, Ordering::Greater, budget)?,
        (".sum", []) => {
            budget.spend(items.len())?;
            let Some((first, others)) = items.split_first() else { return Ok(Int(0)) };
            others.iter().try_fold(first.clone(), |sum, item| operators::arithmetic("_+_", &sum, item))?
        }
        (".sort", []) => sorted_by(items, items, budget)?,
        (".distinct", []) => distinct(items, budget)?,
        (".reverse", []) => budget.spend(items.len()).map(|()| List(items.iter().rev().cloned().collect()))?,
        (".slice", [Int(start), Int(end)]) => {
            let end = position(*end, items.len())?;
            let slice = items.get(position(*start, end)?..end).unwrap_or_default();
            budget.spend(slice.len()).map(|()| List(slice.into()))?
        }
        (".flatten", []) => flatten(items, 1, budget)?,
        (".flatten", [Int(depth)]) => {
            flatten(items, (*depth).try_into().map_err(|_| "a depth cannot be negative")?, budget)?
        }
        (".join", []) => join(items, "", budget)?,
        (".join", [Value::String(separator)]) => join(items, separator, budget)?,
        ("sets.contains", [List(others)]) => Bool(!has_any(items, others, false, budget)?),
        ("sets.intersects", [List(others)]) => Bool(has_any(items, others, true, budget)?),
        ("sets.equivalent", [List(others)]) => {
            Bool(!has_any(items, others, false, budget)? && !has_any(others, items, false, budget)?)
        }
        _ => return Err(Fault::Mismatch),
    })
}

pub(super) fn find<'a>(
    items: impl Iterator<Item = &'a Value>,
    wanted: &Value,
    budget: &mut Budget,
) -> Outcome<Option<usize>> {
    for (index, item) in items.enumerate() {
        budget.spend(1)?;
        if item.equals(wanted, budget)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// Whether any of `candidates` is among `items`, or with `is_among` false, whether any is not.
fn has_any(items: &[Value], candidates: &[Value], is_among: bool, budget: &mut Budget) -> Outcome<bool> {
    for candidate in candidates {
        budget.spend(1)?;
        if find(items.iter(), candidate, budget)?.is_some() == is_among {
            return Ok(true);
        }
    }
    Ok(false)
}

fn order(one: &Value, other: &Value, budget: &mut Budget) -> Outcome<Ordering> {
    budget.spend(1)?;
    Ok(one.order(other, budget)?.ok_or(UNORDERED)?)
}

fn is_sorted(items: &[Value], budget: &mut Budget) -> Outcome<bool> {
    let mut pairs = items.iter().zip(items.iter().skip(1));
    pairs.try_fold(true, |so_far, (one, next)| Ok(so_far && order(one, next, budget)?.is_le()))
}

fn extreme(items: &[Value], side: Ordering, budget: &mut Budget) -> Outcome {
    let first = items.first().ok_or("an empty list has no min or max")?;
    items.iter().try_fold(first, |best, item| Ok(if order(item, best, budget)? == side { item } else { best })).cloned()
}

/// `keys` has one for each item.
pub(in super::super) fn sorted_by(items: &[Value], keys: &[Value], budget: &mut Budget) -> Outcome {
    // Keys of one type that each compare with the first have a total order.
    for key in keys {
        let first = keys.first().filter(|first| first.type_name() == key.type_name());
        order(first.ok_or(UNORDERED)?, key, budget)?;
    }
    let rounds = keys.len().checked_ilog2().unwrap_or(0) as usize;
    budget.spend(keys.len() * rounds)?;
    budget.spend_bytes(keys.iter().map(Value::bytes).sum::<usize>().saturating_mul(rounds))?;

    let mut pairs = Vec::from_iter(keys.iter().zip(items));
    pairs.sort_by(|(one, _), (other, _)| one.compare(other).unwrap_or(Ordering::Equal));
    Ok(List(pairs.into_iter().map(|(_, item)| item.clone()).collect()))
}

fn distinct(items: &[Value], budget: &mut Budget) -> Outcome {
    let mut kept = Vec::new();
    for item in items {
        if find(kept.iter(), item, budget)?.is_none() {
            kept.push(item.clone());
        }
    }
    Ok(List(kept.into()))
}

fn flatten(items: &[Value], depth: u64, budget: &mut Budget) -> Outcome {
    fn gather(items: &[Value], depth: u64, flat: &mut Vec<Value>, budget: &mut Budget) -> Outcome<()> {
        budget.spend(items.len())?;
        for item in items {
            match item {
                List(inner) if depth > 0 => gather(inner, depth - 1, flat, budget)?,
                _ => flat.push(item.clone()),
            }
        }
        Ok(())
    }
    let mut flat = Vec::new();
    gather(items, depth, &mut flat, budget).map(|()| List(flat.into()))
}

fn join(items: &[Value], separator: &str, budget: &mut Budget) -> Outcome {
    budget.spend(items.len())?;
    budget.spend_bytes(items.iter().map(|item| item.bytes() + separator.len()).sum())?;
    let texts = items.iter().map(|item| match item {
        Value::String(text) => Ok(&**text),
        _ => Err("join takes a list of strings"),
    });
    Ok(Value::text(texts.collect::<Result<Vec<_>, _>>()?.join(separator)))
}
