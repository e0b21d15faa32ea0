//! A command keeps its programs, the names of its flags and variables, and the arguments that are known to be safe.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Secrets, safe};
use crate::render::redact::REDACTED;
use crate::render::regex;

/// A program follows these.
const BEFORE_PROGRAM: [&str; 11] = ["&&", "||", "|", ";", "do", "else", "env", "exec", "if", "sudo", "then"];
const WORDS: [&str; 20] = [
    ">",
    ">>",
    "<",
    "\\",
    "-",
    "--",
    "2>&1",
    ">&2",
    "apply",
    "containerd",
    "create",
    "daemon-reload",
    "delete",
    "enable",
    "install",
    "kubelet",
    "restart",
    "start",
    "success",
    "update",
];

static PROGRAM: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:\.?/)?[a-z][a-z0-9_./-]*$"));
/// More letters after one dash may be a value, as in `-phunter`.
static FLAG: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:--[a-z][a-z0-9-]*|-[a-zA-Z]{1,4})$"));
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s)^(--?[a-z][a-z0-9-]*|[A-Z][A-Z0-9_]*)=([^=].*)$"));

/// Where in a command the next word stands.
struct Reader<'a> {
    secrets: &'a mut Secrets,
    is_at_program: bool,
    /// The word before, if it is a flag.
    flag: String,
}

impl Reader<'_> {
    fn show(&mut self, word: &str) -> String {
        let (flag, is_at_program) = (std::mem::take(&mut self.flag), self.is_at_program);
        self.is_at_program = BEFORE_PROGRAM.contains(&word);
        if let Some((_, [name, value])) = ASSIGNMENT.captures(word).map(|found| found.extract()) {
            self.is_at_program = is_at_program;
            return format!("{name}={}", self.show_value(name, value, safe::names_a_secret(name)));
        }
        let is_secret = safe::names_a_secret(&flag);
        let is_subcommand = word.len() <= 4 && word.bytes().all(|byte| byte.is_ascii_lowercase()) && flag != "-p";
        let is_plain = self.is_at_program || is_subcommand || WORDS.contains(&word);
        if FLAG.is_match(word) {
            word.clone_into(&mut self.flag);
            word.to_owned()
        } else if safe::is_path(word) || (is_at_program && PROGRAM.is_match(word)) || (is_plain && !is_secret) {
            word.to_owned()
        } else if safe::is_word(word) && !is_secret && !safe::is_setting(&flag, word, false) {
            REDACTED.to_owned()
        } else {
            self.show_value(&flag, word, is_secret)
        }
    }

    fn show_value(&mut self, name: &str, value: &str, is_secret: bool) -> String {
        if safe::is_setting(name, value, is_secret) {
            return value.to_owned();
        }
        self.secrets.remember(value.trim_matches(['"', '\'']), is_secret);
        REDACTED.to_owned()
    }
}

/// A container's `command` begins with a program, and its `args` need not.
pub(super) fn take_from_words(secrets: &mut Secrets, words: &mut [Value], has_program: bool) {
    let mut reader = Reader { secrets, is_at_program: has_program, flag: String::new() };
    for word in words {
        let text = word.as_str().map_or_else(|| word.to_string(), str::to_owned);
        let is_script = ["-c", "-ec", "-xc"].contains(&reader.flag.as_str()) && text.contains(' ');
        *word = if is_script { take_from_line(reader.secrets, &text) } else { reader.show(&text) }.into();
    }
}

/// A shell's line or script. What is quoted counts as one word, and so does all from a here-document on.
pub(super) fn take_from_line(secrets: &mut Secrets, line: &str) -> String {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"(?s)(\s*)(;|\\\n|(?:<<.*|'[^']*'?|"(?:\\.|[^"])*"?|\\[^\n]|[^\s;])+)"#));
    let mut reader = Reader { secrets, is_at_program: true, flag: String::new() };
    let mut shown = String::new();
    for (_, [space, word]) in WORD.captures_iter(line).map(|found| found.extract()) {
        reader.is_at_program |= space.contains('\n');
        let word = if word == "\\\n" { word.to_owned() } else { reader.show(word) };
        if !(word == REDACTED && shown.ends_with(REDACTED) && !space.contains('\n')) {
            shown.extend([space, &word]);
        }
    }
    shown + &line[line.trim_end().len()..]
}
