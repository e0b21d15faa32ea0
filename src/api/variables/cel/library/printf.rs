//! `format`, as in the version of the library for strings that Kubernetes has.

use super::super::budget::Budget;
use super::super::value::Value::{self, Bool, Bytes, Double, Int, List, Map, Uint};
use super::super::value::{Fault, Outcome};
use super::conversions::spelt;
use crate::render::template::strconv;

const DEFAULT_PRECISION: u8 = 6;

pub(super) fn format(pattern: &str, values: &[Value], budget: &mut Budget) -> Outcome<String> {
    let (mut out, mut rest, mut values) = (String::new(), pattern, values.iter());
    while let Some((plain, clause)) = rest.split_once('%') {
        out.push_str(plain);
        let (precision, tail) = clause.split_at(clause.find(|c: char| c != '.' && !c.is_ascii_digit()).unwrap_or(0));
        let mut tail = tail.chars();
        let verb = tail.next();
        rest = tail.as_str();
        if (precision, verb) == ("", Some('%')) {
            out.push('%');
            continue;
        }
        let precision = match precision.strip_prefix('.') {
            None if precision.is_empty() => Some(DEFAULT_PRECISION),
            digits => digits.and_then(|digits| digits.parse().ok()),
        };
        let (verb, precision) = verb.zip(precision).ok_or("a clause of format is malformed")?;
        let text = write(verb, precision.into(), values.next().ok_or("format has too few values")?, budget)?;
        budget.spend_bytes(text.len())?;
        out.push_str(&text);
    }
    Ok(out + rest)
}

fn write(verb: char, precision: usize, value: &Value, budget: &mut Budget) -> Outcome<String> {
    let misfit = || Fault::Failed(format!("format has no %{verb} for a {}", value.type_name()));
    Ok(match (verb, value) {
        ('s', List(_) | Map(_) | Value::Null | Value::Type(_)) => literal(value, budget)?,
        ('s', _) => spelt(value)?,
        ('f', _) if let Some(number) = value.double().filter(|number| number.is_finite()) => {
            grouped(&format!("{number:.precision$}"))
        }
        ('b', Bool(flag)) => u8::from(*flag).to_string(),
        ('x', Value::String(text)) => hex::encode(&**text),
        ('x', Bytes(bytes)) => hex::encode(bytes),
        ('X', _) => write('x', precision, value, budget)?.to_uppercase(),
        (_, Int(_) | Uint(_)) => {
            let number = value.whole().ok_or_else(misfit)?;
            let (sign, size) = (if number < 0 { "-" } else { "" }, number.unsigned_abs());
            match verb {
                'd' => number.to_string(),
                'b' => format!("{sign}{size:b}"),
                'o' => format!("{sign}{size:o}"),
                'x' => format!("{sign}{size:x}"),
                _ => return Err(misfit()),
            }
        }
        _ => return Err(misfit()),
    })
}

/// With commas between the thousands.
fn grouped(number: &str) -> String {
    let mut grouped = number.to_owned();
    let start = usize::from(number.starts_with('-'));
    for at in (start + 1..=number.find('.').unwrap_or(number.len())).rev().step_by(3).skip(1) {
        grouped.insert(at, ',');
    }
    grouped
}

/// A value as it is written within a list or a map.
fn literal(value: &Value, budget: &mut Budget) -> Outcome<String> {
    budget.spend(1)?;
    let text = match value {
        List(items) => {
            let items = items.iter().map(|item| literal(item, budget));
            format!("[{}]", items.collect::<Outcome<Vec<_>>>()?.join(", "))
        }
        Map(map) => {
            let entries = map.values().map(|(key, value)| Ok((literal(key, budget)?, literal(value, budget)?)));
            let mut entries = entries.collect::<Outcome<Vec<_>>>()?;
            entries.sort();
            format!("{{{}}}", Vec::from_iter(entries.iter().map(|(key, value)| format!("{key}:{value}"))).join(", "))
        }
        Value::Null => "null".to_owned(),
        Value::Type(name) => (*name).to_owned(),
        Value::String(text) => strconv::quote(text.as_bytes(), '"', false),
        Bytes(_) => format!("b{}", strconv::quote(spelt(value)?.as_bytes(), '"', false)),
        Double(number) if number.is_finite() => format!("{number:.0$}", DEFAULT_PRECISION.into()),
        Double(_) => format!("\"{}\"", spelt(value)?),
        Value::Timestamp(_) => format!("timestamp(\"{}\")", spelt(value)?),
        Value::Duration(_) => format!("duration(\"{}\")", spelt(value)?),
        _ => spelt(value)?,
    };
    budget.spend_bytes(text.len()).map(|()| text)
}
