//! The account with which the nodes read NetworkPolicies, and the pods and namespaces that those select.
//!
//! A kubelet's own may see only the pods of its node.

use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, RoleRef, Subject};
use kube::api::ObjectMeta;

use crate::api::core::Cluster;
use crate::backend::ApiAccess;
use crate::contract::secrets;
use crate::object::Object;
use crate::runtime::Result;
use crate::workload::Workload;

const NAME: &str = "capdock-network-policy";
const NAMESPACE: &str = "kube-system";

/// `None` until the controller manager has issued the token.
pub(super) async fn ensure(workload: &Workload, cluster: &Cluster) -> Result<Option<ApiAccess>> {
    let global = ObjectMeta { name: Some(NAME.to_owned()), ..ObjectMeta::default() };
    let local = ObjectMeta { namespace: Some(NAMESPACE.to_owned()), ..global.clone() };
    let read = |group: &str, resources: &[&str]| PolicyRule {
        api_groups: Some(vec![group.to_owned()]),
        resources: Some(resources.iter().map(ToString::to_string).collect()),
        verbs: vec!["list".to_owned(), "watch".to_owned()],
        ..PolicyRule::default()
    };
    let rules = vec![read("", &["namespaces", "pods"]), read("networking.k8s.io", &["networkpolicies"])];
    let role = ClusterRole { metadata: global.clone(), rules: Some(rules), ..ClusterRole::default() };
    let subject = Subject {
        kind: "ServiceAccount".into(),
        name: NAME.into(),
        namespace: Some(NAMESPACE.into()),
        api_group: None,
    };
    let role_ref = RoleRef { kind: "ClusterRole".into(), name: NAME.into(), ..RoleRef::default() };
    let binding = ClusterRoleBinding { metadata: global, role_ref, subjects: Some(vec![subject]) };
    let account = ServiceAccount { metadata: local.clone(), ..ServiceAccount::default() };
    tokio::try_join!(workload.ensure(role), workload.ensure(binding), workload.ensure(account))?;

    // A token that expired would need the daemon to renew it.
    let mut secret =
        Secret { metadata: local, type_: Some("kubernetes.io/service-account-token".into()), ..Secret::default() };
    secret.set_annotation("kubernetes.io/service-account.name", NAME.to_owned());
    let secret = workload.ensure(secret).await?;
    let text = |key| Some(String::from_utf8_lossy(secrets::value(&secret, key)?).into_owned());
    let access = || {
        let server = format!("https://{}", cluster.spec.control_plane_endpoint.address()?);
        Some(ApiAccess { server, authority: text("ca.crt")?, token: text("token")? })
    };
    Ok(access())
}
