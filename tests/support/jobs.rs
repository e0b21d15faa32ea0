//! CI jobs that run side by side, and share the user's kubeconfig.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use futures::future::join_all;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::{Home, Objects, Value, finish, json};

/// A kubeconfig without the entries of management APIs, which stay until `uninstall`.
pub fn without_management(path: &Path) -> Value {
    let mut config: Value = serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    for entries in config.as_object_mut().unwrap().values_mut().filter_map(Value::as_array_mut) {
        entries.retain(|entry| !entry["name"].as_str().unwrap().starts_with("capdock-management"));
    }
    config
}

/// Runs `up` with `flags` for each home and name at once, and then `down`. Each cluster has one node.
pub async fn up_and_down(jobs: &[(Home, String)], flags: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = folder.path().join("config");
    let own = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "work",
        "clusters": [{"name": "work", "cluster": {"server": "https://work.invalid"}}],
        "contexts": [{"name": "work", "context": {"cluster": "work", "user": "work"}}],
        "users": [{"name": "work", "user": {"token": "kept"}}],
    });
    fs::write(&kubeconfig, own.to_string()).unwrap();
    let all = async |verb: &str, flags: &[&str]| {
        let runs = jobs.iter().map(async |(home, name)| {
            finish(home.command(&[verb, name]).args(flags).env("KUBECONFIG", &kubeconfig)).await
        });
        for run in join_all(runs).await {
            run.success();
        }
    };

    all("up", &[flags, &["--workers", "0"]].concat()).await;
    let mut servers = BTreeSet::new();
    for (_, name) in jobs {
        let context = KubeConfigOptions { context: Some(format!("capdock-{name}")), ..Default::default() };
        let config = kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(&kubeconfig).unwrap(), &context);
        let config = config.await.unwrap();
        assert!(servers.insert(config.cluster_url.to_string()));
        assert_eq!(Objects::new(config.try_into().unwrap(), "default").list("Node").await.len(), 1);
    }

    all("down", &[]).await;
    assert_eq!(without_management(&kubeconfig), own);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "a lock or a draft is left");
}
