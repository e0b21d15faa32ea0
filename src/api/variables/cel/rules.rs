//! Whether the rules of a schema are well formed.

use super::super::Findings;
use super::super::schema::{Rule, Schema};
use super::checker::Checker;
use super::types::{self, BOOL, Type};
use super::{is_transition, parse};

/// Kubernetes' budgets, in its units of about one step each.
const MAX_RULE_COST: u64 = 10_000_000;
const MAX_SCHEMA_COST: u64 = 100_000_000;
const MAX_MESSAGE_LENGTH: usize = 2048;
const REASONS: [&str; 4] = ["FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired"];
const TOO_COSTLY: &str = "may cost too much to run: simplify it, or set maxItems, maxProperties and maxLength";

/// Where a schema lies within that of its variable.
#[derive(Clone, Copy)]
struct Position {
    /// How many values it may apply to, unless a list or map around it has no limit.
    values: Option<u64>,
    /// Nothing says which old item belongs to a new one.
    within_list: bool,
}

pub(in super::super) fn check(schema: &Schema, at: &str, found: &mut Findings) {
    let cost = check_all(schema, Position { values: Some(1), within_list: false }, at, found);
    if found.refusals.is_empty() && cost > MAX_SCHEMA_COST {
        found.refuse(at, format!("the sum of its rules {TOO_COSTLY}"));
    }
}

fn check_all(schema: &Schema, position: Position, at: &str, found: &mut Findings) -> u64 {
    let mut cost = 0_u64;
    for (index, rule) in schema.rules.iter().enumerate() {
        let at = format!("{at}.x-kubernetes-validations[{index}]");
        check_wording(rule, schema, &at, found);
        cost = cost.saturating_add(check_expressions(rule, schema, position, &at, found));
    }
    for (path, child) in schema.children() {
        let each = match path.as_str() {
            "items" => schema.max_items,
            "additionalProperties" => schema.max_properties,
            _ => Some(1),
        };
        let position = Position {
            values: position.values.zip(each).map(|(values, each)| values.saturating_mul(types::count(each))),
            within_list: position.within_list || path == "items",
        };
        cost = cost.saturating_add(check_all(child, position, &format!("{at}.{path}"), found));
    }
    cost
}

/// Gives their cost.
fn check_expressions(rule: &Rule, schema: &Schema, position: Position, at: &str, found: &mut Findings) -> u64 {
    let cost_of = |source: &str, result: Type<'_>, runs: u64| {
        if schema.kind.is_empty() && !schema.int_or_string {
            return Err("needs a schema with a type".to_owned());
        }
        let broken = |cause| format!("does not compile: {cause}");
        let expression = parse(source).map_err(broken)?;
        let (actual, cost) = Checker::new(schema).check(&expression).map_err(broken)?;
        if actual.name() != result.name() {
            return Err(format!("must give a {result}, but gives {actual}"));
        }
        if position.within_list && is_transition(&expression) {
            return Err("cannot use oldSelf within a list, whose items have no identity".into());
        }
        Some(cost.saturating_mul(runs)).filter(|&cost| cost <= MAX_RULE_COST).ok_or_else(|| TOO_COSTLY.into())
    };
    let runs = position.values.unwrap_or_else(|| types::most_in_a_request(schema));
    let mut costs = vec![("rule", cost_of(&rule.rule, BOOL, runs))];
    if !rule.message_expression.is_empty() {
        costs.push(("messageExpression", cost_of(&rule.message_expression, Type::String(0), 1)));
    }
    let reported = costs.into_iter().map(|(name, cost)| cost.map_err(|why| found.refuse(&format!("{at}.{name}"), why)));
    reported.flatten().sum()
}

fn check_wording(rule: &Rule, schema: &Schema, at: &str, found: &mut Findings) {
    let is_one_line = |text: &str| !text.trim().contains(['\n', '\r']);
    let message_at = format!("{at}.message");
    if rule.message.is_empty() {
        found.require(is_one_line(&rule.rule), &message_at, "is needed for a rule of several lines");
    } else {
        let message = rule.message.trim();
        let fits = is_one_line(message) && (1..=MAX_MESSAGE_LENGTH).contains(&message.len());
        found.require(fits, &message_at, "must be one line of 1 to 2048 characters");
    }
    if !rule.reason.is_empty() && !REASONS.contains(&&*rule.reason) {
        found.refuse(&format!("{at}.reason"), format!("must be one of {}", REASONS.join(", ")));
    }
    found.require(
        follow(schema, &rule.field_path).is_some(),
        &format!("{at}.fieldPath"),
        "must lead to a field of the schema, as in .a.b or .a['b.c']",
    );
}

fn follow<'a>(mut schema: &'a Schema, mut path: &str) -> Option<&'a Schema> {
    while !path.is_empty() {
        let (name, rest) = match path.strip_prefix("['") {
            Some(quoted) => quoted.split_once("']")?,
            None => path.strip_prefix('.').map(|rest| rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())))?,
        };
        schema = schema.field(name).filter(|_| !name.is_empty())?;
        path = rest;
    }
    Some(schema)
}
