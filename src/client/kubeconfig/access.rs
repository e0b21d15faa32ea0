//! The credentials of a cluster's administrator, from its Secrets.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use serde_json::{Map, Value, json};

use super::Error;
use super::entries::Kubeconfig;
use crate::api::keys::annotation;
use crate::client::view::View;
use crate::client::{Doing, Result};
use crate::contract::secrets;
use crate::object::Object;
use crate::pki::{self, Authority, Certificate};
use crate::workload::Address;

const AUTHORITY: &str = "certificate-authority-data";
const CERTIFICATE: &str = "client-certificate-data";
const KEY: &str = "client-key-data";

/// The `cluster` and `user` of one context. It holds a private key.
#[derive(Clone)]
pub(super) struct Access {
    pub(super) cluster: Map<String, Value>,
    pub(super) user: Map<String, Value>,
}

impl Access {
    /// Reads the cluster's admin credentials, with an address that this host can dial.
    pub(super) async fn of(client: &Client, view: &View) -> Result<Self> {
        let checked = address(client, view).await?.kubeconfig().map_err(Error::Unusable)?;
        let access = Kubeconfig::from_value(json!(checked)).ok().and_then(|config| config.access());
        let access = access.ok_or(Error::Secret(view.name()))?;
        Ok(match view.published(annotation::PUBLISHED_ENDPOINT) {
            Some(endpoint) => access.via(endpoint),
            None => access,
        })
    }

    /// The same with a certificate that lasts as long as the cluster's CA, where that CA's key can be read.
    ///
    /// The daemon renews the one in the Secret, but nothing would renew a copy that only kubectl reads.
    pub(super) async fn lasting(mut self, client: &Client, view: &View) -> Result<Self> {
        let ca = secret(client, view, &format!("{}-ca", view.cluster.name())).await?.unwrap_or_default();
        let text = |key| String::from_utf8_lossy(secrets::value(&ca, key).unwrap_or_default());
        let ca = Authority::from_pem(&text("tls.crt"), &text("tls.key")).ok();
        let ca = ca.filter(|ca| pem_in(&self.cluster, AUTHORITY).is_some_and(|trusted| trusted == ca.cert()));
        if let Some(new) = ca.and_then(|ca| pki::Kubeconfig::lasting_admin(&pem_in(&self.user, CERTIFICATE)?, &ca)) {
            self.user.insert(CERTIFICATE.into(), BASE64_STANDARD.encode(&new.cert).into());
            self.user.insert(KEY.into(), BASE64_STANDARD.encode(new.key.expose()).into());
        }
        Ok(self)
    }

    /// Keeps the user of `earlier` if that is as good, so that a repeated `up` leaves the file alone.
    pub(super) fn or_as_good(&self, earlier: Option<Self>) -> Self {
        let earlier = earlier.filter(|it| self.is_for(&it.cluster) && self.is_lasting() && it.is_lasting());
        Self { cluster: self.cluster.clone(), user: earlier.map_or_else(|| self.user.clone(), |it| it.user) }
    }

    /// Clusters come and go under one name and even one address, but each has a CA of its own.
    pub(super) fn is_for(&self, cluster: &Map<String, Value>) -> bool {
        self.cluster.get(AUTHORITY).is_some_and(|ours| cluster.get(AUTHORITY) == Some(ours))
    }

    fn is_lasting(&self) -> bool {
        let expiry = |fields, key| Some(Certificate::from_pem(&pem_in(fields, key)?).ok()?.expires);
        expiry(&self.user, CERTIFICATE).zip(expiry(&self.cluster, AUTHORITY)).is_some_and(|(ours, ca)| ours >= ca)
    }

    pub(super) fn server(&self) -> &str {
        self.cluster.get("server").and_then(Value::as_str).unwrap_or_default()
    }

    /// Dials `endpoint` instead, and still checks the certificate against the name that it was issued for.
    pub(super) fn via(mut self, endpoint: &str) -> Self {
        if let Some(host) = self.server().parse::<http::Uri>().ok().as_ref().and_then(http::Uri::host) {
            self.cluster.entry("tls-server-name").or_insert(host.trim_matches(['[', ']']).into());
        }
        self.cluster.insert("server".into(), format!("https://{endpoint}").into());
        // To a proxy, this host's loopback is its own.
        self.cluster.remove("proxy-url");
        self
    }
}

/// The way to a cluster is withheld until its control plane is up: before that, its first machine may be replaced.
pub(super) async fn address(client: &Client, view: &View) -> Result<Address> {
    if !view.came_up() {
        return Err(Error::NotUp(view.name()).into());
    }
    let name = secrets::kubeconfig_name(view.cluster.name());
    let found = secret(client, view, &name).await?.ok_or_else(|| Error::Secret(view.name()))?;
    Ok(Address::new(&found, view.published(annotation::PUBLISHED_ENDPOINT)).map_err(Error::Unusable)?)
}

async fn secret(client: &Client, view: &View, name: &str) -> Result<Option<Secret>> {
    match Api::<Secret>::namespaced(client.clone(), view.cluster.namespace()).get_opt(name).await {
        // Someone may be allowed to read the kubeconfig, and not the CA.
        Err(kube::Error::Api(status)) if status.code == 403 && name.ends_with("-ca") => Ok(None),
        found => Ok(found.doing(format!("read Secret {name}"))?),
    }
}

fn pem_in(fields: &Map<String, Value>, key: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(fields.get(key)?.as_str()?).ok()?).ok()
}
