//! Gives the value of an expression, within a budget.

use std::rc::Rc;

use super::budget::Budget;
use super::checker::TYPE_NAMES;
use super::library;
use super::syntax::{Access, Expr, INDEX, Item, Loop, LoopKind, OPTIONAL_INDEX};
use super::value::{Fault, Key, Map, Outcome, Value};

/// What an entry of a map costs, for the memory that it takes.
const ENTRY_STEPS: usize = 4;

pub(super) fn run<'a>(expression: &'a Expr, variables: &[(&'a str, Value)], budget: &mut Budget) -> Outcome {
    budget.begin_run();
    budget.spend(1)?;
    Interpreter { variables: variables.to_vec(), budget }.value(expression)
}

struct Interpreter<'a, 'b> {
    /// The innermost is last.
    variables: Vec<(&'a str, Value)>,
    budget: &'b mut Budget,
}

/// The key or index of an item, and the item.
type Entry = (Value, Value);

impl<'a> Interpreter<'a, '_> {
    fn value(&mut self, expression: &'a Expr) -> Outcome {
        if !matches!(expression, Expr::Literal(_)) {
            self.budget.spend(1)?;
        }
        match expression {
            Expr::Literal(value) => Ok(value.clone()),
            Expr::Name(name) => self.variable(name),
            Expr::Field { of, name, access } => field(&self.value(of)?, name, *access),
            Expr::List(items) => {
                self.budget.spend(items.len())?;
                let items = items.iter().filter_map(|item| self.item(item).transpose());
                items.collect::<Outcome<_>>().map(Value::List)
            }
            Expr::Map(entries) => self.map(entries),
            Expr::Call { name, arguments } => self.call(name, arguments),
            Expr::Logic { decisive, terms } => decide(*decisive, terms.iter().map(|term| self.value(term))),
            Expr::Conditional(parts) => {
                let [condition, yes, no] = &**parts;
                let branch = if self.value(condition)?.truth()? { yes } else { no };
                self.value(branch)
            }
            Expr::Loop(it) => self.repeat(it),
        }
    }

    fn variable(&self, name: &str) -> Outcome {
        let bound = self.variables.iter().rfind(|(known, _)| *known == name).map(|(_, value)| value.clone());
        let found = bound.or_else(|| TYPE_NAMES.into_iter().find(|known| *known == name).map(Value::Type));
        found.ok_or_else(|| Fault::Failed(format!("{name} is not defined")))
    }

    fn item(&mut self, item: &'a Item) -> Outcome<Option<Value>> {
        let value = self.value(&item.value)?;
        if item.is_optional { content(&value) } else { Ok(Some(value)) }
    }

    fn map(&mut self, entries: &'a [(Expr, Item)]) -> Outcome {
        let mut map = Map::new();
        // The first entry takes room for several.
        self.budget.spend(30)?;
        for (key, item) in entries {
            let key = self.value(key)?;
            if let Some(value) = self.item(item)? {
                self.insert(&mut map, key, value)?;
            }
        }
        Ok(Value::Map(map.into()))
    }

    fn insert(&mut self, map: &mut Map, key: Value, value: Value) -> Outcome<()> {
        self.budget.spend(ENTRY_STEPS)?;
        self.budget.spend_bytes(key.bytes())?;
        let place = key.key().filter(|_| !matches!(key, Value::Double(_)));
        match map.insert(place.ok_or("a key must be a bool, an int, a uint or a string")?, (key, value)) {
            Some(_) => Err("a map is given the same key twice".into()),
            None => Ok(()),
        }
    }

    fn call(&mut self, name: &str, arguments: &'a [Expr]) -> Outcome {
        // The alternative is not even evaluated unless it is needed.
        if let (".or" | ".orValue", [maybe, alternative]) = (name, arguments) {
            return match content(&self.value(maybe)?)? {
                Some(value) if name == ".or" => Ok(Value::optional(Some(value))),
                Some(value) => Ok(value),
                None => self.value(alternative),
            };
        }
        let mut values = Vec::with_capacity(arguments.len());
        for argument in arguments {
            values.push(self.value(argument)?);
        }
        let outcome = match (name, values.as_slice()) {
            (INDEX | OPTIONAL_INDEX, [container, key]) => {
                self.budget.spend_bytes(key.bytes())?;
                entry(container, key, name == OPTIONAL_INDEX)
            }
            _ => library::call(name, &values, self.budget),
        };
        outcome.map_err(|fault| match fault {
            Fault::Mismatch => Fault::Failed(super::mismatch(name, values.iter().map(Value::type_name))),
            other => other,
        })
    }

    fn repeat(&mut self, it: &'a Loop) -> Outcome {
        let range = self.value(&it.range)?;
        let turns = turns(&range, it)?;
        let (mut items, mut map) = (Vec::new(), Map::new());
        if let LoopKind::All | LoopKind::Exists = it.kind {
            return decide(it.kind == LoopKind::Exists, turns.map(|turn| self.within(it, &turn, &it.body)));
        }
        for turn in turns {
            if let Some(filter) = &it.filter
                && !self.within(it, &turn, filter)?.truth()?
            {
                continue;
            }
            match (it.kind, self.within(it, &turn, &it.body)?) {
                (LoopKind::Filter | LoopKind::ExistsOne, verdict) => items.extend(verdict.truth()?.then_some(turn.1)),
                (LoopKind::TransformMap, value) => self.insert(&mut map, turn.0, value)?,
                (LoopKind::TransformMapEntry, Value::Map(entries)) => {
                    entries.values().cloned().try_for_each(|(key, value)| self.insert(&mut map, key, value))?;
                }
                (LoopKind::TransformMapEntry, _) => return Err("transformMapEntry must give maps".into()),
                (_, value) => items.push(value),
            }
        }
        Ok(match (it.kind, &range) {
            (LoopKind::ExistsOne, _) => Value::Bool(items.len() == 1),
            (LoopKind::TransformMap | LoopKind::TransformMapEntry, _) => Value::Map(map.into()),
            (LoopKind::SortBy, Value::List(unsorted)) => library::sorted_by(unsorted, &items, self.budget)?,
            (LoopKind::OptMap, _) => Value::optional(items.pop()),
            (LoopKind::OptFlatMap, _) => items.pop().unwrap_or(Value::Optional(None)),
            _ => Value::List(items.into()),
        })
    }

    fn within(&mut self, it: &'a Loop, (place, item): &Entry, expression: &'a Expr) -> Outcome {
        self.budget.spend(1)?;
        let outer = self.variables.len();
        for (name, value) in it.names.iter().rev().zip([item, place]) {
            self.variables.push((name, value.clone()));
        }
        let outcome = self.value(expression);
        self.variables.truncate(outer);
        outcome
    }
}

fn turns<'v>(range: &'v Value, it: &Loop) -> Outcome<Box<dyn Iterator<Item = Entry> + 'v>> {
    let is_optional = matches!(it.kind, LoopKind::OptMap | LoopKind::OptFlatMap);
    Ok(match range {
        _ if is_optional => Box::new(content(range)?.into_iter().map(|value| (Value::Null, value))),
        Value::List(items) => Box::new((0..).map(Value::Int).zip(items.iter().cloned())),
        Value::Map(map) if it.names.len() == 2 => Box::new(map.values().cloned()),
        Value::Map(map) if it.kind != LoopKind::SortBy => {
            Box::new(map.values().map(|(key, _)| (Value::Null, key.clone())))
        }
        other => return Err(Fault::Failed(format!("a {} has no items to go through", other.type_name()))),
    })
}

/// One decisive term outweighs the faults of all others, wherever it stands.
fn decide(decisive: bool, terms: impl Iterator<Item = Outcome>) -> Outcome {
    let mut first_fault = None;
    for term in terms {
        match term.and_then(|term| term.truth()) {
            Ok(truth) if truth == decisive => return Ok(Value::Bool(decisive)),
            Ok(_) => {}
            Err(Fault::Exhausted) => return Err(Fault::Exhausted),
            Err(fault) => first_fault = first_fault.or(Some(fault)),
        }
    }
    first_fault.map_or(Ok(Value::Bool(!decisive)), Err)
}

fn content(maybe: &Value) -> Outcome<Option<Value>> {
    match maybe {
        Value::Optional(content) => Ok(content.as_deref().cloned()),
        other => Err(Fault::Failed(format!("an optional is needed, not {}", other.type_name()))),
    }
}

/// What is selected from an optional is optional too.
fn field(of: &Value, name: &str, access: Access) -> Outcome {
    let found = match of {
        Value::Map(map) => map.get(&Key::String(Rc::from(name))).map(|(_, value)| value.clone()),
        Value::Optional(Some(inner)) if access == Access::Presence => return field(inner, name, access),
        Value::Optional(Some(inner)) => return field(inner, name, Access::Optional),
        Value::Optional(None) if access != Access::Presence => return Ok(of.clone()),
        _ if access != Access::Plain => None,
        other => return Err(Fault::Failed(format!("a {} has no field {name}", other.type_name()))),
    };
    match access {
        Access::Plain => {
            found.ok_or_else(|| Fault::Failed(format!("there is no field {name}. Test for it with has()")))
        }
        Access::Optional => Ok(Value::optional(found)),
        Access::Presence => Ok(Value::Bool(found.is_some())),
    }
}

fn entry(container: &Value, key: &Value, is_optional: bool) -> Outcome {
    let found = match container {
        Value::Optional(Some(inner)) => return entry(inner, key, true),
        Value::Optional(None) => return Ok(container.clone()),
        Value::List(items) => usize::try_from(key.whole().ok_or(Fault::Mismatch)?).ok().and_then(|at| items.get(at)),
        Value::Map(map) => key.key().and_then(|key| map.get(&key)).map(|(_, value)| value),
        _ => return Err(Fault::Mismatch),
    };
    match found.cloned() {
        found if is_optional => Ok(Value::optional(found)),
        found => found.ok_or_else(|| "nothing stands at that index or key".into()),
    }
}
