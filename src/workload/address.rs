//! Where a cluster's API is, and how to prove who we are.

use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use kube::config::Kubeconfig;

use super::{Unreachable, transport};
use crate::api::core::Cluster;
use crate::api::keys::annotation;
use crate::contract::secrets;
use crate::object::Object;
use crate::runtime::{Reader, Result, client_config};

/// From where clusters are dialled.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Vantage {
    #[default]
    Host,
    /// It shares the containers' network, and its 127.0.0.1 is not where Docker publishes ports.
    Pod,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Address {
    secret: String,
    kubeconfig: Vec<u8>,
    /// Docker Desktop does not route the container address that the kubeconfig names.
    published: Option<String>,
}

impl Address {
    pub(super) async fn of(reader: &Reader, cluster: &Cluster, vantage: Vantage) -> Result<Result<Self, Unreachable>> {
        let secret = secrets::kubeconfig_name(cluster.name());
        let Some(found) = reader.get::<Secret>(&secret).await? else {
            return Ok(Err(Unreachable::NoKubeconfig(secret)));
        };

        let published = cluster.annotation(annotation::PUBLISHED_ENDPOINT).filter(|_| vantage == Vantage::Host);
        Ok(Self::new(&found, published))
    }

    pub(crate) fn new(found: &Secret, published: Option<&str>) -> Result<Self, Unreachable> {
        let secret = found.name().to_owned();
        let Some(kubeconfig) = secrets::value(found, "value") else {
            return Err(Unreachable::BadKubeconfig { secret, fault: "it has no key `value`".into() });
        };
        Ok(Self { secret, kubeconfig: kubeconfig.to_vec(), published: published.map(str::to_owned) })
    }

    /// The Secret's kubeconfig, provided that it is safe to use.
    pub(crate) fn kubeconfig(&self) -> Result<Kubeconfig, Unreachable> {
        let bad = |fault: &str| Unreachable::BadKubeconfig { secret: self.secret.clone(), fault: fault.to_owned() };
        // The parser's own error may quote the text, which holds a key.
        let kubeconfig =
            client_config::parse(&String::from_utf8_lossy(&self.kubeconfig)).map_err(|_| bad("it cannot be parsed"))?;
        if reaches_into_the_host(&kubeconfig) {
            return Err(bad("it names a file or a program, and only inline credentials are used"));
        }
        Ok(kubeconfig)
    }

    pub(crate) async fn client(&self) -> Result<Client, Unreachable> {
        let bad = |fault| Unreachable::BadKubeconfig { secret: self.secret.clone(), fault };

        let mut config = client_config::config(&self.kubeconfig()?).map_err(|fault| bad(fault.to_string()))?;

        if let Some(published) = &self.published {
            let host = config.cluster_url.host().map(|host| host.trim_matches(['[', ']']).to_owned());
            config.tls_server_name = config.tls_server_name.or(host);
            config.proxy_url = None;
            config.cluster_url = format!("https://{published}")
                .parse()
                .map_err(|_| bad("the published endpoint is malformed".into()))?;
        }
        transport::client(&config).map_err(|_| bad("its certificates cannot be read".into()))
    }
}

/// Whoever may write a Secret must not thereby run programs or read files as the user of the daemon or of a command.
fn reaches_into_the_host(kubeconfig: &Kubeconfig) -> bool {
    let mut clusters = kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let mut users = kubeconfig.auth_infos.iter().filter_map(|named| named.auth_info.as_ref());
    clusters.any(|cluster| cluster.certificate_authority.is_some())
        || users.any(|user| {
            user.exec.is_some()
                || user.auth_provider.is_some()
                || [&user.token_file, &user.client_certificate, &user.client_key].iter().any(|path| path.is_some())
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_bad_kubeconfig_is_refused_without_being_quoted() {
        let cases = [
            ("users: [{name: a, user: {exec: {command: hunter2}}}]", "a file or a program"),
            ("users: [{name: a, user: {tokenFile: hunter2}}]", "a file or a program"),
            ("users: [{name: a, user: {auth-provider: {name: hunter2}}}]", "a file or a program"),
            ("clusters: [{name: a, cluster: {certificate-authority: hunter2}}]", "a file or a program"),
            ("users: hunter2", "cannot be parsed"),
        ];
        for (text, fault) in cases {
            let address = Address { secret: "a-kubeconfig".into(), kubeconfig: text.into(), published: None };
            let message = address.client().await.err().unwrap().to_string();
            assert!(message.contains(fault) && !message.contains("hunter2"), "{message}");
        }
    }
}
