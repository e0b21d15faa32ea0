//! The files that give a node the patches to its containerd.
//!
//! containerd does not start with both `registry.mirrors` and a folder of hosts, and capdock's registry needs that
//! folder. So mirrors and their TLS settings become files in it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::config::Config;
use super::findings::Findings;
use super::patches;
use crate::api::bootstrap::File;
use crate::api::node_setup::ContainerdPatches;
use crate::client::template::nodes::file;

const HOSTS: &str = "/etc/containerd/certs.d";
const REGISTRY: &str = "/plugins/io.containerd.grpc.v1.cri/registry";
const FIELD: &str = "containerdConfigPatches";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Registries {
    mirrors: BTreeMap<String, Mirror>,
    tls: BTreeMap<String, Tls>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Mirror {
    endpoint: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tls {
    insecure_skip_verify: bool,
    ca_file: Option<String>,
    cert_file: Option<String>,
    key_file: Option<String>,
}

pub(super) fn files(config: &Config, findings: &mut Findings<'_>) -> Vec<File> {
    let (mut patches, mut registries) = (ContainerdPatches::default(), json!({}));
    for (position, text) in config.containerd_config_patches.iter().enumerate() {
        let field = format!("{FIELD}[{position}]");
        let read = toml::from_str::<Value>(text).map_err(|error| format!("is not TOML: {}", error.message()));
        let Some(mut patch) = findings.accept(&field, read) else { continue };
        match take_registries(&mut patch) {
            Some(taken) => {
                json_patch::merge(&mut registries, &taken);
                patches.merge.extend(findings.accept(&field, toml::to_string(&patch)));
            }
            None => patches.merge.push(text.clone()),
        }
    }
    for (position, text) in config.containerd_json_patches.iter().enumerate() {
        let operations = findings.accept(&format!("{FIELD}JSON6902[{position}]"), patches::read_operations(text));
        patches.json.extend(operations.into_iter().flat_map(|operations| operations.0));
    }
    if patches == ContainerdPatches::default() {
        return Vec::new();
    }
    let registries = findings.accept(FIELD, serde_path_to_error::deserialize::<_, Registries>(registries));
    let mut files = findings.accept(FIELD, registries.unwrap_or_default().files()).unwrap_or_default();
    files.push(file(ContainerdPatches::FILE, ContainerdPatches::FORMAT.encode(&patches)));
    files
}

/// Takes the mirrors and the TLS settings out of a patch, and points it at the folder instead.
fn take_registries(patch: &mut Value) -> Option<Value> {
    let registry = patch.pointer_mut(REGISTRY)?.as_object_mut()?;
    let mut taken = json!({});
    if let Some(mirrors) = registry.remove("mirrors") {
        taken["mirrors"] = mirrors;
    }
    for (host, settings) in registry.get_mut("configs").and_then(Value::as_object_mut).into_iter().flatten() {
        if let Some(tls) = settings.as_object_mut().and_then(|settings| settings.remove("tls")) {
            taken["tls"][host] = tls;
        }
    }
    (taken != json!({})).then(|| {
        registry.insert("config_path".to_owned(), HOSTS.into());
        taken
    })
}

impl Registries {
    fn files(&self) -> Result<Vec<File>, String> {
        let hosts: BTreeSet<_> = self.mirrors.keys().chain(self.tls.keys()).collect();
        hosts.into_iter().map(|host| self.file_of(host)).collect()
    }

    fn file_of(&self, host: &str) -> Result<File, String> {
        let folder = match host {
            "*" => "_default",
            _ if host.contains('/') || host.trim_matches('.').is_empty() => {
                return Err(format!("{host:?} is not the host of a registry"));
            }
            _ => host,
        };
        // containerd tries them in the order of the file, and the registry itself last.
        let mut endpoints = self.mirrors.get(host).map(|mirror| mirror.endpoint.clone()).unwrap_or_default();
        let own = format!("https://{host}");
        endpoints.extend((self.tls.contains_key(host) && !endpoints.contains(&own)).then_some(own));
        let tables = endpoints.iter().map(|endpoint| self.table_of(endpoint)).collect::<Result<Vec<_>, _>>()?;
        Ok(file(&format!("{HOSTS}/{folder}/hosts.toml"), format!("[host]\n{}", tables.concat())))
    }

    fn table_of(&self, endpoint: &str) -> Result<String, String> {
        let endpoint = if endpoint.contains("://") { endpoint.to_owned() } else { format!("https://{endpoint}") };
        let url = Url::parse(&endpoint).map_err(|error| format!("the endpoint of a mirror is no URL: {error}"))?;
        let mut table = json!({"capabilities": ["pull", "resolve"]});
        // A mirror's path is taken as it is, where a host's would get `/v2` added.
        if url.path() != "/" {
            table["override_path"] = true.into();
        }
        if let Some(tls) = endpoint.split('/').nth(2).and_then(|host| self.tls.get(host)) {
            let client = tls.cert_file.as_ref().zip(tls.key_file.as_ref()).map(|(cert, key)| [[cert, key]]);
            let settings = json!({"skip_verify": tls.insecure_skip_verify, "ca": tls.ca_file, "client": client});
            json_patch::merge(&mut table, &settings);
        }
        toml::to_string(&json!({"host": {endpoint: table}})).map_err(|error| error.to_string())
    }
}
