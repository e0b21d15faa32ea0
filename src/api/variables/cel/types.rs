//! The types of CEL expressions, each with how large a value of it can be.

use std::fmt;

use super::super::schema::Schema;

/// The API server's limit on a request, which bounds what a schema does not.
const REQUEST_BYTES: u64 = 3 << 20;

pub(super) const BOOL: Type<'_> = Type::Simple("bool");
pub(super) const INT: Type<'_> = Type::Simple("int");

#[derive(Clone, Debug)]
pub(super) enum Type<'a> {
    /// Known only when the rule runs.
    Dyn,
    Simple(&'static str),
    String(u64),
    Bytes(u64),
    List(Box<Self>, u64),
    Map(Box<Self>, Box<Self>, u64),
    Object(&'a Schema),
    Optional(Box<Self>),
}

impl<'a> Type<'a> {
    pub(super) fn of(schema: &'a Schema) -> Self {
        let limit = |stated: Option<i64>, inner| stated.map_or_else(|| most_in_a_request(inner), count);
        match (schema.kind.as_str(), &schema.items, &schema.additional_properties) {
            _ if schema.int_or_string => Self::Dyn,
            ("boolean", ..) => BOOL,
            ("integer", ..) => INT,
            ("number", ..) => Self::Simple("double"),
            ("string", ..) => Self::of_string(schema),
            ("array", Some(items), _) => Self::List(Self::of(items).into(), limit(schema.max_items, items)),
            ("object", _, Some(entries)) => {
                // An entry also has a quoted key and a colon.
                let most = schema.max_properties.map_or(REQUEST_BYTES / (least_bytes(entries) + 6), count);
                Self::Map(Self::String(0).into(), Self::of(entries).into(), most)
            }
            ("object", ..) => Self::Object(schema),
            _ => Self::Dyn,
        }
    }

    fn of_string(schema: &Schema) -> Self {
        let longest_choice = schema.choices.iter().filter_map(|choice| Some(choice.as_str()?.len() as u64)).max();
        let stated = schema.max_length.map(count);
        match schema.format.as_str() {
            "date" | "date-time" => Self::Simple("timestamp"),
            "duration" => Self::Simple("duration"),
            "byte" => Self::Bytes(stated.unwrap_or(REQUEST_BYTES)),
            // A character takes up to four bytes.
            _ => Self::String(stated.map(|most| most.saturating_mul(4)).or(longest_choice).unwrap_or(REQUEST_BYTES)),
        }
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Dyn => "dyn",
            Self::Simple(name) => name,
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::List(..) => "list",
            Self::Map(..) => "map",
            Self::Object(_) => "object",
            Self::Optional(_) => "optional",
        }
    }

    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Dyn => REQUEST_BYTES,
            Self::String(size) | Self::Bytes(size) | Self::List(_, size) | Self::Map(.., size) => *size,
            Self::Optional(inner) => inner.size(),
            Self::Simple(_) | Self::Object(_) => 1,
        }
    }

    pub(super) fn with_size(mut self, new: u64) -> Self {
        if let Self::String(size) | Self::Bytes(size) | Self::List(_, size) | Self::Map(.., size) = &mut self {
            *size = new;
        }
        self
    }

    /// What a list holds, what a map has for keys, or what an optional may have.
    pub(super) fn item(&self) -> Self {
        match self {
            Self::List(item, _) | Self::Map(item, ..) | Self::Optional(item) => (**item).clone(),
            _ => Self::Dyn,
        }
    }

    pub(super) fn is(&self, name: &str) -> bool {
        matches!(self, Self::Dyn) || self.name() == name
    }

    /// The type that values of both have, if there is one.
    pub(super) fn unify(&self, other: &Self) -> Option<Self> {
        let size = self.size().max(other.size());
        Some(match (self, other) {
            (Self::Dyn, _) | (_, Self::Dyn) => Self::Dyn,
            (Self::List(item, 0), known @ Self::List(..)) | (known @ Self::List(..), Self::List(item, 0))
                if matches!(**item, Self::Dyn) =>
            {
                known.clone()
            }
            (Self::List(one, _), Self::List(other, _)) => Self::List(one.unify(other)?.into(), size),
            (Self::Map(key, one, _), Self::Map(other_key, other, _)) => {
                Self::Map(key.unify(other_key)?.into(), one.unify(other)?.into(), size)
            }
            (Self::Optional(one), Self::Optional(other)) => Self::Optional(one.unify(other)?.into()),
            (Self::Simple("null"), nullable) | (nullable, Self::Simple("null"))
                if ["object", "optional", "duration", "timestamp"].contains(&nullable.name()) =>
            {
                nullable.clone()
            }
            _ if self.name() == other.name() => self.clone().with_size(size),
            _ => return None,
        })
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(item, _) | Self::Optional(item) => write!(f, "{}<{item}>", self.name()),
            _ => f.write_str(self.name()),
        }
    }
}

pub(super) fn count(limit: i64) -> u64 {
    limit.try_into().unwrap_or_default()
}

/// How many values of a schema fit in one request, with commas between them.
pub(super) fn most_in_a_request(schema: &Schema) -> u64 {
    REQUEST_BYTES / (least_bytes(schema) + 1)
}

fn least_bytes(schema: &Schema) -> u64 {
    let needed = schema.properties.iter().filter(|(name, it)| it.default.is_none() && schema.required.contains(name));
    match schema.kind.as_str() {
        "object" => 2 + needed.map(|(name, property)| name.len() as u64 + 4 + least_bytes(property)).sum::<u64>(),
        "boolean" => 4,
        "array" | "string" => 2,
        _ => 1,
    }
}
