//! The commands that give a node the agent that enforces NetworkPolicy, or take it away.
//!
//! The agent runs in the node, so that policies hold for new pods too while the daemon is down.

use super::script::{write, write_with_mode};
use crate::backend::ApiAccess;
use crate::docker::records::STATE_DIR;
use crate::render::shell::quote;

/// Its name as a CNI plugin.
pub(super) const PLUGIN: &str = "capdock-policy";
/// What it needs of a node. The first images of capdock's own had no jq.
pub(super) const TOOLS: &str = "bash curl jq nft";
const UNIT: &str = "capdock-network-policy.service";

/// What must be there before the first pod is attached.
pub(super) fn install(access: &ApiAccess) -> String {
    let home = format!("{STATE_DIR}/network-policy");
    let curl_options = format!(
        "silent\nshow-error\nfail\nnoproxy = \"*\"\nkeepalive-time = 5\nconnect-timeout = 5\n\
         cacert = {home}/ca.crt\nheader = @{home}/authorization"
    );
    let unit = format!(
        "[Unit]\nDescription=capdock's NetworkPolicy agent\nStartLimitIntervalSec=0\n\n\
         [Service]\nExecStart=/opt/cni/bin/{PLUGIN}\nRestart=always\nRestartSec=1\n\n\
         [Install]\nWantedBy=multi-user.target"
    );
    let files = [
        (format!("{home}/server"), access.server.as_str(), 0o644),
        (format!("{home}/ca.crt"), &access.authority, 0o644),
        (format!("{home}/authorization"), &format!("Authorization: Bearer {}", access.token), 0o600),
        (format!("{home}/curlrc"), &curl_options, 0o644),
        (format!("{home}/policy.jq"), include_str!("policy.jq"), 0o644),
        (format!("/opt/cni/bin/{PLUGIN}"), include_str!("policy.sh"), 0o755),
    ]
    .map(|(path, text, mode)| write_with_mode(&path, &quote(text.trim_end()), mode));
    format!("{}\n{}", files.join("\n"), write(&format!("/etc/systemd/system/{UNIT}"), &quote(&unit)))
}

pub(super) fn start() -> String {
    format!("systemctl --quiet --no-reload --no-block enable --now {UNIT}")
}

/// For after the plugin has left the network's configuration.
pub(super) fn remove() -> String {
    format!(
        "if [ -e /etc/systemd/system/{UNIT} ]; then\n\
         systemctl --quiet --no-reload disable --now {UNIT}\n\
         nft 'add table inet capdock-policy; delete table inet capdock-policy'\n\
         rm -rf /run/capdock/network-policy {STATE_DIR}/network-policy /etc/systemd/system/{UNIT}\n\
         fi"
    )
}
