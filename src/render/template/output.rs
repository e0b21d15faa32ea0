//! The output of a patch's template, read as Go's YAML parser reads it.

use std::ops::Range;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use crate::render::yaml;

/// The first document, or null.
pub(crate) fn read_output(text: &str) -> Result<Value, yaml::Error> {
    let documents = yaml::read_as_yaml(&disambiguated(text))?;
    let mut value = documents.into_iter().next().unwrap_or_default();
    restore_integers(&mut value);
    Ok(value)
}

/// Spells out Go's reading where our parser has another. Lines keep their numbers.
fn disambiguated(text: &str) -> String {
    let (mut out, mut copied) = (String::new(), 0);
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let edit = match (event, span.byte_range()) {
            (Event::Scalar(_, ScalarStyle::Literal | ScalarStyle::Folded, ..), Some(range)) => {
                unterminated(text, range)
            }
            _ => None,
        };
        if let Some((range, new)) = edit {
            out.extend([text.get(copied..range.start).unwrap_or_default(), &new]);
            copied = range.end;
        }
    }
    out + text.get(copied..).unwrap_or_default()
}

/// A block that ends the text without a line break gets none in Go. Gives it the header that says so.
fn unterminated(text: &str, content: Range<usize>) -> Option<(Range<usize>, String)> {
    let last_line = text.get(content.clone())?.rsplit('\n').next()?;
    if content.end < text.len() || last_line.trim().is_empty() {
        return None;
    }
    let start = 1 + text.get(..content.start)?.rfind(['|', '>'])?;
    let header = text.get(start..)?.split(char::is_whitespace).next()?;
    Some((start..start + header.len(), header.replace(['+', '-'], "") + "-"))
}

/// Templates print large numbers as floats, such as `2e+07`.
fn restore_integers(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(restore_integers),
        Value::Array(items) => items.iter_mut().for_each(restore_integers),
        Value::Number(number) if number.is_f64() => {
            if let Some(Ok(integer)) = number.as_f64().map(|float| float.to_string().parse::<i64>()) {
                *value = integer.into();
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn output_is_read_as_in_go() {
        let cases = [
            (
                "[é, Yes, yEs, nULL, NULL, 2e+07, 1.30, 12e3456]",
                json!(["é", true, "yEs", "nULL", null, 20_000_000, 1.3, "12e3456"]),
            ),
            ("a: 1\na: 2\n---\nb: 3", json!({"a": 2})),
            ("a: |\n  x | y\nb: |+\n  > z\n  end", json!({"a": "x | y\n", "b": "> z\nend"})),
            (">\n a\n b", json!("a b")),
            ("|\n  a\n ", json!("a\n")),
            ("a: |\n  x\n# note", json!({"a": "x\n"})),
            ("", json!(null)),
        ];
        for (text, want) in cases {
            assert_eq!(read_output(text).unwrap(), want, "{text:?}");
        }
    }
}
