//! The Secret with the administrator's kubeconfig, through which every controller reaches the cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;

use super::super::certificates::{self, Purpose};
use crate::api::control_plane::KubeadmControlPlane;
use crate::contract::secrets;
use crate::pki::{Authority, Certificate, Kubeconfig};
use crate::render::yaml;
use crate::runtime::{Error, Object, Pass, Result};

const KEY: &str = "value";
/// Half of its client certificate's year.
const RENEW_BEFORE: SignedDuration = SignedDuration::from_hours(365 * 12);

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
    if let Some(server) = server_if_due(&stored, pass.now()).filter(|_| stored.is_controlled_by(plane)) {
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

/// The server's URL, which a renewal keeps, if the client certificate is past half its life.
fn server_if_due(secret: &Secret, now: Timestamp) -> Option<String> {
    let config = yaml::read_one(str::from_utf8(secrets::value(secret, KEY)?).ok()?).ok()?;
    let text = |pointer| config.pointer(pointer)?.as_str();
    let pem = BASE64_STANDARD.decode(text("/users/0/user/client-certificate-data")?).ok()?;
    let expires = Certificate::from_pem(str::from_utf8(&pem).ok()?).ok()?.expires;
    text("/clusters/0/cluster/server").filter(|_| expires.duration_since(now) < RENEW_BEFORE).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::KeyAlgorithm;

    #[test]
    fn a_kubeconfig_is_due_after_half_a_year() {
        let ca = Authority::generate("kubernetes", KeyAlgorithm::EcdsaP256, 3650).unwrap();
        let secret = secret("a", "a-kubeconfig", "https://example:6443", &ca).unwrap();
        let after = |days: i64| server_if_due(&secret, Timestamp::now() + SignedDuration::from_hours(days * 24));

        assert_eq!((after(182), after(183).as_deref()), (None, Some("https://example:6443")));
        assert_eq!(server_if_due(&Secret::default(), Timestamp::MAX), None);
    }
}
