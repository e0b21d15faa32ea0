//! Reading certificates.

use std::net::IpAddr;

use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::extensions::{GeneralName, ParsedExtension};
use x509_parser::parse_x509_certificate;

use super::{Error, tls};

/// The facts that capdock needs of an X.509 certificate.
#[derive(Clone, Debug)]
pub(crate) struct Certificate {
    pub(crate) begins: Timestamp,
    pub(crate) expires: Timestamp,
    pub(crate) is_ca: bool,
    pub(super) der: CertificateDer<'static>,
    pub(super) subject: Vec<u8>,
    pub(super) key_id: Option<Vec<u8>>,
    /// The DER SubjectPublicKeyInfo.
    pub(super) public_key: Vec<u8>,
}

impl Certificate {
    pub(crate) fn from_der(der: &[u8]) -> Result<Self, Error> {
        let (_, parsed) = parse_x509_certificate(der).map_err(|_| Error::UnreadableCertificate)?;
        let expires = parsed.validity().not_after.timestamp();
        let key_id = parsed.iter_extensions().find_map(|extension| match extension.parsed_extension() {
            ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
            _ => None,
        });
        Ok(Self {
            begins: Timestamp::from_second(parsed.validity().not_before.timestamp()).unwrap_or(Timestamp::MAX),
            // "No expiry" is written as the last second of the year 9999, a day past what `Timestamp` holds.
            expires: Timestamp::from_second(expires).unwrap_or(Timestamp::MAX),
            der: der.to_vec().into(),
            subject: parsed.subject().as_raw().to_vec(),
            is_ca: parsed.is_ca(),
            key_id,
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
        self.alternative_names(|name| if let GeneralName::DNSName(name) = name { Some((*name).into()) } else { None })
    }

    /// The IP addresses among them.
    pub(crate) fn addresses(&self) -> Vec<IpAddr> {
        self.alternative_names(|name| {
            let GeneralName::IPAddress(bytes) = name else { return None };
            <[u8; 4]>::try_from(*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(*bytes).map(IpAddr::from)).ok()
        })
    }

    fn alternative_names<T>(&self, pick: impl Fn(&GeneralName<'_>) -> Option<T>) -> Vec<T> {
        let Ok((_, parsed)) = parse_x509_certificate(&self.der) else { return Vec::new() };
        let names = parsed.subject_alternative_name().ok().flatten().into_iter().flat_map(|it| &it.value.general_names);
        names.filter_map(pick).collect()
    }

    /// Whatever the dates say. Names alone would not tell, since all of a cluster's CAs are called `kubernetes`.
    pub(super) fn is_signed_by(&self, ca: &Self) -> bool {
        let (Ok((_, own)), Ok((_, ca))) = (parse_x509_certificate(&self.der), parse_x509_certificate(&ca.der)) else {
            return false;
        };
        let (key, signature) = (&ca.public_key().subject_public_key.data, &own.signature_value.data);
        let mut algorithms = tls::provider().signature_verification_algorithms.all.iter();
        algorithms.any(|algorithm| algorithm.verify_signature(key, own.tbs_certificate.as_ref(), signature).is_ok())
    }

    /// The pin by which `kubeadm join` recognises this CA.
    pub(crate) fn public_key_hash(&self) -> String {
        format!("sha256:{}", hex::encode(digest(&SHA256, &self.public_key)))
    }
}
