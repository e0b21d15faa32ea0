//! A snapshot's name among those of its cluster.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

const MAX_LENGTH: usize = 63;

/// Safe as the name of a file, and as a word in a shell.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Tag(String);

impl Tag {
    pub(crate) const DEFAULT: &str = "latest";

    pub(crate) fn join(tags: &[Self]) -> String {
        tags.iter().map(|tag| tag.0.as_str()).collect::<Vec<_>>().join(", ")
    }
}

impl FromStr for Tag {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_valid = text.len() <= MAX_LENGTH
            && text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
        let rule =
            "a tag has up to 63 letters, digits, dots, dashes and underscores, and begins with a letter or digit";
        is_valid.then(|| Self(text.to_owned())).ok_or(rule)
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_can_name_no_other_file() {
        for valid in [Tag::DEFAULT, "v1.34.3", "Before_upgrade-2", &"a".repeat(63)] {
            assert_eq!(valid.parse::<Tag>().unwrap().to_string(), valid);
        }
        for invalid in ["", ".", "..", "../x", "a/b", ".hidden", "-f", "a b", "a\n", "é", &"a".repeat(64)] {
            assert!(invalid.parse::<Tag>().is_err(), "{invalid:?}");
        }
    }
}
