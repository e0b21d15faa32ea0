//! How two versions of a kind differ. One list of rules converts both ways, and gives the older schema.

use serde_json::{Value, json};

use super::form::Form;
use super::path::{get, join, put, steps, take};
use super::{Error, Lookups};
use crate::api::schema::{Extracted, Schema};

/// A dotted path, from the top of the object or of the enclosing block.
type Path = &'static str;

/// Where a rule has two paths, the older comes first. A field that no rule names is the same in both versions.
pub(super) enum Rule {
    /// A field with another place, another form, or both.
    Field(Path, Path, Form),
    /// Rules whose paths start from these.
    Block(Path, Path, &'static [Rule]),
    /// On the way up, an old field also fills a second new one. It must come before the rule that moves it.
    Copied(Path, Path, Form),
    /// An old field that is accepted and not stored.
    Dropped(Path, fn() -> Schema),
    /// A new field that has no old counterpart.
    Added(Path),
    /// An old field whose zero means "unset".
    Unset(Path, Zero),
    /// The same for a field, at the second path within the first, that old clients always get.
    Always(Path, Path, Zero),
    /// An old field that is worked out from the rest of the old object.
    Derived(Path, fn(&Value) -> Option<Value>),
    /// What no other rule can say: a change to the whole object on the way up, and one on the way down.
    Bespoke(fn(&mut Value), fn(&mut Value)),
    /// A constraint that only the old schema has, or lacks.
    Declared(Path, fn(Schema) -> Schema),
}

#[derive(Clone, Copy)]
pub(super) enum Zero {
    False,
    Number,
    Text,
    Duration,
    Object,
}

impl Zero {
    fn value(self) -> Value {
        match self {
            Self::False => json!(false),
            Self::Number => json!(0),
            Self::Text => json!(""),
            Self::Duration => json!("0s"),
            Self::Object => json!({}),
        }
    }
}

/// A rule, with the blocks that it stands in.
struct Placed {
    old: String,
    new: String,
    rule: &'static Rule,
}

fn flatten(rules: &'static [Rule], old: &str, new: &str) -> Vec<Placed> {
    let place = |rule: &'static Rule| match rule {
        Rule::Block(from, to, inner) => flatten(inner, &join(old, from), &join(new, to)),
        rule => vec![Placed { old: old.to_owned(), new: new.to_owned(), rule }],
    };
    rules.iter().flat_map(place).collect()
}

/// All fields leave before any arrives, since some trade places.
fn settle(object: &mut Value, moving: Vec<(String, Value)>) {
    for (path, value) in moving {
        put(object, &steps(&path), value);
    }
}

pub(super) fn up(rules: &'static [Rule], object: &mut Value) -> Result<(), Error> {
    let rules = flatten(rules, "", "");
    for Placed { old, rule, .. } in &rules {
        let (path, zero) = match rule {
            Rule::Unset(path, zero) => (join(old, path), zero),
            Rule::Always(within, path, zero) => (join(&join(old, within), path), zero),
            _ => continue,
        };
        if get(object, &steps(&path)) == Some(&zero.value()) {
            take(object, &steps(&path));
        }
    }

    let mut moving = Vec::new();
    for Placed { old, new, rule } in &rules {
        match rule {
            Rule::Field(from, to, form) | Rule::Copied(from, to, form) => {
                let from = join(old, from);
                let found = match rule {
                    Rule::Copied(..) => get(object, &steps(&from)).cloned(),
                    _ => take(object, &steps(&from)),
                };
                if let Some(value) = found {
                    moving.push((join(new, to), form.up(value, &from)?));
                }
            }
            Rule::Bespoke(up, _) => up(object),
            Rule::Dropped(path, _) => drop(take(object, &steps(&join(old, path)))),
            _ => {}
        }
    }
    settle(object, moving);
    Ok(())
}

pub(super) fn down(rules: &'static [Rule], object: &mut Value, lookups: &Lookups<'_>) {
    let rules = flatten(rules, "", "");
    let mut moving = Vec::new();
    for Placed { old, new, rule } in &rules {
        match rule {
            Rule::Field(to, from, form) => {
                let found = take(object, &steps(&join(new, from)));
                moving.extend(found.map(|value| (join(old, to), form.down(value, lookups))));
            }
            Rule::Bespoke(_, down) => down(object),
            Rule::Added(path) => drop(take(object, &steps(&join(new, path)))),
            _ => {}
        }
    }
    settle(object, moving);

    for Placed { old, rule, .. } in &rules {
        let (path, value) = match rule {
            Rule::Derived(path, derive) => (join(old, path), derive(object)),
            Rule::Always(within, path, zero) => {
                let within = join(old, within);
                (join(&within, path), get(object, &steps(&within)).map(|_| zero.value()))
            }
            _ => continue,
        };
        if let Some(value) = value.filter(|_| get(object, &steps(&path)).is_none()) {
            put(object, &steps(&path), value);
        }
    }
}

/// `schema` is the newer one, loosened.
pub(super) fn older_schema(rules: &'static [Rule], mut schema: Schema) -> Schema {
    let rules = flatten(rules, "", "");
    let mut moving = Vec::new();
    for Placed { old, new, rule } in &rules {
        match rule {
            Rule::Field(to, from, form) => {
                let found = schema.take(&join(new, from));
                moving
                    .extend(found.map(|it| (join(old, to), Extracted { schema: form.older_schema(it.schema), ..it })));
            }
            Rule::Dropped(path, schema) => {
                moving.push((join(old, path), Extracted { schema: schema(), required: false }))
            }
            Rule::Added(path) => drop(schema.take(&join(new, path))),
            _ => {}
        }
    }
    for (path, member) in moving {
        schema.put(&path, member);
    }

    for Placed { old, rule, .. } in &rules {
        if let Rule::Declared(path, change) = rule
            && let path = join(old, path)
            && let Some(member) = schema.take(&path)
        {
            schema.put(&path, Extracted { schema: change(member.schema), ..member });
        }
    }
    schema
}
