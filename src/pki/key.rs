//! Private keys.

use std::str::FromStr;

use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P384_SHA384, PKCS_RSA_SHA256, RsaKeySize};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::{Error, Sensitive};

/// The key types that kubeadm knows. An RSA key takes long enough to make that it belongs off the async threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum KeyAlgorithm {
    #[default]
    Rsa2048,
    Rsa3072,
    Rsa4096,
    EcdsaP256,
    EcdsaP384,
}

impl KeyAlgorithm {
    pub(super) fn generate(self) -> Result<KeyPair, Error> {
        Ok(match self {
            Self::Rsa2048 => KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_2048),
            Self::Rsa3072 => KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_3072),
            Self::Rsa4096 => KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_4096),
            Self::EcdsaP256 => KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256),
            Self::EcdsaP384 => KeyPair::generate_for(&PKCS_ECDSA_P384_SHA384),
        }?)
    }
}

impl FromStr for KeyAlgorithm {
    type Err = Error;

    /// Reads a value of kubeadm's `encryptionAlgorithm`.
    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "RSA-2048" => Ok(Self::Rsa2048),
            "RSA-3072" => Ok(Self::Rsa3072),
            "RSA-4096" => Ok(Self::Rsa4096),
            "ECDSA-P256" => Ok(Self::EcdsaP256),
            "ECDSA-P384" => Ok(Self::EcdsaP384),
            other => Err(Error::UnknownAlgorithm(other.to_owned())),
        }
    }
}

/// The pair with which an API server signs and checks service-account tokens.
#[derive(Clone, Debug)]
pub(crate) struct ServiceAccountKeys {
    pub(crate) public: String,
    pub(crate) private: Sensitive,
}

impl ServiceAccountKeys {
    pub(crate) fn generate(algorithm: KeyAlgorithm) -> Result<Self, Error> {
        let pair = algorithm.generate()?;
        Ok(Self { public: pair.public_key_pem(), private: Sensitive::new(pair.serialize_pem()) })
    }
}

/// The first private key in `pem`. The parser's error is dropped because it can quote a line of the key.
pub(super) fn read(pem: &str) -> Result<PrivateKeyDer<'static>, Error> {
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| Error::UnreadableKey)
}
