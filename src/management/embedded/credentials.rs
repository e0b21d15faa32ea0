//! The embedded API's certificates and keys.

use serde::{Deserialize, Serialize};

use super::program::Program;
use crate::management::home::Entry;
use crate::management::{Home, Result};
use crate::pki::{Authority, Identity, KeyAlgorithm, Kubeconfig, Sensitive, ServiceAccountKeys};

/// An RSA key takes longer to make than all the rest together, and slows each handshake.
const ALGORITHM: KeyAlgorithm = KeyAlgorithm::EcdsaP256;
const DAYS: u32 = 3650;

/// Made once for each home. The authorities' own keys are not kept, since nothing more is ever signed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Credentials {
    pub(super) ca: String,
    pub(super) api_server: Identity,
    pub(super) admin: Identity,
    pub(super) token_signing_key: Sensitive,
    pub(super) token_public_key: String,
    /// Machines share etcd's network, so etcd admits only the API server.
    pub(super) etcd_ca: String,
    pub(super) etcd: Identity,
    pub(super) etcd_client: Identity,
}

impl Credentials {
    pub(super) fn load_or_generate(home: &Home, id: &str) -> Result<Self> {
        if let Some(stored) = home.load(Entry::Credentials)? {
            return Ok(stored);
        }
        let credentials = Self::generate(id)?;
        home.store(Entry::Credentials, &credentials)?;
        Ok(credentials)
    }

    fn generate(id: &str) -> Result<Self> {
        let ca = Authority::generate("capdock", ALGORITHM, DAYS)?;
        let etcd_ca = Authority::generate("capdock-etcd", ALGORITHM, DAYS)?;
        let tokens = ServiceAccountKeys::generate(ALGORITHM)?;
        let hosts = |program: Program| [program.container(id), "localhost".into(), "127.0.0.1".into()];
        Ok(Self {
            api_server: ca.issue_server("kube-apiserver", &hosts(Program::ApiServer), DAYS)?,
            admin: ca.issue_client("capdock-admin", Some("system:masters"), DAYS)?,
            token_signing_key: tokens.private,
            token_public_key: tokens.public,
            etcd: etcd_ca.issue_server("etcd", &hosts(Program::Etcd), DAYS)?,
            etcd_client: etcd_ca.issue_client("kube-apiserver", None, DAYS)?,
            ca: ca.cert().to_owned(),
            etcd_ca: etcd_ca.cert().to_owned(),
        })
    }

    pub(super) fn kubeconfig(&self, host: &str, port: u16) -> Sensitive {
        let kubeconfig = Kubeconfig {
            cluster: "capdock".into(),
            user: "capdock-admin".into(),
            server: format!("https://{host}:{port}"),
            tls_server_name: None,
            ca: self.ca.clone(),
            client: self.admin.clone(),
        };
        kubeconfig.to_yaml()
    }
}
