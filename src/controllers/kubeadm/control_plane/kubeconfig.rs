//! The Secret with the administrator's kubeconfig, through which every controller reaches the cluster.

use k8s_openapi::api::core::v1::Secret;

use super::super::certificates::{self, Purpose};
use crate::api::control_plane::KubeadmControlPlane;
use crate::contract::secrets;
use crate::object::Object;
use crate::pki::{Authority, Kubeconfig};
use crate::runtime::{Error, Pass, Result};

const KEY: &str = "value";

/// Creates the Secret, and renews one that the control plane controls. A user's own is used as it is.
pub(crate) async fn ensure(pass: &Pass, plane: &KubeadmControlPlane, cluster: &str, endpoint: &str) -> Result<()> {
    let name = secrets::kubeconfig_name(cluster);
    let issue = async |server: &str| {
        let ca = certificates::authority(pass, cluster, Purpose::Cluster).await?.map_err(Error::other)?;
        secret(cluster, &name, server, &ca)
    };
    let Some(mut stored) = pass.get::<Secret>(&name).await? else {
        let mut new = issue(&format!("https://{endpoint}")).await?;
        new.set_owner(plane.as_controller());
        return pass.create(new).await.map(drop);
    };

    certificates::adopt(pass, &mut stored, plane.as_controller()).await?;
    let due = secrets::value(&stored, KEY).and_then(|text| Kubeconfig::server_if_due(text, pass.now()));
    if let Some(server) = due.filter(|_| stored.is_controlled_by(plane)) {
        let renewed = issue(&server).await?;
        pass.edit(&mut stored, |stored| stored.data = renewed.data).await?;
        pass.note("KubeconfigRenewed", format!("Renewed the client certificate in Secret {name}"));
    }
    Ok(())
}

fn secret(cluster: &str, name: &str, server: &str, ca: &Authority) -> Result<Secret> {
    let text = Kubeconfig::admin(cluster, server, ca).map_err(Error::other)?.to_yaml();
    Ok(secrets::new(cluster, name, [(KEY, text.expose())]))
}
