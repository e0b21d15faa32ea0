//! From one type to another.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};

use super::super::budget::Budget;
use super::super::value::Value::{self, Bool, Bytes, Double, Duration, Int, Timestamp, Uint};
use super::super::value::{Fault, Outcome};
use super::operators::fitted;
use super::time;
use crate::render::template::strconv;

pub(super) fn call(name: &str, arguments: &[Value], _: &mut Budget) -> Outcome {
    let unreadable = || Fault::Failed(format!("{name} cannot read the string"));
    let [value] = arguments else { return Err(Fault::Mismatch) };
    Ok(match (name, value) {
        ("bool", Bool(_)) | ("bytes", Bytes(_)) | ("int", Int(_)) | ("uint", Uint(_)) => value.clone(),
        ("bool", Value::String(text)) => match &**text {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Bool(true),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Bool(false),
            _ => return Err(unreadable()),
        },
        ("bytes", Value::String(text)) => Bytes(text.as_bytes().into()),
        ("int", Uint(number)) => Int(fitted((*number).into())?),
        // A double cannot tell the least int from those below it.
        ("int", Double(number)) if *number > i64::MIN as f64 => Int(fitted(*number as i128)?),
        ("uint", Double(number)) if *number >= 0.0 => Uint(fitted(*number as i128)?),
        ("int" | "uint", Double(_)) => return Err(Fault::Failed(format!("a double does not fit the type {name}"))),
        ("int", Value::String(text)) => Int(text.parse().map_err(|_| unreadable())?),
        ("int", Timestamp(time)) => Int(fitted(time.div_euclid(time::SECOND.into()))?),
        ("int", Duration(length)) => Int(*length),
        ("uint", Int(number)) => Uint(fitted((*number).into())?),
        ("uint", Value::String(text)) => {
            Uint(text.parse().ok().filter(|_| !text.starts_with('+')).ok_or_else(unreadable)?)
        }
        ("double", Value::String(text)) => {
            let is_in_range = |number: &f64| number.is_finite() || !text.contains(|c: char| c.is_ascii_digit());
            Double(text.parse().ok().filter(is_in_range).ok_or_else(unreadable)?)
        }
        ("double", number) => Double(number.double().ok_or(Fault::Mismatch)?),
        ("string", value) => Value::text(spelt(value)?),
        ("base64.encode", Bytes(bytes)) => Value::text(BASE64_STANDARD.encode(bytes)),
        ("base64.decode", Value::String(text)) => {
            let decoded = BASE64_STANDARD.decode(&**text).or_else(|_| BASE64_STANDARD_NO_PAD.decode(&**text));
            Bytes(decoded.map_err(|_| unreadable())?.into())
        }
        _ => return Err(Fault::Mismatch),
    })
}

pub(super) fn spelt(value: &Value) -> Outcome<String> {
    Ok(match value {
        Value::String(text) => text.to_string(),
        Bool(flag) => flag.to_string(),
        Int(number) => number.to_string(),
        Uint(number) => number.to_string(),
        Double(number) if number.is_nan() => "NaN".to_owned(),
        Double(number) if number.is_infinite() => if *number > 0.0 { "+Inf" } else { "-Inf" }.to_owned(),
        Double(number) => strconv::float(*number, 'g', None),
        Bytes(bytes) => str::from_utf8(bytes).map_err(|_| "the bytes are not UTF-8")?.to_owned(),
        Timestamp(time) => format!("{}Z", time::calendar(*time, 0)?),
        Duration(length) => format!("{}s", *length as f64 / time::SECOND as f64),
        Value::Ip(address) => address.to_string(),
        Value::Cidr(range) => range.to_string(),
        _ => return Err(Fault::Mismatch),
    })
}
