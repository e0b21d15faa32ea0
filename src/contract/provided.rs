//! The fields that the contract promises, wherever each version of it keeps them.

use std::collections::BTreeMap;
use std::ops::Deref;

use crate::api::condition::Condition;
use crate::api::core::{ClusterReplicaStatus, FailureDomain, StatusVersion};
use crate::api::version::Version;
use crate::object::Dynamic;

/// A version of the provider contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contract {
    V1Beta1,
    V1Beta2,
}

impl Contract {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::V1Beta1 => "cluster.x-k8s.io/v1beta1",
            Self::V1Beta2 => "cluster.x-k8s.io/v1beta2",
        }
    }
}

/// What a provider's object is to the object that refers to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProviderRole {
    Infrastructure,
    InfrastructurePool,
    Bootstrap,
    ControlPlane,
}

/// A provider's object.
#[derive(Clone, Debug)]
pub(crate) struct Provided {
    pub(crate) object: Dynamic,
    pub(crate) contract: Contract,
}

impl Deref for Provided {
    type Target = Dynamic;

    fn deref(&self) -> &Dynamic {
        &self.object
    }
}

impl Provided {
    /// Infrastructure is provisioned, bootstrap data is written, or a control plane is initialised.
    pub(crate) fn is_initialized(&self, role: ProviderRole) -> bool {
        let path = match (self.contract, role) {
            (_, ProviderRole::InfrastructurePool) => "status.ready",
            (Contract::V1Beta2, ProviderRole::Infrastructure) => "status.initialization.provisioned",
            (Contract::V1Beta2, ProviderRole::Bootstrap) => "status.initialization.dataSecretCreated",
            (Contract::V1Beta2, ProviderRole::ControlPlane) => "status.initialization.controlPlaneInitialized",
            (Contract::V1Beta1, ProviderRole::Infrastructure | ProviderRole::Bootstrap) => "status.ready",
            (Contract::V1Beta1, ProviderRole::ControlPlane) => "status.initialized",
        };
        self.flag(path)
    }

    /// That condition or, while it is not true, the error that keeps the provider from getting there.
    pub(crate) fn condition_or_error(&self, type_: &str) -> Option<Condition> {
        let conditions = self.conditions();
        let error = conditions.reconcile_errors().next().filter(|_| !conditions.is_true(type_));
        error.or(conditions.get(type_)).cloned()
    }

    /// Sorted by name.
    pub(crate) fn failure_domains(&self) -> Vec<FailureDomain> {
        let path = "status.failureDomains";
        let mut domains: Vec<FailureDomain> = match self.contract {
            Contract::V1Beta2 => self.object.field(path).unwrap_or_default(),
            Contract::V1Beta1 => {
                let by_name: BTreeMap<String, FailureDomain> = self.object.field(path).unwrap_or_default();
                by_name.into_iter().map(|(name, domain)| FailureDomain { name, ..domain }).collect()
            }
        };
        domains.sort_by(|a, b| a.name.cmp(&b.name));
        domains.iter_mut().for_each(|domain| domain.control_plane = domain.control_plane.or(Some(false)));
        domains
    }

    /// The provider IDs of a pool's machines.
    pub(crate) fn provider_ids(&self) -> Vec<String> {
        self.object.field("spec.providerIDList").unwrap_or_default()
    }

    pub(crate) fn failure_domain(&self) -> Option<String> {
        self.text("status.failureDomain").map(str::to_owned)
    }

    /// Where older providers say which failure domain they chose.
    pub(crate) fn legacy_failure_domain(&self) -> Option<String> {
        self.text("spec.failureDomain").map(str::to_owned)
    }

    pub(crate) fn is_interruptible(&self) -> bool {
        self.flag("status.interruptible")
    }

    pub(crate) fn data_secret_name(&self) -> Option<String> {
        self.text("status.dataSecretName").map(str::to_owned)
    }

    /// A control plane that runs on no Machine, such as a cloud's.
    pub(crate) fn is_externally_managed(&self) -> bool {
        self.flag("status.externalManagedControlPlane")
    }

    pub(crate) fn desired_version(&self) -> Option<Version> {
        self.text("spec.version")?.parse().ok()
    }

    fn versions(&self) -> Vec<StatusVersion> {
        self.object.field("status.versions").unwrap_or_default()
    }

    /// The oldest version that a control plane runs. `None` while it is being provisioned.
    pub(crate) fn oldest_version(&self) -> Option<Version> {
        let listed = self.versions().iter().filter_map(|entry| entry.version.parse().ok()).min();
        listed.or_else(|| self.text("status.version")?.parse().ok())
    }

    pub(crate) fn replicas(&self) -> ClusterReplicaStatus {
        let count = |path| self.object.field::<i32>(path);
        let desired = count("spec.replicas");
        let (available, up_to_date) = match self.contract {
            Contract::V1Beta2 => (count("status.availableReplicas"), count("status.upToDateReplicas")),
            Contract::V1Beta1 => (
                desired.zip(count("status.unavailableReplicas")).map(|(all, bad)| all.saturating_sub(bad).max(0)),
                count("status.updatedReplicas"),
            ),
        };
        ClusterReplicaStatus {
            desired_replicas: desired,
            replicas: count("status.replicas"),
            ready_replicas: count("status.readyReplicas"),
            available_replicas: available,
            up_to_date_replicas: up_to_date,
            versions: self.versions(),
            upgrade_plan: Vec::new(),
        }
    }

    fn flag(&self, path: &str) -> bool {
        self.object.field(path).unwrap_or(false)
    }
}

#[cfg(test)]
impl Provided {
    /// An object of the current contract.
    pub(crate) fn example(body: &serde_json::Value) -> Self {
        use crate::object::Object;

        let resource =
            kube::core::ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk("example.org", "v1", "Thing"));
        let mut object = serde_json::json!({"metadata": {"name": "thing"}});
        json_patch::merge(&mut object, body);
        Self { object: Dynamic::decode(&resource, &object.to_string()).unwrap(), contract: Contract::V1Beta2 }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_contract_versions_read_the_same() {
        let new = Provided::example(&json!({"spec": {"replicas": 3}, "status": {
            "initialization": {"provisioned": true},
            "failureDomains": [{"name": "b"}, {"name": "a", "controlPlane": true}],
            "availableReplicas": 2, "upToDateReplicas": 1,
        }}));
        let old = Provided::example(&json!({"spec": {"replicas": 3}, "status": {
            "ready": true,
            "failureDomains": {"b": {}, "a": {"controlPlane": true}},
            "unavailableReplicas": 1, "updatedReplicas": 1,
        }}));
        let old = Provided { contract: Contract::V1Beta1, ..old };

        for provided in [&new, &old] {
            assert!(provided.is_initialized(ProviderRole::Infrastructure));
            let domains = serde_json::to_value(provided.failure_domains()).unwrap();
            assert_eq!(domains, json!([{"name": "a", "controlPlane": true}, {"name": "b", "controlPlane": false}]));
            let replicas = provided.replicas();
            assert_eq!((replicas.available_replicas, replicas.up_to_date_replicas), (Some(2), Some(1)));
        }
    }

    #[test]
    fn an_empty_endpoint_is_no_endpoint() {
        let provided = Provided::example(&json!({"spec": {"controlPlaneEndpoint": {"host": "", "port": 0}}}));
        assert_eq!(provided.endpoint(), None);
    }
}
