//! Kubeconfigs with one cluster, one user and one context.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Authority, Certificate, Error, Identity, Sensitive};
use crate::render::yaml;

const ADMIN: &str = "kubernetes-admin";
const ADMIN_GROUP: &str = "system:masters";
const ADMIN_DAYS: u32 = 365;
/// Half of that year.
const RENEW_BEFORE: SignedDuration = SignedDuration::from_hours(365 * 12);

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
            client: ca.issue_client(ADMIN, Some(ADMIN_GROUP), ADMIN_DAYS)?,
        })
    }

    /// The server's URL, which a renewal keeps, if the client certificate of a kubeconfig is past half its life.
    pub(crate) fn server_if_due(text: &[u8], now: Timestamp) -> Option<String> {
        let config = yaml::read_one(str::from_utf8(text).ok()?).ok()?;
        let text = |pointer| config.pointer(pointer)?.as_str();
        let pem = BASE64_STANDARD.decode(text("/users/0/user/client-certificate-data")?).ok()?;
        let expires = Certificate::from_pem(str::from_utf8(&pem).ok()?).ok()?.expires;
        text("/clusters/0/cluster/server").filter(|_| expires.duration_since(now) < RENEW_BEFORE).map(str::to_owned)
    }

    /// A successor to an administrator's certificate from `ca`, which lasts as long as `ca` does.
    ///
    /// `None` for any other certificate, whose rights and life somebody has chosen.
    pub(crate) fn lasting_admin(current: &str, ca: &Authority) -> Option<Identity> {
        let (current, authority) = (Certificate::from_pem(current).ok()?, Certificate::from_pem(ca.cert()).ok()?);
        let (_, parsed) = x509_parser::parse_x509_certificate(&current.der).ok()?;
        let mut names: Vec<_> = parsed.subject().iter_attributes().filter_map(|name| name.as_str().ok()).collect();
        names.sort_unstable();
        if names != [ADMIN, ADMIN_GROUP] || parsed.issuer().as_raw() != authority.subject {
            return None;
        }
        let days = authority.expires.duration_since(Timestamp::now()).as_hours() / 24 + 1;
        ca.issue_client(ADMIN, Some(ADMIN_GROUP), days.try_into().ok()?).ok()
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

    #[test]
    fn a_kubeconfig_is_due_after_half_a_year() {
        let ca = Authority::generate("kubernetes", KeyAlgorithm::EcdsaP256, 3650).unwrap();
        let text = Kubeconfig::admin("a", "https://example:6443", &ca).unwrap().to_yaml();
        let in_days = |days: i64| Timestamp::now() + SignedDuration::from_hours(days * 24);
        let after = |days| Kubeconfig::server_if_due(text.expose().as_bytes(), in_days(days));

        assert_eq!((after(182), after(183).as_deref()), (None, Some("https://example:6443")));
        assert_eq!(Kubeconfig::server_if_due(b"", Timestamp::MAX), None);
    }

    #[test]
    fn only_an_administrator_of_the_same_ca_gets_a_certificate_that_lasts_as_long_as_that() {
        let [ca, other] =
            ["kubernetes", "other"].map(|name| Authority::generate(name, KeyAlgorithm::EcdsaP256, 3650).unwrap());
        let admin = Kubeconfig::admin("a", "https://a", &ca).unwrap().client.cert;
        let expiry = |pem: &str| Certificate::from_pem(pem).unwrap().expires;

        assert!(expiry(&Kubeconfig::lasting_admin(&admin, &ca).unwrap().cert) >= expiry(ca.cert()));
        assert_eq!(Kubeconfig::lasting_admin(&admin, &other), None);
        assert_eq!(Kubeconfig::lasting_admin(&ca.issue_client("viewer", None, 1).unwrap().cert, &ca), None);
    }
}
