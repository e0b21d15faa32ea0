//! Removing secrets from text that cannot be withheld, such as a log.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::{Secrets, command, safe};
use crate::render::redact::{REDACTED, redact};
use crate::render::regex;

/// A shorter value would be found in any text.
const MIN_VALUE_BYTES: usize = 6;

pub(crate) struct Filter {
    certain: Values,
    all: Values,
}

impl From<Secrets> for Filter {
    fn from(Secrets { certain, possible, shown }: Secrets) -> Self {
        let all = possible.difference(&shown).chain(&certain).collect();
        Self { all: Values::new(all), certain: Values::new(certain.iter().collect()) }
    }
}

impl Filter {
    pub(crate) fn text(&self, text: &str) -> String {
        // How a bootstrap's log, and the report of its failure, quote a command.
        static COMMANDS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            [
                r"(?m)((?:^|^\+ |during )`)(.*?)((?:`|\.\.\.)(?:$|\. Its output|, with no output))",
                r"(`)(.*?)((?:`|\.\.\.) (?:failed with exit code|exited with))",
            ]
            .map(regex)
        });
        let withhold = |found: &Captures<'_>| {
            format!("{}{}{}", &found[1], command::take_from_line(&mut Secrets::default(), &found[2]), &found[3])
        };
        let text = self.all.remove_from(text);
        redact(&COMMANDS.iter().fold(text, |text, quoted| quoted.replace_all(&text, withhold).into_owned()))
    }

    /// For an object that [`Secrets::take_from`] has seen.
    pub(crate) fn object(&self, object: &mut Value) {
        self.field("", object);
    }

    fn field(&self, field: &str, value: &mut Value) {
        match value {
            Value::String(text) if safe::is_prose(field) => *text = self.text(text),
            Value::String(text) => *text = redact(&self.certain.remove_from(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.field(field, item)),
            Value::Object(fields) => fields.iter_mut().for_each(|(field, value)| self.field(field, value)),
            _ => {}
        }
    }
}

/// By their first bytes, so that a text is read once however many they are.
struct Values(HashMap<[u8; MIN_VALUE_BYTES], Vec<String>>);

impl Values {
    fn new(values: BTreeSet<&String>) -> Self {
        let mut by_start = HashMap::<_, Vec<_>>::new();
        for value in values.into_iter().filter(|value| !REDACTED.contains(value.as_str())) {
            if let Some(start) = value.as_bytes().first_chunk() {
                by_start.entry(*start).or_default().push(value.clone());
            }
        }
        Self(by_start)
    }

    /// Values that overlap go together.
    fn remove_from(&self, text: &str) -> String {
        let (mut kept, mut done) = (String::with_capacity(text.len()), 0);
        for (at, _) in text.char_indices() {
            let rest = &text[at..];
            let candidates = rest.as_bytes().first_chunk().and_then(|start| self.0.get(start)).into_iter().flatten();
            let Some(length) = candidates.filter(|it| rest.starts_with(*it)).map(String::len).max() else { continue };
            if at >= done {
                kept.extend([&text[done..at], REDACTED]);
            }
            done = done.max(at + length);
        }
        kept + &text[done..]
    }
}
