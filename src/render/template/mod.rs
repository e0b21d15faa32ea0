//! Go's `text/template`, and Sprig's functions for the patches of a ClusterClass.
//!
//! Templates that were written for Go show its types: an `int` is no `int64`, a variable's number is a `float64`, a
//! string is bytes, and a map is shared by all who hold it. So values here have those types too.

mod builtins;
mod call;
mod evaluator;
mod literal;
mod output;
mod parser;
mod pipeline;
mod printf;
mod rendering;
mod sprig;
pub(crate) mod strconv;
mod syntax;
#[cfg(test)]
mod tests;
mod value;

use serde_json::Value as Json;

pub(crate) use self::call::{Call, Function, Outcome};
use self::evaluator::{Evaluator, MissingKey};
pub(crate) use self::output::read_output;
use self::rendering::Rendering;
use self::syntax::Template;
use self::value::Value;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the template does not parse: line {line}: {cause}")]
    Parse { line: usize, cause: String },
    #[error("the template fails: line {line}: {cause}")]
    Execute { line: usize, cause: String },
}

/// Functions by name. Names with a space between them are aliases.
pub(crate) type Functions<'a> = &'a [(&'a str, Function)];

/// Renders `text` with `data` as its dot.
pub(crate) fn render(text: &str, data: &Json) -> Result<String, Error> {
    render_with(text, data, &[])
}

/// Like [`render`], with functions beyond Go's built-in ones.
pub(crate) fn render_with(text: &str, data: &Json, functions: Functions<'_>) -> Result<String, Error> {
    run(&parse(text, &[functions])?, Value::from_json(data), MissingKey::HasNoValue, Rendering::default())
}

/// Like [`render`], for a name, in which a missing key is a mistake.
pub(crate) fn render_strict(text: &str, data: &Json) -> Result<String, Error> {
    run(&parse(text, &[])?, Value::from_json(data), MissingKey::Fails, Rendering::default())
}

/// Renders the template of a ClusterClass's patch. What looks random depends only on the Cluster, and on `place`.
pub(crate) fn render_patch(text: &str, variables: &Json, place: &str) -> Result<String, Error> {
    let cluster = &variables["builtin"]["cluster"];
    let rendering = Rendering::seeded(format!("{}{}{place}", cluster["namespace"], cluster["name"]).as_bytes());
    run(&parse(text, sprig::FAMILIES)?, Value::decoded(variables), MissingKey::HasNoValue, rendering)
}

/// Whether the template of a patch parses.
pub(crate) fn check_patch(text: &str) -> Result<(), Error> {
    parse(text, sprig::FAMILIES).map(drop)
}

fn parse<'a>(text: &'a str, families: &[Functions<'_>]) -> Result<Template<'a>, Error> {
    let find = |name: &str| {
        let mut all = families.iter().copied().chain([builtins::FUNCTIONS]).flatten();
        let is_called = |names: &str| names.contains(name) && names.split(' ').any(|alias| alias == name);
        all.find(|(names, _)| is_called(names)).map(|&(_, function)| function)
    };
    parser::parse(text, &find).map_err(|(at, cause)| Error::Parse { line: line(text, at), cause })
}

fn run(template: &Template<'_>, dot: Value, missing: MissingKey, rendering: Rendering) -> Result<String, Error> {
    let outcome = Evaluator::new(template, missing, rendering).run(&dot);
    outcome.map_err(|(at, cause)| Error::Execute { line: line(template.text, at), cause })
}

fn line(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}
