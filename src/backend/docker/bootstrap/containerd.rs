//! Patches to containerd's configuration. TOML takes no table twice, so they are merged and not appended.

use serde_json::Value;

use crate::api::node_setup::ContainerdPatches;
use crate::backend::cloud_config::{Action, Command, File};

pub(super) const CONFIG: &str = "/etc/containerd/config.toml";

/// What gives a node whose configuration is `current` the patches of a [`ContainerdPatches::FILE`].
pub(super) fn actions(current: &str, patches: &[u8]) -> Result<[Action; 2], String> {
    let content =
        patched(current, patches).map_err(|why| format!("cannot apply {}: {why}", ContainerdPatches::FILE))?;
    let file = File {
        path: CONFIG.into(),
        content: content.into_bytes(),
        owner: "root:root".into(),
        mode: 0o644,
        append: false,
    };
    Ok([Action::Write(file), Action::Run(Command::Shell("systemctl restart containerd".into()))])
}

fn patched(current: &str, patches: &[u8]) -> Result<String, String> {
    // The parser's full message quotes the line, which may hold a registry's password.
    let read = |text: &str| toml::from_str::<Value>(text).map_err(|error| error.message().to_owned());
    let patches: ContainerdPatches = ContainerdPatches::FORMAT.decode(patches).map_err(|error| error.to_string())?;
    let mut config = read(current)?;
    for patch in &patches.merge {
        let patch = read(patch)?;
        if patch.get("version").is_none_or(|version| *version == config["version"]) {
            json_patch::merge(&mut config, &patch);
        }
    }
    json_patch::patch(&mut config, &patches.json).map_err(|error| error.to_string())?;
    toml::to_string(&config).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const CURRENT: &str = "version = 2\n[plugins.'a.b']\nsandbox = 'pause'\ncdi = false\n";

    fn apply(patches: Value) -> Result<Value, String> {
        patched(CURRENT, patches.to_string().as_bytes()).map(|text| toml::from_str(&text).unwrap())
    }

    #[test]
    fn a_table_that_is_there_is_merged_and_a_patch_for_another_version_is_passed_over() {
        let merge = ["[plugins.'a.b']\ncdi = true", "version = 3\nroot = '/3'", "version = 2\nstate = '/2'"];
        let operations = json!([{"op": "move", "from": "/plugins/a.b/sandbox", "path": "/plugins/a.b/image"}]);
        assert_eq!(
            apply(json!({"version": 1, "merge": merge, "json": operations})),
            Ok(json!({"version": 2, "state": "/2", "plugins": {"a.b": {"image": "pause", "cdi": true}}}))
        );
    }

    #[test]
    fn what_cannot_be_applied_is_an_error_that_quotes_no_value() {
        assert!(
            apply(json!({"version": 1, "json": [{"op": "remove", "path": "/none"}]})).unwrap_err().contains("/none")
        );
        assert!(!apply(json!({"version": 1, "merge": ["password = hunter2"]})).unwrap_err().contains("hunter2"));
        assert!(apply(json!({"version": 2})).is_err());
    }
}
