//! Telling by its name whether something that no longer exists was a cluster's.
//!
//! The cluster's name as a prefix is not enough, since `demo-2` begins like `demo`.

use std::collections::BTreeSet;

/// What the built-in templates, and pools, put after a cluster's name.
const USUAL_PARTS: [&str; 4] = ["control-plane", "md-0", "mp-0", "worker"];
/// The random ending of a generated name.
const SUFFIX_LENGTH: usize = 5;

pub(super) struct Names {
    cluster: String,
    /// The names of the cluster's objects.
    pub(super) objects: BTreeSet<String>,
    /// The names of the objects that make Machines.
    pub(super) owners: BTreeSet<String>,
    /// The names of all the Clusters in the namespace.
    pub(super) clusters: Vec<String>,
}

impl Names {
    pub(super) fn of(cluster: &str) -> Self {
        let owners = USUAL_PARTS.map(|part| format!("{cluster}-{part}")).into();
        Self { cluster: cluster.to_owned(), objects: BTreeSet::new(), owners, clusters: Vec::new() }
    }

    /// `name` is an object's or a node's, which may have the cluster's put before it.
    pub(super) fn includes(&self, name: &str) -> bool {
        let forms = || [name].into_iter().chain(after(name, &self.cluster));
        let is_made_by = |owner: &String| match *owner == self.cluster {
            true => after(name, owner).is_some_and(|rest| rest.len() == SUFFIX_LENGTH && !rest.contains('-')),
            false => forms().any(|form| after(form, owner).is_some()),
        };
        forms().any(|form| self.objects.contains(form))
            || (!self.is_anothers(name) && self.owners.iter().any(is_made_by))
    }

    /// It may be the cluster's, for all that is known.
    pub(super) fn is_doubtful(&self, name: &str) -> bool {
        after(name, &self.cluster).is_some() && !self.includes(name) && !self.is_anothers(name)
    }

    fn is_anothers(&self, name: &str) -> bool {
        let fits = |other: &String| name == other || after(name, other).is_some();
        self.clusters.iter().any(|other| other.len() > self.cluster.len() && fits(other))
    }
}

fn after<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    name.strip_prefix(prefix)?.strip_prefix('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_only_begins_like_the_clusters_is_not_its_own() {
        let mut names = Names::of("demo");
        names.objects = ["demo", "solo"].map(String::from).into();
        names.owners.extend(["demo", "gpu"].map(String::from));
        names.clusters = ["demo", "demo-worker", "demo-other"].map(String::from).into();

        for name in ["demo", "demo-solo", "demo-x7k2p", "demo-md-0-abcde-fghij", "gpu-abcde", "demo-gpu-abcde"] {
            assert!(names.includes(name), "{name}");
        }
        for name in ["demo-2", "demo-2-md-0-abcde", "demo-2-abc", "demo-other", "demo-worker-md-0-abcde", "demo2-x7k2p"]
        {
            assert!(!names.includes(name), "{name}");
        }
        assert_eq!(["demo-2-abcde", "demo-other-abcde"].map(|name| names.is_doubtful(name)), [true, false]);
    }
}
