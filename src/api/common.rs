//! Shapes that kinds of several groups share.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

/// Labels or annotations.
pub(crate) type StringMap = BTreeMap<String, String>;

objects! {
    /// A provider's object in the same namespace. The contract label on its CRD says which version to use.
    struct ContractVersionedObjectReference: Eq, PartialOrd, Ord {
        required {
            /// The object's API group, with no version.
            api_group: String where subdomain(),
            /// The object's kind.
            kind: String where kind_name(),
            /// The object's name.
            name: String where subdomain(),
        }
    }

    /// The keys that an owner has passed on from its template. When the template drops one, so do the owned objects.
    struct InheritedKeys {
        optional {
            /// The keys of labels.
            labels: Vec<String>,
            /// The keys of annotations.
            annotations: Vec<String>,
        }
    }

    /// An object in the same namespace.
    struct LocalObjectReference where atomic() {
        optional {
            /// The object's name.
            name: String where defaulting_to(""),
        }
    }

    /// Where a cluster's API server answers.
    struct ApiEndpoint where not_empty() {
        optional {
            /// A host name or an IP address.
            host: Option<String> where length(1, 512),
            /// The TCP port.
            port: Option<i32> where range(1, 65535),
        }
    }

    /// A place where machines can run, and that can fail apart from others.
    struct FailureDomain {
        required {
            /// The name that Machines choose it by.
            name: String where length(1, 256),
        }
        optional {
            /// Whether control plane machines may run here.
            control_plane: Option<bool>,
            /// Free-form facts for the infrastructure provider.
            attributes: StringMap,
        }
    }

    /// Labels and annotations for the objects that are made from a template.
    struct TemplateMeta where not_empty() {
        optional {
            /// Labels to set.
            labels: StringMap,
            /// Annotations to set.
            annotations: StringMap,
        }
    }

    /// What each new object looks like.
    struct Template<S> {
        required {
            /// The spec of each new object.
            spec: S,
        }
        optional {
            /// The labels and annotations of each new object.
            metadata: TemplateMeta,
        }
    }

    /// What each new object looks like.
    struct PartialTemplate<S> where not_empty() {
        optional {
            /// The spec of each new object.
            spec: S,
            /// The labels and annotations of each new object.
            metadata: TemplateMeta,
        }
    }

    /// The template that this object holds.
    struct TemplateSpec<T> {
        required {
            /// What each new object looks like.
            template: T,
        }
    }

    /// How many machines run one Kubernetes version.
    struct StatusVersion {
        required {
            /// The Kubernetes version.
            version: String where length(1, 256),
        }
        optional {
            /// The number of machines.
            replicas: Option<i32> where at_least(1),
        }
    }
}

impl ApiEndpoint {
    /// `host:port`, once both are known.
    pub(crate) fn address(&self) -> Option<String> {
        let (host, port) = (self.host.as_ref()?, self.port?);
        Some(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
    }
}

/// An amount of a resource, such as `4` or `"8Gi"`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Quantity {
    Number(i64),
    Text(String),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Round {
    Up,
    Down,
}

/// A count, or a percentage of `total`. `None` for text that is no percentage.
pub(crate) fn scaled(amount: &IntOrString, total: i32, round: Round) -> Option<i32> {
    let percent: i32 = match amount {
        IntOrString::Int(count) => return Some(*count),
        IntOrString::String(text) => text.strip_suffix('%')?.parse().ok()?,
    };
    let hundredths = i64::from(percent) * i64::from(total);
    let whole = match round {
        Round::Up => (hundredths + 99).div_euclid(100),
        Round::Down => hundredths.div_euclid(100),
    };
    Some(i32::try_from(whole).unwrap_or(if whole < 0 { i32::MIN } else { i32::MAX }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_is_rounded_as_asked_and_a_count_is_kept() {
        let text = |text: &str| IntOrString::String(text.to_owned());
        let cases = [
            (IntOrString::Int(3), 10, Some(3), Some(3)),
            (text("25%"), 10, Some(3), Some(2)),
            (text("50%"), 10, Some(5), Some(5)),
            (text("1%"), 0, Some(0), Some(0)),
            (text("2000000000%"), 1000, Some(i32::MAX), Some(i32::MAX)),
            (text("3"), 10, None, None),
            (text("half%"), 10, None, None),
        ];
        for (amount, total, up, down) in cases {
            assert_eq!((scaled(&amount, total, Round::Up), scaled(&amount, total, Round::Down)), (up, down));
        }
    }

    #[test]
    fn an_endpoint_has_an_address_only_when_it_is_whole() {
        let address = |host: &str, port| ApiEndpoint { host: Some(host.to_owned()), port }.address();
        assert_eq!(address("172.18.0.2", Some(6443)).unwrap(), "172.18.0.2:6443");
        assert_eq!(address("fd00::2", Some(6443)).unwrap(), "[fd00::2]:6443");
        assert_eq!(address("172.18.0.2", None), None);
    }
}
