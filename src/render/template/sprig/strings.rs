//! Strings. Lengths and positions are in bytes.

use memchr::memmem;

use super::super::builtins::OUT_OF_RANGE;
use super::super::call::{Call, Outcome, ok};
use super::super::rendering::{ITEM_BYTES, allow_size};
use super::super::value::{Element, Text, Value, characters};
use super::super::{Functions, strconv};
use super::conversion::{to_text, to_texts};

pub(super) const FUNCTIONS: Functions<'_> = &[
    ("hello", |_| ok("Hello!")),
    ("trim", |c| ok(c.string()?.trim())),
    ("trimAll trimall", |c| c.string().and_then(|cut| ok(c.string()?.trim_matches(|it| cut.contains(it))))),
    ("trimPrefix", |c| with_two(c, |prefix, text| text.strip_prefix(prefix).unwrap_or(text).into())),
    ("trimSuffix", |c| with_two(c, |suffix, text| text.strip_suffix(suffix).unwrap_or(text).into())),
    ("contains", |c| with_two(c, |part, text| memmem::find(text, part).is_some().into())),
    ("hasPrefix", |c| with_two(c, |prefix, text| text.starts_with(prefix).into())),
    ("hasSuffix", |c| with_two(c, |suffix, text| text.ends_with(suffix).into())),
    ("repeat", |c| ok(repeat(c.count()?, &c.text()?)?)),
    ("substr", |c| substring(c.int()?, c.int()?, &c.text()?)),
    ("trunc", |c| ok(truncate(c.int()?, &c.text()?))),
    ("quote", |c| each(c, |text| strconv::quote(&text, '"', false).into())),
    ("squote", |c| each(c, |text| [b"'", &*text, b"'"].concat())),
    ("cat", |c| each(c, |text| text.to_vec())),
    ("indent", |c| ok(indent(c.count()?, &c.text()?)?)),
    ("nindent", |c| ok([b"\n".to_vec(), indent(c.count()?, &c.text()?)?].concat())),
    ("replace", |c| ok(replace(&c.text()?, &c.text()?, &c.text()?)?)),
    ("plural", plural),
    ("splitList", |c| Ok(Value::strings(split(&c.text()?, -1, &c.text()?)?))),
    ("split", |c| Ok(numbered(split(&c.text()?, -1, &c.text()?)?))),
    ("splitn", |c| Ok(numbered(split(&c.text()?, c.int()?, &c.text()?)?))),
    ("join", |c| ok(join(&c.text()?, &to_texts(&c.any()?))?)),
    ("sortAlpha", sort),
];

fn with_two(call: &mut Call<'_>, function: fn(&[u8], &[u8]) -> Value) -> Outcome {
    Ok(function(&call.text()?, &call.text()?))
}

/// Joins the arguments that are not nil, with spaces.
fn each(call: &mut Call<'_>, spell: fn(Text) -> Vec<u8>) -> Outcome {
    let texts: Vec<_> = call.rest(Call::any)?.iter().filter(|value| !value.is_nil()).map(to_text).collect();
    call.rendering.spend(texts.iter().map(|text| 4 * text.len()).sum())?;
    ok(join(b" ", &texts.into_iter().map(spell).collect::<Vec<_>>())?)
}

fn repeat(count: usize, text: &[u8]) -> Outcome<Vec<u8>> {
    allow_size(count.saturating_mul(text.len())).map(|()| text.repeat(count))
}

/// A negative start is the beginning, and an end that is negative or too large is the end.
fn substring(start: i64, end: i64, text: &[u8]) -> Outcome {
    let end = usize::try_from(end).ok().filter(|&end| end <= text.len());
    let range = match usize::try_from(start) {
        Ok(start) => start..end.unwrap_or(text.len()),
        Err(_) => 0..end.ok_or(OUT_OF_RANGE)?,
    };
    ok(text.get(range).ok_or(OUT_OF_RANGE)?)
}

/// A negative length keeps the end.
fn truncate(length: i64, text: &[u8]) -> &[u8] {
    let kept = text.len().min(length.unsigned_abs().try_into().unwrap_or(usize::MAX));
    if length < 0 { text.split_at(text.len() - kept).1 } else { text.split_at(kept).0 }
}

fn indent(width: usize, text: &[u8]) -> Outcome<Vec<u8>> {
    let margin = repeat(width, b" ")?;
    let lines = replace(b"\n", &[b"\n", margin.as_slice()].concat(), text)?;
    Ok([margin, lines].concat())
}

/// The empty string is found before and after every character.
fn replace(old: &[u8], new: &[u8], text: &[u8]) -> Outcome<Vec<u8>> {
    let edge = old.is_empty().then_some(b"".as_slice());
    join(new, &edge.into_iter().chain(split(old, -1, text)?).chain(edge).collect::<Vec<_>>())
}

fn plural(call: &mut Call<'_>) -> Outcome {
    let (one, many) = (call.text()?, call.text()?);
    ok(if call.int()? == 1 { one } else { many })
}

/// Into at most `limit` pieces, unless that is negative. The empty separator splits into characters.
fn split<'a>(separator: &[u8], limit: i64, text: &'a [u8]) -> Outcome<Vec<&'a [u8]>> {
    if limit == 0 || (separator.is_empty() && text.is_empty()) {
        return Ok(Vec::new());
    }
    let cuts: Box<dyn Iterator<Item = usize>> = if separator.is_empty() {
        let ends = characters(text).scan(0, |end, unit| {
            *end += unit.map_or(1, char::len_utf8);
            Some(*end)
        });
        Box::new(ends.filter(|&end| end < text.len()))
    } else {
        Box::new(memmem::find_iter(text, separator))
    };
    let (mut pieces, mut start) = (Vec::new(), 0);
    for cut in cuts.take(usize::try_from(limit).map_or(usize::MAX, |limit| limit - 1)) {
        pieces.extend(text.get(start..cut));
        allow_size(pieces.len() * ITEM_BYTES)?;
        start = cut + separator.len();
    }
    pieces.extend(text.get(start..));
    Ok(pieces)
}

fn numbered(pieces: Vec<&[u8]>) -> Value {
    let entries = pieces.into_iter().enumerate().map(|(at, piece)| (format!("_{at}").as_bytes().into(), piece.into()));
    Value::map_of(Element::String, entries)
}

pub(super) fn join(separator: &[u8], pieces: &[impl std::borrow::Borrow<[u8]>]) -> Outcome<Vec<u8>> {
    allow_size(separator.len().saturating_mul(pieces.len().saturating_sub(1))).map(|()| pieces.join(separator))
}

/// A list that is declared to hold strings is sorted in place.
fn sort(call: &mut Call<'_>) -> Outcome {
    let value = call.any()?;
    let Value::List(list) = &value else { return Ok(Value::strings([to_text(&value)])) };
    let mut texts = to_texts(&value);
    texts.sort();
    if list.element != Element::String {
        return Ok(Value::strings(texts));
    }
    list.items.replace(texts.into_iter().map(Value::from).collect());
    Ok(value)
}
