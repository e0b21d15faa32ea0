//! The messages of etcd's JSON gateway. It leaves out zero values, and writes 64-bit numbers as strings.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct MemberId(pub(crate) u64);

impl TryFrom<String> for MemberId {
    type Error = std::num::ParseIntError;

    fn try_from(decimal: String) -> Result<Self, Self::Error> {
        decimal.parse().map(Self)
    }
}

impl From<MemberId> for String {
    fn from(id: MemberId) -> Self {
        id.0.to_string()
    }
}

/// In hexadecimal, as etcdctl and etcd's log show it.
impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Member {
    #[serde(rename = "ID")]
    pub(crate) id: MemberId,
    /// Empty until the member has started. kubeadm then names it after its Node.
    pub(crate) name: String,
    #[serde(rename = "peerURLs")]
    pub(crate) peer_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    pub(crate) is_learner: bool,
}

impl Member {
    /// Whether its peers reach it at this host name or IP address.
    pub(crate) fn is_at(&self, host: &str) -> bool {
        let mut urls = self.peer_urls.iter().filter_map(|url| url.parse::<http::Uri>().ok());
        urls.any(|url| url.host().is_some_and(|own| own.trim_matches(['[', ']']) == host))
    }
}

/// What one member says of itself.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub(super) header: Header,
    pub(super) leader: Option<MemberId>,
    #[serde(rename = "isLearner")]
    pub(super) is_learner: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Header {
    pub(super) member_id: MemberId,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Members {
    pub(super) members: Vec<Member>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Alarms {
    pub(super) alarms: Vec<Alarm>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Alarm {
    #[serde(rename = "memberID")]
    pub(crate) member: MemberId,
    /// `NOSPACE` or `CORRUPT`.
    #[serde(rename = "alarm")]
    pub(crate) kind: String,
}

#[derive(Debug, Deserialize)]
pub(super) struct GatewayError {
    pub(super) message: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_learner_that_has_not_started_is_known_by_its_address() {
        let text =
            r#"{"members":[{"ID":"18446744073709551615","peerURLs":["https://[fd00::12]:2380"],"isLearner":true}]}"#;
        let learner = serde_json::from_str::<Members>(text).unwrap().members.remove(0);

        assert_eq!((learner.id.to_string(), learner.name.as_str()), ("f".repeat(16), ""));
        assert!(learner.is_learner && learner.is_at("fd00::12") && !learner.is_at("fd00::1"));
    }

    #[test]
    fn a_member_without_a_leader_leaves_the_field_out() {
        let status: Status = serde_json::from_str(r#"{"header":{"member_id":"7"},"version":"3.5.16"}"#).unwrap();
        assert_eq!((status.header.member_id, status.leader), (MemberId(7), None));
    }

    #[test]
    fn an_id_is_sent_as_a_decimal_string() {
        assert_eq!(serde_json::json!(MemberId(u64::MAX)), "18446744073709551615");
    }
}
