//! The functions that every Go template has, but for `and` and `or`, which the evaluator runs.

use std::cmp::Ordering;
use std::rc::Rc;

use super::call::{Call, Outcome, ok, unexpected};
use super::strconv::is_printable;
use super::value::{Element, IntType, Value, lossy};
use super::{Functions, printf};
use crate::render::url;

pub(super) const FUNCTIONS: Functions<'_> = &[
    ("not", |c| ok(!c.glance()?.is_true())),
    ("eq", equals_any),
    ("ne", |c| ok(!equals(&c.any()?, &c.any()?)?)),
    ("lt", |c| ok(order(c)? == Some(Ordering::Less))),
    ("le", |c| ok(order(c)?.is_some_and(Ordering::is_le))),
    ("gt", |c| ok(!order(c)?.is_some_and(Ordering::is_le))),
    ("ge", |c| ok(order(c)? != Some(Ordering::Less))),
    ("len", length),
    ("index", |c| (1..c.remaining()).try_fold(present(c.glance()?)?, |value, _| index(&value, &c.any()?))),
    ("slice", slice),
    ("call", |c| unexpected("a function", &c.glance()?)),
    ("print", |c| ok(printf::print(&c.rest(Call::any)?))),
    ("println", |c| ok([printf::spaced(&c.rest(Call::any)?), b"\n".to_vec()].concat())),
    ("printf", |c| ok(printf::format(&c.string()?, &c.rest(Call::any)?)?)),
    ("html", |c| ok(lossy(&to_escape(c)?).chars().map(escape_html).collect::<String>())),
    ("js", |c| ok(lossy(&to_escape(c)?).chars().map(escape_js).collect::<String>())),
    ("urlquery", |c| ok(url::escape_query(&to_escape(c)?))),
];

fn equals_any(call: &mut Call<'_>) -> Outcome {
    let (subject, first) = (call.any()?, call.any()?);
    for candidate in [first].into_iter().chain(call.rest(Call::any)?) {
        if equals(&subject, &candidate)? {
            return ok(true);
        }
    }
    ok(false)
}

fn equals(one: &Value, other: &Value) -> Outcome<bool> {
    let is_nil = |value: &Value| value.is_nil() || matches!(value, Value::List(list) if list.is_nil);
    match (one, other) {
        (Value::Nil, value) | (value, Value::Nil) => Ok(is_nil(value)),
        (Value::Bool(one), Value::Bool(other)) => Ok(one == other),
        (Value::Version(one), Value::Version(other)) => Ok(Rc::ptr_eq(one, other)),
        (Value::Time(one), Value::Time(other)) => Ok(one == other),
        _ => Ok(compare(one, other)? == Some(Ordering::Equal)),
    }
}

fn order(call: &mut Call<'_>) -> Outcome<Option<Ordering>> {
    compare(&call.any()?, &call.any()?)
}

fn compare(one: &Value, other: &Value) -> Outcome<Option<Ordering>> {
    match (one, other) {
        (Value::Int(one, _), Value::Int(other, _)) => Ok(one.partial_cmp(other)),
        (Value::Float(one), Value::Float(other)) => Ok(one.partial_cmp(other)),
        (Value::String(one), Value::String(other)) => Ok(one.partial_cmp(other)),
        _ => Err(format!("cannot compare {} with {}", one.type_name(), other.type_name())),
    }
}

fn length(call: &mut Call<'_>) -> Outcome {
    let value = call.glance()?;
    value.length().map_or_else(|| unexpected("a string, list or map", &value), |length| Ok(Value::int(length as i64)))
}

fn present(value: Value) -> Outcome {
    if value.is_nil() { unexpected("a string, list or map", &value) } else { Ok(value) }
}

fn position(value: &Value) -> Outcome<usize> {
    match value {
        Value::Int(position, _) => Ok(usize::try_from(*position).unwrap_or(usize::MAX)),
        other => unexpected("an integer", other),
    }
}

pub(super) const OUT_OF_RANGE: &str = "an index is out of range";

fn index(value: &Value, key: &Value) -> Outcome {
    match (value, key) {
        (Value::Map(map), Value::String(key)) => {
            Ok(map.get(key).unwrap_or_else(|| if map.element == Element::String { "".into() } else { Value::Nil }))
        }
        (Value::Map(_), other) => unexpected("string", other),
        (Value::List(list), _) => Ok(list.items.borrow().get(position(key)?).ok_or(OUT_OF_RANGE)?.clone()),
        (Value::String(text), _) => {
            Ok(Value::Int((*text.get(position(key)?).ok_or(OUT_OF_RANGE)?).into(), IntType::Uint8))
        }
        (other, _) => unexpected("a string, list or map", other),
    }
}

fn slice(call: &mut Call<'_>) -> Outcome {
    let value = call.any()?;
    let mut bound = |default| if call.remaining() > 0 { position(&call.glance()?) } else { Ok(default) };
    let range = bound(0)?..bound(value.length().unwrap_or(0))?;
    match value {
        Value::String(text) => ok(text.get(range).ok_or(OUT_OF_RANGE)?),
        Value::List(list) => {
            Ok(Value::list_of(list.element, list.items.borrow().get(range).ok_or(OUT_OF_RANGE)?.to_vec()))
        }
        other => unexpected("a string or list", &other),
    }
}

fn to_escape(call: &mut Call<'_>) -> Outcome<Vec<u8>> {
    let text = printf::print(&call.rest(|call| call.any().map(printf::printable))?);
    call.rendering.step(text.len() / 2).map(|()| text)
}

fn escape_html(c: char) -> String {
    match c {
        '"' | '\'' => format!("&#{};", u32::from(c)),
        '&' => "&amp;".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '\0' => char::REPLACEMENT_CHARACTER.into(),
        c => c.into(),
    }
}

fn escape_js(c: char) -> String {
    match c {
        '\\' | '\'' | '"' => format!("\\{c}"),
        c if "<>&=".contains(c) || (!is_printable(c) && c != '\x7f') => format!("\\u{:04X}", u32::from(c)),
        c => c.into(),
    }
}
