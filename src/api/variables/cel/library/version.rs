//! Semantic versions, and the comparisons that they share with quantities.

use semver::Version;

use super::super::budget::Budget;
use super::super::value::Value::{self, Bool, Int, Quantity, Semver};
use super::super::value::{Fault, Outcome};
use super::operators::fitted;

pub(super) fn call(name: &str, arguments: &[Value], budget: &mut Budget) -> Outcome {
    Ok(match (name, arguments) {
        ("isSemver" | "semver", [Value::String(text), lenience @ ..]) => {
            let version = if let [Bool(true)] = lenience { parse_leniently(text) } else { text.parse().ok() };
            match name {
                "isSemver" => Bool(version.is_some()),
                _ => Semver(version.ok_or("a string is not a version such as 1.2.3")?.into()),
            }
        }
        (".major", [Semver(version)]) => Int(fitted(version.major.into())?),
        (".minor", [Semver(version)]) => Int(fitted(version.minor.into())?),
        (".patch", [Semver(version)]) => Int(fitted(version.patch.into())?),
        (".isLessThan" | ".isGreaterThan" | ".compareTo", [one @ (Semver(_) | Quantity(_)), other]) => {
            let order = one.order(other, budget)?.ok_or(Fault::Mismatch)?;
            match name {
                ".isLessThan" => Bool(order.is_lt()),
                ".isGreaterThan" => Bool(order.is_gt()),
                _ => Int(order as i64),
            }
        }
        _ => return Err(Fault::Mismatch),
    })
}

/// It may have a `v` and leading zeros, and lack its last numbers.
fn parse_leniently(text: &str) -> Option<Version> {
    let without_zeros = |part: &str| match part.trim_start_matches('0') {
        rest if rest.len() == part.len() || rest.starts_with(|c: char| c.is_ascii_digit()) => rest.to_owned(),
        rest => format!("0{rest}"),
    };
    let mut parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(without_zeros).collect();
    parts.resize(3, "0".to_owned());
    parts.join(".").parse().ok()
}
