//! The functions and operators that a rule may use: what they take, what they give and what they cost.

use super::types::{BOOL, Type};

/// A line has names, parameters and a result. A name that starts with `.` is a method of the first parameter.
///
/// `any` is every type, `same` that of the first parameter, and `item` that of its items. `maybe` and `maybe-item` are
/// optionals of the last two.
const SIGNATURES: &str = "
    !_ (bool) bool
    -_ (int|double|duration) same
    _+_ _-_ (timestamp duration) timestamp
    _+_ (duration timestamp) timestamp
    _-_ (timestamp timestamp) duration
    _+_ (int|uint|double|duration|string|bytes|list same) same
    _-_ (int|uint|double|duration same) same
    _*_ _/_ (int|uint|double same) same
    _%_ (int|uint same) same
    _==_ _!=_ (any same) bool
    _<_ _<=_ _>_ _>=_ (int|uint|double int|uint|double) bool
    _<_ _<=_ _>_ _>=_ (bool|string|bytes|duration|timestamp same) bool
    size .size (string|bytes|list|map) int
    type (any) type
    dyn (any) dyn
    bool (bool|string) bool
    int (int|uint|double|string|duration|timestamp) int
    uint (int|uint|double|string) uint
    double (int|uint|double|string) double
    string (any) string
    bytes (string|bytes) bytes
    base64.decode (string) bytes
    base64.encode (bytes) string
    duration (string|duration) duration
    timestamp (string|int|timestamp) timestamp
    .getFullYear .getMonth .getDayOfYear .getDayOfMonth .getDate .getDayOfWeek (timestamp) int
    .getHours .getMinutes .getSeconds .getMilliseconds (timestamp|duration) int
    .getFullYear .getMonth .getDayOfYear .getDayOfMonth .getDate .getDayOfWeek (timestamp string) int
    .getHours .getMinutes .getSeconds .getMilliseconds (timestamp string) int
    matches .matches .contains .startsWith .endsWith (string string) bool
    .lowerAscii .upperAscii .trim strings.quote jsonpatch.escapeKey (string) string
    .charAt .substring (string int) string
    .substring (string int int) string
    .indexOf .lastIndexOf (string string) int
    .indexOf .lastIndexOf (string string int) int
    .replace (string string string) string
    .replace (string string string int) string
    .find (string string) string
    .split .findAll (string string) strings
    .split .findAll (string string int) strings
    .format (string list) string
    .join (list) string
    .join (list string) string
    .isSorted (list) bool
    .sum .min .max (list) item
    .indexOf .lastIndexOf (list item) int
    .sort .distinct .reverse (list) same
    .slice (list int int) same
    .flatten (list) list
    .flatten (list int) list
    .first .last (list) maybe-item
    lists.range (int) integers
    sets.contains sets.equivalent sets.intersects (list same) bool
    optional.none () optional
    optional.of optional.ofNonZeroValue (any) maybe
    .hasValue (optional) bool
    .value (optional) item
    .orValue (optional item) item
    .or (optional same) same
    isURL isQuantity isIP isCIDR isSemver ip.isCanonical (string) bool
    url (string) url
    .getScheme .getHost .getHostname .getPort .getEscapedPath (url) string
    .getQuery (url) map
    quantity (string) quantity
    .isInteger (quantity) bool
    .asInteger sign .sign (quantity) int
    .asApproximateFloat (quantity) double
    .add .sub (quantity quantity|int) quantity
    .isLessThan .isGreaterThan (quantity|semver same) bool
    .compareTo (quantity|semver same) int
    ip (string) ip
    .family (ip) int
    .isLoopback .isUnspecified .isLinkLocalMulticast .isLinkLocalUnicast .isGlobalUnicast (ip) bool
    cidr (string) cidr
    .containsIP (cidr ip|string) bool
    .containsCIDR (cidr cidr|string) bool
    .ip (cidr) ip
    .masked (cidr) cidr
    .prefixLength (cidr) int
    semver (string) semver
    semver (string bool) semver
    isSemver (string bool) bool
    .major .minor .patch (semver) int
    format.dns1123Label format.dns1123Subdomain format.dns1035Label format.qualifiedName format.labelValue () format
    format.dns1123LabelPrefix format.dns1123SubdomainPrefix format.dns1035LabelPrefix () format
    format.uri format.uuid format.byte format.date format.datetime () format
    format.named (string) optional
    .validate (format string) optional
";

struct Signature {
    names: &'static str,
    parameters: &'static str,
    result: &'static str,
}

fn signatures(name: &str) -> impl Iterator<Item = Signature> {
    let all = SIGNATURES.lines().filter_map(|line| {
        let (names, rest) = line.split_once('(')?;
        let (parameters, result) = rest.split_once(") ")?;
        Some(Signature { names, parameters, result })
    });
    all.filter(move |signature| signature.names.split_whitespace().any(|known| known == name))
}

pub(super) fn exists(name: &str) -> bool {
    signatures(name).next().is_some()
}

/// What the call gives, if a signature takes these arguments.
pub(super) fn result<'a>(name: &str, arguments: &[Type<'a>]) -> Option<Type<'a>> {
    let first = arguments.first().unwrap_or(&Type::Dyn);
    let takes = |(parameter, argument): (&str, &Type<'a>)| match parameter {
        "any" => true,
        "same" => first.unify(argument).is_some(),
        "item" => first.item().unify(argument).is_some(),
        choices => choices.split('|').any(|choice| argument.is(choice)),
    };
    let mut fitting = signatures(name).filter(|signature| {
        let parameters = || signature.parameters.split_whitespace();
        parameters().count() == arguments.len() && parameters().zip(arguments).all(takes)
    });
    let result = fitting.next()?.result;
    if fitting.any(|other| other.result != result) {
        return Some(Type::Dyn);
    }
    let size = result_size(name, arguments);
    Some(match (result, arguments) {
        ("same", [one, other]) => one.unify(other)?.with_size(size),
        ("same", _) => first.clone(),
        ("item", _) => first.item(),
        ("maybe", _) => Type::Optional(first.clone().into()),
        ("maybe-item", _) => Type::Optional(first.item().into()),
        ("optional", _) => Type::Optional(Type::Dyn.into()),
        ("string", _) => Type::String(size),
        ("bytes", _) => Type::Bytes(size),
        ("strings", _) => Type::List(first.clone().into(), size),
        ("integers", _) => Type::List(Type::Simple("int").into(), Type::Dyn.size()),
        ("list", _) => Type::List(Type::Dyn.into(), size),
        ("map", _) => Type::Map(Type::String(0).into(), Type::Dyn.into(), size),
        ("dyn", _) => Type::Dyn,
        ("bool", _) => BOOL,
        (simple, _) => Type::Simple(simple),
    })
}

fn result_size(name: &str, arguments: &[Type<'_>]) -> u64 {
    match (name, arguments) {
        ("_+_", [one, other]) => one.size().saturating_add(other.size()),
        (".replace", [text, _, new, ..]) => text.size().saturating_mul(new.size().max(1)),
        (".join" | ".flatten", [list, ..]) => list.size().saturating_mul(list.item().size().saturating_add(1)),
        (_, [first, ..]) => first.size(),
        _ => 1,
    }
}

/// The cost of the call itself, by Kubernetes' model: reading ten bytes is one step.
pub(super) fn cost(name: &str, arguments: &[Type<'_>]) -> u64 {
    let read = |argument: &Type<'_>| argument.size().div_ceil(10);
    match (name, arguments) {
        ("_==_" | "_!=_" | "_<_" | "_<=_" | "_>_" | "_>=_", [one, other]) => read(one).min(read(other)),
        ("_+_", [one @ (Type::String(_) | Type::Bytes(_)), other]) => read(one).saturating_add(read(other)),
        (".startsWith" | ".endsWith", [_, affix]) => read(affix),
        (".contains", [text, part]) => read(text).saturating_mul(read(part)),
        ("matches" | ".matches" | ".find" | ".findAll", [text, pattern, ..]) => {
            read(text).saturating_mul(pattern.size().div_ceil(4))
        }
        ("sets.contains" | "sets.equivalent" | "sets.intersects", [one, other]) => {
            one.size().saturating_mul(other.size())
        }
        (".distinct" | ".sort", [list]) => list.size().saturating_mul(list.size()),
        (".replace" | ".split" | ".join", _) => result_size(name, arguments).div_ceil(5),
        ("size" | ".size" | "type" | "dyn" | "int" | "uint" | "double" | "bool" | "duration" | "timestamp", _) => 1,
        (_, [Type::List(_, size), ..]) if name.starts_with('.') => *size,
        (_, [text @ Type::String(_), ..]) => read(text),
        _ => 1,
    }
}
