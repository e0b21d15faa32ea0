//! Which of capdock's features a Cluster asks for.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::api::common::StringMap;
use crate::api::core::Cluster;
use crate::api::feature::{self, Feature};
use crate::client::Refusal;

/// The features that the user has turned on or off, as their labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Features(StringMap);

impl Features {
    /// The error is a feature that is in both lists.
    pub(crate) fn new(on: &[Feature], off: &[Feature]) -> Result<Self, Feature> {
        if let Some(&both) = on.iter().find(|feature| off.contains(feature)) {
            return Err(both);
        }
        let labels = [(on, feature::ON), (off, feature::OFF)]
            .into_iter()
            .flat_map(|(features, value)| features.iter().map(move |feature| (feature.label(), value.to_owned())));
        Ok(Self(labels.collect()))
    }

    fn enabled(&self) -> impl Iterator<Item = Feature> {
        Feature::ALL.into_iter().filter(|feature| self.0.get(&feature.label()).is_some_and(|it| it == feature::ON))
    }

    /// Fails if a cluster with these labels would not get a feature that is turned on here.
    pub(crate) fn check(&self, cluster: &ObjectMeta, is_in_memory: bool) -> Result<(), Refusal> {
        let obstacle = |feature| match feature {
            Feature::NetworkPolicy if !feature.is_on(cluster) => Some("it does not have capdock's pod network"),
            _ if is_in_memory => Some("its nodes are simulated"),
            _ => None,
        };
        let found = self.enabled().find_map(|feature| Some((feature, obstacle(feature)?)));
        found.map_or(Ok(()), |(feature, why)| Err(Refusal::NoFeature { feature, why }))
    }

    /// Takes what is not said here from `earlier`.
    pub(super) fn or(self, earlier: Self) -> Self {
        Self(earlier.0.into_iter().chain(self.0).collect())
    }

    /// These win over the labels that are `written`, and those over what the `existing` cluster has.
    pub(crate) fn write_to(&self, written: &mut StringMap, existing: Option<&Cluster>) {
        for key in Feature::ALL.map(Feature::label) {
            let kept = existing.and_then(|cluster| cluster.metadata.labels.as_ref()?.get(&key));
            if let Some(value) = self.0.get(&key).or(written.get(&key)).or(kept).cloned() {
                written.insert(key, value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::feature::Feature::{HostName, LoadBalancer, Storage};
    use crate::api::feature::{OFF, ON};

    fn labels(pairs: &[(Feature, &str)]) -> StringMap {
        pairs.iter().map(|(feature, value)| (feature.label(), (*value).to_owned())).collect()
    }

    #[test]
    fn a_flag_beats_the_manifest_which_beats_the_cluster_that_exists() {
        let mut existing = Cluster::default();
        existing.metadata.labels = Some(labels(&[(Storage, ON), (LoadBalancer, ON), (HostName, ON)]));
        let mut written = labels(&[(Storage, ON), (LoadBalancer, OFF)]);

        Features::new(&[], &[Storage]).unwrap().write_to(&mut written, Some(&existing));

        assert_eq!(written, labels(&[(Storage, OFF), (LoadBalancer, OFF), (HostName, ON)]));
        assert_eq!(Features::new(&[HostName, Storage], &[Storage]), Err(Storage));
    }
}
