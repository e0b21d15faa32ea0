//! The fields of each message, from `fields.txt`.

use std::collections::HashMap;
use std::sync::LazyLock;

const KUBERNETES: &str = include_str!("fields.txt");

/// The messages that have no struct tags to be read from.
const UNTAGGED: &str = "\
meta.MicroTime 1:seconds:int 2:nanos:int
meta.Time 1:seconds:int 2:nanos:int
resource.Quantity 1:string:string!
runtime.RawExtension 1:raw:bytes
runtime.TypeMeta 1:apiVersion:string 2:kind:string";

static MESSAGES: LazyLock<HashMap<&str, Vec<Field>>> = LazyLock::new(|| {
    let lines = KUBERNETES.lines().chain(UNTAGGED.lines()).filter(|line| !line.starts_with('#'));
    let message = |line: &'static str| {
        let mut words = line.split(' ');
        Some((words.next()?, words.map(Field::parse).collect::<Option<_>>()?))
    };
    lines.filter_map(message).collect()
});

pub(super) struct Field {
    pub(super) number: u64,
    /// Its name in JSON. Empty if its own fields stand in its place.
    pub(super) name: &'static str,
    pub(super) shape: Shape,
    /// A message's name, or `string`, `bytes`, `bool`, `int` or `double`.
    pub(super) type_: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// Go writes it even when it is unset, as a zero.
    Plain,
    ZeroCounts,
    List,
    Map,
}

impl Field {
    fn parse(text: &'static str) -> Option<Self> {
        let (number, rest) = text.split_once(':')?;
        let (name, type_) = rest.split_once(':')?;
        let (shape, type_) = (type_.strip_prefix("[]").map(|item| (Shape::List, item)))
            .or(type_.strip_prefix("{}").map(|value| (Shape::Map, value)))
            .or(type_.strip_suffix('!').map(|scalar| (Shape::ZeroCounts, scalar)))
            .unwrap_or((Shape::Plain, type_));
        Some(Self { number: number.parse().ok()?, name, shape, type_ })
    }
}

pub(super) fn fields_of(message: &str) -> Option<&'static [Field]> {
    MESSAGES.get(message).map(Vec::as_slice)
}

/// The name of the message in which an object of this kind travels.
pub(super) fn message_of(api_version: &str, kind: &str) -> String {
    let package = match api_version.split_once('/') {
        // They are sent under the group of what they delete.
        _ if kind == "DeleteOptions" => "meta",
        Some((group, _)) => group.split('.').next().unwrap_or(group),
        None => "core",
    };
    format!("{package}.{kind}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::memory::store::Kind;

    #[test]
    fn every_served_kind_has_a_message_and_so_has_every_field_of_one() {
        for kind in Kind::BUILT_IN {
            assert!(fields_of(&message_of(&kind.api_version(), &kind.name())).is_some(), "{kind:?}");
        }
        for field in MESSAGES.values().flatten() {
            let is_scalar = ["string", "bytes", "bool", "int", "double"].contains(&field.type_);
            assert!(is_scalar || fields_of(field.type_).is_some(), "{}", field.type_);
        }
    }
}
