//! Handing the shell's proxy to the daemon, in a Secret.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::TcpListener;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{ApiResource, DynamicObject};
use serde_json::json;
use url::{Host, Url};

use crate::api::host::{HOST_NAME, HostOptions};
use crate::api::keys::label;
use crate::backend::Proxy;
use crate::client::view::View;
use crate::client::{ClusterName, Doing, Result};
use crate::docker::network::Network;
use crate::home::Management;
use crate::host::Progress;
use crate::object::Dynamic;

/// The Secret to write, if any. The `record` is made to name it, unless it names one of the user's.
pub(super) async fn secret(
    management: &Management,
    cluster: &ClusterName,
    proxy: &Proxy,
    record: &mut HostOptions,
    existing: Option<&View>,
    progress: &dyn Progress,
) -> Result<Option<Dynamic>> {
    let name = format!("{}-proxy-env", cluster.name);
    if record.proxy_secret.as_ref().is_some_and(|named| *named != name) {
        return Ok(None);
    }
    let proxy = as_nodes_reach_it(management, proxy, progress).await?;
    let variable = |(name, value): (&str, &str)| (name.to_owned(), ByteString(value.into()));
    let data: BTreeMap<_, _> = proxy.variables().into_iter().map(variable).collect();
    if data.is_empty() && record.proxy_secret.is_none() {
        return Ok(None);
    }
    if existing.is_some_and(|view| !view.machines.is_empty()) {
        let secrets = Api::<Secret>::namespaced(management.client.clone(), &cluster.namespace);
        let stored = secrets.get_opt(&name).await.doing(format!("read the Secret {name}"))?;
        if stored.and_then(|secret| secret.data).unwrap_or_default() != data {
            progress
                .note("Only new nodes get this shell's proxy settings. `capdock rollout restart` replaces the others");
        }
    }

    let resource = ApiResource::erase::<Secret>(&());
    let mut secret = DynamicObject::new(&name, &resource).within(&cluster.namespace).data(json!({"data": data}));
    secret.metadata.labels = Some([(label::CLUSTER_NAME.to_owned(), cluster.name.clone())].into());
    record.proxy_secret = Some(name);
    Ok(Some(Dynamic::new(resource, secret)))
}

/// To a node, a loopback address is its own.
async fn as_nodes_reach_it(management: &Management, proxy: &Proxy, progress: &dyn Progress) -> Result<Proxy> {
    let Management { engine, settings, .. } = management;
    let mut proxy = proxy.clone();
    for (variable, text) in [("HTTP_PROXY", &mut proxy.http), ("HTTPS_PROXY", &mut proxy.https)] {
        let Some(mut url) = on_loopback(text) else { continue };
        let gateway = Network::ensure(engine, &settings.network).await?.ipv4.gateway;
        let port = url.port_or_known_default().unwrap_or_default();
        let listens_there = || TcpListener::bind((gateway, port)).is_err_and(|it| it.kind() == ErrorKind::AddrInUse);
        let host = match engine.facts().desktop {
            true => Some(HOST_NAME.to_owned()),
            false => listens_there().then(|| gateway.to_string()),
        };
        if host.is_some_and(|host| url.set_host(Some(&host)).is_ok()) {
            *text = url.into();
        } else {
            text.clear();
            progress.note(&format!(
                "The nodes go without {variable}: they cannot reach this host's loopback. Have the proxy listen on \
                 {gateway}:{port} too"
            ));
        }
    }
    Ok(proxy)
}

fn on_loopback(text: &str) -> Option<Url> {
    let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("http://{text}") }).ok()?;
    // Only the web's schemes have their host parsed, and socks5 is not one.
    let is_loopback = match Host::parse(url.host_str()?).ok()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    is_loopback.then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_on_loopback_is_known_however_it_is_written() {
        for text in ["http://user:pw@127.0.0.1:3128", "localhost:3128", "socks5://127.0.0.1:3128", "http://[::1]:3128/"]
        {
            assert_eq!(on_loopback(text).and_then(|url| url.port()), Some(3128), "{text}");
        }
        for text in ["http://proxy.example:3128", "http://localhost:pw@proxy.example", "", "http://"] {
            assert_eq!(on_loopback(text), None, "{text}");
        }
    }
}
