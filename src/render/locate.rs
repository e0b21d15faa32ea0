//! Finding the line on which a field of a YAML document was written.

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

/// The line, from 1, of the keys and list indexes in `path`, or of as many of them as are there.
///
/// `document` counts as [`super::yaml::read`] does: from 0, and leaving out those that are empty.
pub(crate) fn line_of(text: &str, document: usize, path: &[&str]) -> Option<usize> {
    let events = Parser::new_from_str(text.trim_start_matches('\u{feff}')).map_while(Result::ok);
    let mut tokens = events.filter_map(|(event, span)| Some((Token::of(event)?, span.start.line())));

    let (mut node, mut line) = (Token::Empty, 0);
    for _ in 0..=document {
        skip(&node, &mut tokens);
        (node, line) = tokens.find(|(token, _)| *token != Token::Empty)?;
    }
    Some(line_within(&node, line, path, &mut tokens))
}

/// A node's first event, or the end of a collection.
#[derive(PartialEq)]
enum Token {
    Empty,
    Scalar(String),
    Mapping,
    Sequence,
    End,
}

impl Token {
    fn of(event: Event<'_>) -> Option<Self> {
        Some(match event {
            Event::Scalar(text, ScalarStyle::Plain, ..) if matches!(&*text, "" | "~" | "null") => Self::Empty,
            Event::Scalar(text, ..) => Self::Scalar(text.into_owned()),
            // What an alias stands for was written elsewhere, so a path ends here.
            Event::Alias(_) => Self::Scalar(String::new()),
            Event::MappingStart(..) => Self::Mapping,
            Event::SequenceStart(..) => Self::Sequence,
            Event::MappingEnd | Event::SequenceEnd => Self::End,
            _ => return None,
        })
    }
}

/// Reads the whole node that `first` began on `line`, since of a repeated key the last counts.
///
/// In a mapping, a child's line is that of its key.
fn line_within(first: &Token, line: usize, path: &[&str], tokens: &mut impl Iterator<Item = (Token, usize)>) -> usize {
    let (Some((step, rest)), Token::Mapping | Token::Sequence) = (path.split_first(), first) else {
        skip(first, tokens);
        return line;
    };
    let mut found = line;
    for index in 0_usize.. {
        let Some((mut node, line)) = tokens.next().filter(|(token, _)| *token != Token::End) else { break };
        let mut is_named = step.parse() == Ok(index);
        if *first == Token::Mapping {
            is_named = matches!(&node, Token::Scalar(key) if key == step);
            skip(&node, tokens);
            node = tokens.next().map_or(Token::Empty, |(value, _)| value);
        }
        if is_named { found = line_within(&node, line, rest, tokens) } else { skip(&node, tokens) }
    }
    found
}

/// Reads past the rest of the node that `first` began.
fn skip(first: &Token, tokens: &mut impl Iterator<Item = (Token, usize)>) {
    let mut depth = usize::from(matches!(first, Token::Mapping | Token::Sequence));
    while depth > 0 {
        match tokens.next() {
            Some((Token::Mapping | Token::Sequence, _)) => depth += 1,
            Some((Token::End, _)) => depth -= 1,
            Some(_) => {}
            None => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_leads_as_far_as_it_can() {
        let text = "---\n# empty\n---\na: {b: 1}\n---\nx: &x\n  b: 1\na:\n- b: 1\n- c:\n  b: *x\n";
        let cases: [(usize, &[&str], Option<usize>); 6] = [
            (0, &["a", "b"], Some(4)),
            (1, &[], Some(6)),
            (1, &["a", "1", "b"], Some(11)),
            (1, &["a", "1", "b", "b"], Some(11)),
            (1, &["a", "2", "b"], Some(8)),
            (2, &[], None),
        ];
        for (document, path, line) in cases {
            assert_eq!(line_of(text, document, path), line, "{document} {path:?}");
        }
    }

    #[test]
    fn a_repeated_key_stands_where_it_was_last_written() {
        assert_eq!(line_of("a:\n  b: 1\na:\n  c: 1\n  b: 2\nd: 3\n", 0, &["a", "b"]), Some(5));
    }
}
