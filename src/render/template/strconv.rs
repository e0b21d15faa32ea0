//! Floats and quoted strings, as Go's `strconv` spells them.

use unicode_general_category::{GeneralCategory as Category, get_general_category};

use super::value::characters;

/// A finite float that is not negative, by the verb `e`, `f` or `g`. Without a precision, it takes the fewest digits.
pub(crate) fn float(number: f64, verb: char, precision: Option<usize>) -> String {
    // Rust's formatter takes no more, and a float has no digits that far out.
    let precision = precision.map(|precision| precision.min(usize::from(u16::MAX) - 1));
    match (verb, precision) {
        ('f', Some(precision)) => format!("{number:.precision$}"),
        ('f', None) => number.to_string(),
        ('e', _) => with_exponent(scientific(number, precision)),
        _ => {
            let (mantissa, exponent) = scientific(number, precision.map(|digits| digits.max(1) - 1));
            let trim = |digits: String| match digits.contains('.') {
                true => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
                false => digits,
            };
            let limit = precision.map_or(6, |digits| digits.max(1) as i64);
            if exponent < -4 || exponent >= limit {
                return with_exponent((trim(mantissa), exponent));
            }
            trim(float(number, 'f', precision.map(|_| (limit - 1 - exponent).unsigned_abs() as usize)))
        }
    }
}

pub(super) fn scientific(number: f64, decimals: Option<usize>) -> (String, i64) {
    let text = decimals.map_or_else(|| format!("{number:e}"), |decimals| format!("{number:.decimals$e}"));
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.to_owned(), exponent.parse().unwrap_or(0))
}

fn with_exponent((mantissa, exponent): (String, i64)) -> String {
    format!("{mantissa}e{exponent:+03}")
}

/// The verbs `b` and `x`, which give the binary exponent.
pub(super) fn binary_float(number: f64, verb: char) -> String {
    const BITS: u32 = f64::MANTISSA_DIGITS - 1;
    let (fraction, biased) = (number.to_bits() & ((1 << BITS) - 1), (number.to_bits() >> BITS) as i64);
    let (lead, exponent) = (u64::from(biased > 0), biased.max(1) - 1023);
    if verb == 'b' {
        return format!("{}p{:+}", (lead << BITS) | fraction, exponent - i64::from(BITS));
    }
    let digits = format!("{lead}.{fraction:013x}");
    format!("0x{}p{:+03}", digits.trim_end_matches('0').trim_end_matches('.'), if number == 0.0 { 0 } else { exponent })
}

pub(super) fn is_printable(c: char) -> bool {
    if c.is_ascii() {
        return !c.is_control();
    }
    let is_invisible =
        matches!(get_general_category(c), Category::Format | Category::PrivateUse | Category::Unassigned);
    !(c.is_control() || c.is_whitespace() || is_invisible)
}

pub(crate) fn quote(text: &[u8], quote: char, ascii_only: bool) -> String {
    let mut out = String::from(quote);
    for unit in characters(text) {
        match unit {
            Ok(c) if c == quote || c == '\\' => out.extend(['\\', c]),
            Ok(c) if is_printable(c) && (c.is_ascii() || !ascii_only) => out.push(c),
            Ok(c @ '\x07'..='\r') => out.extend(['\\'].into_iter().chain("abtnvfr".chars().nth(c as usize - 7))),
            Ok(c @ ..='\x7f') => out.push_str(&format!("\\x{:02x}", u32::from(c))),
            Ok(c @ ..='\u{ffff}') => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            Ok(c) => out.push_str(&format!("\\U{:08x}", u32::from(c))),
            Err(byte) => out.push_str(&format!("\\x{byte:02x}")),
        }
    }
    out.push(quote);
    out
}
