//! Which versions of Kubernetes have a node image, and which of them to choose.

use crate::api::version::Version;

const PUBLISHED: &str = include_str!("published.txt");
/// For each release that the node recipe suits, the newest patch that conda-forge is known to have.
const PACKAGED: [&str; 4] = ["v1.31.4", "v1.32.3", "v1.33.4", "v1.34.3"];
/// A later kubelet does not start on cgroup v1.
const LAST_ON_CGROUP_V1: Release = (1, 34);

/// Major and minor.
pub(crate) type Release = (u64, u64);

fn table() -> impl Iterator<Item = (&'static str, &'static str)> {
    PUBLISHED.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '))
}

fn published() -> impl Iterator<Item = Version> {
    table().filter_map(|(tag, _)| tag.parse().ok())
}

pub(super) fn packaged() -> impl Iterator<Item = Version> {
    PACKAGED.iter().filter_map(|text| text.parse().ok())
}

/// kind may push another image under a tag, which only its own next release is then sure to run.
pub(super) fn digest_of(tag: &str) -> Option<&'static str> {
    table().find(|(known, _)| *known == tag).map(|(_, digest)| digest)
}

/// The newest that kind has published, of one release or of any.
pub(crate) fn newest_published(release: Option<Release>) -> Option<Version> {
    published().filter(|version| release.is_none_or(|release| version.release() == release)).max()
}

/// The first and the last release that can be named without a patch.
pub(crate) fn known_releases() -> String {
    let name =
        |version: Option<Version>| version.map(|it| format!("{}.{}", it.major(), it.minor())).unwrap_or_default();
    format!("{} to {}", name(published().min()), name(published().max()))
}

/// What an engine has, and what it can get and run.
#[derive(Default)]
pub(super) struct Stock {
    pub(super) own: Vec<Version>,
    pub(super) kinds: Vec<Version>,
    pub(super) may_pull: bool,
    pub(super) cgroup_v1: bool,
}

impl Stock {
    pub(super) fn can_run(&self, version: &Version) -> bool {
        !self.cgroup_v1 || version.release() <= LAST_ON_CGROUP_V1
    }

    /// Where images come from, the best source first.
    fn sources(&self) -> [Vec<Version>; 4] {
        let pulled = published().filter(|_| self.may_pull).collect();
        let mut sources = [self.own.clone(), pulled, self.kinds.clone(), packaged().collect()];
        sources.iter_mut().for_each(|source| source.retain(|version| self.can_run(version)));
        sources
    }

    /// What is meant by a release, or by no version at all. `None` if none of that release would work.
    pub(super) fn choose(&self, release: Option<Release>) -> Option<Version> {
        let fits = |version: &Version| release.is_none_or(|release| version.release() == release);
        let mut sources = self.sources();
        // Whoever has built the newest that can be built has had no registry. An older one may have been asked for.
        if release.is_none() && self.may_pull && self.own.iter().max() < packaged().max().as_ref() {
            sources[0].clear();
        }
        sources.into_iter().find_map(|source| source.into_iter().filter(fits).max())
    }

    /// For a message: all of the same release as `wanted`, and the choice for each other release.
    pub(super) fn alternatives(&self, wanted: Option<&Version>) -> String {
        let mut all = self.sources().concat();
        let is_near = |version: &Version| wanted.is_some_and(|it| it != version && it.release() == version.release());
        let is_chosen = |version: &Version| self.choose(Some(version.release())).as_ref() == Some(version);
        all.retain(|version| is_near(version) || is_chosen(version) && Some(version) != wanted);
        all.sort();
        all.dedup();
        all.iter().map(Version::to_string).collect::<Vec<_>>().join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn versions(list: &str) -> Vec<Version> {
        list.split_whitespace().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn every_line_of_the_table_has_a_version_and_a_digest() {
        assert_eq!(published().count() + 1, PUBLISHED.lines().count());
        assert!(table().all(|(_, digest)| hex::decode(&digest["sha256:".len()..]).is_ok_and(|it| it.len() == 32)));
    }

    #[test]
    fn the_choice_is_the_newest_that_the_engine_can_get_and_run() {
        let online = || Stock { may_pull: true, ..Stock::default() };
        let cases = [
            (online(), None, Some("v1.37.0")),
            (online(), Some((1, 33)), Some("v1.33.12")),
            (Stock { kinds: versions("v1.34.3"), ..online() }, None, Some("v1.37.0")),
            (Stock { cgroup_v1: true, ..online() }, None, Some("v1.34.11")),
            (Stock { cgroup_v1: true, ..online() }, Some((1, 35)), None),
            (Stock { own: versions("v1.33.4 v1.34.3"), ..online() }, None, Some("v1.34.3")),
            (Stock { own: versions("v1.33.4"), ..online() }, None, Some("v1.37.0")),
            (Stock { own: versions("v1.33.4"), ..online() }, Some((1, 33)), Some("v1.33.4")),
            (Stock { own: versions("v1.34.0"), ..online() }, Some((1, 36)), Some("v1.36.4")),
            (Stock::default(), None, Some("v1.34.3")),
            (Stock::default(), Some((1, 35)), None),
            (Stock { kinds: versions("v1.36.1 v1.33.1"), ..Stock::default() }, None, Some("v1.36.1")),
            (Stock { kinds: versions("v1.36.1 v1.33.1"), cgroup_v1: true, ..Stock::default() }, None, Some("v1.33.1")),
        ];
        for (at, (stock, release, expected)) in cases.into_iter().enumerate() {
            assert_eq!(stock.choose(release).map(String::from).as_deref(), expected, "case {at}");
        }
    }

    #[test]
    fn the_alternatives_are_those_that_would_work() {
        let stock = Stock { may_pull: true, cgroup_v1: true, ..Stock::default() };
        let instead_of = |wanted: &str| stock.alternatives(wanted.parse().ok().as_ref());

        assert_eq!(instead_of("v1.36.4"), "v1.31.14, v1.32.11, v1.33.12, v1.34.11");
        assert_eq!(instead_of("v1.34.5"), "v1.31.14, v1.32.11, v1.33.12, v1.34.0, v1.34.3, v1.34.8, v1.34.11");
    }
}
