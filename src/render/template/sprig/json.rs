//! JSON, byte for byte as Go writes it, since templates take hashes of it.

use super::super::call::{Call, Outcome, ok};
use super::super::rendering::allow_size;
use super::super::value::{Text, Value, characters};
use super::super::{Functions, strconv};

pub(super) const FUNCTIONS: Functions<'_> = &[
    ("toJson", |c| ok(write(c, COMPACT)?.unwrap_or_default())),
    ("toPrettyJson", |c| ok(write(c, PRETTY)?.unwrap_or_default())),
    ("mustToJson", |c| ok(write(c, COMPACT)?.ok_or(NOT_FINITE)?)),
    ("mustToPrettyJson", |c| ok(write(c, PRETTY)?.ok_or(NOT_FINITE)?)),
    ("toRawJson mustToRawJson", |c| ok(write(c, RAW)?.ok_or(NOT_FINITE)?)),
    ("fromJson", |c| Ok(read(c)?.unwrap_or_default())),
    ("mustFromJson", |c| read(c)?.map_err(|error| error.to_string())),
];

const NOT_FINITE: &str = "JSON has only finite numbers";

#[derive(Clone, Copy)]
struct Style {
    indents: bool,
    escapes_html: bool,
}

const COMPACT: Style = Style { indents: false, escapes_html: true };
const PRETTY: Style = Style { indents: true, ..COMPACT };
const RAW: Style = Style { escapes_html: false, ..COMPACT };

fn read(call: &mut Call<'_>) -> Outcome<serde_json::Result<Value>> {
    let read = serde_json::from_str(&call.string()?).map(|json| Value::decoded(&json));
    if let Ok(value) = &read {
        call.rendering.weigh(value)?;
    }
    Ok(read)
}

fn write(call: &mut Call<'_>, style: Style) -> Outcome<Option<String>> {
    let mut writer = Writer { style, out: String::new(), depth: 0, is_finite: true };
    writer.value(&call.any()?)?;
    Ok(writer.is_finite.then_some(writer.out))
}

struct Writer {
    style: Style,
    out: String,
    depth: usize,
    is_finite: bool,
}

impl Writer {
    fn value(&mut self, value: &Value) -> Outcome<()> {
        match value {
            Value::Nil => self.out.push_str("null"),
            Value::Bool(flag) => self.out.push_str(&flag.to_string()),
            Value::Int(number, _) => self.out.push_str(&number.to_string()),
            Value::Float(number) => self.float(*number),
            Value::String(text) => self.string(text),
            Value::Version(version) => self.string(version.to_string().as_bytes()),
            Value::Time(time) => self.string(time.format("2006-01-02T15:04:05.999999999Z07:00").as_bytes()),
            Value::List(list) if list.is_nil => self.out.push_str("null"),
            Value::List(list) => self.items(['[', ']'], list.items.borrow().iter().map(|item| (None, item)))?,
            Value::Map(map) => self.items(['{', '}'], map.entries.borrow().iter().map(|(key, it)| (Some(key), it)))?,
        }
        allow_size(self.out.len())
    }

    fn items<'a>(
        &mut self,
        [open, close]: [char; 2],
        items: impl ExactSizeIterator<Item = (Option<&'a Text>, &'a Value)>,
    ) -> Outcome<()> {
        let is_empty = items.len() == 0;
        self.out.push(open);
        self.depth += 1;
        for (index, (key, item)) in items.enumerate() {
            self.out.push_str(if index > 0 { "," } else { "" });
            self.break_line();
            if let Some(key) = key {
                self.string(key);
                self.out.push_str(if self.style.indents { ": " } else { ":" });
            }
            self.value(item)?;
        }
        self.depth -= 1;
        if !is_empty {
            self.break_line();
        }
        self.out.push(close);
        Ok(())
    }

    fn break_line(&mut self) {
        if self.style.indents {
            self.out.extend(["\n", &"  ".repeat(self.depth)]);
        }
    }

    fn float(&mut self, number: f64) {
        self.is_finite &= number.is_finite();
        if number == 0.0 || (1e-6..1e21).contains(&number.abs()) {
            return self.out.push_str(&number.to_string());
        }
        let (mantissa, exponent) = strconv::scientific(number, None);
        self.out.push_str(&format!("{mantissa}e{exponent:+}"));
    }

    fn string(&mut self, text: &[u8]) {
        self.out.push('"');
        for unit in characters(text) {
            match unit {
                Ok(c @ ('"' | '\\')) => self.out.extend(['\\', c]),
                Ok('\x08') => self.out.push_str("\\b"),
                Ok('\x0c') => self.out.push_str("\\f"),
                Ok('\n') => self.out.push_str("\\n"),
                Ok('\r') => self.out.push_str("\\r"),
                Ok('\t') => self.out.push_str("\\t"),
                Ok(c @ ('<' | '>' | '&')) if !self.style.escapes_html => self.out.push(c),
                Ok(c @ (..'\x20' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}')) => {
                    self.out.push_str(&format!("\\u{:04x}", u32::from(c)));
                }
                Ok(c) => self.out.push(c),
                Err(_) => self.out.push_str("\\ufffd"),
            }
        }
        self.out.push('"');
    }
}
