//! The embedded API's certificates and keys.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::program::Program;
use crate::home::{Entry, Home, Result};
use crate::pki::{Authority, Certificate, Identity, KeyAlgorithm, Kubeconfig, Sensitive, ServiceAccountKeys};

/// An RSA key takes longer to make than all the rest together, and slows each handshake.
const ALGORITHM: KeyAlgorithm = KeyAlgorithm::EcdsaP256;
const DAYS: u32 = 3650;
const RENEW_WITHIN: SignedDuration = SignedDuration::from_hours(180 * 24);

/// The authorities' own keys are not kept, since a renewal replaces everything.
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
        if let Some(stored) = Self::load(home)?.filter(|stored| !stored.are_due()) {
            return Ok(stored);
        }
        let credentials = Self::generate(id, DAYS)?;
        home.store(Entry::Credentials, &credentials)?;
        Ok(credentials)
    }

    pub(super) fn load(home: &Home) -> Result<Option<Self>> {
        home.load(Entry::Credentials)
    }

    /// Whether a certificate ends soon, or cannot be read.
    pub(super) fn are_due(&self) -> bool {
        let Self { ca, api_server, admin, etcd_ca, etcd, etcd_client, .. } = self;
        let lasts = |cert: Certificate| cert.expires.duration_since(Timestamp::now()) > RENEW_WITHIN;
        let all = [ca, &api_server.cert, &admin.cert, etcd_ca, &etcd.cert, &etcd_client.cert];
        !all.into_iter().all(|pem| Certificate::from_pem(pem).is_ok_and(lasts))
    }

    /// The API server's certificate is for the name of its container.
    pub(super) fn home_id(&self) -> Option<String> {
        let names = Certificate::from_pem(&self.api_server.cert).ok()?.dns_names();
        names.iter().find_map(|name| Program::ApiServer.home_of(name)).map(str::to_owned)
    }

    fn generate(id: &str, days: u32) -> Result<Self> {
        let ca = Authority::generate("capdock", ALGORITHM, days)?;
        let etcd_ca = Authority::generate("capdock-etcd", ALGORITHM, days)?;
        let tokens = ServiceAccountKeys::generate(ALGORITHM)?;
        let hosts = |program: Program| [program.container(id), "localhost".into(), "127.0.0.1".into()];
        Ok(Self {
            api_server: ca.issue_server("kube-apiserver", &hosts(Program::ApiServer), days)?,
            admin: ca.issue_client("capdock-admin", Some("system:masters"), days)?,
            token_signing_key: tokens.private,
            token_public_key: tokens.public,
            etcd: etcd_ca.issue_server("etcd", &hosts(Program::Etcd), days)?,
            etcd_client: etcd_ca.issue_client("kube-apiserver", None, days)?,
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::home::Error;

    const ID: &str = "0123456789ab";

    #[test]
    fn credentials_outlast_a_year_and_are_replaced_before_they_end() {
        for (days_left, are_kept) in [(DAYS - 400, true), (181, true), (179, false), (0, false)] {
            let (home, _guard) = Home::temporary();
            let stored = Credentials::generate(ID, days_left).unwrap();
            home.store(Entry::Credentials, &stored).unwrap();

            let used = Credentials::load_or_generate(&home, ID).unwrap();

            assert_eq!((used.admin == stored.admin, used.are_due()), (are_kept, false), "{days_left}");
        }
    }

    #[test]
    fn credentials_say_whose_they_are_in_a_home_without_settings() {
        let (home, _guard) = Home::temporary();
        assert_eq!(Credentials::load_or_generate(&home, ID).unwrap().home_id().as_deref(), Some(ID));
        assert!(matches!(home.check_own(), Err(Error::FolderInUse { .. })), "they may be a user's copy");

        home.open(Entry::Lock).unwrap();

        assert!(matches!(home.settings(), Err(Error::SettingsLost(_))));
        home.check_own().unwrap();
    }
}
