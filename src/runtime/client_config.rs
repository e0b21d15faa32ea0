//! From a kubeconfig's text to the way to its API server, as kubectl has it.
//!
//! The one difference is the environment's proxy, which is meant for the internet: only a `proxy-url` counts. The client's
//! own loader cannot do that, as it lets `NO_PROXY` overrule the kubeconfig and fails on a `NO_PROXY` that it cannot parse.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use kube::config::{Cluster, ExecAuthCluster, Kubeconfig};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::render::yaml;

/// Each list, and the key of its entries' content.
const SECTIONS: [(&str, &str); 3] = [("clusters", "cluster"), ("contexts", "context"), ("users", "user")];
const PROXY_SCHEMES: [&str; 4] = ["http", "https", "socks5", "socks5h"];

/// No variant quotes a value, which may be a credential.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    #[error("entry {number} of `{list}` is malformed")]
    Entry { list: &'static str, number: usize },
    #[error("it does not have the fields of a kubeconfig")]
    Shape,
    #[error("its current context names no cluster that has a server")]
    NoServer,
    #[error("its `server` is no URL")]
    Server,
    #[error("its `proxy-url` is no http, https or socks5 URL")]
    Proxy,
    #[error("its `{0}` is neither PEM text in base64 nor the path of such a file")]
    Pem(&'static str),
    #[error("cannot read {path}: {cause}")]
    File { path: String, cause: io::Error },
}

/// Of several documents, the first to define a name wins.
pub(crate) fn parse(text: &str) -> Result<Kubeconfig, Error> {
    yaml::read(text)?.into_iter().try_fold(Kubeconfig::default(), |all, document| Ok(merge(all, typed(document)?)))
}

/// What both define stays as `first` has it.
pub(crate) fn merge(first: Kubeconfig, next: Kubeconfig) -> Kubeconfig {
    // Only these two can keep them from merging.
    let (kind, api_version) = (Some("Config".to_owned()), Some("v1".to_owned()));
    let [first, next] =
        [first, next].map(|it| Kubeconfig { kind: kind.clone(), api_version: api_version.clone(), ..it });
    first.merge(next).unwrap_or_default()
}

fn typed(mut document: Value) -> Result<Kubeconfig, Error> {
    drop_unset(&mut document);
    for (list, key) in SECTIONS {
        for (entry, number) in document.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().zip(1..) {
            for part in ["", "/exec", "/auth-provider"] {
                entry.pointer_mut(&format!("/{key}{part}")).into_iter().for_each(drop_unset);
            }
            if let Some(context) = entry.get_mut("context").and_then(Value::as_object_mut) {
                context.entry("cluster").or_insert("".into());
            }
            Kubeconfig::deserialize(json!({list: [entry]})).map_err(|_| Error::Entry { list, number })?;
        }
    }
    Kubeconfig::deserialize(document).map_err(|_| Error::Shape)
}

/// Go tells neither null nor an empty string from a field that is left out, and takes base64 that is broken into lines.
fn drop_unset(mapping: &mut Value) {
    let Some(fields) = mapping.as_object_mut() else { return };
    fields.retain(|_, value| !value.is_null() && *value != "");
    for (_, value) in fields.iter_mut().filter(|(key, _)| key.ends_with("-data")) {
        if let Value::String(encoded) = value {
            encoded.retain(|c| !c.is_ascii_whitespace());
        }
    }
}

/// The client configuration of the kubeconfig's current context.
pub(crate) fn config(kubeconfig: &Kubeconfig) -> Result<Config, Error> {
    let current = kubeconfig.contexts.iter().find(|named| Some(&named.name) == kubeconfig.current_context.as_ref());
    let context = current.and_then(|named| named.context.as_ref()).ok_or(Error::NoServer)?;
    let cluster = kubeconfig.clusters.iter().find(|named| named.name == context.cluster);
    let cluster = cluster.and_then(|named| named.cluster.as_ref()).ok_or(Error::NoServer)?;
    let user = kubeconfig.auth_infos.iter().find(|named| Some(&named.name) == context.user.as_ref());

    let mut config = Config::new(server(cluster)?);
    config.default_namespace = context.namespace.clone().unwrap_or(config.default_namespace);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.disable_compression = cluster.disable_compression.unwrap_or_default();
    config.tls_server_name = cluster.tls_server_name.clone();
    config.proxy_url = cluster.proxy_url.as_deref().map(proxy).transpose()?;
    config.root_cert =
        pem_in("certificate-authority", cluster.certificate_authority_data.as_ref(), &cluster.certificate_authority)?;
    config.auth_info = user.and_then(|named| named.auth_info.clone()).unwrap_or_default();
    // The client reads these again, but would not say which file is missing.
    pem_in(
        "client-certificate",
        config.auth_info.client_certificate_data.as_ref(),
        &config.auth_info.client_certificate,
    )?;
    if config.auth_info.client_key_data.is_none() {
        pem_in("client-key", None, &config.auth_info.client_key)?;
    }
    if let Some(program) = config.auth_info.exec.as_mut().filter(|program| program.provide_cluster_info) {
        program.cluster = ExecAuthCluster::try_from(cluster).ok();
    }
    Ok(config)
}

/// The scheme may be left out.
pub(crate) fn server(cluster: &Cluster) -> Result<http::Uri, Error> {
    let server = cluster.server.as_deref().ok_or(Error::NoServer)?;
    format!("{}{server}", if server.contains("://") { "" } else { "https://" }).parse().map_err(|_| Error::Server)
}

fn proxy(text: &str) -> Result<http::Uri, Error> {
    let is_known = |url: &http::Uri| url.scheme_str().is_some_and(|scheme| PROXY_SCHEMES.contains(&scheme));
    text.parse().ok().filter(is_known).ok_or(Error::Proxy)
}

/// The PEM blocks of a field that is given inline or as a file.
fn pem_in(field: &'static str, data: Option<&String>, file: &Option<String>) -> Result<Option<Vec<Vec<u8>>>, Error> {
    let text = match (data, file) {
        (Some(data), _) => BASE64_STANDARD.decode(data).map_err(|_| Error::Pem(field))?,
        (None, Some(path)) => std::fs::read(path).map_err(|cause| Error::File { path: path.clone(), cause })?,
        (None, None) => return Ok(None),
    };
    let blocks = pem::parse_many(text).ok().filter(|blocks| !blocks.is_empty()).ok_or(Error::Pem(field))?;
    Ok(Some(blocks.into_iter().filter(|block| block.tag() == "CERTIFICATE").map(pem::Pem::into_contents).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config_with(cluster: &str, user: &str) -> Result<Config, Error> {
        config(&parse(&format!(
            "current-context: a\npreferences:\n\
             contexts: [{{name: a, context: {{cluster: a, user: a}}}}, {{name: b, context: {{cluster: ''}}}}]\n\
             clusters: [{{name: a, cluster: {{server: 'https://api.example', {cluster}}}}}]\n\
             users: [{{name: a, user: {{{user}}}}}]"
        ))?)
    }

    #[test]
    fn only_a_proxy_that_the_kubeconfig_names_is_kept() {
        for (field, has_proxy) in [("", false), ("proxy-url: ''", false), ("proxy-url: 'socks5://proxy:1080'", true)] {
            assert_eq!(config_with(field, "").unwrap().proxy_url.is_some(), has_proxy);
        }
    }

    #[test]
    fn what_kubectl_takes_is_taken() {
        let config = config_with(
            "server: 'last.example:6443', certificate-authority: '', certificate-authority-data: ",
            "client-key: '', auth-provider: {name: oidc, config: null}",
        );
        assert_eq!(config.unwrap().cluster_url, "https://last.example:6443/");
    }

    #[test]
    fn a_fault_is_named_and_no_value_is_quoted() {
        let cases = [
            ("proxy-url: 'ftp://me:hunter2@proxy'", "", "`proxy-url` is no http"),
            ("certificate-authority-data: hunter2", "", "`certificate-authority` is neither"),
            ("", "client-key: /no/such.key", "cannot read /no/such.key"),
            ("", "exec: hunter2", "entry 1 of `users` is malformed"),
            ("server: ", "", "names no cluster that has a server"),
        ];
        for (cluster, user, fault) in cases {
            let message = config_with(cluster, user).unwrap_err().to_string();
            assert!(message.contains(fault) && !message.contains("hunter2"), "{message}");
        }
    }
}
