//! Certificate authorities and what they issue.

use std::net::IpAddr;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyIdMethod,
    KeyPair, KeyUsagePurpose, PublicKeyData, SanType,
};
use serde::{Deserialize, Serialize};
use time::{Duration, OffsetDateTime};

use super::draft::Draft;
use super::{Certificate, Error, KeyAlgorithm, Sensitive, key};

/// Certificates start this far in the past, so that a machine whose clock is a little behind accepts them.
const CLOCK_SKEW: Duration = Duration::minutes(5);

/// A certificate and its private key, as PEM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) cert: String,
    pub(crate) key: Sensitive,
}

/// A CA that can sign. What it issues has an ECDSA P-256 key, which is quick enough to make on any thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Authority(Identity);

impl Authority {
    /// Makes a self-signed CA that lasts `days`.
    pub(crate) fn generate(common_name: &str, algorithm: KeyAlgorithm, days: u32) -> Result<Self, Error> {
        Self::self_signed(common_name, &algorithm.generate()?, days)
    }

    /// The same key with a new certificate. Under the same name, either certificate vouches for what both issue.
    pub(crate) fn renewed(&self, common_name: &str, days: u32) -> Result<Self, Error> {
        Self::self_signed(common_name, &signing_key(self.key().expose())?, days)
    }

    fn self_signed(common_name: &str, pair: &KeyPair, days: u32) -> Result<Self, Error> {
        let mut params = params(common_name, days)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages =
            vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
        Ok(Self(Identity { cert: params.self_signed(pair)?.pem(), key: Sensitive::new(pair.serialize_pem()) }))
    }

    /// Reads a CA. `cert` may be a bundle, whose first certificate must be the one for `key`.
    pub(crate) fn from_pem(cert: &str, key: &str) -> Result<Self, Error> {
        if Certificate::from_pem(cert)?.public_key != signing_key(key)?.subject_public_key_info() {
            return Err(Error::KeyMismatch);
        }
        Ok(Self(Identity { cert: cert.to_owned(), key: Sensitive::new(key) }))
    }

    pub(crate) fn cert(&self) -> &str {
        &self.0.cert
    }

    pub(crate) fn key(&self) -> &Sensitive {
        &self.0.key
    }

    /// Issues a serving certificate for DNS names and IP addresses. Like an etcd member's, it also serves as a client's.
    pub(crate) fn issue_server(
        &self,
        common_name: &str,
        hosts: &[impl AsRef<str>],
        days: u32,
    ) -> Result<Identity, Error> {
        let hosts: Vec<String> = hosts.iter().map(|host| host.as_ref().to_owned()).collect();
        let mut params = params(common_name, days)?;
        params.subject_alt_names = CertificateParams::new(hosts)?.subject_alt_names;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        self.issue(params)
    }

    /// Issues a client certificate for a Kubernetes user, and optionally one group.
    pub(crate) fn issue_client(&self, user: &str, group: Option<&str>, days: u32) -> Result<Identity, Error> {
        let mut params = params(user, days)?;
        if let Some(group) = group {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        self.issue(params)
    }

    /// What a certificate says of the same key, for `days` from now. `None` unless this CA signed it.
    pub(crate) fn extend(&self, old: &Certificate, days: u32) -> Result<Option<String>, Error> {
        let ca = Certificate::from_pem(self.cert())?;
        if !old.is_signed_by(&ca) {
            return Ok(None);
        }
        let key = signing_key(self.key().expose())?;
        // rcgen derives the serial number from the subject's key, so a throwaway one gives a new number.
        let dated = draft(params("", days)?, &KeyAlgorithm::EcdsaP256.generate()?, &ca, &key)?;
        dated.for_subject_of(&Draft::of(&old.der)?).sign(&ca, &key).map(Some)
    }

    /// The same certificate, for further addresses too. `None` unless this CA signed it.
    pub(crate) fn widen(&self, old: &Certificate, added: &[IpAddr]) -> Result<Option<String>, Error> {
        let ca = Certificate::from_pem(self.cert())?;
        if !old.is_signed_by(&ca) {
            return Ok(None);
        }
        let (key, mut params) = (signing_key(self.key().expose())?, CertificateParams::new(old.dns_names())?);
        params.subject_alt_names.extend(old.addresses().iter().chain(added).copied().map(SanType::IpAddress));
        let named = draft(params, &KeyAlgorithm::EcdsaP256.generate()?, &ca, &key)?;
        Draft::of(&old.der)?.with_names_of(&named)?.sign(&ca, &key).map(Some)
    }

    fn issue(&self, params: CertificateParams) -> Result<Identity, Error> {
        let (ca, key) = (Certificate::from_pem(self.cert())?, signing_key(self.key().expose())?);
        let pair = KeyAlgorithm::EcdsaP256.generate()?;
        let cert = draft(params, &pair, &ca, &key)?.sign(&ca, &key)?;
        Ok(Identity { cert, key: Sensitive::new(pair.serialize_pem()) })
    }
}

/// A certificate for `subject` that lacks only its issuer's name.
fn draft(mut params: CertificateParams, subject: &KeyPair, ca: &Certificate, key: &KeyPair) -> Result<Draft, Error> {
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.use_authority_key_identifier_extension = ca.key_id.is_some();
    let mut issuer = CertificateParams::default();
    issuer.key_identifier_method = KeyIdMethod::PreSpecified(ca.key_id.clone().unwrap_or_default());
    Draft::of(params.signed_by(subject, &Issuer::new(issuer, key))?.der())
}

/// As in Cluster API, the content tells the format, whatever the PEM's label says.
fn signing_key(pem: &str) -> Result<KeyPair, Error> {
    KeyPair::try_from(key::read(pem)?.secret_der()).map_err(|_| Error::UnreadableKey)
}

fn params(common_name: &str, days: u32) -> Result<CertificateParams, Error> {
    let now = OffsetDateTime::now_utc();
    let mut params = CertificateParams::default();
    params.not_before = now - CLOCK_SKEW;
    params.not_after = now.checked_add(Duration::days(days.into())).ok_or(Error::Validity(days))?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    Ok(params)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use x509_parser::der_parser::parse_der;

    use super::*;
    use crate::pki::tls;

    fn authority() -> Authority {
        Authority::generate("kubernetes", KeyAlgorithm::EcdsaP256, 10).unwrap()
    }

    /// The key as OpenSSL and Cluster API write it: the inner key of the PKCS#8 wrapper, under its own tag.
    fn unwrapped(key: &Sensitive, tag: &str) -> String {
        let pkcs8 = pem::parse(key.expose()).unwrap();
        let (_, wrapper) = parse_der(pkcs8.contents()).unwrap();
        pem::encode(&pem::Pem::new(tag, wrapper[2].as_slice().unwrap()))
    }

    #[test]
    fn a_ca_with_a_pkcs1_key_signs() {
        let made = Authority::generate("kubernetes", KeyAlgorithm::Rsa2048, 10).unwrap();
        let read = Authority::from_pem(made.cert(), &unwrapped(made.key(), "RSA PRIVATE KEY")).unwrap();
        let client = Certificate::from_pem(&read.issue_client("me", Some("us"), 1).unwrap().cert).unwrap();
        assert!(client.is_signed_by(&Certificate::from_pem(made.cert()).unwrap()));
    }

    #[test]
    fn a_ca_with_another_cas_key_is_refused() {
        let result = Authority::from_pem(authority().cert(), authority().key().expose());
        assert!(matches!(result, Err(Error::KeyMismatch)));
    }

    #[test]
    fn text_that_is_not_pem_is_refused() {
        let ca = authority();
        assert!(matches!(Authority::from_pem("", ca.key().expose()), Err(Error::UnreadableCertificate)));
        assert!(matches!(Authority::from_pem(ca.cert(), "secret"), Err(Error::UnreadableKey)));
    }

    #[test]
    fn a_certificate_lasts_the_days_asked_for() {
        let issued = authority().issue_client("me", None, 365).unwrap();
        let left = Certificate::from_pem(&issued.cert).unwrap().expires.duration_since(Timestamp::now());
        assert_eq!((left.as_hours() + 12) / 24, 365);
        assert!(matches!(authority().issue_client("me", None, u32::MAX), Err(Error::Validity(_))));
    }

    #[test]
    fn each_ca_of_a_bundle_has_its_own_pin() {
        let bundle = Certificate::bundle(&format!("{}{}", authority().cert(), authority().cert())).unwrap();
        let pins: Vec<_> = bundle.iter().map(Certificate::public_key_hash).collect();
        assert_eq!(pins.iter().map(String::len).collect::<Vec<_>>(), ["sha256:".len() + 64; 2]);
        assert_ne!(pins[0], pins[1]);
    }

    #[tokio::test]
    async fn an_extended_certificate_keeps_its_key_and_names_and_only_its_own_ca_extends_it() {
        let ca = authority();
        let expired = ca.issue_server("api", &["localhost"], 0).unwrap();
        let old = Certificate::from_pem(&expired.cert).unwrap();

        let cert = ca.extend(&old, 20_000).unwrap().unwrap();

        assert_eq!((Certificate::from_pem(&cert).unwrap().expires.duration_since(old.expires).as_hours()) / 24, 20_000);
        let server = tls::server(&Identity { cert, ..expired }, None).unwrap();
        assert!(tls::tests::shake_hands(server, tls::client(ca.cert(), None).unwrap(), "localhost").await);
        assert_eq!(authority().extend(&old, 1).unwrap(), None, "a CA of the same name");
    }

    #[test]
    fn a_widened_certificate_keeps_its_key_its_dates_and_its_names() {
        let [ca, other] = [(); 2].map(|()| Authority::generate("kubernetes", KeyAlgorithm::EcdsaP256, 10).unwrap());
        let old =
            Certificate::from_pem(&ca.issue_server("etcd", &["demo-a", "10.0.0.1", "::1"], 3).unwrap().cert).unwrap();
        let added = ["10.0.0.2".parse().unwrap()];

        let new = Certificate::from_pem(&ca.widen(&old, &added).unwrap().unwrap()).unwrap();

        assert!(new.is_signed_by(&Certificate::from_pem(ca.cert()).unwrap()));
        assert_eq!((&new.public_key, &new.subject, new.expires), (&old.public_key, &old.subject, old.expires));
        assert_eq!((new.dns_names(), new.addresses()), (old.dns_names(), [old.addresses(), added.into()].concat()));
        assert_eq!(other.widen(&old, &added).unwrap(), None);
    }
}
