//! The Secrets that hold a cluster's certificate authorities and its service-account key.
//!
//! They belong to the control plane or the Cluster, never to a Machine's config, so they outlive any Machine.

use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::api::bootstrap::{ClusterConfiguration, EncryptionAlgorithm};
use crate::api::core::Cluster;
use crate::api::init_record::{self, InitRecord};
use crate::contract::secrets;
use crate::object::Object;
use crate::pki::{self, Authority, Certificate, KeyAlgorithm, Sensitive, ServiceAccountKeys};
use crate::runtime::{Error, Pass, Reader, Result};

const CERT: &str = "tls.crt";
const KEY: &str = "tls.key";

const DEFAULT_CA_DAYS: u32 = 3650;
/// Large RSA keys are slow to find on a busy machine.
const GENERATION_DEADLINE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Cluster,
    Etcd,
    FrontProxy,
    ServiceAccount,
    /// The API server's client certificate for an external etcd.
    EtcdClient,
}

/// One Secret's content.
#[derive(Clone, Debug)]
pub(super) struct Pair {
    pub(super) purpose: Purpose,
    /// A certificate, or for service accounts a public key.
    pub(super) public: String,
    /// A CA may come without its key, as that of an external etcd does.
    pub(super) private: Option<Sensitive>,
}

/// All that a control-plane machine needs.
pub(super) type Certificates = Vec<Pair>;

#[derive(Debug, thiserror::Error)]
pub(super) enum Unavailable {
    #[error("Secret {0} does not exist")]
    Missing(String),
    #[error("Secret {0} does not exist, and a new one would not be trusted by the cluster: restore it")]
    Lost(String),
    #[error("Secret {0} does not exist: with external etcd it is yours to create")]
    NotSupplied(String),
    #[error("Secret {secret} has no PEM text under the key {key}")]
    Incomplete { secret: String, key: &'static str },
    #[error("Secret {secret} cannot be used: {cause}")]
    Invalid { secret: String, cause: pki::Error },
}

impl Purpose {
    fn needed_for(config: &ClusterConfiguration) -> impl Iterator<Item = Self> {
        let client = config.etcd.external.as_ref().map(|_| Self::EtcdClient);
        [Self::Cluster, Self::Etcd, Self::FrontProxy, Self::ServiceAccount].into_iter().chain(client)
    }

    fn secret_name(self, cluster: &str) -> String {
        let suffix = match self {
            Self::Cluster => "ca",
            Self::Etcd => "etcd",
            Self::FrontProxy => "proxy",
            Self::ServiceAccount => "sa",
            Self::EtcdClient => "apiserver-etcd-client",
        };
        format!("{cluster}-{suffix}")
    }

    fn is_the_users(self, config: &ClusterConfiguration) -> bool {
        config.etcd.external.is_some() && matches!(self, Self::Etcd | Self::EtcdClient)
    }
}

impl Pair {
    fn read(purpose: Purpose, secret: &Secret) -> Result<Self, Unavailable> {
        let text = |key| str::from_utf8(secrets::value(secret, key)?).ok().filter(|text| !text.is_empty());
        let incomplete = |key| Unavailable::Incomplete { secret: secret.name().to_owned(), key };
        let (public, private) = (text(CERT).ok_or_else(|| incomplete(CERT))?, text(KEY));
        if private.is_none() && matches!(purpose, Purpose::ServiceAccount | Purpose::EtcdClient) {
            return Err(incomplete(KEY));
        }
        if purpose != Purpose::ServiceAccount {
            Certificate::bundle(public)
                .map_err(|cause| Unavailable::Invalid { secret: secret.name().to_owned(), cause })?;
        }
        Ok(Self { purpose, public: public.to_owned(), private: private.map(Sensitive::new) })
    }
}

/// One of the cluster's Secrets, as it is.
pub(super) async fn pair(reader: &Reader, cluster: &str, purpose: Purpose) -> Result<Result<Pair, Unavailable>> {
    let name = purpose.secret_name(cluster);
    let stored = reader.get::<Secret>(&name).await?;
    Ok(stored.ok_or(Unavailable::Missing(name)).and_then(|secret| Pair::read(purpose, &secret)))
}

/// One of the cluster's CAs, ready to sign.
pub(super) async fn authority(
    reader: &Reader,
    cluster: &str,
    purpose: Purpose,
) -> Result<Result<Authority, Unavailable>> {
    let secret = purpose.secret_name(cluster);
    Ok(pair(reader, cluster, purpose).await?.and_then(|pair| match pair.private {
        Some(key) => {
            Authority::from_pem(&pair.public, key.expose()).map_err(|cause| Unavailable::Invalid { secret, cause })
        }
        None => Err(Unavailable::Incomplete { secret, key: KEY }),
    }))
}

/// The cluster's certificates, as they are.
pub(super) async fn look_up(
    reader: &Reader,
    cluster: &str,
    config: &ClusterConfiguration,
) -> Result<Result<Certificates, Unavailable>> {
    let pairs = try_join_all(Purpose::needed_for(config).map(|purpose| pair(reader, cluster, purpose))).await?;
    Ok(pairs.into_iter().collect())
}

/// The cluster's certificates, owned by `owner`. Missing ones are generated while no machine depends on them.
pub(super) async fn ensure(
    pass: &Pass,
    cluster: &Cluster,
    config: &ClusterConfiguration,
    owner: OwnerReference,
) -> Result<Result<Certificates, Unavailable>> {
    let mut missing = Vec::new();
    for purpose in Purpose::needed_for(config) {
        let name = purpose.secret_name(cluster.name());
        match pass.get::<Secret>(&name).await? {
            Some(mut stored) => adopt(pass, &mut stored, owner.clone()).await?,
            None if purpose.is_the_users(config) => return Ok(Err(Unavailable::NotSupplied(name))),
            None if are_in_use(cluster) => return Ok(Err(Unavailable::Lost(name))),
            None if cluster.is_deleting() => return Ok(Err(Unavailable::Missing(name))),
            None => missing.push(purpose),
        }
    }

    if !missing.is_empty() {
        let generating = try_join_all(missing.iter().map(|&purpose| generate(purpose, config)));
        let generated = pass.outside_within(GENERATION_DEADLINE, "generate keys", generating).await??;
        for (purpose, (public, private)) in missing.into_iter().zip(generated) {
            let data = [(CERT, public.as_str()), (KEY, private.expose())];
            let mut new = secrets::new(cluster.name(), &purpose.secret_name(cluster.name()), data);
            new.set_owner(owner.clone());
            pass.create(new).await?;
        }
    }
    // Without the kubeconfig that it signs, the cluster would wait for ever.
    if !are_in_use(cluster)
        && let Err(unusable @ Unavailable::Invalid { .. }) = authority(pass, cluster.name(), Purpose::Cluster).await?
    {
        return Ok(Err(unusable));
    }
    look_up(pass, cluster.name(), config).await
}

fn are_in_use(cluster: &Cluster) -> bool {
    match InitRecord::of(&cluster.metadata) {
        Ok(None) => init_record::is_up(cluster),
        Ok(Some(InitRecord::Abandoned { .. })) => false,
        Ok(Some(InitRecord::Initialising(_) | InitRecord::Up)) | Err(_) => true,
    }
}

async fn generate(purpose: Purpose, config: &ClusterConfiguration) -> Result<(String, Sensitive)> {
    let algorithm = match config.encryption_algorithm.unwrap_or_default() {
        EncryptionAlgorithm::Rsa2048 => KeyAlgorithm::Rsa2048,
        EncryptionAlgorithm::Rsa3072 => KeyAlgorithm::Rsa3072,
        EncryptionAlgorithm::Rsa4096 => KeyAlgorithm::Rsa4096,
        EncryptionAlgorithm::EcdsaP256 => KeyAlgorithm::EcdsaP256,
        EncryptionAlgorithm::EcdsaP384 => KeyAlgorithm::EcdsaP384,
    };
    let days = config.ca_certificate_validity_period_days.map_or(DEFAULT_CA_DAYS, i32::unsigned_abs);
    let work = move || match purpose {
        Purpose::ServiceAccount => ServiceAccountKeys::generate(algorithm).map(|keys| (keys.public, keys.private)),
        _ => Authority::generate("kubernetes", algorithm, days).map(|ca| (ca.cert().to_owned(), ca.key().clone())),
    };
    tokio::task::spawn_blocking(work).await.map_err(Error::other)?.map_err(Error::other)
}

/// Gives a Secret of Cluster API's type its owner back, as after a restore. A controller displaces any other.
/// A Secret of another type is the user's, and is never changed.
pub(super) async fn adopt(pass: &Pass, secret: &mut Secret, owner: OwnerReference) -> Result<()> {
    if secret.type_.as_deref() != Some(secrets::TYPE) || secret.owners().contains(&owner) {
        return Ok(());
    }
    pass.edit(secret, |secret| {
        if owner.controller == Some(true) {
            secret.retain_owners(|other| other.controller != Some(true));
        }
        secret.set_owner(owner);
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_supplied_secret_is_refused_with_what_it_lacks() {
        let ca = Authority::generate("etcd", KeyAlgorithm::EcdsaP256, 1).unwrap();
        let read = |purpose, data: &[(&str, &str)]| {
            Pair::read(purpose, &secrets::new("a", "s", data.iter().copied()))
                .map(drop)
                .map_err(|error| error.to_string())
        };

        assert_eq!(read(Purpose::Etcd, &[(CERT, ca.cert())]), Ok(()));
        assert!(read(Purpose::EtcdClient, &[(CERT, ca.cert()), (KEY, "")]).unwrap_err().contains(KEY));
        assert!(read(Purpose::Cluster, &[("ca.crt", ca.cert())]).unwrap_err().contains(CERT));
        assert!(read(Purpose::Cluster, &[(CERT, "text")]).unwrap_err().contains("no readable X.509 certificate"));
    }
}
