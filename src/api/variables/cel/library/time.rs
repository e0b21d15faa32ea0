//! Timestamps and durations.

use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};

use super::super::super::format;
use super::super::budget::Budget;
use super::super::value::Value::{self, Duration, Int, Timestamp};
use super::super::value::{Fault, Outcome};
use super::operators::fitted;
use crate::render::duration;

pub(super) const SECOND: i64 = 1_000_000_000;
/// The years 1 to 9999.
pub(super) const FIRST: i128 = -62_135_596_800 * SECOND as i128;
const END: i128 = 253_402_300_800 * SECOND as i128;
const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);
const OUT_OF_RANGE: &str = "a timestamp is outside the years 1 to 9999";

pub(super) fn call(name: &str, arguments: &[Value], _: &mut Budget) -> Outcome {
    match (name, arguments) {
        ("timestamp", [same @ Timestamp(_)]) | ("duration", [same @ Duration(_)]) => Ok(same.clone()),
        ("timestamp", [Value::String(text)]) => parse_timestamp(text),
        ("timestamp", [Int(seconds)]) => timestamp(i128::from(*seconds) * i128::from(SECOND)),
        ("duration", [Value::String(text)]) => {
            let (sign, unsigned) =
                text.strip_prefix('-').filter(|rest| !rest.starts_with('+')).map_or((1, &**text), |rest| (-1, rest));
            let length = duration::parse(unsigned).map_err(|_| "a string is not a duration such as 90s or 1m30s")?;
            fitted(sign * length.as_nanos().cast_signed()).map(Duration)
        }
        (".getHours", [Duration(length)]) => Ok(Int(length / (3600 * SECOND))),
        (".getMinutes", [Duration(length)]) => Ok(Int(length / (60 * SECOND))),
        (".getSeconds", [Duration(length)]) => Ok(Int(length / SECOND)),
        (".getMilliseconds", [Duration(length)]) => Ok(Int(length / 1_000_000)),
        (_, [Timestamp(time)]) => part(name, calendar(*time, 0)?),
        (_, [Timestamp(time), Value::String(zone)]) => part(name, calendar(*time, zone_offset(zone)?)?),
        _ => Err(Fault::Mismatch),
    }
}

pub(super) fn timestamp(time: i128) -> Outcome {
    if (FIRST..END).contains(&time) { Ok(Timestamp(time)) } else { Err(OUT_OF_RANGE.into()) }
}

pub(in super::super) fn parse_timestamp(text: &str) -> Outcome {
    let read = || {
        let (local, zone) = text.split_at(text.rfind(['Z', '+', '-']).filter(|_| format::accepts("date-time", text))?);
        let offset = if zone == "Z" { 0 } else { zone_offset(zone).ok()? };
        Some(local.parse::<DateTime>().ok()?.duration_since(EPOCH).as_nanos() - i128::from(offset * SECOND))
    };
    timestamp(read().ok_or("a string is not a timestamp such as 2030-01-02T15:04:05Z")?)
}

/// In seconds. What a zone's name means depends on the machine's database, and a rule must pass on every machine or on none.
pub(in super::super) fn zone_offset(zone: &str) -> Result<i64, &'static str> {
    let offset = || {
        let (hours, minutes) = zone.split_once(':')?;
        let (hours, minutes) = (hours.parse::<i8>().ok()?.unsigned_abs(), minutes.parse::<u8>().ok()?);
        let seconds = i64::from(hours) * 3600 + i64::from(minutes) * 60;
        (hours < 24 && minutes < 60).then_some(if zone.starts_with('-') { -seconds } else { seconds })
    };
    if zone == "UTC" { Ok(0) } else { offset().ok_or("a time zone must be UTC or an offset such as +01:00") }
}

pub(super) fn calendar(time: i128, offset: i64) -> Outcome<DateTime> {
    let since = SignedDuration::try_from_nanos_i128(time + i128::from(offset * SECOND));
    Ok(since.and_then(|since| EPOCH.checked_add(since).ok()).ok_or(OUT_OF_RANGE)?)
}

fn part(name: &str, time: DateTime) -> Outcome {
    Ok(Int(match name {
        ".getFullYear" => time.year().into(),
        ".getMonth" => i64::from(time.month()) - 1,
        ".getDayOfYear" => i64::from(time.day_of_year()) - 1,
        ".getDayOfMonth" => i64::from(time.day()) - 1,
        ".getDate" => time.day().into(),
        ".getDayOfWeek" => time.weekday().to_sunday_zero_offset().into(),
        ".getHours" => time.hour().into(),
        ".getMinutes" => time.minute().into(),
        ".getSeconds" => time.second().into(),
        ".getMilliseconds" => time.millisecond().into(),
        _ => return Err(Fault::Mismatch),
    }))
}
