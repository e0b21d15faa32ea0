//! Keys, certificates and kubeconfigs, as PEM text. Nothing here does I/O.

mod authority;
mod certificate;
mod draft;
mod key;
mod kubeconfig;
mod sensitive;
pub(crate) mod tls;
pub(crate) mod trust;

pub(crate) use authority::{Authority, Identity};
pub(crate) use certificate::Certificate;
pub(crate) use key::{KeyAlgorithm, ServiceAccountKeys};
pub(crate) use kubeconfig::Kubeconfig;
pub(crate) use sensitive::Sensitive;

/// Why key material could not be read or made. No variant quotes a key.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("found no readable X.509 certificate")]
    UnreadableCertificate,
    #[error(
        "found no readable private key: it must be unencrypted PKCS#1, SEC1 or PKCS#8 PEM, of RSA with 2048 to 8192 \
         bits or of ECDSA with P-256, P-384 or P-521"
    )]
    UnreadableKey,
    #[error("the private key does not belong to the first certificate")]
    KeyMismatch,
    #[error("unknown key algorithm {0:?}: use RSA-2048, RSA-3072, RSA-4096, ECDSA-P256 or ECDSA-P384")]
    UnknownAlgorithm(String),
    #[error("a validity of {0} days ends later than a certificate can say")]
    Validity(u32),
    #[error("cannot make a key or certificate: {0}")]
    Generation(#[from] rcgen::Error),
    #[error("cannot encode a certificate: {0}")]
    Encoding(#[from] x509_parser::asn1_rs::SerializeError),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("cannot verify clients: {0}")]
    Verifier(#[from] rustls::server::VerifierBuilderError),
}
