//! The CA by which the API server knows the daemon. It lives in a Secret, where any daemon of that API finds it.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use super::NAMESPACE;
use crate::management::error::Doing;
use crate::management::{Error, Result};
use crate::pki::{Authority, KeyAlgorithm};

const SECRET: &str = "capdock-webhook-ca";
const CERT: &str = "tls.crt";
const KEY: &str = "tls.key";
const DAYS: u32 = 3650;

pub(super) async fn ensure(client: &Client) -> Result<Authority> {
    let authority = Authority::generate("capdock-webhooks", KeyAlgorithm::EcdsaP256, DAYS)?;
    let data = [(CERT, authority.cert()), (KEY, authority.key().expose())];
    let secret = Secret {
        metadata: ObjectMeta { name: Some(SECRET.into()), ..Default::default() },
        type_: Some("kubernetes.io/tls".into()),
        data: Some(data.map(|(key, pem)| (key.to_owned(), ByteString(pem.into()))).into()),
        ..Default::default()
    };
    match secrets(client).create(&PostParams::default(), &secret).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => read(client).await,
        other => other.map(|_| authority).doing(format!("create the Secret {SECRET}")),
    }
}

pub(in crate::management) async fn read(client: &Client) -> Result<Authority> {
    let secret = secrets(client).get_opt(SECRET).await.doing(format!("read the Secret {SECRET}"))?;
    let data = secret.and_then(|secret| secret.data).unwrap_or_default();
    let pem = |key| str::from_utf8(&data.get(key)?.0).ok();
    let authority = pem(CERT).zip(pem(KEY)).and_then(|(cert, key)| Authority::from_pem(cert, key).ok());
    authority.ok_or_else(|| Error::NoWebhookAuthority(format!("{NAMESPACE}/{SECRET}")))
}

fn secrets(client: &Client) -> Api<Secret> {
    Api::namespaced(client.clone(), NAMESPACE)
}
