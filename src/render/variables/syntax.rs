//! Splitting a template into text and variables.

use super::Error;
use super::reshape::{End, Which};

/// Bounds the recursion over variables within variables.
const MAX_NESTING: usize = 16;

pub(super) enum Part<'a> {
    Text(&'a str),
    Variable(&'a str, Form<'a>),
}

pub(super) enum Form<'a> {
    Value,
    /// `${VAR:=x}`
    Default {
        written: &'a str,
        parts: Vec<Part<'a>>,
    },
    /// `${#VAR}`
    Length,
    /// `${VAR^}`, `${VAR,,}`
    Case {
        upper: bool,
        all: bool,
    },
    /// `${VAR:1:2}`
    Slice {
        offset: isize,
        length: Option<usize>,
    },
    /// `${VAR#x}`, `${VAR%%x}`
    Trim {
        end: End,
        longest: bool,
        pattern: Vec<Part<'a>>,
    },
    /// `${VAR/x/y}`
    Replace {
        which: Which,
        from: Vec<Part<'a>>,
        to: Vec<Part<'a>>,
    },
}

pub(super) fn parse(text: &str) -> Result<Vec<Part<'_>>, Error> {
    Scanner { text, rest: text }.parts(0, &[], false)
}

struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    /// Reads to the end of the text, or to one of `stops`. Only a replacement has `escapes`: `\/` and `\\`.
    fn parts(&mut self, depth: usize, stops: &[char], escapes: bool) -> Result<Vec<Part<'a>>, Error> {
        let mut parts = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with(stops) {
            parts.push(if self.skip("${") {
                self.variable(depth + 1)?
            } else if self.skip("$$") || self.skip("$") {
                Part::Text("$")
            } else if escapes && self.skip(r"\/") {
                Part::Text("/")
            } else if escapes && self.skip(r"\\") || self.skip(r"\") {
                Part::Text(r"\")
            } else {
                Part::Text(self.take_while(|c| c != '$' && c != '\\' && !stops.contains(&c)))
            });
        }
        Ok(parts)
    }

    /// Reads the variable whose `${` has just been read.
    fn variable(&mut self, depth: usize) -> Result<Part<'a>, Error> {
        let before = self.read_since(self.text);
        let malformed = || Error::Syntax { line: 1 + before.matches('\n').count() };
        let is_length = self.skip("#");
        self.take_while(|c| c == ' ');
        let name = self.take_while(|c| c.is_alphanumeric() || c == '_');
        self.take_while(|c| c == ' ');
        if name.is_empty() || depth > MAX_NESTING {
            return Err(malformed());
        }
        let form = if is_length { Some(Form::Length) } else { self.form(depth)? };
        form.filter(|_| self.skip("}")).map(|form| Part::Variable(name, form)).ok_or_else(malformed)
    }

    /// `None` if it is malformed.
    fn form(&mut self, depth: usize) -> Result<Option<Form<'a>>, Error> {
        // clusterctl takes `:?` and `:+` for defaults too.
        let operators =
            [":=", ":-", ":?", ":+", "=", ":", "^^", "^", ",,", ",", "##", "#", "%%", "%", "//", "/#", "/%", "/"];
        let Some(operator) = operators.into_iter().find(|operator| self.skip(operator)) else {
            return Ok(Some(Form::Value));
        };
        let (start, is_doubled) = (self.rest, operator.len() == 2);
        Ok(Some(match operator {
            ":" => return Ok(self.slice()),
            "^^" | "^" | ",," | "," => Form::Case { upper: operator.starts_with('^'), all: is_doubled },
            "##" | "#" | "%%" | "%" => {
                let end = if operator.starts_with('#') { End::Front } else { End::Back };
                Form::Trim { end, longest: is_doubled, pattern: self.parts(depth, &['}'], false)? }
            }
            "//" => self.replacement(Which::All, depth)?,
            "/#" => self.replacement(Which::At(End::Front), depth)?,
            "/%" => self.replacement(Which::At(End::Back), depth)?,
            "/" => self.replacement(Which::First, depth)?,
            _ => {
                let parts = self.parts(depth, &['}'], false)?;
                Form::Default { written: self.read_since(start), parts }
            }
        }))
    }

    fn slice(&mut self) -> Option<Form<'a>> {
        let number = |scanner: &mut Self| scanner.take_while(|c| c.is_ascii_digit() || c == ' ' || c == '-').trim();
        let offset = number(self).parse().ok()?;
        let length = if self.skip(":") { Some(number(self).parse().ok()?) } else { None };
        Some(Form::Slice { offset, length })
    }

    fn replacement(&mut self, which: Which, depth: usize) -> Result<Form<'a>, Error> {
        let from = self.parts(depth, &['/', '}'], true)?;
        self.skip("/");
        Ok(Form::Replace { which, from, to: self.parts(depth, &['}'], true)? })
    }

    /// What has been read since `earlier` was the rest.
    fn read_since(&self, earlier: &'a str) -> &'a str {
        earlier.split_at(earlier.len() - self.rest.len()).0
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
