//! The tree of an expression.

use super::value::Value;

pub(super) enum Expr {
    Literal(Value),
    Name(String),
    Field {
        of: Box<Expr>,
        name: String,
        access: Access,
    },
    List(Vec<Item>),
    Map(Vec<(Expr, Item)>),
    /// An operator is named as in `_+_`. A method starts with `.`, and its receiver is the first argument.
    Call {
        name: String,
        arguments: Vec<Expr>,
    },
    /// A run of `||`, which one `true` decides, or of `&&`, which one `false` decides.
    Logic {
        decisive: bool,
        terms: Vec<Expr>,
    },
    Conditional(Box<[Expr; 3]>),
    Loop(Box<Loop>),
}

pub(super) const INDEX: &str = "_[_]";
pub(super) const OPTIONAL_INDEX: &str = "_[?_]";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Plain,
    /// `a.?b`
    Optional,
    /// `has(a.b)`
    Presence,
}

/// An item of a list, or a value of a map. One that is written with `?` is left out if it has no value.
pub(super) struct Item {
    pub(super) value: Expr,
    pub(super) is_optional: bool,
}

/// What CEL calls a macro.
pub(super) struct Loop {
    pub(super) kind: LoopKind,
    pub(super) range: Expr,
    /// One is an item of a list or a key of a map. Two are an index or a key, and what stands there.
    pub(super) names: Vec<String>,
    pub(super) filter: Option<Expr>,
    pub(super) body: Expr,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LoopKind {
    All,
    Exists,
    ExistsOne,
    Filter,
    /// `map` and `transformList`.
    List,
    TransformMap,
    TransformMapEntry,
    SortBy,
    OptMap,
    OptFlatMap,
}

impl Expr {
    pub(super) fn children(&self) -> Vec<&Self> {
        match self {
            Self::Literal(_) | Self::Name(_) => Vec::new(),
            Self::Field { of, .. } => vec![&**of],
            Self::List(items) => items.iter().map(|item| &item.value).collect(),
            Self::Map(entries) => entries.iter().flat_map(|(key, item)| [key, &item.value]).collect(),
            Self::Call { arguments: all, .. } | Self::Logic { terms: all, .. } => all.iter().collect(),
            Self::Conditional(parts) => parts.iter().collect(),
            Self::Loop(it) => [&it.range, &it.body].into_iter().chain(&it.filter).collect(),
        }
    }

    pub(super) fn uses(&self, variable: &str) -> bool {
        match self {
            Self::Name(name) => name == variable,
            Self::Loop(it) if it.names.iter().any(|name| name == variable) => it.range.uses(variable),
            _ => self.children().into_iter().any(|child| child.uses(variable)),
        }
    }

    pub(super) fn depth(&self) -> usize {
        1 + self.children().into_iter().map(Self::depth).max().unwrap_or(0)
    }
}
