//! The functions that rules run with: the crates' own, and those that they lack or have differently.

use std::sync::Arc;

use kube_cel::KubeCelExt;
use kube_cel::cel::extractors::This;
use kube_cel::cel::objects::{Key, OptionalValue};
use kube_cel::cel::{Context, ExecutionError, FunctionContext, ResolveResult, Value, functions};

use super::checker::TYPE_NAMES;
use super::rewrite::{KEYS, OPTIONAL_ENTRY, OPTIONAL_FIELD, PRESENT};
use crate::render::pattern;

pub(super) fn library() -> Context<'static> {
    let mut library = Context::default().with_all();
    library.add_function("size", size);
    library.add_function("matches", matches);
    library.add_function("bool", to_bool);
    library.add_function("string", to_string);
    library.add_function("dyn", |value: Value| Ok::<_, ExecutionError>(value));
    library.add_function("type", |value: Value| Arc::new(type_name(&value).to_owned()));
    library.add_function("optional.ofNonZeroValue", functions::optional_of_non_zero_value);
    library.add_function(OPTIONAL_FIELD, look_up);
    library.add_function(OPTIONAL_ENTRY, look_up);
    library.add_function(KEYS, keys);
    library.add_function(PRESENT, present);
    for name in TYPE_NAMES {
        library.add_variable_from_value(name, name);
    }
    library
}

fn size(call: &FunctionContext<'_, '_>, This(this): This<Value>) -> Result<i64, ExecutionError> {
    match this {
        Value::String(text) => Ok(text.chars().count().try_into().unwrap_or(i64::MAX)),
        other => functions::size(call, This(other)),
    }
}

fn matches(This(text): This<Arc<String>>, pattern: Arc<String>) -> Result<bool, ExecutionError> {
    let regex = pattern::compile(&pattern).map_err(|error| ExecutionError::function_error("matches", error))?;
    Ok(regex.is_match(text.as_bytes()))
}

fn look_up(container: Value, key: Value) -> ResolveResult {
    let present = <&OptionalValue>::try_from(&container).map_or(Some(&container), OptionalValue::value);
    let found = match (present, key) {
        (Some(Value::List(items)), Value::Int(index)) => usize::try_from(index).ok().and_then(|index| items.get(index)),
        (Some(Value::Map(map)), key) => key.try_into().ok().and_then(|key: Key| map.get(&key)),
        _ => None,
    };
    Ok(Value::Opaque(Arc::new(found.cloned().map_or_else(OptionalValue::none, OptionalValue::of))))
}

fn present(maybe: Value) -> ResolveResult {
    Ok(Value::List(Arc::new(<&OptionalValue>::try_from(&maybe)?.value().into_iter().cloned().collect())))
}

fn keys(container: Value) -> ResolveResult {
    let keys = match &container {
        Value::List(items) => (0..).map(Value::Int).take(items.len()).collect(),
        Value::Map(map) => map.map.keys().map(Value::from).collect(),
        _ => return Err(ExecutionError::NoSuchOverload),
    };
    Ok(Value::List(Arc::new(keys)))
}

fn to_string(call: &FunctionContext<'_, '_>, This(this): This<Value>) -> ResolveResult {
    match this {
        Value::Bool(flag) => Ok(flag.to_string().into()),
        other => functions::string(call, This(other)),
    }
}

fn to_bool(value: Value) -> Result<bool, ExecutionError> {
    match value {
        Value::Bool(flag) => Ok(flag),
        Value::String(text) if ["1", "t", "true", "True", "TRUE"].contains(&text.as_str()) => Ok(true),
        Value::String(text) if ["0", "f", "false", "False", "FALSE"].contains(&text.as_str()) => Ok(false),
        _ => Err(ExecutionError::function_error("bool", "the value is neither true nor false")),
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Bool(_) => "bool",
        Value::Bytes(_) => "bytes",
        Value::Float(_) => "double",
        Value::Int(_) => "int",
        Value::List(_) => "list",
        Value::Map(_) => "map",
        Value::Null => "null_type",
        Value::String(_) => "string",
        Value::UInt(_) => "uint",
        Value::Duration(_) => "duration",
        Value::Timestamp(_) => "timestamp",
        Value::Function(..) | Value::Opaque(_) => "opaque",
    }
}
