//! Text in and out: YAML, Go templates, `${VAR}` substitution and shell words. Nothing here does I/O.

pub(crate) mod duration;
pub(crate) mod locate;
pub(crate) mod pattern;
pub(crate) mod redact;
pub(crate) mod shell;
pub(crate) mod template;
pub(crate) mod text;
pub(crate) mod url;
pub(crate) mod variables;
pub(crate) mod yaml;

/// A regular expression that is part of the program.
pub(crate) fn regex(literal: &str) -> regex::Regex {
    regex::Regex::new(literal).expect("the pattern is part of the program")
}
