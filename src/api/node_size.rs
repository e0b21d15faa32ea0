//! How much of the host a node may use.

use std::fmt;
use std::num::NonZeroU16;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// On an infrastructure machine or its Machine.
const CPUS: &str = "capdock/cpus";
const MEMORY: &str = "capdock/memory";

/// The suffixes of a Kubernetes quantity that suit memory, the largest first.
const UNITS: [(&str, u64); 9] = [
    ("Ti", 1 << 40),
    ("T", 1_000_000_000_000),
    ("Gi", 1 << 30),
    ("G", 1_000_000_000),
    ("Mi", 1 << 20),
    ("M", 1_000_000),
    ("Ki", 1 << 10),
    ("k", 1000),
    ("", 1),
];
/// containerd and the kubelet take most of this.
const LEAST_MEMORY: Memory = Memory(256 << 20);

/// What is `None` is the engine's whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NodeSize {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cpus: Option<NonZeroU16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) memory: Option<Memory>,
}

/// Bytes, written as a Kubernetes quantity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Memory(pub(crate) u64);

impl NodeSize {
    /// What an object's annotations ask for.
    pub(crate) fn asked<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Result<Self, String> {
        let wrong = |key| move |why| format!("the annotation {key} cannot be used: {why}");
        Ok(Self {
            cpus: annotation(CPUS).map(parse_cpus).transpose().map_err(wrong(CPUS))?,
            memory: annotation(MEMORY).map(str::parse).transpose().map_err(wrong(MEMORY))?,
        })
    }

    pub(crate) fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self { cpus: self.cpus.or(other.cpus), memory: self.memory.or(other.memory) }
    }

    /// Fails if an engine with so many CPUs and bytes has less than one node is to have.
    pub(crate) fn check_within(self, cpus: u64, memory_bytes: u64) -> Result<(), String> {
        match (self.cpus, self.memory) {
            (Some(asked), _) if u64::from(asked.get()) > cpus => {
                Err(format!("a node cannot have {asked} CPUs, since the engine has {cpus}"))
            }
            (_, Some(asked)) if asked.0 > memory_bytes => {
                Err(format!("a node cannot have {asked} of memory, since the engine has {}Mi", memory_bytes >> 20))
            }
            _ => Ok(()),
        }
    }
}

/// A kubelet counts processors, so it cannot report a part of one.
pub(crate) fn parse_cpus(text: &str) -> Result<NonZeroU16, String> {
    text.parse().map_err(|_| "expected a whole number of CPUs, such as 2".into())
}

impl FromStr for Memory {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) =
            text.split_at(text.find(|it: char| !it.is_ascii_digit() && it != '.').unwrap_or(text.len()));
        let unit = UNITS.into_iter().find(|(name, _)| *name == unit);
        let (number, (_, unit)) =
            number.parse::<f64>().ok().zip(unit).ok_or("expected a quantity such as 4Gi or 512Mi")?;
        let memory = Self((number * unit as f64).round() as u64);
        if memory.0 < LEAST_MEMORY.0 {
            return Err(format!("a node needs at least {LEAST_MEMORY}"));
        }
        Ok(memory)
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, unit) = UNITS.into_iter().find(|(_, unit)| self.0.is_multiple_of(*unit)).unwrap_or(("", 1));
        write!(f, "{}{name}", self.0 / unit)
    }
}

impl TryFrom<String> for Memory {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Memory> for String {
    fn from(memory: Memory) -> Self {
        memory.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_a_kubernetes_quantity() {
        let cases = [
            ("4Gi", Ok("4Gi")),
            ("1.5Gi", Ok("1536Mi")),
            ("2G", Ok("2G")),
            ("1073741824", Ok("1Gi")),
            ("4", Err("at least 256Mi")),
            ("512m", Err("expected")),
            ("4GB", Err("expected")),
            ("-1Gi", Err("expected")),
            ("", Err("expected")),
        ];
        for (text, expected) in cases {
            match (text.parse::<Memory>(), expected) {
                (Err(error), Err(reason)) => assert!(error.contains(reason), "{error}"),
                (found, _) => assert_eq!(found.unwrap().to_string(), expected.unwrap()),
            }
        }
    }

    #[test]
    fn each_amount_comes_from_the_first_place_that_sets_it_and_must_fit_the_engine() {
        let asked = |key: &'static str, value: &'static str| NodeSize::asked(|it| (it == key).then_some(value));
        let clusters = NodeSize { cpus: NonZeroU16::new(1), memory: Some(Memory(1 << 30)) };

        let size = asked(CPUS, "2").unwrap().or(clusters);

        assert_eq!(size, NodeSize { cpus: NonZeroU16::new(2), ..clusters });
        assert_eq!(size.check_within(2, 1 << 30), Ok(()));
        assert!(size.check_within(1, 1 << 30).unwrap_err().contains("2 CPUs"));
        assert!(size.check_within(2, 1 << 29).unwrap_err().contains("1Gi of memory, since the engine has 512Mi"));
        assert!(asked(CPUS, "500m").unwrap_err().starts_with("the annotation capdock/cpus"));
    }
}
