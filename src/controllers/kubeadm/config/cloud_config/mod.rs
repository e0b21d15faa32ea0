//! Bootstrap data in cloud-init's format.
//!
//! It is built as values and then written as YAML, so no text of a user's can change its structure.

mod modules;

use serde_json::json;

use super::recipe::{HostFile, Recipe, SENTINEL, Verb, without_nulls};
use crate::pki::Sensitive;
use crate::render::yaml;

const HEADER: &str = "## template: jinja\n#cloud-config\n";

// Infrastructure providers know these paths.
const INIT_CONFIG: &str = "/run/kubeadm/kubeadm.yaml";
const JOIN_CONFIG: &str = "/run/kubeadm/kubeadm-join-config.yaml";
const PLACEHOLDER: &str = "/run/cluster-api/placeholder";

pub(super) fn write(recipe: Recipe<'_>) -> Sensitive {
    let path = match recipe.verb {
        Verb::Init => INIT_CONFIG,
        Verb::Join => JOIN_CONFIG,
    };
    let kubeadm = format!("{} && echo success > {SENTINEL}", recipe.kubeadm(path));
    let Recipe { spec, host, documents, .. } = recipe;
    let commands = spec.pre_kubeadm_commands.iter().chain([&kubeadm]).chain(&spec.post_kubeadm_commands);
    let placeholder = HostFile::roots(PLACEHOLDER, "0640", "This file makes its directory exist.\n");
    let files = host.files.into_iter().chain([HostFile::roots(path, "0640", documents.expose()), placeholder]);

    // One at a time, because a runner without cloud-init follows the order of the document.
    let modules = [
        ("write_files", files.map(|file| without_nulls(json!(file))).collect()),
        ("bootcmd", json!(spec.boot_commands)),
        ("runcmd", commands.map(String::as_str).collect()),
        ("ntp", json!(spec.ntp)),
        ("users", host.users.iter().map(modules::user).collect()),
        ("disk_setup", spec.disk_setup.partitions.iter().map(modules::disk).collect()),
        ("fs_setup", spec.disk_setup.filesystems.iter().map(modules::filesystem).collect()),
        ("mounts", json!(spec.mounts)),
    ];
    let used = modules.into_iter().filter(|(_, settings)| ![json!([]), json!({})].contains(settings));
    let text: String = used.map(|(module, settings)| yaml::write(&json!({ module: settings }))).collect();
    Sensitive::new(format!("{HEADER}{text}"))
}

#[cfg(test)]
mod tests;
