//! Runs rules on a value.

use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use super::super::schema::{Rule, Schema};
use super::super::value::as_integer;
use super::super::{Findings, format};
use super::budget::{Budget, MAX_RUN_STEPS, MAX_TOTAL_STEPS};
use super::syntax::Expr;
use super::value::{Fault, Value};
use super::{escape, interpreter, is_named, is_transition, library, parse};

/// Kubernetes' limit on what a message expression gives.
const MAX_MESSAGE_BYTES: usize = 5 << 10;

/// A value that a schema applies to.
struct Subject<'a> {
    value: &'a Json,
    old: Option<&'a Json>,
    at: String,
}

struct Compiled<'a> {
    source: &'a Rule,
    rule: Expr,
    is_transition: bool,
    message: Option<Expr>,
}

pub(in super::super) fn evaluate(schema: &Schema, value: &Json, old: Option<&Json>, at: &str, found: &mut Findings) {
    evaluate_all(schema, &[Subject { value, old, at: at.to_owned() }], found);
}

/// Takes all values of a schema together, so that each rule is parsed once.
fn evaluate_all(schema: &Schema, subjects: &[Subject<'_>], found: &mut Findings) {
    let Some(first) = subjects.first().filter(|_| schema.has_rules()) else { return };
    let rules = schema.rules.iter().filter_map(|source| {
        let refuse = |cause| found.refuse(&first.at, format!("the rule {} does not compile: {cause}", source.rule));
        let rule = parse(&source.rule).map_err(refuse).ok()?;
        Some(Compiled {
            source,
            is_transition: is_transition(&rule),
            rule,
            message: parse(&source.message_expression).ok(),
        })
    });
    let rules: Vec<_> = rules.collect();
    for subject in subjects.iter().filter(|_| !rules.is_empty()) {
        let values = [("self", Some(subject.value)), ("oldSelf", subject.old)].into_iter();
        let variables: Vec<_> = values.filter_map(|(name, value)| Some((name, convert(value?, schema)))).collect();
        for rule in rules.iter().filter(|rule| subject.old.is_some() || !rule.is_transition) {
            // The rule that used it up has been reported.
            if found.budget.is_exhausted() {
                return;
            }
            run(rule, &variables, &subject.at, found);
        }
    }
    for (name, property) in &schema.properties {
        let fields: Vec<_> = subjects.iter().filter_map(|subject| subject.field(name)).collect();
        evaluate_all(property, &fields, found);
    }
    if let Some(schema) = &schema.additional_properties {
        evaluate_all(schema, &subjects.iter().flat_map(Subject::entries).collect::<Vec<_>>(), found);
    }
    if let Some(schema) = &schema.items {
        evaluate_all(schema, &subjects.iter().flat_map(Subject::items).collect::<Vec<_>>(), found);
    }
}

impl<'a> Subject<'a> {
    fn field(&self, name: &str) -> Option<Self> {
        let old = self.old.and_then(|old| old.get(name));
        Some(Self { value: self.value.get(name)?, old, at: format!("{}.{name}", self.at) })
    }

    fn entries(&self) -> impl Iterator<Item = Subject<'a>> {
        self.value.as_object().into_iter().flatten().filter_map(|(key, _)| self.field(key))
    }

    fn items(&self) -> impl Iterator<Item = Subject<'a>> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(|(index, value)| Self { value, old: None, at: format!("{}[{index}]", self.at) })
    }
}

fn run<'a>(compiled: &'a Compiled<'_>, variables: &[(&'a str, Value)], at: &str, found: &mut Findings) {
    let cause = match interpreter::run(&compiled.rule, variables, &mut found.budget).and_then(|it| it.truth()) {
        Ok(true) => return,
        Ok(false) => {
            let message = message(compiled, variables, &mut found.budget);
            return found.refuse(&format!("{at}{}", compiled.source.field_path), message);
        }
        Err(Fault::Failed(cause)) => cause,
        Err(Fault::Mismatch) => "a value has the wrong type".to_owned(),
        Err(Fault::Exhausted) => format!(
            "it exceeds its budget of {MAX_RUN_STEPS} steps, or that of {MAX_TOTAL_STEPS} for all rules of the \
             variable. Simplify it, or use a smaller value"
        ),
    };
    found.refuse(at, format!("the rule {} cannot be evaluated: {cause}", compiled.source.rule.trim()));
}

/// A message expression that fails gives way to the plain message.
fn message<'a>(compiled: &'a Compiled<'_>, variables: &[(&'a str, Value)], budget: &mut Budget) -> String {
    let is_fit = |text: &str| !text.trim().is_empty() && !text.contains('\n') && text.len() <= MAX_MESSAGE_BYTES;
    let Rule { rule, message, .. } = compiled.source;
    match compiled.message.as_ref().map(|expression| interpreter::run(expression, variables, budget)) {
        Some(Ok(Value::String(text))) if is_fit(&text) => text.trim().to_owned(),
        _ if message.is_empty() => format!("must keep the rule {}", rule.trim()),
        _ => message.trim().to_owned(),
    }
}

/// The schema says which numbers are doubles, which strings are times, and which keys are names of fields.
fn convert(json: &Json, schema: &Schema) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => match as_integer(number).filter(|_| schema.kind != "number") {
            Some(integer) => Value::Int(integer),
            None => Value::Double(number.as_f64().unwrap_or(f64::NAN)),
        },
        Json::String(text) => formatted(text, &schema.format).unwrap_or_else(|| Value::text(text)),
        Json::Array(items) => {
            let untyped = Schema::default();
            Value::List(items.iter().map(|item| convert(item, schema.items.as_deref().unwrap_or(&untyped))).collect())
        }
        Json::Object(fields) => {
            let (untyped, mut entries) = (Schema::default(), Vec::new());
            for (key, field) in fields {
                let value = convert(field, schema.field(key).unwrap_or(&untyped));
                let is_property = schema.properties.contains_key(key);
                if is_property && escape(key) != *key {
                    entries.push((Rc::from(escape(key)), value.clone()));
                }
                if !is_property || is_named(key, key) {
                    entries.push((Rc::from(key.as_str()), value));
                }
            }
            Value::object(entries)
        }
    }
}

fn formatted(text: &str, format: &str) -> Option<Value> {
    match format {
        "date" => library::parse_timestamp(&format!("{text}T00:00:00Z")).ok(),
        "date-time" => library::parse_timestamp(&text.to_ascii_uppercase()).ok(),
        "duration" => Some(Value::Duration((format::seconds(text)? * 1e9).round() as i64)),
        "byte" => BASE64_STANDARD.decode(text).ok().map(|bytes| Value::Bytes(bytes.into())),
        _ => None,
    }
}
