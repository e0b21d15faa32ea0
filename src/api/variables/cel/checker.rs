//! Works out an expression's type, and the most that it can cost.

use super::super::schema::Schema;
use super::syntax::{Access, Expr, INDEX, Item, Loop, LoopKind, OPTIONAL_INDEX};
use super::types::{BOOL, INT, Type};
use super::value::Value;
use super::{is_named, library, mismatch, signatures};
use crate::render::pattern;

/// The identifiers that `type(x)` is compared with.
pub(super) const TYPE_NAMES: [&str; 11] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional_type", "string", "type", "uint"];

type Result<T> = std::result::Result<T, String>;

pub(super) struct Checker<'a> {
    variables: Vec<(String, Type<'a>)>,
    cost: u64,
}

impl<'a> Checker<'a> {
    pub(super) fn new(schema: &'a Schema) -> Self {
        Self { variables: ["self", "oldSelf"].map(|name| (name.to_owned(), Type::of(schema))).into(), cost: 0 }
    }

    pub(super) fn check(mut self, expression: &Expr) -> Result<(Type<'a>, u64)> {
        self.apart(expression)
    }

    fn spend(&mut self, cost: u64) {
        self.cost = self.cost.saturating_add(cost);
    }

    /// For an expression that does not run exactly once: its cost is given, not spent.
    fn apart(&mut self, expression: &Expr) -> Result<(Type<'a>, u64)> {
        let before = std::mem::take(&mut self.cost);
        let result = self.visit(expression)?;
        Ok((result, std::mem::replace(&mut self.cost, before)))
    }

    fn visit(&mut self, expression: &Expr) -> Result<Type<'a>> {
        match expression {
            Expr::Literal(literal) => Ok(of_literal(literal)),
            Expr::Name(name) => {
                self.spend(1);
                let variable = self.variables.iter().rfind(|(known, _)| known == name).map(|(_, it)| it.clone());
                let type_name = TYPE_NAMES.contains(&name.as_str()).then_some(Type::Simple("type"));
                variable.or(type_name).ok_or_else(|| format!("{name} is not defined"))
            }
            Expr::Field { of, name, access } => {
                self.spend(u64::from(*access != Access::Presence));
                let field = field(&self.visit(of)?, name)?;
                Ok(match access {
                    Access::Plain => field,
                    Access::Optional => optional(field),
                    Access::Presence => BOOL,
                })
            }
            Expr::List(items) => {
                self.spend(10);
                let types = items.iter().map(|item| self.item(item)).collect::<Result<_>>()?;
                Ok(Type::List(common(types).into(), items.len() as u64))
            }
            Expr::Map(entries) => {
                self.spend(30);
                let types = entries.iter().map(|(key, item)| Ok((self.key(key)?, self.item(item)?)));
                let (keys, values) = types.collect::<Result<_>>()?;
                Ok(Type::Map(common(keys).into(), common(values).into(), entries.len() as u64))
            }
            Expr::Call { name, arguments } => self.call(name, arguments),
            Expr::Logic { terms, .. } => terms.iter().try_fold(BOOL, |_, term| condition(self.visit(term)?)),
            Expr::Conditional(parts) => self.conditional(parts),
            Expr::Loop(it) => self.repeat(it),
        }
    }

    fn item(&mut self, item: &Item) -> Result<Type<'a>> {
        let value = self.visit(&item.value)?;
        if item.is_optional { content(&value) } else { Ok(value) }
    }

    fn key(&mut self, key: &Expr) -> Result<Type<'a>> {
        let key = self.visit(key)?;
        let is_key = ["bool", "int", "uint", "string"].iter().any(|name| key.is(name));
        if is_key { Ok(key) } else { Err(format!("a {key} cannot be a key")) }
    }

    fn repeat(&mut self, it: &Loop) -> Result<Type<'a>> {
        let range = self.visit(&it.range)?;
        let (place, item, turns) = match (it.kind, &range) {
            (LoopKind::OptMap | LoopKind::OptFlatMap, _) => (Type::Dyn, content(&range)?, 1),
            (_, Type::List(item, size)) => (INT, (**item).clone(), *size),
            (_, Type::Map(key, value, size)) if it.names.len() == 2 => ((**key).clone(), (**value).clone(), *size),
            _ if range.is("map") => (Type::Dyn, range.item(), range.size()),
            _ => return Err(format!("a {range} has no items to go through")),
        };
        let outer = self.variables.len();
        self.variables.extend(it.names.iter().rev().cloned().zip([item.clone(), place.clone()]));
        let (verdict, filter_cost) = it.filter.as_ref().map_or(Ok((BOOL, 0)), |filter| self.apart(filter))?;
        let (body, body_cost) = self.apart(&it.body)?;
        self.variables.truncate(outer);
        condition(verdict)?;

        // With what Kubernetes reckons for each turn, besides the body.
        let (result, upkeep) = match it.kind {
            LoopKind::All => (condition(body)?, 3),
            LoopKind::Exists => (condition(body)?, 4),
            LoopKind::ExistsOne => (condition(body)?, 2),
            LoopKind::Filter => (condition(body).map(|_| Type::List(item.into(), turns))?, 13),
            LoopKind::List => (Type::List(body.into(), turns), 12),
            LoopKind::TransformMap => (Type::Map(place.into(), body.into(), turns), 2),
            LoopKind::TransformMapEntry if body.is("map") => {
                (body.clone().with_size(body.size().saturating_mul(turns)), 2)
            }
            LoopKind::TransformMapEntry => return Err(format!("transformMapEntry must give maps, not {body}")),
            LoopKind::SortBy => (range, turns),
            LoopKind::OptMap => (Type::Optional(body.into()), 2),
            LoopKind::OptFlatMap => (Type::Optional(content(&body)?.into()), 2),
        };
        self.spend(filter_cost.saturating_add(body_cost).saturating_add(upkeep).saturating_mul(turns));
        Ok(result)
    }

    fn call(&mut self, name: &str, operands: &[Expr]) -> Result<Type<'a>> {
        if ![INDEX, OPTIONAL_INDEX, "_in_"].contains(&name) && !signatures::exists(name) {
            return Err(format!("{} is not a function", name.trim_start_matches('.')));
        }
        let arguments = operands.iter().map(|operand| self.visit(operand)).collect::<Result<Vec<_>>>()?;
        if let Some(Expr::Literal(Value::String(text))) = operands.get(1) {
            if let "matches" | ".matches" | ".find" | ".findAll" = name {
                pattern::compile(text).map_err(|error| error.to_string())?;
            } else if name.starts_with(".get") {
                library::zone_offset(text)?;
            }
        }
        self.spend(signatures::cost(name, &arguments));
        let result = match (name, arguments.as_slice(), operands) {
            (OPTIONAL_INDEX, [container, key], _) => entry(container, key).map(optional),
            (INDEX, [container, key], _) => entry(container, key),
            ("_in_", [item, container], _) => {
                self.spend(if let Type::List(_, size) = container { *size } else { 0 });
                container.item().unify(item).filter(|_| container.is("list") || container.is("map")).map(|_| BOOL)
            }
            ("lists.range", _, [Expr::Literal(Value::Int(length))]) => {
                let length = super::types::count(*length);
                self.spend(length);
                Some(Type::List(INT.into(), length))
            }
            _ => signatures::result(name, &arguments),
        };
        result.ok_or_else(|| mismatch(name, arguments.iter()))
    }

    fn conditional(&mut self, [test, yes, no]: &[Expr; 3]) -> Result<Type<'a>> {
        condition(self.visit(test)?)?;
        let ((yes, yes_cost), (no, no_cost)) = (self.apart(yes)?, self.apart(no)?);
        self.spend(yes_cost.max(no_cost));
        yes.unify(&no).ok_or_else(|| format!("one branch gives {yes} and the other {no}"))
    }
}

fn of_literal<'a>(literal: &Value) -> Type<'a> {
    match literal {
        Value::Bytes(bytes) => Type::Bytes(bytes.len() as u64),
        Value::String(text) => Type::String(text.len() as u64),
        Value::Null => Type::Simple("null"),
        other => Type::Simple(other.type_name()),
    }
}

fn common(types: Vec<Type<'_>>) -> Type<'_> {
    types.into_iter().reduce(|one, other| one.unify(&other).unwrap_or(Type::Dyn)).unwrap_or(Type::Dyn)
}

fn condition(actual: Type<'_>) -> Result<Type<'_>> {
    if actual.is("bool") { Ok(BOOL) } else { Err(format!("a condition must be a bool, not {actual}")) }
}

fn content<'a>(maybe: &Type<'a>) -> Result<Type<'a>> {
    if maybe.is("optional") { Ok(maybe.item()) } else { Err(format!("an optional is needed, not {maybe}")) }
}

fn optional(inner: Type<'_>) -> Type<'_> {
    if let Type::Optional(_) = inner { inner } else { Type::Optional(inner.into()) }
}

fn field<'a>(of: &Type<'a>, name: &str) -> Result<Type<'a>> {
    match of {
        Type::Dyn => Ok(Type::Dyn),
        Type::Map(_, value, _) => Ok((**value).clone()),
        Type::Optional(inner) => field(inner, name).map(optional),
        Type::Object(schema) => {
            let property = schema.properties.iter().find(|(property, _)| is_named(property, name));
            property.map(|(_, schema)| Type::of(schema)).ok_or_else(|| format!("the schema has no field {name}"))
        }
        other => Err(format!("a {other} has no field {name}")),
    }
}

fn entry<'a>(container: &Type<'a>, key: &Type<'a>) -> Option<Type<'a>> {
    match container {
        Type::Dyn => Some(Type::Dyn),
        Type::List(item, _) => key.is("int").then(|| (**item).clone()),
        Type::Map(known, value, _) => known.unify(key).map(|_| (**value).clone()),
        Type::Optional(inner) => entry(inner, key).map(optional),
        _ => None,
    }
}
