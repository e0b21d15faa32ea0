//! `${VAR}` substitution, as in clusterctl's templates.
//!
//! `${VAR:=x}`, `${VAR:-x}` and `${VAR=x}` give `x` where `VAR` is unset or empty, and `x` may hold variables itself.
//! A shell's other forms reshape the value. `$$` is a dollar sign. A bare `$VAR` is left alone, for the shell scripts
//! that manifests carry.

mod reshape;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use self::syntax::{Form, Part};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    #[error("no value for {}: set each as an environment variable, or in clusterctl's configuration file", .0.join(", "))]
    Missing(Vec<String>),
    #[error("line {line}: expected ${{NAME}} or ${{NAME:=default}}; write $${{ to keep the text as it is")]
    Syntax { line: usize },
}

/// Each variable, with its default as that is written. Its first use decides.
pub(crate) type Defaults<'a> = BTreeMap<&'a str, Option<&'a str>>;

/// Leaves out the variables that stand only within others.
pub(crate) fn list(text: &str) -> Result<Defaults<'_>, Error> {
    Ok(defaults(&syntax::parse(text)?))
}

/// Replaces the variables in `text` by what `lookup` gives. Values are not scanned again.
pub(crate) fn substitute(text: &str, lookup: impl Fn(&str) -> Option<String>) -> Result<String, Error> {
    let parts = syntax::parse(text)?;
    let mut expansion = Expansion { lookup: &lookup, defaults: defaults(&parts), missing: BTreeSet::new() };
    let text = expansion.of(&parts);
    if expansion.missing.is_empty() { Ok(text) } else { Err(Error::Missing(expansion.missing.into_iter().collect())) }
}

fn defaults<'a>(parts: &[Part<'a>]) -> Defaults<'a> {
    let mut defaults = Defaults::new();
    for part in parts {
        match part {
            Part::Variable(name, Form::Default { written, .. }) => _ = defaults.entry(*name).or_insert(Some(*written)),
            Part::Variable(name, _) => _ = defaults.entry(*name).or_default(),
            Part::Text(_) => {}
        }
    }
    defaults
}

struct Expansion<'a> {
    lookup: &'a dyn Fn(&str) -> Option<String>,
    defaults: Defaults<'a>,
    missing: BTreeSet<String>,
}

impl Expansion<'_> {
    fn of(&mut self, parts: &[Part]) -> String {
        let mut text = String::new();
        for part in parts {
            match part {
                Part::Text(piece) => text.push_str(piece),
                Part::Variable(name, form) => text.push_str(&self.variable(name, form)),
            }
        }
        text
    }

    fn variable(&mut self, name: &str, form: &Form) -> String {
        let found = (self.lookup)(name);
        let has_default = matches!(form, Form::Default { .. }) || matches!(self.defaults.get(name), Some(Some(_)));
        if found.is_none() && !has_default {
            self.missing.insert(name.to_owned());
        }
        let value = found.unwrap_or_default();
        match form {
            Form::Default { parts, .. } if value.is_empty() => self.of(parts),
            Form::Value | Form::Default { .. } => value,
            Form::Length => value.chars().count().to_string(),
            Form::Case { upper, all } => reshape::case(&value, *upper, *all),
            Form::Slice { offset, length } => reshape::slice(&value, *offset, *length),
            Form::Trim { end, longest, pattern } => reshape::trim(&value, *end, *longest, &self.of(pattern)),
            Form::Replace { which, from, to } => reshape::replace(&value, *which, &self.of(from), &self.of(to)),
        }
    }
}
