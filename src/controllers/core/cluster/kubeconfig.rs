//! The kubeconfig of a Cluster that has no control-plane provider to write it.

use k8s_openapi::api::core::v1::Secret;

use crate::api::core::Cluster;
use crate::contract::secrets;
use crate::object::Object;
use crate::pki::{Authority, Kubeconfig};
use crate::runtime::{Error, Pass, Result};

const KEY: &str = "value";

/// Writes it once the endpoint and the CA exist, and renews the one that it wrote.
pub(super) async fn ensure(cluster: &Cluster, pass: &Pass) -> Result<()> {
    let name = secrets::kubeconfig_name(cluster.name());
    let Some(address) = cluster.spec.control_plane_endpoint.address() else { return Ok(()) };
    let stored = pass.get::<Secret>(&name).await?;
    let is_ours = |secret: &Secret| {
        secret.type_.as_deref() == Some(secrets::TYPE) && secret.owners().iter().any(|it| it.uid == cluster.uid())
    };
    let server = match &stored {
        None => Some(format!("https://{address}")),
        Some(stored) if is_ours(stored) => {
            secrets::value(stored, KEY).and_then(|text| Kubeconfig::server_if_due(text, pass.now()))
        }
        Some(_) => None,
    };
    let Some(server) = server else { return Ok(()) };
    let Some(ca) = pass.get::<Secret>(&format!("{}-ca", cluster.name())).await? else { return Ok(()) };

    let pem = |key| String::from_utf8_lossy(secrets::value(&ca, key).unwrap_or_default());
    let kubeconfig = Authority::from_pem(&pem("tls.crt"), &pem("tls.key"))
        .and_then(|authority| Kubeconfig::admin(cluster.name(), &server, &authority))
        .map_err(|cause| Error::other(format!("cannot make a kubeconfig from the Secret {}: {cause}", ca.name())))?;

    let mut secret = secrets::new(cluster.name(), &name, [(KEY, kubeconfig.to_yaml().expose().as_bytes())]);
    if let Some(mut stored) = stored {
        return pass.edit(&mut stored, |stored| stored.data = secret.data).await;
    }
    secret.set_owner(cluster.as_owner());
    pass.create(secret).await.map(drop)
}
