//! Kubernetes versions.

use std::fmt;
use std::str::FromStr;

/// A Kubernetes version such as `v1.34.3`, in the order of semantic versions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Version(semver::Version);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a Kubernetes version such as v1.34.3")]
pub(crate) struct InvalidVersion(String);

impl Version {
    pub(crate) fn major(&self) -> u64 {
        self.0.major
    }

    pub(crate) fn minor(&self) -> u64 {
        self.0.minor
    }

    /// Major and minor, to compare with: `version.release() >= (1, 31)`.
    pub(crate) fn release(&self) -> (u64, u64) {
        (self.major(), self.minor())
    }

    pub(crate) fn next_release(&self) -> (u64, u64) {
        (self.major(), self.minor().saturating_add(1))
    }

    /// Also takes `1.32` for `v1.32.0`, as the `kubernetesVersions` of a class do.
    pub(crate) fn from_short(text: &str) -> Result<Self, InvalidVersion> {
        let text = text.trim();
        let padded = ["", ".0", ".0.0"].into_iter().find_map(|zeros| format!("{text}{zeros}").parse().ok());
        padded.ok_or_else(|| InvalidVersion(text.to_owned()))
    }

    /// Like `<`, but of two builds that differ in a word, such as a commit's hash, neither is older.
    pub(crate) fn is_older_than(&self, other: &Self) -> bool {
        let is_word = |part: &str| part.contains(|c: char| !c.is_ascii_digit());
        let mut builds = self.0.build.split('.').zip(other.0.build.split('.'));
        let differ_in_a_word =
            builds.find(|(ours, theirs)| ours != theirs).is_some_and(|(a, b)| is_word(a) && is_word(b));
        self < other && !(self.0.cmp_precedence(&other.0).is_eq() && differ_in_a_word)
    }
}

/// The leading `v` is optional.
impl FromStr for Version {
    type Err = InvalidVersion;

    fn from_str(text: &str) -> Result<Self, InvalidVersion> {
        text.strip_prefix('v').unwrap_or(text).parse().map(Self).map_err(|_| InvalidVersion(text.to_owned()))
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

/// Major, minor and patch of a CoreDNS image tag such as `v1.12.1`, `1.12` or `v1.12.1_acme.2`.
pub(crate) fn coredns(tag: &str) -> Option<(u64, u64, u64)> {
    let tag = tag.strip_prefix('v').unwrap_or(tag);
    let (numbers, suffix) = tag.split_at(tag.find(['-', '_', '+']).unwrap_or(tag.len()));
    let numbers: Vec<u64> = numbers.split('.').map(str::parse).collect::<Result<_, _>>().ok()?;
    match (numbers.as_slice(), suffix) {
        (&[major], "") => Some((major, 0, 0)),
        (&[major, minor], "") => Some((major, minor, 0)),
        (&[major, minor, patch], _) => Some((major, minor, patch)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_ordered_by_number_and_shown_with_a_v() {
        let mut versions = ["1.34.0", "v1.9.12", "v1.34.0-rc.1"].map(|text| text.parse::<Version>().unwrap());
        versions.sort();
        assert_eq!(versions.map(|version| version.to_string()), ["v1.9.12", "v1.34.0-rc.1", "v1.34.0"]);
    }

    #[test]
    fn builds_are_ordered_by_their_numbers_and_not_by_their_words() {
        let is_older = |a: &str, b: &str| Version::from_short(a).unwrap().is_older_than(&b.parse().unwrap());
        assert!(is_older("1.33", "v1.33.1") && is_older("v1.33.4+corp.9", "v1.33.4+corp.10"));
        assert!(is_older("v1.33.4", "v1.33.4+corp") && is_older("v1.33.3+zeta", "v1.33.4+alpha"));
        assert!(!is_older("v1.33.4+alpha", "v1.33.4+zeta") && !is_older("v1.33.4+zeta", "v1.33.4+alpha"));
    }

    #[test]
    fn a_coredns_tag_may_be_short_or_have_a_suffix_but_not_both() {
        assert_eq!(["v1.12.1_acme.2", "1.12"].map(coredns), [Some((1, 12, 1)), Some((1, 12, 0))]);
        assert_eq!(["latest", "v1.12-acme", "1.2.3.4"].map(coredns), [None; 3]);
    }

    #[test]
    fn a_version_has_three_numbers() {
        for text in ["", "v", "v1.34", "latest", "vv1.34.0", "v1.034.0"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }
}
