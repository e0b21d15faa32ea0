//! `x-kubernetes-validations`.
//!
//! A rule's types and greatest cost are checked with its class, before any Cluster meets it. It then runs within a budget.
//!
//! The `cel` crate has no budget, and gives wrong answers without a word, as for `!!true`. So the language is here.

mod budget;
mod checker;
mod evaluation;
mod interpreter;
mod lexer;
mod library;
mod parser;
mod rules;
mod signatures;
mod syntax;
#[cfg(test)]
mod tests;
mod types;
mod value;

pub(super) use self::budget::Budget;
pub(super) use self::evaluation::evaluate;
use self::parser::parse;
pub(super) use self::rules::check;
use self::syntax::Expr;
use super::Findings;
use super::schema::Schema;

/// Only the pages that are touched take memory.
const STACK_BYTES: usize = 32 << 20;

/// Gives whatever may run the rules of `schema` a budget, and a thread of its own.
///
/// The deepest rule needs more stack than a task has.
pub(super) fn isolated(schema: &Schema, at: &str, work: impl FnOnce(&mut Findings) + Send) -> Findings {
    let mut found = Findings::default();
    if !schema.has_rules() {
        work(&mut found);
        return found;
    }
    let started = std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || work(&mut found)).map(drop)
    });
    if let Err(cause) = started {
        found.refuse(at, format!("x-kubernetes-validations cannot be run: {cause}"));
    }
    found
}

fn is_transition(rule: &Expr) -> bool {
    rule.uses("oldSelf")
}

fn mismatch(function: &str, types: impl Iterator<Item = impl ToString>) -> String {
    let types: Vec<_> = types.map(|it| it.to_string()).collect();
    let types = if types.is_empty() { "no arguments".to_owned() } else { types.join(" and ") };
    format!("{} does not take {types}", function.trim_start_matches('.').replace('_', ""))
}

fn is_reserved(word: &str) -> bool {
    const RESERVED: &str = "as break const continue else false for function if import in let loop namespace null \
                            package return true var void while";
    RESERVED.split(' ').any(|reserved| reserved == word)
}

/// The identifier by which a rule reads a property.
fn escape(property: &str) -> String {
    if is_reserved(property) {
        return format!("__{property}__");
    }
    [("__", "__underscores__"), (".", "__dot__"), ("-", "__dash__"), ("/", "__slash__")]
        .into_iter()
        .fold(property.to_owned(), |name, (from, to)| name.replace(from, to))
}

/// The identifiers for a property: a reserved word may also be written as it is.
fn is_named(property: &str, identifier: &str) -> bool {
    property == identifier && !property.contains("__") || escape(property) == identifier
}
