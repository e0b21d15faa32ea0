//! Fitting text to a terminal. What goes to a file or a pipe is never wrapped or cut.

use std::io;

use terminal_size::terminal_size_of;

/// In a narrower terminal, wrapping would leave nothing to read.
const MIN_WIDTH: usize = 40;
/// An indented line that begins so is there to be copied.
const PROGRAMS: [&str; 6] = ["capdock ", "kubectl ", "clusterctl ", "docker ", "podman ", "sudo "];

/// How many columns a line may take. `None` where there is no terminal.
pub(super) type Width = Option<usize>;

pub(super) fn stdout() -> Width {
    width(io::stdout())
}

pub(super) fn stderr() -> Width {
    width(io::stderr())
}

fn width(stream: impl std::os::fd::AsFd) -> Width {
    terminal_size_of(stream).map(|(columns, _)| usize::from(columns.0).max(MIN_WIDTH))
}

/// A result for people.
pub(super) fn prose(text: String) -> String {
    wrap(&text, stdout())
}

pub(super) fn columns(text: &str) -> usize {
    text.chars().count()
}

/// Breaks long lines between words, and keeps their indentation. Commands stay whole.
pub(super) fn wrap(text: &str, width: Width) -> String {
    let Some(width) = width else { return text.to_owned() };
    text.split('\n').map(|line| wrap_line(line, width)).collect::<Vec<_>>().join("\n")
}

fn wrap_line(line: &str, width: usize) -> String {
    let content = line.trim_start_matches([' ', '*', '•', '✓', '✗']);
    let margin = columns(line) - columns(content);
    if line.starts_with(' ') && PROGRAMS.iter().any(|program| content.starts_with(program)) {
        return line.to_owned();
    }
    let (mut text, mut used) = (line.strip_suffix(content).unwrap_or_default().to_owned(), margin);
    let mut is_quoted = false;
    let ends_word = |character| {
        is_quoted ^= character == '`';
        character == ' ' && !is_quoted
    };
    let words: Vec<_> = content.split_inclusive(ends_word).collect();
    // A quotation that no line can hold is broken like any other text.
    let is_too_long = |word: &str| margin + columns(word.trim_end()) > width;
    let pieces = words.iter().flat_map(|word| word.split_inclusive(|it| it == ' ' && is_too_long(word)));
    for word in pieces {
        if used > margin && used + columns(word.trim_end()) > width && word != " " {
            text.truncate(text.trim_end().len());
            text += &format!("\n{:margin$}", "");
            used = margin;
        }
        text += word;
        used += columns(word);
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_line_breaks_between_words_and_never_within_a_command() {
        let cases = [
            ("one two three four five six", "one two three four\nfive six"),
            ("  * one two three four five", "  * one two three\n    four five"),
            ("Now run `capdock start` again", "Now run\n`capdock start`\nagain"),
            ("  kubectl get nodes --output wide", "  kubectl get nodes --output wide"),
            ("in /a/path/that/is/much/too/long.", "in\n/a/path/that/is/much/too/long."),
        ];
        for (line, expected) in cases {
            assert_eq!(wrap(line, Some(20)), expected);
            assert_eq!(wrap(line, None), line);
        }
    }

    proptest! {
        #[test]
        fn wrapping_loses_no_word_and_leaves_no_long_line(text in "( {0,4}([a-z`é]{1,12} ){0,30}x\n){0,3}") {
            let wrapped = wrap(&text, Some(MIN_WIDTH));
            prop_assert!(wrapped.split_whitespace().eq(text.split_whitespace()));
            prop_assert!(wrapped.lines().all(|line| columns(line) <= MIN_WIDTH), "{wrapped}");
        }
    }
}
