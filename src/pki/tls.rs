//! rustls configurations from PEM.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::{Certificate, Error, Identity, key};

/// A server that presents `identity`. With `client_ca` it admits only clients that this CA signed.
pub(crate) fn server(identity: &Identity, client_ca: Option<&str>) -> Result<Arc<ServerConfig>, Error> {
    let verifier = match client_ca {
        Some(ca) => WebPkiClientVerifier::builder_with_provider(Arc::new(roots(ca)?), provider()).build()?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain(&identity.cert)?, key::read(identity.key.expose())?)?;
    Ok(Arc::new(config))
}

/// A client that trusts only `ca`, and presents `identity` if it has one.
pub(crate) fn client(ca: &str, identity: Option<&Identity>) -> Result<Arc<ClientConfig>, Error> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots(ca)?);
    Ok(Arc::new(match identity {
        Some(identity) => builder.with_client_auth_cert(chain(&identity.cert)?, key::read(identity.key.expose())?)?,
        None => builder.with_no_client_auth(),
    }))
}

/// The same client, which presents `identity` to a server that asks.
pub(crate) fn presenting(client: Arc<ClientConfig>, identity: &Identity) -> Result<Arc<ClientConfig>, Error> {
    let key = CertifiedKey::from_der(chain(&identity.cert)?, key::read(identity.key.expose())?, &provider())?;
    let mut client = Arc::unwrap_or_clone(client);
    client.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(key));
    Ok(Arc::new(client))
}

pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn chain(pem: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    Ok(Certificate::bundle(pem)?.into_iter().map(|certificate| certificate.der).collect())
}

pub(super) fn roots(pem: &str) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    chain(pem)?.into_iter().try_for_each(|der| roots.add(der))?;
    Ok(roots)
}

#[cfg(test)]
pub(super) mod tests {
    use tokio_rustls::{TlsAcceptor, TlsConnector};

    use super::*;
    use crate::pki::{Authority, KeyAlgorithm};

    pub(crate) async fn shake_hands(server: Arc<ServerConfig>, client: Arc<ClientConfig>, host: &'static str) -> bool {
        let (near, far) = tokio::io::duplex(1 << 16);
        let (accepted, connected) = tokio::join!(
            TlsAcceptor::from(server).accept(far),
            TlsConnector::from(client).connect(host.try_into().unwrap(), near)
        );
        accepted.is_ok() && connected.is_ok()
    }

    #[tokio::test]
    async fn a_renewed_ca_and_its_predecessor_vouch_for_each_others_certificates() {
        let old = Authority::generate("ca", KeyAlgorithm::EcdsaP256, 1).unwrap();
        let new = old.renewed("ca", 2).unwrap();
        for (issuer, trusted) in [(&old, &new), (&new, &old)] {
            let server = server(&issuer.issue_server("api", &["localhost"], 1).unwrap(), None).unwrap();
            assert!(shake_hands(server, client(trusted.cert(), None).unwrap(), "localhost").await);
        }
    }

    #[tokio::test]
    async fn both_ends_accept_only_what_their_ca_issued() {
        let [ca, other] = [(); 2].map(|()| Authority::generate("ca", KeyAlgorithm::EcdsaP256, 1).unwrap());
        let serving = ca.issue_server("api", &["localhost", "127.0.0.1"], 1).unwrap();
        let server = server(&serving, Some(ca.cert())).unwrap();
        let client_of = |trusted: &Authority, issuer: &Authority| {
            client(trusted.cert(), Some(&issuer.issue_client("me", None, 1).unwrap())).unwrap()
        };

        assert!(shake_hands(server.clone(), client_of(&ca, &ca), "localhost").await);
        assert!(shake_hands(server.clone(), client_of(&ca, &ca), "127.0.0.1").await);
        assert!(!shake_hands(server.clone(), client_of(&ca, &ca), "elsewhere").await);
        assert!(!shake_hands(server.clone(), client_of(&other, &ca), "localhost").await);
        assert!(!shake_hands(server, client_of(&ca, &other), "localhost").await);
    }
}
