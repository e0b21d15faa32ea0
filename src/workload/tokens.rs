//! Bootstrap tokens, with which a new node proves itself to its cluster.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Api, ObjectMeta, Patch, PatchParams, PostParams};
use rand::Rng;
use rand::seq::IndexedRandom;
use serde_json::json;

use crate::pki::Sensitive;

const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789";
const ID_LENGTH: usize = 6;
const SECRET_LENGTH: usize = 16;
const CLUSTER_INFO: &str = "cluster-info";

/// A token in kubeadm's form, `<id>.<secret>`. The ID is public.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Token {
    id: String,
    secret: Sensitive,
}

/// What a cluster knows of a token's ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// Never registered, deleted, or cleaned up after it expired.
    Absent,
    Expires(Timestamp),
    /// Without an expiry, or with another secret: someone else made it.
    Unmanaged,
}

impl Token {
    pub(crate) fn generate(random: &mut impl Rng) -> Self {
        let mut draw = |length| (0..length).filter_map(|_| ALPHABET.choose(random)).map(|&b| char::from(b)).collect();
        let (id, secret): (String, String) = (draw(ID_LENGTH), draw(SECRET_LENGTH));
        Self { id, secret: Sensitive::new(secret) }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let fits = |part: &str, length| part.len() == length && part.bytes().all(|b| ALPHABET.contains(&b));
        let (id, secret) = text.split_once('.')?;
        (fits(id, ID_LENGTH) && fits(secret, SECRET_LENGTH))
            .then(|| Self { id: id.to_owned(), secret: Sensitive::new(secret) })
    }

    pub(crate) fn expose(&self) -> String {
        format!("{}.{}", self.id, self.secret.expose())
    }

    pub(crate) async fn standing(&self, cluster: &kube::Client) -> kube::Result<Standing> {
        let Some(stored) = secrets(cluster).get_opt(&self.secret_name()).await? else { return Ok(Standing::Absent) };
        let data = stored.data.unwrap_or_default();
        let text = |key: &str| data.get(key).and_then(|value| str::from_utf8(&value.0).ok());
        let expiry = text("expiration").filter(|_| text("token-secret") == Some(self.secret.expose()));
        Ok(expiry.and_then(|expiry| expiry.parse().ok()).map_or(Standing::Unmanaged, Standing::Expires))
    }

    /// Lets nodes join `cluster` with this token until `expiry`.
    pub(crate) async fn register(&self, cluster: &kube::Client, expiry: Timestamp) -> kube::Result<()> {
        let data = [
            ("token-id", self.id.as_str()),
            ("token-secret", self.secret.expose()),
            ("expiration", &rfc3339(expiry)),
            ("description", "Lets one Machine or pool join. capdock renews it for as long as it is needed."),
            ("usage-bootstrap-signing", "true"),
            ("usage-bootstrap-authentication", "true"),
            ("auth-extra-groups", "system:bootstrappers:kubeadm:default-node-token"),
        ]
        .map(|(key, value)| (key.to_owned(), ByteString(value.into())));
        let secret = Secret {
            metadata: ObjectMeta { name: Some(self.secret_name()), ..ObjectMeta::default() },
            type_: Some("bootstrap.kubernetes.io/token".to_owned()),
            data: Some(data.into()),
            ..Secret::default()
        };
        secrets(cluster).create(&PostParams::default(), &secret).await?;
        // Should this fail, the node only waits for the controller manager.
        let _ = self.sign_cluster_info(cluster).await;
        Ok(())
    }

    /// Does the controller manager's job, which in a new cluster is still starting. `kubeadm join` would find no
    /// signature, and look again five seconds later.
    async fn sign_cluster_info(&self, cluster: &kube::Client) -> kube::Result<()> {
        let public = Api::<ConfigMap>::namespaced(cluster.clone(), "kube-public");
        let info = public.get(CLUSTER_INFO).await?;
        let Some(kubeconfig) = info.data.as_ref().and_then(|data| data.get("kubeconfig")) else { return Ok(()) };
        let patch = json!({"data": {format!("jws-kubeconfig-{}", self.id): self.signature(kubeconfig)}});
        public.patch(CLUSTER_INFO, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
    }

    /// A JSON Web Signature with its payload left out. kubeadm compares the text, so the header's form matters.
    fn signature(&self, payload: &str) -> String {
        let header = BASE64_URL_SAFE_NO_PAD.encode(format!(r#"{{"alg":"HS256","kid":"{}"}}"#, self.id));
        let signed = format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(payload));
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, self.secret.expose().as_bytes()), signed.as_bytes());
        format!("{header}..{}", BASE64_URL_SAFE_NO_PAD.encode(tag))
    }

    pub(crate) async fn extend(&self, cluster: &kube::Client, expiry: Timestamp) -> kube::Result<()> {
        let patch = Patch::Merge(json!({ "data": { "expiration": ByteString(rfc3339(expiry).into()) } }));
        secrets(cluster).patch(&self.secret_name(), &PatchParams::default(), &patch).await.map(drop)
    }

    fn secret_name(&self) -> String {
        format!("bootstrap-token-{}", self.id)
    }
}

fn secrets(cluster: &kube::Client) -> Api<Secret> {
    Api::namespaced(cluster.clone(), "kube-system")
}

fn rfc3339(time: Timestamp) -> String {
    format!("{time:.0}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_token_has_kubeadms_form_and_hides_its_secret() {
        let token = Token::generate(&mut rand::rng());
        assert_eq!(Token::parse(&token.expose()).as_ref(), Some(&token));
        assert!(!format!("{token:?}").contains(token.secret.expose()));
    }

    #[test]
    fn a_signature_has_the_form_that_the_controller_manager_gives_it() {
        let signature = Token::parse("abcdef.0123456789abcdef").unwrap().signature("kind: Config\n");
        assert_eq!(signature, "eyJhbGciOiJIUzI1NiIsImtpZCI6ImFiY2RlZiJ9..3ZR7IfHD4V0NLYjj9trDyCFIZSwMzkyMpnxx9vCiSPI");
    }

    #[test]
    fn other_forms_are_not_tokens() {
        for text in ["", "abcdef", "abcde.0123456789abcdef", "ABCDEF.0123456789abcdef", "../../.0123456789abcdef"] {
            assert_eq!(Token::parse(text), None, "{text}");
        }
    }
}
