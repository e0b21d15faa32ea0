//! The names and addresses that a copy has in place of the original's.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Whole runs, so that no address is found inside a longer one. The colon before a port ends only the first kind.
static RUNS: LazyLock<Vec<Regex>> =
    LazyLock::new(|| [r"\w+(\.\w+)+", r"\w*:[\w:]+"].into_iter().flat_map(Regex::new).collect());

pub(crate) struct Changes {
    /// The name of the cluster that was saved.
    pub(crate) from: String,
    pub(crate) to: String,
    pub(crate) addresses: BTreeMap<IpAddr, IpAddr>,
}

impl Changes {
    /// Every part of a copy begins with the copy's name, as a container does with its cluster's.
    pub(crate) fn name(&self, old: &str) -> String {
        match old.strip_prefix(&self.from) {
            Some(rest) => format!("{}{rest}", self.to),
            None => format!("{}-{old}", self.to),
        }
    }

    /// The text with the new addresses.
    pub(crate) fn text(&self, old: &str) -> String {
        let moved = |run: &Captures<'_>| {
            let new = run[0].parse().ok().and_then(|address| self.addresses.get(&address));
            new.map_or_else(|| run[0].to_owned(), ToString::to_string)
        };
        RUNS.iter().fold(old.to_owned(), |text, runs| runs.replace_all(&text, moved).into_owned())
    }
}

#[cfg(test)]
impl Changes {
    pub(crate) fn example() -> Self {
        let moves = [("172.30.0.2", "172.30.1.7"), ("fd00::2", "fd00::107")];
        let addresses = moves.map(|(old, new)| (old.parse().unwrap(), new.parse().unwrap())).into();
        Self { from: "demo".into(), to: "twin".into(), addresses }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_addresses_are_replaced() {
        let cases = [
            ("server: https://172.30.0.2:6443", "server: https://172.30.1.7:6443"),
            ("172.30.0.2,[fd00::2]:2380", "172.30.1.7,[fd00::107]:2380"),
            ("demo-lb:172.30.0.2", "demo-lb:172.30.1.7"),
            (
                "172.30.0.25 1172.30.0.2 172.30.0.2.nip.io fd00::2a",
                "172.30.0.25 1172.30.0.2 172.30.0.2.nip.io fd00::2a",
            ),
        ];
        for (old, new) in cases {
            assert_eq!(Changes::example().text(old), new);
        }
    }
}
