//! What a shell's forms do to a variable's value.

use regex::Regex;

#[derive(Clone, Copy)]
pub(super) enum End {
    Front,
    Back,
}

/// The occurrences that a replacement takes.
#[derive(Clone, Copy)]
pub(super) enum Which {
    First,
    All,
    At(End),
}

pub(super) fn case(value: &str, upper: bool, all: bool) -> String {
    let (head, tail) = value.split_at(if all { value.len() } else { value.chars().next().map_or(0, char::len_utf8) });
    (if upper { head.to_uppercase() } else { head.to_lowercase() }) + tail
}

/// A negative offset counts from the end.
pub(super) fn slice(value: &str, offset: isize, length: Option<usize>) -> String {
    let start = usize::try_from(offset).unwrap_or_else(|_| value.chars().count().saturating_add_signed(offset));
    value.chars().skip(start).take(length.unwrap_or(usize::MAX)).collect()
}

/// `from` is plain text, as in clusterctl, and not a pattern.
pub(super) fn replace(value: &str, which: Which, from: &str, to: &str) -> String {
    match which {
        Which::First => value.replacen(from, to, 1),
        Which::All => value.replace(from, to),
        Which::At(End::Front) => value.strip_prefix(from).map_or(value.to_owned(), |rest| [to, rest].concat()),
        Which::At(End::Back) => value.strip_suffix(from).map_or(value.to_owned(), |rest| [rest, to].concat()),
    }
}

/// A malformed pattern matches nothing.
pub(super) fn trim(value: &str, end: End, longest: bool, pattern: &str) -> String {
    let (doomed, kept) = if longest { (".*", "(.*?)") } else { (".*?", "(.*)") };
    let doomed = expression(pattern, doomed);
    let whole = match end {
        End::Front => format!(r"(?s)\A{doomed}(.*)\z"),
        End::Back => format!(r"(?s)\A{kept}{doomed}\z"),
    };
    let kept = Regex::new(&whole).ok().and_then(|whole| whole.captures(value)?.get(1));
    kept.map_or(value, |kept| kept.as_str()).to_owned()
}

/// A shell pattern as a regular expression, with `star` for each `*`.
fn expression(pattern: &str, star: &str) -> String {
    let literal = |c: char| regex::escape(c.encode_utf8(&mut [0; 4]));
    let (mut out, mut in_class) = (String::new(), false);
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, in_class) {
            ('*', false) => out.push_str(star),
            ('?', false) => out.push('.'),
            ('[', false) => {
                in_class = true;
                out.push_str(chars.next_if(|c| matches!(c, '!' | '^')).map_or("[", |_| "[^"));
            }
            (']' | '-', true) => {
                in_class = c == '-';
                out.push(c);
            }
            ('\\', _) => out.push_str(&literal(chars.next().unwrap_or(c))),
            _ => out.push_str(&literal(c)),
        }
    }
    out
}
