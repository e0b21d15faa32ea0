//! The CA by which the API server knows the daemon. It lives in a Secret, where every replica finds it.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use crate::home::error::Doing;
use crate::home::{Error, Result};
use crate::pki::{Authority, Certificate, KeyAlgorithm};

pub(super) const SECRET: &str = "capdock-webhook-ca";
const CERT: &str = "tls.crt";
const KEY: &str = "tls.key";
const COMMON_NAME: &str = "capdock-webhooks";
const DAYS: u32 = 3650;
const RENEW_WITHIN: SignedDuration = SignedDuration::from_hours(180 * 24);

/// Makes the CA if it is missing, and renews it in good time. Of several that do so at once, all get the winner's.
pub(crate) async fn ensure(client: &Client, namespace: &str) -> Result<Authority> {
    let (secrets, params) = (Api::<Secret>::namespaced(client.clone(), namespace), PostParams::default());
    let written = match find(client, namespace).await? {
        None => {
            let metadata = ObjectMeta { name: Some(SECRET.into()), ..Default::default() };
            let empty = Secret { metadata, type_: Some("kubernetes.io/tls".into()), ..Default::default() };
            let authority = Authority::generate(COMMON_NAME, KeyAlgorithm::EcdsaP256, DAYS)?;
            secrets.create(&params, &holding(empty, &authority)).await
        }
        Some(secret) => {
            let authority = decode(Some(&secret), namespace)?;
            if Certificate::from_pem(authority.cert())?.expires.duration_since(Timestamp::now()) > RENEW_WITHIN {
                return Ok(authority);
            }
            secrets.replace(SECRET, &params, &holding(secret, &authority.renewed(COMMON_NAME, DAYS)?)).await
        }
    };
    match written {
        Err(kube::Error::Api(status)) if status.code == 409 => read(client, namespace).await,
        other => decode(Some(&other.doing(format!("write the Secret {SECRET}"))?), namespace),
    }
}

pub(crate) async fn read(client: &Client, namespace: &str) -> Result<Authority> {
    decode(find(client, namespace).await?.as_ref(), namespace)
}

async fn find(client: &Client, namespace: &str) -> Result<Option<Secret>> {
    Api::namespaced(client.clone(), namespace).get_opt(SECRET).await.doing(format!("read the Secret {SECRET}"))
}

fn decode(secret: Option<&Secret>, namespace: &str) -> Result<Authority> {
    let pem = |key| str::from_utf8(&secret?.data.as_ref()?.get(key)?.0).ok();
    let authority = pem(CERT).zip(pem(KEY)).and_then(|(cert, key)| Authority::from_pem(cert, key).ok());
    authority.ok_or_else(|| Error::NoWebhookAuthority(format!("{namespace}/{SECRET}")))
}

fn holding(secret: Secret, authority: &Authority) -> Secret {
    let data = [(CERT, authority.cert()), (KEY, authority.key().expose())];
    Secret { data: Some(data.map(|(key, pem)| (key.to_owned(), ByteString(pem.into()))).into()), ..secret }
}
