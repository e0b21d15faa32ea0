//! Kubeconfigs with one cluster, one user and one context.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{Authority, Error, Identity, Sensitive};
use crate::render::yaml;

const ADMIN_DAYS: u32 = 365;

/// How one user reaches one cluster.
#[derive(Clone, Debug)]
pub(crate) struct Kubeconfig {
    pub(crate) cluster: String,
    pub(crate) user: String,
    /// The API server's URL.
    pub(crate) server: String,
    /// The name to check the server's certificate for, where that is not the URL's host.
    pub(crate) tls_server_name: Option<String>,
    pub(crate) ca: String,
    pub(crate) client: Identity,
}

impl Kubeconfig {
    /// A new administrator's kubeconfig, valid for a year, with the names that Cluster API gives it.
    pub(crate) fn admin(cluster: &str, server: &str, ca: &Authority) -> Result<Self, Error> {
        Ok(Self {
            cluster: cluster.to_owned(),
            user: format!("{cluster}-admin"),
            server: server.to_owned(),
            tls_server_name: None,
            ca: ca.cert().to_owned(),
            client: ca.issue_client("kubernetes-admin", Some("system:masters"), ADMIN_DAYS)?,
        })
    }

    pub(crate) fn to_yaml(&self) -> Sensitive {
        let context = format!("{}@{}", self.user, self.cluster);
        let mut cluster =
            json!({ "server": self.server, "certificate-authority-data": BASE64_STANDARD.encode(&self.ca) });
        if let Some(name) = &self.tls_server_name {
            cluster["tls-server-name"] = json!(name);
        }
        let user = json!({
            "client-certificate-data": BASE64_STANDARD.encode(&self.client.cert),
            "client-key-data": BASE64_STANDARD.encode(self.client.key.expose()),
        });
        Sensitive::new(yaml::write(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": self.cluster, "cluster": cluster }],
            "users": [{ "name": self.user, "user": user }],
            "contexts": [{ "name": context, "context": { "cluster": self.cluster, "user": self.user } }],
            "current-context": context,
        })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::KeyAlgorithm;

    #[test]
    fn a_cluster_named_like_a_number_keeps_its_name() {
        let ca = Authority::generate("kubernetes", KeyAlgorithm::EcdsaP256, 1).unwrap();
        let text = Kubeconfig::admin("007", "https://[fd00::1]:6443", &ca).unwrap().to_yaml();
        let read = yaml::read_one(text.expose()).unwrap();
        assert_eq!(read["current-context"], "007-admin@007");
        assert_eq!(read["clusters"][0]["name"], "007");
        assert_eq!(read["clusters"][0]["cluster"]["server"], "https://[fd00::1]:6443");
    }
}
