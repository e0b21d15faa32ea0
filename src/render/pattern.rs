//! Regular expressions in Go's syntax, which differs from the `regex` crate's in what is a literal and what is ASCII.

use regex::bytes::{Regex, RegexBuilder};

/// Go's limit on a counted repetition.
const MAX_REPEAT: u32 = 1000;
pub(crate) const MAX_COMPILED_BYTES: usize = 1 << 20;
/// Most regular expressions compile to less than this, and pay for no more.
pub(crate) const SMALL_COMPILED_BYTES: usize = 32 << 10;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{pattern:?} is not a regular expression: {cause}")]
pub(crate) struct InvalidPattern {
    pattern: String,
    cause: String,
}

pub(crate) fn compile(pattern: &str) -> Result<Regex, InvalidPattern> {
    compile_within(pattern, MAX_COMPILED_BYTES)
}

/// Compiling takes time in proportion to the result, and gives up once that passes `bytes`.
pub(crate) fn compile_within(pattern: &str, bytes: usize) -> Result<Regex, InvalidPattern> {
    let invalid = |cause: &str| InvalidPattern { pattern: pattern.chars().take(100).collect(), cause: cause.into() };
    let translated = Translation { rest: pattern }.expression().map_err(invalid)?;
    // All but the last line of the crate's message show the translation, which the user has never seen.
    RegexBuilder::new(&translated)
        .size_limit(bytes)
        .build()
        .map_err(|error| invalid(error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ")))
}

type Result<T, E = &'static str> = std::result::Result<T, E>;

enum Atom {
    Literal(char),
    Class(String),
}

impl std::fmt::Display for Atom {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Literal(c) => write!(f, r"\x{{{:x}}}", u32::from(*c)),
            Self::Class(class) => f.write_str(class),
        }
    }
}

struct Translation<'a> {
    rest: &'a str,
}

impl<'a> Translation<'a> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }

    fn expression(mut self) -> Result<String> {
        let mut out = String::new();
        let mut repeated = false;
        loop {
            if let Some(repetition) = self.repetition()? {
                if repeated {
                    return Err("a repetition is repeated");
                }
                out.extend([repetition, if self.eat("?") { "?" } else { "" }]);
                repeated = true;
                continue;
            }
            repeated = false;
            let piece = match self.next() {
                None => return Ok(out),
                Some('(') => self.group()?,
                Some('[') => self.class()?,
                Some('\\') => self.escape_outside_class()?,
                Some(c @ (')' | '|' | '.' | '^' | '$')) => c.to_string(),
                Some(c) => Atom::Literal(c).to_string(),
            };
            out.push_str(&piece);
        }
    }

    /// A brace that opens no count is a literal.
    fn repetition(&mut self) -> Result<Option<&'a str>> {
        if let Some(operator) = ["*", "+", "?"].into_iter().find(|operator| self.eat(operator)) {
            return Ok(Some(operator));
        }
        let Some(inside) = self.rest.strip_prefix('{') else { return Ok(None) };
        let after = inside.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
        let counts = inside.strip_suffix(after).unwrap_or_default();
        if !after.starts_with('}') || counts.is_empty() || counts.starts_with(',') || counts.matches(',').count() > 1 {
            return Ok(None);
        }
        if !counts.split_terminator(',').all(|count| count.parse().is_ok_and(|count: u32| count <= MAX_REPEAT)) {
            return Err("a count is over 1000");
        }
        let (repetition, rest) = self.rest.split_at(counts.len() + 2);
        self.rest = rest;
        Ok(Some(repetition))
    }

    fn group(&mut self) -> Result<String> {
        const UNKNOWN: &str = "look-around and flags other than i, m, s and U are not supported";
        if self.eat("?P<") || self.eat("?<") {
            let is_name = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            return Ok(format!("(?P<{}>", self.until(">").filter(is_name).ok_or(UNKNOWN)?));
        }
        if !self.eat("?") {
            return Ok("(".into());
        }
        let mut out = String::from("(?");
        loop {
            match self.next() {
                Some(flag @ ('i' | 'm' | 's' | 'U' | '-')) => out.push(flag),
                Some(end @ (':' | ')')) => return Ok(format!("{out}{end}")),
                _ => return Err(UNKNOWN),
            }
        }
    }

    fn class(&mut self) -> Result<String> {
        let mut out = String::from(if self.eat("^") { "[^" } else { "[" });
        loop {
            let first = self.member()?;
            out.push_str(&first.to_string());
            if matches!(first, Atom::Literal(_)) && !self.rest.starts_with("-]") && self.eat("-") {
                let last @ Atom::Literal(_) = self.member()? else { return Err("a range ends in a class") };
                out.push_str(&format!("-{last}"));
            }
            if self.eat("]") {
                return Ok(out + "]");
            }
        }
    }

    fn member(&mut self) -> Result<Atom> {
        const NAMED: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
        if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
            self.rest = rest;
            let known = NAMED.split(' ').any(|known| known == name.trim_start_matches('^'));
            return known.then(|| Atom::Class(format!("[:{name}:]"))).ok_or("a class name is unknown");
        }
        match self.next().ok_or("a [ is not closed")? {
            '\\' => self.escape(),
            c => Ok(Atom::Literal(c)),
        }
    }

    fn escape_outside_class(&mut self) -> Result<String> {
        if self.eat("Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            return Ok(quoted.chars().map(|c| Atom::Literal(c).to_string()).collect());
        }
        match ["A", "z", "b", "B"].into_iter().find(|anchor| self.eat(anchor)) {
            Some(anchor) => Ok(format!(r"(?-u:\{anchor})")),
            None => Ok(self.escape()?.to_string()),
        }
    }

    fn escape(&mut self) -> Result<Atom> {
        const UNKNOWN: &str = "an escape is unknown, as back-references are";
        let code = |digits: &str, radix| u32::from_str_radix(digits, radix).ok().and_then(char::from_u32);
        let is_octal = |c: char| c.is_digit(8);
        let c = self.next().ok_or("it ends in a backslash")?;
        let negation = if c.is_ascii_uppercase() { "^" } else { "" };
        let literal = match c {
            'd' | 'D' => return Ok(Atom::Class(format!("[{negation}0-9]"))),
            'w' | 'W' => return Ok(Atom::Class(format!("[{negation}0-9A-Za-z_]"))),
            's' | 'S' => return Ok(Atom::Class(format!(r"[{negation}\t\n\f\r ]"))),
            'p' | 'P' => {
                let name = if self.eat("{") { self.until("}").map(Into::into) } else { self.next().map(String::from) };
                let name = name.ok_or(UNKNOWN)?;
                let negation = if name.starts_with('^') == (c == 'P') { "" } else { "^" };
                return Ok(Atom::Class(format!(r"[{negation}\p{{{}}}]", name.trim_start_matches('^'))));
            }
            'x' if self.eat("{") => self.until("}").and_then(|digits| code(digits, 16)),
            'x' => self.next().zip(self.next()).and_then(|(high, low)| code(&format!("{high}{low}"), 16)),
            '0'..='7' if c == '0' || self.rest.starts_with(is_octal) => {
                let more = self.rest.chars().take(2).take_while(|&c| is_octal(c)).count();
                let (digits, rest) = self.rest.split_at(more);
                self.rest = rest;
                code(&format!("{c}{digits}"), 8)
            }
            'a' => Some('\x07'),
            'f' => Some('\x0c'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            'v' => Some('\x0b'),
            c => Some(c).filter(|c| c.is_ascii() && !c.is_ascii_alphanumeric()),
        };
        literal.map(Atom::Literal).ok_or(UNKNOWN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_means_what_it_does_in_go() {
        let cases = [
            (r"^\w+$", "naïve", false),
            (r"^\p{Greek}\P{^Lu}$", "λΩ", true),
            (r"^[^\d\s]{2,}$", "ab", true),
            ("^x{,3}}$", "x{,3}}", true),
            (r"^\Q(*\E+$", "(**", true),
            ("^[]~~[-]+$", "]~[-", true),
            (r"^[\d-z]+$", "1-z", true),
            (r"^\101\x42\x{43}\<$", "ABC<", true),
            ("(?i)^[[:lower:]]+?$", "Ab", true),
        ];
        for (pattern, text, matches) in cases {
            assert_eq!(compile(pattern).unwrap().is_match(text.as_bytes()), matches, "{pattern}");
        }
    }

    #[test]
    fn what_go_refuses_is_refused() {
        for pattern in
            ["(", "[a", "*", "a**", "a{2}{3}", "a{1001}", "(?<!a)b", "(?u)a", r"(a)\1", r"\e", "[[:é:]]", "[z-a]"]
        {
            assert!(compile(pattern).is_err(), "{pattern}");
        }
    }
}
