//! Sparing a control plane that has booted the wait for its own former self.
//!
//! The controller manager and the scheduler take a new identity at each start. They find their Lease held, and would
//! do nothing for 15 seconds: no pod is scheduled, and Services lead to where pods were.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;

use super::SYSTEM;

const ELECTED: [&str; 2] = ["kube-controller-manager", "kube-scheduler"];

/// `booted` is the earliest boot among all nodes of the control plane, so whoever renewed before that is dead.
pub(super) async fn release(client: Client, booted: Timestamp) -> kube::Result<()> {
    let leases = Api::<Lease>::namespaced(client, SYSTEM);
    let release = async |name| {
        let Some(lease) = leases.get_opt(name).await?.filter(|lease| is_orphan(lease, booted)) else { return Ok(()) };
        let version = json!({"resourceVersion": lease.metadata.resource_version});
        let patch = Patch::Merge(json!({"metadata": version, "spec": {"holderIdentity": ""}}));
        leases.patch(name, &PatchParams::default(), &patch).await.map(drop)
    };
    futures::future::try_join_all(ELECTED.map(release)).await.map(drop)
}

fn is_orphan(lease: &Lease, booted: Timestamp) -> bool {
    lease.spec.as_ref().is_some_and(|spec| {
        spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty())
            && spec.renew_time.as_ref().is_some_and(|time| time.0 < booted)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_that_was_renewed_since_the_boot_is_left_to_its_holder() {
        let booted = "2030-01-01T12:00:00.5Z".parse().unwrap();
        let cases = [("a", "11:59:59.000000", true), ("a", "12:00:00.600000", false), ("", "11:00:00.000000", false)];
        for (holder, renewed, expected) in cases {
            let spec = json!({"holderIdentity": holder, "renewTime": format!("2030-01-01T{renewed}Z")});
            let lease = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
            assert_eq!(is_orphan(&lease, booted), expected, "{holder} at {renewed}");
        }
    }
}
