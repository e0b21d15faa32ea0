//! The values of CEL, and how they compare.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;

use ipnet::IpNet;
use num_bigint::BigInt;

use super::budget::Budget;
use crate::render::url::Url;

/// A clone shares what it holds.
#[derive(Clone)]
pub(super) enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Rc<str>),
    Bytes(Rc<[u8]>),
    List(Rc<[Value]>),
    Map(Rc<Map>),
    Optional(Option<Rc<Value>>),
    Type(&'static str),
    /// This and the next are in nanoseconds.
    Timestamp(i128),
    Duration(i64),
    /// With the text that it was read from.
    Url(Rc<(Url, Rc<str>)>),
    Ip(IpAddr),
    Cidr(IpNet),
    /// The amount, in billionths.
    Quantity(Rc<BigInt>),
    Semver(Rc<semver::Version>),
    Format(&'static str),
}

/// Each key as it was written, with its value.
pub(super) type Map = BTreeMap<Key, (Value, Value)>;

/// Numbers of any type are the same key if they are equal.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Bool(bool),
    Number(i128),
    String(Rc<str>),
}

/// No message quotes a value, as a variable may hold a password.
#[derive(Debug)]
pub(super) enum Fault {
    /// The function does not take values of these types.
    Mismatch,
    Failed(String),
    /// Unlike the others, it is never outweighed by another term of `||` or `&&`.
    Exhausted,
}

pub(super) type Outcome<T = Value> = Result<T, Fault>;

impl From<&str> for Fault {
    fn from(message: &str) -> Self {
        Self::Failed(message.to_owned())
    }
}

impl Value {
    pub(super) fn text(text: impl AsRef<str>) -> Self {
        Self::String(text.as_ref().into())
    }

    pub(super) fn count(count: usize) -> Self {
        Self::Int(count.try_into().unwrap_or(i64::MAX))
    }

    pub(super) fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Rc::new))
    }

    /// Of keys that repeat, the last counts.
    pub(super) fn object(fields: impl IntoIterator<Item = (Rc<str>, Self)>) -> Self {
        let entries = fields.into_iter().map(|(name, value)| (Key::String(name.clone()), (Self::String(name), value)));
        Self::Map(Rc::new(entries.collect()))
    }

    pub(super) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "list",
            Self::Map(_) => "map",
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Url(_) => "kubernetes.URL",
            Self::Ip(_) => "net.IP",
            Self::Cidr(_) => "net.CIDR",
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Semver(_) => "kubernetes.Semver",
            Self::Format(_) => "kubernetes.NamedFormat",
        }
    }

    pub(super) fn truth(&self) -> Outcome<bool> {
        match self {
            Self::Bool(truth) => Ok(*truth),
            other => Err(Fault::Failed(format!("a bool is needed, not {}", other.type_name()))),
        }
    }

    /// A number of any type that has no fraction.
    pub(super) fn whole(&self) -> Option<i128> {
        match *self {
            Self::Int(number) => Some(number.into()),
            Self::Uint(number) => Some(number.into()),
            Self::Double(number) => (number.fract() == 0.0).then_some(number as i128),
            _ => None,
        }
    }

    pub(super) fn key(&self) -> Option<Key> {
        match self {
            Self::Bool(flag) => Some(Key::Bool(*flag)),
            Self::String(text) => Some(Key::String(text.clone())),
            other => other.whole().map(Key::Number),
        }
    }

    /// How much text a function reads when it reads all of this value.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Url(url) => url.1.len(),
            Self::Semver(version) => version.pre.len(),
            _ => 0,
        }
    }

    /// Values of different types are unequal, but for numbers.
    pub(super) fn equals(&self, other: &Self, budget: &mut Budget) -> Outcome<bool> {
        Ok(match (self, other) {
            (Self::List(one), Self::List(other)) => {
                one.len() == other.len() && are_equal(one.iter().zip(other.iter()), budget)?
            }
            (Self::Map(one), Self::Map(other)) => {
                let entries = one.values().zip(other.values());
                one.len() == other.len() && are_equal(entries.flat_map(|(a, b)| [(&a.0, &b.0), (&a.1, &b.1)]), budget)?
            }
            (Self::Optional(Some(one)), Self::Optional(Some(other))) => one.equals(other, budget)?,
            (Self::Null, Self::Null) | (Self::Optional(None), Self::Optional(None)) => true,
            (Self::Type(one), Self::Type(other)) | (Self::Format(one), Self::Format(other)) => one == other,
            (Self::Url(one), Self::Url(other)) => budget.spend_bytes(self.bytes()).map(|()| one.0 == other.0)?,
            (Self::Ip(one), Self::Ip(other)) => one == other,
            (Self::Cidr(one), Self::Cidr(other)) => one == other,
            _ => self.order(other, budget)?.is_some_and(Ordering::is_eq),
        })
    }

    /// Pays for [`Self::compare`].
    pub(super) fn order(&self, other: &Self, budget: &mut Budget) -> Outcome<Option<Ordering>> {
        budget.spend_bytes(self.bytes().min(other.bytes())).map(|()| self.compare(other))
    }

    /// `None` if the types have no order between them, or one is NaN.
    pub(super) fn compare(&self, other: &Self) -> Option<Ordering> {
        Some(match (self, other) {
            (Self::Int(one), Self::Int(other)) | (Self::Duration(one), Self::Duration(other)) => one.cmp(other),
            (Self::Int(_) | Self::Uint(_), Self::Int(_) | Self::Uint(_)) => self.whole().cmp(&other.whole()),
            (Self::Bool(one), Self::Bool(other)) => one.cmp(other),
            (Self::String(one), Self::String(other)) => one.cmp(other),
            (Self::Bytes(one), Self::Bytes(other)) => one.cmp(other),
            (Self::Timestamp(one), Self::Timestamp(other)) => one.cmp(other),
            (Self::Quantity(one), Self::Quantity(other)) => one.cmp(other),
            (Self::Semver(one), Self::Semver(other)) => one.cmp_precedence(other),
            _ => self.double()?.partial_cmp(&other.double()?)?,
        })
    }

    pub(super) fn double(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Uint(number) => Some(number as f64),
            Self::Double(number) => Some(number),
            _ => None,
        }
    }
}

/// Lists can share their items, so a small one may take long to walk. Each pair is paid for.
fn are_equal<'a>(pairs: impl Iterator<Item = (&'a Value, &'a Value)>, budget: &mut Budget) -> Outcome<bool> {
    for (one, other) in pairs {
        budget.spend(1)?;
        if !one.equals(other, budget)? {
            return Ok(false);
        }
    }
    Ok(true)
}
