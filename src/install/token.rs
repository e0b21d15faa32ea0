//! The token by which the daemon knows the API server. It lives in a Secret, where every replica finds it.

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use crate::contract::secrets;
use crate::home::error::Doing;
use crate::home::{Error, Result};
use crate::pki::Sensitive;
use crate::webhooks::Token;

pub(super) const SECRET: &str = "capdock-webhook-token";
const KEY: &str = "token";

/// Makes it if it is missing. Of several that do so at once, all get the winner's.
pub(crate) async fn ensure(client: &Client, namespace: &str) -> Result<Token> {
    let api = Api::<Secret>::namespaced(client.clone(), namespace);
    let get_or_create = async {
        if let Some(secret) = api.get_opt(SECRET).await? {
            return Ok(secret);
        }
        let metadata = ObjectMeta { name: Some(SECRET.into()), ..Default::default() };
        let string_data = Some([(KEY.to_owned(), hex::encode(rand::random::<[u8; 32]>()))].into());
        match api.create(&PostParams::default(), &Secret { metadata, string_data, ..Default::default() }).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => api.get(SECRET).await,
            created => created,
        }
    };
    let secret = get_or_create.await.doing(format!("read or create the Secret {SECRET}"))?;
    let text = secrets::value(&secret, KEY).and_then(|bytes| str::from_utf8(bytes).ok()).filter(|it| !it.is_empty());
    text.map(|text| Token(Sensitive::new(text)))
        .ok_or_else(|| Error::NoWebhookAuthority(format!("{namespace}/{SECRET}")))
}
