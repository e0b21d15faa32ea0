//! Names of clusters and namespaces.

use super::{ClusterName, DEFAULT_NAMESPACE};

/// The longest host name, label value and namespace.
pub(super) const MAX_LABEL: usize = 63;
const MAX_SUBDOMAIN: usize = 253;

/// Lower-case letters, digits and inner dashes, at any length.
pub(super) fn is_word(word: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !word.is_empty() && word.chars().all(allowed) && !word.starts_with('-') && !word.ends_with('-')
}

pub(crate) fn is_label(name: &str) -> bool {
    name.len() <= MAX_LABEL && is_word(name)
}

pub(crate) fn is_subdomain(name: &str) -> bool {
    name.len() <= MAX_SUBDOMAIN && name.split('.').all(is_word)
}

impl ClusterName {
    /// `NAME`, or `NAME -n NAMESPACE`: how a command that a message suggests names this cluster.
    pub(crate) fn arguments(&self) -> String {
        self.scoped(&self.name)
    }

    /// `words`, with the flag for this cluster's namespace if it needs one.
    pub(crate) fn scoped(&self, words: &str) -> String {
        match self.namespace.as_str() {
            DEFAULT_NAMESPACE => words.to_owned(),
            namespace => format!("{words} -n {namespace}"),
        }
    }

    /// The cluster that someone who typed this name most likely meant.
    pub(super) fn closest<'a>(&self, known: &'a [Self]) -> Option<&'a Self> {
        // People also type the name of the cluster's context.
        let typed = [self.name.as_str(), self.name.trim_start_matches("capdock-")].map(str::to_lowercase);
        let distance = |other: &Self| typed.iter().map(|name| strsim::damerau_levenshtein(name, &other.name)).min();
        let near = known.iter().filter(|other| distance(other) <= Some(other.name.len().div_ceil(3)));
        near.min_by_key(|other| (distance(other), other.namespace != self.namespace))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(namespace: &str, name: &str) -> ClusterName {
        ClusterName { namespace: namespace.into(), name: name.into() }
    }

    #[test]
    fn only_dns_names_pass() {
        for name in ["a", "123", "ci-7", "a.b"] {
            assert!(is_subdomain(name), "{name}");
        }
        for name in ["", "Demo", "a_b", "-a", "a-", "a..b", "a,b=c", "a/b", "é", "a\"\n"] {
            assert!(!is_subdomain(name), "{name}");
        }
        assert!(!is_label("a.b") && !is_label(&"a".repeat(64)));
    }

    #[test]
    fn a_typo_another_namespace_or_a_context_name_gets_a_suggestion() {
        let known = [named("team", "demo"), named("default", "demo"), named("team", "staging")];
        let cases = [
            ("dmeo", Some("demo")),
            ("DEMO", Some("demo")),
            ("capdock-demo", Some("demo")),
            ("staging", Some("staging -n team")),
            ("production", None),
        ];
        for (typed, meant) in cases {
            assert_eq!(
                named("default", typed).closest(&known).map(ClusterName::arguments).as_deref(),
                meant,
                "{typed}"
            );
        }
    }
}
