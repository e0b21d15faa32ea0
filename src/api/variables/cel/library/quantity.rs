//! Kubernetes' quantities, such as `500m` and `2Gi`.

use std::rc::Rc;

use num_bigint::{BigInt, Sign};

use super::super::budget::Budget;
use super::super::value::Value::{self, Bool, Double, Int, Quantity};
use super::super::value::{Fault, Outcome};

const UNIT: i64 = 1_000_000_000;
/// Of digits, and of an exponent. It keeps every number small enough to cost one step.
const MAX_DIGITS: u16 = 400;

pub(super) fn call(name: &str, arguments: &[Value], _: &mut Budget) -> Outcome {
    let amount = |value: &Value| match value {
        Quantity(amount) => Ok((**amount).clone()),
        Int(count) => Ok(BigInt::from(*count) * UNIT),
        _ => Err(Fault::Mismatch),
    };
    Ok(match (name, arguments) {
        ("isQuantity", [Value::String(text)]) => Bool(parse(text).is_some()),
        ("quantity", [Value::String(text)]) => {
            Quantity(parse(text).ok_or("a string is not a quantity such as 2Gi")?.into())
        }
        (".isInteger", [Quantity(it)]) => Bool(integer(it).is_some()),
        (".asInteger", [Quantity(it)]) => Int(integer(it).ok_or("a quantity is not an int")?),
        (".asApproximateFloat", [Quantity(it)]) => Double(format!("{it}e-9").parse().unwrap_or(f64::NAN)),
        ("sign" | ".sign", [Quantity(it)]) => Int(it.sign().cmp(&Sign::NoSign) as i64),
        (".add", [Quantity(it), other]) => Quantity(Rc::new(&**it + amount(other)?)),
        (".sub", [Quantity(it), other]) => Quantity(Rc::new(&**it - amount(other)?)),
        _ => return Err(Fault::Mismatch),
    })
}

fn integer(amount: &BigInt) -> Option<i64> {
    i64::try_from(amount / UNIT).ok().filter(|_| (amount % UNIT).sign() == Sign::NoSign)
}

/// What is less than a billionth is rounded away from zero.
fn parse(text: &str) -> Option<BigInt> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, suffix) =
        unsigned.split_at(unsigned.find(|c: char| c != '.' && !c.is_ascii_digit()).unwrap_or(unsigned.len()));
    if text.is_empty() || number.len() > MAX_DIGITS.into() {
        return None;
    }
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut amount: BigInt = format!("0{whole}{fraction}").parse().ok()?;

    let power_of = |suffixes: &[&str]| (0_i16..).zip(suffixes).find(|(_, it)| **it == suffix).map(|(power, _)| power);
    let binary = power_of(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]);
    let exponent = match (binary, power_of(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"])) {
        (Some(power), _) => {
            amount <<= 10 * power;
            0
        }
        (None, Some(power)) => 3 * power - 9,
        (None, None) => {
            suffix.strip_prefix(['e', 'E'])?.parse().ok().filter(|it: &i16| it.unsigned_abs() <= MAX_DIGITS)?
        }
    };
    let shift = exponent + 9 - i16::try_from(fraction.len()).ok()?;
    let scale = BigInt::from(10).pow(shift.unsigned_abs().into());
    amount = if shift >= 0 { amount * scale } else { (amount + &scale - 1) / scale };
    if binary > Some(0) {
        amount = amount.min(BigInt::from(i64::MAX) * UNIT);
    }
    Some(if text.starts_with('-') { -amount } else { amount })
}
