//! YAML to and from JSON values.
//!
//! Reading follows kubectl: `0644` is octal, `yes` is true, and of a repeated key the last counts. Writing never folds a
//! string, and quotes any that a YAML 1.1 or 1.2 parser could take for something else.

use std::borrow::Cow;

use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use serde_saphyr::{DuplicateKeyPolicy, MessageFormatter, Options, UserMessageFormatter};

/// Enough for the largest manifests, which are bundles of CRDs.
const MAX_NODES: usize = 1_000_000;
/// A few lines of aliases to aliases can stand for billions of nodes.
const MAX_ALIASED_NODES: usize = 100_000;
/// The parser recurses, and takes 21 kB for each level in a debug build. A task has 2 MiB of stack.
const MAX_DEPTH: usize = 64;
const KEYWORDS: [&str; 12] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"];

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// Has the line and column, but no excerpt: the text may hold keys.
    #[error("invalid YAML: {0}")]
    Syntax(String),
    #[error("expected one YAML document, found {0}")]
    NotOne(usize),
}

/// Every document in `text` that is not empty. JSON objects may also follow one another, as `jq` prints them.
pub(crate) fn read(text: &str) -> Result<Vec<Value>, Error> {
    let text = text.trim_start_matches('\u{feff}');
    // JSON comes first, as YAML has neither its streams of values nor all the characters that its strings may hold.
    let json = || serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>().ok();
    text.trim_start().starts_with(['{', '[']).then(json).flatten().map_or_else(|| read_as_yaml(text), Ok)
}

pub(super) fn read_as_yaml(text: &str) -> Result<Vec<Value>, Error> {
    let text = with_strings_quoted(text.trim_start_matches('\u{feff}'));
    serde_saphyr::from_multiple_with_options(&text, options()).map_err(|error| Error::Syntax(explain(&error)))
}

pub(crate) fn options() -> Options {
    serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_NODES },
        budget: serde_saphyr::budget! {
            // One anchor may be used often. What its aliases add up to has a limit of its own.
            enforce_alias_anchor_ratio: false,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_documents: 100_000,
            max_depth: MAX_DEPTH,
        },
    }
}

/// Quotes the words that Go reads as strings and our parser does not. Lines keep their numbers.
fn with_strings_quoted(text: &str) -> String {
    let (mut out, mut copied) = (String::new(), 0);
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if let (Event::Scalar(word, ScalarStyle::Plain, ..), Some(range)) = (event, span.byte_range())
            && is_only_a_string_in_go(&word)
        {
            out.extend([text.get(copied..range.start).unwrap_or_default(), "'", &word, "'"]);
            copied = range.end;
        }
    }
    out + text.get(copied..).unwrap_or_default()
}

/// Go knows `true`, `True` and `TRUE` but not `tRUE`, and no number that overflows, as a hash such as `12e3456` does.
fn is_only_a_string_in_go(word: &str) -> bool {
    let is_usual = || word == word.to_ascii_uppercase() || !word.chars().skip(1).any(char::is_uppercase);
    (KEYWORDS.iter().any(|keyword| word.eq_ignore_ascii_case(keyword)) && !is_usual())
        || word.parse().is_ok_and(|number: f64| !number.is_finite())
}

/// What is wrong and where. The parser's own words name its options and its counters.
pub(crate) fn explain(error: &serde_saphyr::Error) -> String {
    error.render_with_formatter(&PlainWords)
}

struct PlainWords;

impl MessageFormatter for PlainWords {
    fn format_message<'a>(&self, error: &'a serde_saphyr::Error) -> Cow<'a, str> {
        use serde_saphyr::Error as Fault;
        match error {
            Fault::WithSnippet { error, .. } | Fault::AliasError { error, .. } => self.format_message(error),
            Fault::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
                format!("it has more than {MAX_DEPTH} levels of nesting").into()
            }
            Fault::Budget { .. } => "it is too large".into(),
            Fault::AliasReplayLimitExceeded { .. }
            | Fault::AliasExpansionLimitExceeded { .. }
            | Fault::AliasReplayStackDepthExceeded { .. } => "its aliases stand for too much".into(),
            Fault::UnknownAnchor { .. } => "an alias has no anchor before it".into(),
            other => UserMessageFormatter.format_message(other),
        }
    }
}

/// Takes out every key that has no value, as `kubectl apply` does.
pub(crate) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The same JSON, spelt so that a YAML parser reads every string as a JSON parser does.
pub(crate) fn escape_json(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    for c in json.chars() {
        // Characters below the space stand only between tokens: within a string JSON has escaped them.
        if c < ' ' || is_printable(c) { out.push(c) } else { out.push_str(&escape(c)) }
    }
    out
}

fn escape(c: char) -> String {
    format!("\\u{:04x}", u32::from(c))
}

/// The only document in `text`, or null if it has none.
pub(crate) fn read_one(text: &str) -> Result<Value, Error> {
    let mut documents = read(text)?;
    match documents.len() {
        0 | 1 => Ok(documents.pop().unwrap_or_default()),
        count => Err(Error::NotOne(count)),
    }
}

/// One document, in block style, ending in a newline.
pub(crate) fn write(value: &Value) -> String {
    let mut out = String::new();
    write_node(&mut out, value, 0);
    out
}

/// A stream in which `---` opens each document.
pub(crate) fn write_all<'a>(documents: impl IntoIterator<Item = &'a Value>) -> String {
    documents.into_iter().flat_map(|document| ["---\n".to_owned(), write(document)]).collect()
}

/// Writes `value` from the current position, and its further lines at `indent`.
fn write_node(out: &mut String, value: &Value, indent: usize) {
    let margin = " ".repeat(indent);
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (position, (key, field)) in fields.iter().enumerate() {
                out.push_str(if position == 0 { "" } else { &margin });
                out.push_str(&if is_plain(key) { key.clone() } else { double_quoted(key) });
                let (lead, inner) = match field {
                    Value::Object(nested) if !nested.is_empty() => (format!(":\n{margin}  "), indent + 2),
                    Value::Array(nested) if !nested.is_empty() => (format!(":\n{margin}"), indent),
                    _ => (": ".to_owned(), indent + 2),
                };
                out.push_str(&lead);
                write_node(out, field, inner);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (position, item) in items.iter().enumerate() {
                out.push_str(if position == 0 { "" } else { &margin });
                out.push_str("- ");
                write_node(out, item, indent + 2);
            }
        }
        Value::String(text) => out.extend([string(text, &margin).as_str(), "\n"]),
        other => out.extend([other.to_string().as_str(), "\n"]),
    }
}

/// Prefers a style that needs no escapes, so that Jinja expressions in cloud-config reach cloud-init as written.
fn string(text: &str, margin: &str) -> String {
    let one_line = text.chars().all(is_printable);
    if is_plain(text) {
        text.to_owned()
    } else if one_line && !text.contains(['"', '\\']) {
        format!("\"{text}\"")
    } else if one_line && !text.contains('\'') {
        format!("'{text}'")
    } else {
        literal_block(text, margin).unwrap_or_else(|| double_quoted(text))
    }
}

fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " _-./:=+@,()".contains(c))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !KEYWORDS.iter().any(|keyword| text.eq_ignore_ascii_case(keyword))
}

/// Whether every parser takes `c` as itself: YAML 1.1 has line breaks beyond ASCII.
fn is_printable(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// `None` where a block would need an indentation indicator, or its trailing blank lines kept.
fn literal_block(text: &str, margin: &str) -> Option<String> {
    let (header, body) = text.strip_suffix('\n').map_or(("|-", text), |body| ("|", body));
    let fits = !margin.is_empty()
        && body.chars().all(|c| is_printable(c) || c == '\n' || c == '\t')
        && body.starts_with(|c: char| !c.is_whitespace())
        && body.rsplit('\n').next().is_some_and(|last| !last.trim().is_empty());
    let lines = body.split('\n').flat_map(|line| ["\n", if line.is_empty() { "" } else { margin }, line]);
    fits.then(|| std::iter::once(header).chain(lines).collect())
}

fn double_quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\t' => out.push_str("\\t"),
            c if is_printable(c) => out.push(c),
            c => out.push_str(&escape(c)),
        }
    }
    out.push('"');
    out
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_from_windows_reads_like_any_other() {
        let text = "\u{feff}a: |\r\n  x\r\n  y\r\n---\r\n# nothing\r\n---\r\nmode: 0644\r\nsize: \"16\"\r\n";
        assert_eq!(read(text).unwrap(), [json!({ "a": "x\ny\n" }), json!({ "mode": 0o644, "size": "16" })]);
    }

    #[test]
    fn an_error_gives_the_line_but_not_its_text() {
        let message = read("a: 1\nb: 2\nkey: hunter2: x\n").unwrap_err().to_string();
        assert!(message.contains("line 3") && !message.contains("hunter2"), "{message}");
    }

    #[test]
    fn input_past_a_limit_is_refused() {
        let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{m}, *a{m}, *a{m}]\n", m = n - 1)).collect();
        let long_aliases = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(100));
        for text in
            [format!("a0: &a0 x\n{laughs}"), long_aliases, "[".repeat(200) + &"]".repeat(200), "- ".repeat(50_000)]
        {
            let message = read(&text).unwrap_err().to_string();
            assert!(!message.contains(['{', '_', '=']), "{message}");
        }
        assert!(read(&format!("a: &a x\nb: [{}]", "*a, ".repeat(500))).is_ok());
    }

    #[test]
    fn what_kubectl_takes_is_read_as_it_reads_it() {
        let cases = [
            ("a: {b: 1}\nc: 2\na: {d: 3}", json!({"a": {"d": 3}, "c": 2})),
            ("x: &x {a: 1}\nz: {<<: *x, a: 2, a: 3}", json!({"x": {"a": 1}, "z": {"a": 3}})),
            (r#"{"a": 1, "a": 2}"#, json!({"a": 2})),
            ("[12e3456, nan, inf, yEs, Yes]", json!(["12e3456", "nan", "inf", "yEs", true])),
            ("{\"a\": \"\u{7f} \u{85} \u{2028} \\ud83d\\ude00\"}", json!({"a": "\u{7f} \u{85} \u{2028} \u{1f600}"})),
        ];
        for (text, want) in cases {
            assert_eq!(read_one(text).unwrap(), want, "{text}");
        }
    }

    #[test]
    fn an_error_names_no_option_of_the_parser() {
        for text in ["a: !!binary /w==", "a: .inf", "a: *b", "a: &a [*a]", "? [a]\n: b", "~: a", "a: &a .inf\nb: *a"] {
            let message = read(text).err().map(|error| error.to_string()).unwrap_or_default();
            assert!(!["Option", "policy", "_", "{"].iter().any(|it| message.contains(it)), "{text}: {message}");
        }
    }

    #[test]
    fn json_for_a_yaml_parser_escapes_what_that_would_change_or_refuse() {
        let value = json!({"\u{85}": "é \u{2028}\u{2029} \u{7f}\u{9f}\u{feff}\u{ffff}\n"});
        assert_eq!(escape_json(&value.to_string()), r#"{"\u0085":"é \u2028\u2029 \u007f\u009f\ufeff\uffff\n"}"#);
        assert_eq!(read_as_yaml(&escape_json(&format!("{value:#}"))).unwrap(), [value]);
    }

    #[test]
    fn output_looks_like_kubectls() {
        let value = json!({ "a": [{ "b": "two\nlines\n", "c": [] }, [1, null]], "d": { "e": "no", "f": "0644" } });
        let want = "a:\n- b: |\n    two\n    lines\n  c: []\n- - 1\n  - null\nd:\n  e: \"no\"\n  f: \"0644\"\n";
        assert_eq!(write(&value), want);
    }

    #[test]
    fn jinja_expressions_are_never_escaped() {
        for text in [r#"{{ ds["a"] }}"#, "{{ ds['a'] }}", r#"echo "{{ ds['a'] }}""#] {
            assert!(write(&json!([text])).contains(text), "{text}");
        }
    }

    fn text() -> impl Strategy<Value = String> {
        prop_oneof![
            "[ -~]{0,12}",
            "[a \n\t\r'\"#:|\\\\\u{7f}\u{85}\u{2028}\u{feff}é-]{0,8}",
            "(null|~|No|1e3|0x1f|1_0|\\.inf|NaN|2001-01-01|12:30|<<|---|\\.\\.\\.)",
        ]
    }

    proptest! {
        #[test]
        fn any_string_is_read_back_as_it_was(key in text(), text in text()) {
            let value = json!({ "list": [text, { key: text }], "then": text });
            prop_assert_eq!(read_as_yaml(&write(&value)).unwrap(), [value]);
        }
    }
}
