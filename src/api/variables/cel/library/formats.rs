//! The named formats of strings, as in `format.dns1123Label().validate(self)`.

use super::super::super::format::accepts;
use super::super::budget::Budget;
use super::super::value::{Fault, Outcome, Value};
use crate::api::naming::{is_dns_label, is_label_value, is_qualified, is_subdomain};

type Check = fn(&str) -> bool;

const FORMATS: [(&str, Check); 13] = [
    ("dns1123Label", is_dns_label),
    ("dns1123Subdomain", is_subdomain),
    ("dns1035Label", is_dns1035_label),
    ("dns1123LabelPrefix", |text| is_dns_label(&completed(text))),
    ("dns1123SubdomainPrefix", |text| is_subdomain(&completed(text))),
    ("dns1035LabelPrefix", |text| is_dns1035_label(&completed(text))),
    ("qualifiedName", is_qualified),
    ("labelValue", is_label_value),
    ("uri", |text| accepts("uri", text)),
    ("uuid", |text| accepts("uuid", text)),
    ("byte", |text| accepts("byte", text)),
    ("date", |text| accepts("date", text)),
    ("datetime", |text| accepts("datetime", text)),
];

pub(super) fn call(name: &str, arguments: &[Value], _: &mut Budget) -> Outcome {
    let find = |name: &str| FORMATS.into_iter().find(|(known, _)| *known == name);
    let named = |name: &str| find(name).map(|(name, _)| Value::Format(name));
    match (name, arguments) {
        ("format.named", [Value::String(name)]) => Ok(Value::optional(named(name))),
        (".validate", [Value::Format(name), Value::String(text)]) => {
            let faults = || Value::List([Value::text(format!("must have the format {name}"))].into());
            Ok(Value::optional(find(name).filter(|(_, fits)| !fits(text)).map(|_| faults())))
        }
        (_, []) => name.strip_prefix("format.").and_then(named).ok_or(Fault::Mismatch),
        _ => Err(Fault::Mismatch),
    }
}

fn is_dns1035_label(text: &str) -> bool {
    is_dns_label(text) && text.starts_with(|c: char| c.is_ascii_alphabetic())
}

/// A prefix may end in a dash.
fn completed(prefix: &str) -> String {
    prefix
        .strip_suffix('-')
        .filter(|rest| !rest.is_empty())
        .map_or_else(|| prefix.to_owned(), |rest| format!("{rest}a"))
}
