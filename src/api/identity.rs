//! The record that ties a Cluster to its machines.
//!
//! It is an annotation on the Cluster, because that goes along in every move and backup. So does it in a copy of the
//! Cluster's YAML, and the UID in the record shows that it has travelled. The infrastructure provider then looks whether
//! the machines are still there, and either takes the record over or starts a new one.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::keys::annotation::{CLUSTER_ID, PUBLISHED_ENDPOINT, PUBLISHED_PORTS};
use super::record::Record;

/// The first stored format has these on the infrastructure cluster. The daemon moves them to the Cluster.
pub(crate) const ON_INFRASTRUCTURE: [&str; 3] = [CLUSTER_ID, PUBLISHED_ENDPOINT, PUBLISHED_PORTS];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Identity {
    pub(crate) id: ClusterId,
    /// The Cluster for which the record was written.
    #[serde(rename = "clusterUID")]
    pub(crate) cluster_uid: String,
    /// The load balancer's address, if capdock chose it. The endpoint of a copy still names it, and must not stay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) address: Option<String>,
}

impl Record for Identity {
    const ANNOTATION: &'static str = "capdock/identity";
    const VERSION: u64 = 1;

    fn check(&self) -> Result<(), String> {
        Ok(())
    }
}

impl Identity {
    /// The record, if it was written for this very Cluster.
    pub(crate) fn confirmed(cluster: &ObjectMeta) -> Option<Self> {
        Self::of(cluster).ok().flatten().filter(|identity| Some(&identity.cluster_uid) == cluster.uid.as_ref())
    }
}

/// Tells a cluster from every other of its name, in any home and at any time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ClusterId(String);

impl ClusterId {
    const LENGTH: usize = 16;

    pub(crate) fn random() -> Self {
        Self(hex::encode(rand::random::<[u8; Self::LENGTH / 2]>()))
    }

    /// Accepts only what [`Self::random`] makes, so an ID is safe in a file name or a label.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let valid = text.len() == Self::LENGTH && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        valid.then(|| Self(text.to_owned()))
    }

    /// The ID that a Cluster's objects carry, whether or not a daemon has seen them yet.
    pub(crate) fn of(cluster: &ObjectMeta, infrastructure: Option<&ObjectMeta>) -> Option<Self> {
        match Identity::of(cluster) {
            Ok(Some(identity)) => Some(identity.id),
            _ => Self::parse(annotation(infrastructure?, CLUSTER_ID)?),
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ClusterId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("{text:?} is no cluster ID"))
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// [`PUBLISHED_ENDPOINT`] or [`PUBLISHED_PORTS`], whether or not a daemon has seen the Cluster yet.
pub(crate) fn published<'a>(
    key: &str,
    cluster: &'a ObjectMeta,
    infrastructure: Option<&'a ObjectMeta>,
) -> Option<&'a str> {
    match annotation(cluster, Identity::ANNOTATION) {
        Some(_) => annotation(cluster, key),
        None => annotation(infrastructure?, key),
    }
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// Names a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ClusterRef {
    pub(crate) namespace: String,
    /// The name of the Cluster, not of its infrastructure cluster.
    pub(crate) name: String,
    pub(crate) id: ClusterId,
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::api::record::read;

    const STORED: &str = r#"{"address":"172.30.0.2","clusterUID":"a","id":"0123456789abcdef","version":1}"#;

    #[test]
    fn the_stored_form_does_not_change_and_holds_only_an_id() {
        assert_eq!(read::<Identity>(STORED).unwrap().to_annotation(), STORED);
        let error = read::<Identity>(&STORED.replace("0123456789abcdef", "../a")).unwrap_err();
        assert!(error.contains("is no cluster ID"), "{error}");
    }

    #[test]
    fn a_record_that_has_travelled_gives_the_id_and_is_not_confirmed() {
        let cluster = |uid| from_value(json!({"uid": uid, "annotations": {Identity::ANNOTATION: STORED}})).unwrap();

        assert!(Identity::confirmed(&cluster("a")).is_some());
        assert_eq!(Identity::confirmed(&cluster("b")), None);
        assert_eq!(ClusterId::of(&cluster("b"), None), ClusterId::parse("0123456789abcdef"));
    }

    #[test]
    fn the_annotations_of_an_infrastructure_cluster_count_until_the_cluster_has_a_record() {
        let annotations = json!({CLUSTER_ID: "fedcba9876543210", PUBLISHED_ENDPOINT: "127.0.0.1:1"});
        let infrastructure: ObjectMeta = from_value(json!({"annotations": annotations})).unwrap();
        let (before, after) = (ObjectMeta::default(), json!({"annotations": {Identity::ANNOTATION: STORED}}));
        let after = from_value(after).unwrap();

        assert_eq!(ClusterId::of(&before, Some(&infrastructure)), ClusterId::parse("fedcba9876543210"));
        assert_eq!(published(PUBLISHED_ENDPOINT, &before, Some(&infrastructure)), Some("127.0.0.1:1"));
        assert_eq!(ClusterId::of(&after, Some(&infrastructure)), ClusterId::parse("0123456789abcdef"));
        assert_eq!(published(PUBLISHED_ENDPOINT, &after, Some(&infrastructure)), None);
    }
}
