//! The kubeconfig of a Cluster that has no control-plane provider to write it.

use k8s_openapi::api::core::v1::Secret;

use crate::api::core::Cluster;
use crate::contract::secrets;
use crate::pki::{Authority, Kubeconfig};
use crate::runtime::{Error, Object, Pass, Result};

/// Writes it once the endpoint and the CA exist, and never again.
pub(super) async fn ensure(cluster: &Cluster, pass: &Pass) -> Result<()> {
    let name = secrets::kubeconfig_name(cluster.name());
    let Some(address) = cluster.spec.control_plane_endpoint.address() else { return Ok(()) };
    if pass.get::<Secret>(&name).await?.is_some() {
        return Ok(());
    }
    let Some(ca) = pass.get::<Secret>(&format!("{}-ca", cluster.name())).await? else { return Ok(()) };

    let pem = |key| String::from_utf8_lossy(secrets::value(&ca, key).unwrap_or_default());
    let kubeconfig = Authority::from_pem(&pem("tls.crt"), &pem("tls.key"))
        .and_then(|authority| Kubeconfig::admin(cluster.name(), &format!("https://{address}"), &authority))
        .map_err(|cause| Error::other(format!("cannot make a kubeconfig from the Secret {}: {cause}", ca.name())))?;

    let mut secret = secrets::new(cluster.name(), &name, [("value", kubeconfig.to_yaml().expose().as_bytes())]);
    secret.set_owner(cluster.as_owner());
    pass.create(secret).await.map(drop)
}
