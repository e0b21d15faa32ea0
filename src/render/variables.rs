//! `${VAR}` substitution, as in clusterctl's templates.
//!
//! `${VAR:=x}`, `${VAR:-x}` and `${VAR=x}` give `x` where `VAR` is unset or empty, and `x` may hold variables itself.
//! `$$` is a dollar sign. A bare `$VAR` is left alone, for the shell scripts that manifests carry.

use std::collections::BTreeSet;

/// Bounds the recursion over defaults within defaults.
const MAX_NESTING: usize = 16;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    #[error("no value for {}: set each as an environment variable", .0.join(", "))]
    Missing(Vec<String>),
    #[error("line {line}: expected ${{NAME}} or ${{NAME:=default}}; write $${{ to keep the text as it is")]
    Syntax { line: usize },
}

/// Replaces the variables in `text` by what `lookup` gives. Values are not scanned again.
pub(crate) fn substitute(text: &str, lookup: impl Fn(&str) -> Option<String>) -> Result<String, Error> {
    let mut scanner = Scanner { text, rest: text, lookup: &lookup };
    let Expansion { text, missing } = scanner.expand(0)?;
    if missing.is_empty() { Ok(text) } else { Err(Error::Missing(missing.into_iter().collect())) }
}

#[derive(Default)]
struct Expansion {
    text: String,
    missing: BTreeSet<String>,
}

struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
    lookup: &'a dyn Fn(&str) -> Option<String>,
}

impl<'a> Scanner<'a> {
    /// Expands to the end of the text or, within a default, to its closing brace.
    fn expand(&mut self, depth: usize) -> Result<Expansion, Error> {
        let mut out = Expansion::default();
        while depth == 0 || !self.rest.starts_with('}') {
            if self.skip("$$") {
                out.text.push('$');
            } else if self.skip("${") {
                let value = self.variable(depth)?;
                out.text.push_str(&value.text);
                out.missing.extend(value.missing);
            } else {
                let mut chars = self.rest.chars();
                let Some(next) = chars.next() else { break };
                out.text.push(next);
                self.rest = chars.as_str();
            }
        }
        Ok(out)
    }

    /// Expands the variable whose `${` has just been read.
    fn variable(&mut self, depth: usize) -> Result<Expansion, Error> {
        let start = self.text.len() - self.rest.len();
        self.take_while(|c| c == ' ');
        let name = self.take_while(|c| c.is_alphanumeric() || c == '_');
        self.take_while(|c| c == ' ');
        let has_default = depth < MAX_NESTING && [":=", ":-", "="].iter().any(|operator| self.skip(operator));
        let default = if has_default { Some(self.expand(depth + 1)?) } else { None };
        if name.is_empty() || !self.skip("}") {
            return Err(Error::Syntax { line: 1 + self.text.bytes().take(start).filter(|&b| b == b'\n').count() });
        }
        Ok(match ((self.lookup)(name), default) {
            (Some(text), Some(default)) if text.is_empty() => default,
            (Some(text), _) => Expansion { text, ..Expansion::default() },
            (None, Some(default)) => default,
            (None, None) => Expansion { missing: [name.to_owned()].into(), ..Expansion::default() },
        })
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn expand(text: &str) -> Result<String, Error> {
        let known = [("NAME", "dev"), ("EMPTY", ""), ("TRICKY", "${NAME}")];
        substitute(text, |name| known.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
    }

    #[test]
    fn variables_expand_as_in_clusterctl() {
        let cases = [
            ("${NAME}-${ NAME }", "dev-dev"),
            ("${NAME:=x} ${UNSET:=x} ${UNSET:-y} ${UNSET=z}", "dev x y z"),
            ("${EMPTY}|${EMPTY:=x}|${UNSET:=}", "|x|"),
            (r#"${UNSET:=["10.0.0.0/8"]}"#, r#"["10.0.0.0/8"]"#),
            ("${UNSET:=${NAME}-md} ${NAME:=${UNSET}}", "dev-md dev"),
            ("$NAME $${NAME} $(date) {} $", "$NAME ${NAME} $(date) {} $"),
            ("${TRICKY}", "${NAME}"),
        ];
        for (text, want) in cases {
            assert_eq!(expand(text).as_deref(), Ok(want), "{text}");
        }
    }

    #[test]
    fn every_missing_variable_is_named_once() {
        assert_eq!(expand("${B} ${A} ${B}"), Err(Error::Missing(vec!["A".into(), "B".into()])));
    }

    #[test]
    fn a_malformed_variable_is_located() {
        for text in ["a\n${NAME", "a\n${}", "a\n${UNSET:=x\n", "a\n${NAME%%x}"] {
            assert_eq!(expand(text), Err(Error::Syntax { line: 2 }), "{text}");
        }
        assert_eq!(expand(&"${A:=".repeat(100_000)), Err(Error::Syntax { line: 1 }));
    }

    /// Dense in what the scanner reacts to.
    const SOUP: &str = r"(\$\{|\$|\{|\}|:=|:-|=| |\n|NAME|EMPTY|UNSET|TRICKY|é|\PC){0,40}";

    /// A well-formed template, and what it expands to.
    fn template() -> impl Strategy<Value = (String, String)> {
        let fixed = |text: &str, expanded: &str| Just((text.to_owned(), expanded.to_owned()));
        let leaf = prop_oneof![
            "[^$}]{0,5}".prop_map(|text| (text.clone(), text)),
            fixed("$$", "$"),
            fixed("${ NAME }", "dev"),
            fixed("${TRICKY}", "${NAME}"),
        ];
        leaf.prop_recursive(8, 64, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(|parts| parts.into_iter().unzip()),
                ("UNSET|EMPTY|NAME", ":=|:-|=", inner).prop_map(|(name, operator, (text, default))| {
                    (format!("${{{name}{operator}{text}}}"), if name == "NAME" { "dev".to_owned() } else { default })
                }),
            ]
        })
    }

    proptest! {
        #[test]
        fn a_well_formed_template_expands_part_by_part((text, expanded) in template()) {
            prop_assert_eq!(expand(&text), Ok(expanded));
        }

        #[test]
        fn doubling_every_dollar_sign_protects_any_text(text in SOUP) {
            prop_assert_eq!(expand(&text.replace('$', "$$")), Ok(text));
        }

        #[test]
        fn any_error_points_into_the_text(text in SOUP) {
            match expand(&text) {
                Ok(expanded) => prop_assert!(text.contains('$') || expanded == text),
                Err(Error::Missing(names)) => prop_assert!(names.iter().all(|name| text.contains(name))),
                Err(Error::Syntax { line }) => prop_assert!(text.split('\n').nth(line - 1).unwrap().contains('$')),
            }
        }
    }
}
