//! Functions of strings. Positions count characters.

use super::super::budget::Budget;
use super::super::value::Value::{self, Bool, Int, List};
use super::super::value::{Fault, Outcome};
use super::{position, printf};

pub(super) fn call(name: &str, arguments: &[Value], budget: &mut Budget) -> Outcome {
    use Value::String as Text;

    let [Text(text), rest @ ..] = arguments else { return Err(Fault::Mismatch) };
    Ok(match (name, rest) {
        (".contains", [Text(part)]) => Bool(text.contains(&**part)),
        (".lowerAscii", []) => Value::text(text.to_ascii_lowercase()),
        (".upperAscii", []) => Value::text(text.to_ascii_uppercase()),
        (".trim", []) => Value::text(text.trim()),
        ("strings.quote", []) => Value::text(quote(text)),
        ("jsonpatch.escapeKey", []) => Value::text(text.replace('~', "~0").replace('/', "~1")),
        (".charAt", [Int(index)]) => Value::text(split_at(text, *index)?.1.chars().take(1).collect::<String>()),
        (".substring", [Int(start)]) => Value::text(split_at(text, *start)?.1),
        (".substring", [Int(start), Int(end)]) => Value::text(split_at(split_at(text, *end)?.0, *start)?.1),
        (".indexOf", [Text(part)]) => index(text, text.find(&**part)),
        (".lastIndexOf", [Text(part)]) => index(text, text.rfind(&**part)),
        (".indexOf" | ".lastIndexOf", [Text(part), Int(from)]) => search(text, part, *from, name == ".indexOf")?,
        (".replace", [Text(old), Text(new), most @ ..]) => {
            let count = text.matches(&**old).take(limit(most)?).count();
            budget.spend_bytes(count.saturating_mul(new.len()))?;
            Value::text(text.replacen(&**old, new, count))
        }
        (".split", [Text(separator), most @ ..]) => split(text, separator, limit(most)?, budget)?,
        (".find", [Text(pattern)]) => {
            let found = budget.pattern(pattern, text)?.find(text.as_bytes());
            Value::text(found.and_then(|found| text.get(found.range())).unwrap_or_default())
        }
        (".findAll", [Text(pattern), most @ ..]) => find_all(text, pattern, limit(most)?, budget)?,
        (".format", [List(values)]) => Value::text(printf::format(text, values, budget)?),
        _ => return Err(Fault::Mismatch),
    })
}

/// A negative one is none.
fn limit(argument: &[Value]) -> Outcome<usize> {
    match argument {
        [] => Ok(usize::MAX),
        [Int(most)] => Ok(usize::try_from(*most).unwrap_or(usize::MAX)),
        _ => Err(Fault::Mismatch),
    }
}

fn split_at(text: &str, index: i64) -> Outcome<(&str, &str)> {
    let index = position(index, text.chars().count())?;
    Ok(text.split_at(text.char_indices().nth(index).map_or(text.len(), |(offset, _)| offset)))
}

fn index(text: &str, offset: Option<usize>) -> Value {
    offset.and_then(|offset| text.get(..offset)).map_or(Int(-1), |before| Value::count(before.chars().count()))
}

/// For a match that starts at `from`, or else after or before it.
fn search(text: &str, part: &str, from: i64, is_forward: bool) -> Outcome {
    let length = i64::try_from(text.chars().count()).unwrap_or(i64::MAX);
    let (before, after) = split_at(text, from.min(length))?;
    let offset = match is_forward || after.is_empty() {
        true => after.find(part).map(|offset| before.len() + offset),
        false => text.split_at(text.floor_char_boundary(before.len() + part.len())).0.rfind(part),
    };
    Ok(index(text, offset))
}

/// The last of `most` pieces is all that remains. An empty separator stands between characters.
fn split(text: &str, separator: &str, most: usize, budget: &mut Budget) -> Outcome {
    let cuts = text.match_indices(separator).map(|(offset, _)| offset);
    let cuts = cuts.filter(|&offset| !separator.is_empty() || (1..text.len()).contains(&offset));
    let (mut pieces, mut start) = (Vec::new(), 0);
    if most > 0 && !(text.is_empty() && separator.is_empty()) {
        for end in cuts.take(most - 1).chain([text.len()]) {
            budget.spend(1)?;
            pieces.extend(text.get(start..end).map(Value::text));
            start = end + separator.len();
        }
    }
    Ok(List(pieces.into()))
}

fn find_all(text: &str, pattern: &str, most: usize, budget: &mut Budget) -> Outcome {
    let regex = budget.pattern(pattern, text)?.clone();
    let mut all = Vec::new();
    for found in regex.find_iter(text.as_bytes()).filter(|found| text.is_char_boundary(found.start())).take(most) {
        // At worst, each search reads all that is left.
        budget.spend(1 + (text.len() - found.start()) / 100)?;
        all.extend(text.get(found.range()).map(Value::text));
    }
    Ok(List(all.into()))
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\x07'..='\r' => quoted.extend(['\\'].into_iter().chain("abtnvfr".chars().nth(c as usize - 7))),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}
