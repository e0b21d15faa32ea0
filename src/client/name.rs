//! A cluster's name, as users type it and messages show it.

use std::collections::BTreeSet;
use std::fmt;

use super::DEFAULT_NAMESPACE;
use crate::object::Object;

impl ClusterName {
    pub(crate) fn of(cluster: &impl Object) -> Self {
        Self { namespace: cluster.namespace().to_owned(), name: cluster.name().to_owned() }
    }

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
    pub(crate) fn closest<'a>(&self, known: &'a [Self]) -> Option<&'a Self> {
        // People also type the name of the cluster's context.
        let typed = [self.name.as_str(), self.name.trim_start_matches("capdock-")].map(str::to_lowercase);
        let distance = |other: &Self| typed.iter().map(|name| strsim::damerau_levenshtein(name, &other.name)).min();
        let near = known.iter().filter(|other| distance(other) <= Some(other.name.len().div_ceil(3)));
        near.min_by_key(|other| (distance(other), other.namespace != self.namespace))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ClusterName {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl ClusterName {
    /// In order, and each once.
    pub(crate) fn join(clusters: &[Self]) -> String {
        Vec::from_iter(clusters.iter().map(ToString::to_string).collect::<BTreeSet<_>>()).join(", ")
    }
}

impl fmt::Display for ClusterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "default" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(namespace: &str, name: &str) -> ClusterName {
        ClusterName { namespace: namespace.into(), name: name.into() }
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
