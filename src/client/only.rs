//! Which cluster a command means when it is given no name.

use kube::Client;

use super::{ClusterName, DEFAULT_NAMESPACE, Result, request};
use crate::api::condition::name_some;
use crate::api::core::Cluster;
use crate::object::Object;

/// Names the cluster of `capdock with` for the commands that it runs, as `NAME` or `NAMESPACE/NAME`.
pub(crate) const VARIABLE: &str = "CAPDOCK_CLUSTER";
const THROWAWAY_PREFIX: &str = "with-";
const THROWAWAY_DIGITS: usize = 6;

/// The cluster that [`VARIABLE`] names, unless the user has asked for another namespace.
pub(crate) fn of_environment(asked: Option<&str>) -> Option<ClusterName> {
    let text = std::env::var(VARIABLE).ok().filter(|text| !text.is_empty())?;
    let (namespace, name) = text.split_once('/').unwrap_or((DEFAULT_NAMESPACE, &text));
    asked.is_none_or(|asked| asked == namespace).then(|| ClusterName { namespace: namespace.into(), name: name.into() })
}

/// A name for a cluster of `capdock with`.
pub(crate) fn throwaway_name() -> String {
    format!("{THROWAWAY_PREFIX}{}", hex::encode(rand::random::<[u8; THROWAWAY_DIGITS / 2]>()))
}

/// Such clusters come and go behind the user's back, so they are never meant unless they are named.
pub(crate) fn is_throwaway(name: &str) -> bool {
    let digits = name.strip_prefix(THROWAWAY_PREFIX);
    digits.is_some_and(|it| it.len() == THROWAWAY_DIGITS && it.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unnamed {
    #[error("there are no clusters\n`capdock up` creates one.")]
    None,
    #[error("there are the {}\nName the one that you mean.", name_some("cluster", .0.iter().map(ClusterName::arguments)))]
    Several(Vec<ClusterName>),
    #[error("the only cluster, {0}, is not this home's: {1}\nName it, if it is the one that you mean.")]
    NotOurs(ClusterName, String),
}

/// The clusters that could be meant.
#[derive(Default)]
pub(crate) struct Candidates {
    all: Vec<ClusterName>,
    /// Those that are not known to be on Docker. They may be real ones, in a cloud.
    foreign: Vec<ClusterName>,
}

impl Candidates {
    /// Those of one namespace, or of all.
    pub(crate) async fn find(client: &Client, namespace: Option<&str>) -> Result<Self> {
        if let Some(named) = of_environment(namespace) {
            return Ok(Self { all: vec![named], foreign: Vec::new() });
        }
        let mut clusters = match request::list::<Cluster>(client, namespace).await {
            Err(error) if namespace.is_none() && error.refusal() == Some(403) => {
                request::list(client, Some(DEFAULT_NAMESPACE)).await?
            }
            listed => listed?,
        };
        clusters.retain(|cluster| !is_throwaway(cluster.name()));
        let is_foreign =
            |it: &&Cluster| it.spec.infrastructure_ref.as_ref().is_some_and(|it| !it.is_of_docker_provider());
        Ok(Self {
            all: clusters.iter().map(ClusterName::of).collect(),
            foreign: clusters.iter().filter(is_foreign).map(ClusterName::of).collect(),
        })
    }

    pub(crate) fn add(&mut self, cluster: ClusterName) {
        if !self.all.contains(&cluster) {
            self.all.push(cluster);
        }
    }

    pub(crate) fn contains(&self, cluster: &ClusterName) -> bool {
        self.all.contains(cluster)
    }

    /// For a command that reads.
    pub(crate) fn only(&self) -> Result<ClusterName, Unnamed> {
        match self.all.as_slice() {
            [] => Err(Unnamed::None),
            [only] => Ok(only.clone()),
            several => Err(Unnamed::Several(several.to_vec())),
        }
    }

    /// For a command that changes the cluster.
    pub(crate) fn only_ours(&self) -> Result<ClusterName, Unnamed> {
        let only = self.only()?;
        match self.foreign.contains(&only) {
            true => Err(Unnamed::NotOurs(only, "its infrastructure is another provider's".to_owned())),
            false => Ok(only),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_in_a_cloud_is_read_without_its_name_but_never_changed() {
        let named = |name: &str| ClusterName { namespace: "team".into(), name: name.into() };
        let mut candidates = Candidates { all: vec![named("cloud")], foreign: vec![named("cloud")] };
        candidates.add(named("cloud"));
        assert_eq!(candidates.only().unwrap(), named("cloud"));
        assert!(matches!(candidates.only_ours(), Err(Unnamed::NotOurs(..))));

        candidates.add(named("demo"));
        assert!(candidates.only_ours().unwrap_err().to_string().contains("clusters cloud -n team, demo -n team"));
    }
}
