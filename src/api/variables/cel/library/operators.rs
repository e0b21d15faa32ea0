//! The operators, and the functions that need not read all of their arguments.

use std::cmp::Ordering;

use super::super::budget::Budget;
use super::super::value::Value::{self, Bool, Bytes, Double, Duration, Int, List, Map, Optional, Timestamp, Uint};
use super::super::value::{Fault, Outcome};
use super::{lists, time};

const OVERFLOW: &str = "a result does not fit its type";

pub(super) fn call(name: &str, arguments: &[Value], budget: &mut Budget) -> Outcome {
    Ok(match (name, arguments) {
        ("_==_", [one, other]) => Bool(one.equals(other, budget)?),
        ("_!=_", [one, other]) => Bool(!one.equals(other, budget)?),
        ("_<_", [one, other]) => compare(one, other, Ordering::is_lt, budget)?,
        ("_<=_", [one, other]) => compare(one, other, Ordering::is_le, budget)?,
        ("_>_", [one, other]) => compare(one, other, Ordering::is_gt, budget)?,
        ("_>=_", [one, other]) => compare(one, other, Ordering::is_ge, budget)?,
        ("_+_", [Value::String(one), Value::String(other)]) => {
            budget.spend_bytes(one.len() + other.len()).map(|()| Value::text([&**one, other].concat()))?
        }
        ("_+_", [Bytes(one), Bytes(other)]) => {
            budget.spend_bytes(one.len() + other.len()).map(|()| Bytes([&**one, other].concat().into()))?
        }
        ("_+_", [List(one), List(other)]) => {
            budget.spend(one.len() + other.len()).map(|()| List(one.iter().chain(other.iter()).cloned().collect()))?
        }
        ("_+_" | "_-_" | "_*_" | "_/_" | "_%_", [one, other]) => arithmetic(name, one, other)?,
        ("!_", [Bool(truth)]) => Bool(!truth),
        ("-_", [Int(number)]) => Int(number.checked_neg().ok_or(OVERFLOW)?),
        ("-_", [Double(number)]) => Double(-number),
        ("-_", [Duration(length)]) => Duration(length.checked_neg().ok_or(OVERFLOW)?),
        ("_in_", [item, List(items)]) => Bool(lists::find(items.iter(), item, budget)?.is_some()),
        ("_in_", [key, Map(map)]) => {
            budget.spend_bytes(key.bytes()).map(|()| Bool(key.key().is_some_and(|key| map.contains_key(&key))))?
        }
        ("size" | ".size", [List(items)]) => Value::count(items.len()),
        ("size" | ".size", [Map(map)]) => Value::count(map.len()),
        ("size" | ".size", [Bytes(bytes)]) => Value::count(bytes.len()),
        // Characters are counted many at a time.
        ("size" | ".size", [Value::String(text)]) => {
            budget.spend_bytes(text.len() / 10).map(|()| Value::count(text.chars().count()))?
        }
        (".startsWith", [Value::String(text), Value::String(part)]) => {
            budget.spend_bytes(part.len()).map(|()| Bool(text.starts_with(&**part)))?
        }
        (".endsWith", [Value::String(text), Value::String(part)]) => {
            budget.spend_bytes(part.len()).map(|()| Bool(text.ends_with(&**part)))?
        }
        ("matches" | ".matches", [Value::String(text), Value::String(pattern)]) => {
            Bool(budget.pattern(pattern, text)?.is_match(text.as_bytes()))
        }
        ("dyn", [value]) => value.clone(),
        ("type", [value]) => Value::Type(value.type_name()),
        ("optional.none", []) => Optional(None),
        ("optional.of", [value]) => Value::optional(Some(value.clone())),
        ("optional.ofNonZeroValue", [value]) => Value::optional((!is_zero(value)).then(|| value.clone())),
        (".hasValue", [Optional(content)]) => Bool(content.is_some()),
        (".value", [Optional(content)]) => content.as_deref().cloned().ok_or("an optional has no value")?,
        _ => return Err(Fault::Mismatch),
    })
}

fn compare(one: &Value, other: &Value, holds: fn(Ordering) -> bool, budget: &mut Budget) -> Outcome {
    match one.order(other, budget)? {
        Some(order) => Ok(Bool(holds(order))),
        None if one.double().and(other.double()).is_some() => Err("NaN has no order".into()),
        None => Err(Fault::Mismatch),
    }
}

pub(super) fn arithmetic(name: &str, one: &Value, other: &Value) -> Outcome {
    let exact = |one: i128, other: i128| -> Outcome<i128> {
        let result = match name {
            "_+_" => one.checked_add(other),
            "_-_" => one.checked_sub(other),
            "_*_" => one.checked_mul(other),
            _ if other == 0 => return Err("it divides by zero".into()),
            "_/_" => one.checked_div(other),
            _ => one.checked_rem(other),
        };
        Ok(result.ok_or(OVERFLOW)?)
    };
    match (name, one, other) {
        ("_%_", Int(i64::MIN), Int(-1)) => Err(OVERFLOW.into()),
        (_, &Int(one), &Int(other)) => fitted(exact(one.into(), other.into())?).map(Int),
        (_, &Uint(one), &Uint(other)) => fitted(exact(one.into(), other.into())?).map(Uint),
        ("_+_", Double(one), Double(other)) => Ok(Double(one + other)),
        ("_-_", Double(one), Double(other)) => Ok(Double(one - other)),
        ("_*_", Double(one), Double(other)) => Ok(Double(one * other)),
        ("_/_", Double(one), Double(other)) => Ok(Double(one / other)),
        ("_+_" | "_-_", &Duration(one), &Duration(other)) => fitted(exact(one.into(), other.into())?).map(Duration),
        ("_+_" | "_-_", &Timestamp(start), &Duration(length)) | ("_+_", &Duration(length), &Timestamp(start)) => {
            time::timestamp(exact(start, length.into())?)
        }
        ("_-_", &Timestamp(one), &Timestamp(other)) => fitted(exact(one, other)?).map(Duration),
        _ => Err(Fault::Mismatch),
    }
}

pub(super) fn fitted<T: TryFrom<i128>>(number: i128) -> Outcome<T> {
    number.try_into().map_err(|_| OVERFLOW.into())
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null | Bool(false) | Duration(0) | Timestamp(time::FIRST) => true,
        Value::String(_) | Bytes(_) => value.bytes() == 0,
        List(items) => items.is_empty(),
        Map(map) => map.is_empty(),
        other => other.whole() == Some(0),
    }
}
