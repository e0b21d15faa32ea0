//! Reading certificates.

use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::Error;

/// The facts that capdock needs of an X.509 certificate.
#[derive(Clone, Debug)]
pub(crate) struct Certificate {
    pub(crate) expires: Timestamp,
    pub(super) der: CertificateDer<'static>,
    pub(super) subject: Vec<u8>,
    pub(super) issuer: Vec<u8>,
    /// The DER SubjectPublicKeyInfo.
    pub(super) public_key: Vec<u8>,
}

impl Certificate {
    pub(crate) fn from_der(der: &[u8]) -> Result<Self, Error> {
        let (_, parsed) = x509_parser::parse_x509_certificate(der).map_err(|_| Error::UnreadableCertificate)?;
        let expires = parsed.validity().not_after.timestamp();
        Ok(Self {
            // "No expiry" is written as the last second of the year 9999, a day past what `Timestamp` holds.
            expires: Timestamp::from_second(expires).unwrap_or(Timestamp::MAX),
            der: der.to_vec().into(),
            subject: parsed.subject().as_raw().to_vec(),
            issuer: parsed.issuer().as_raw().to_vec(),
            public_key: parsed.public_key().raw.to_vec(),
        })
    }

    /// The first certificate in `pem`.
    pub(crate) fn from_pem(pem: &str) -> Result<Self, Error> {
        Self::bundle(pem)?.into_iter().next().ok_or(Error::UnreadableCertificate)
    }

    /// Every certificate in `pem`, of which there must be at least one.
    pub(crate) fn bundle(pem: &str) -> Result<Vec<Self>, Error> {
        let all = CertificateDer::pem_slice_iter(pem.as_bytes())
            .map(|der| Self::from_der(&der.map_err(|_| Error::UnreadableCertificate)?))
            .collect::<Result<Vec<_>, _>>()?;
        if all.is_empty() { Err(Error::UnreadableCertificate) } else { Ok(all) }
    }

    /// The DNS names among its subject's alternative names.
    pub(crate) fn dns_names(&self) -> Vec<String> {
        let Ok((_, parsed)) = x509_parser::parse_x509_certificate(&self.der) else { return Vec::new() };
        let names = parsed.subject_alternative_name().ok().flatten().into_iter().flat_map(|it| &it.value.general_names);
        let dns = names.filter_map(|name| match name {
            x509_parser::extensions::GeneralName::DNSName(name) => Some((*name).to_owned()),
            _ => None,
        });
        dns.collect()
    }

    /// The pin by which `kubeadm join` recognises this CA.
    pub(crate) fn public_key_hash(&self) -> String {
        format!("sha256:{}", hex::encode(digest(&SHA256, &self.public_key)))
    }
}
