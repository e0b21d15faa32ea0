//! The entries that kind would have written for a cluster.
//!
//! Tilt takes a cluster for a local one if its entry's name begins with `kind-`, and Skaffold if its context's does.
//! Both then push to the registry that the cluster advertises, or else run `kind load` with the rest of the name. That
//! finds the nodes, since they have kind's labels.

use super::entries::Kubeconfig;
use super::mark::Mark;
use crate::client::ClusterName;

/// With no namespace, as in the containers' labels. Namesakes cannot both have containers.
pub(super) fn name(cluster: &ClusterName) -> String {
    format!("kind-{}", cluster.name)
}

impl Kubeconfig {
    /// Repeats the entries called `own` under kind's name, and points the context `own` at that cluster.
    pub(super) fn repeat_as_kind(&mut self, own: &str, kinds: &str, mark: &Mark) {
        let Some(access) = self.access_named(own) else { return };
        self.insert(kinds, &access, Some(mark));
        if let Some(context) = self.contexts_mut().find(|context| context["name"] == own) {
            context["context"]["cluster"] = kinds.into();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::{Value, json};

    use super::super::Contexts;
    use super::super::entries::tests::access;
    use super::*;
    use crate::render::yaml;

    #[tokio::test]
    async fn a_cluster_of_containers_passes_for_kinds_unless_that_name_is_taken() {
        let foreign = "clusters: [{name: kind-demo, cluster: {server: 'https://kind'}}]\n";
        let cases = [
            ("", json!([["capdock-demo", "kind-demo"], ["kind-demo", "kind-demo"]])),
            (foreign, json!([["capdock-demo", "capdock-demo"]])),
        ];
        for (before, expected) in cases {
            let folder = tempfile::tempdir().unwrap();
            let (file, demo) =
                (folder.path().join("config"), ClusterName { namespace: "default".into(), name: "demo".into() });
            fs::write(&file, before).unwrap();
            let contexts = Contexts { files: vec![file.clone()], home: "/home".into(), keeps_current: false };
            let add = async || contexts.add_as(&demo, &access("https://demo"), Some(name(&demo))).await.unwrap();
            let read = || yaml::read_one(&fs::read_to_string(&file).unwrap()).unwrap();

            add().await;

            let written = read();
            let pairs =
                written["contexts"].as_array().unwrap().iter().map(|it| json!([it["name"], it["context"]["cluster"]]));
            assert_eq!((pairs.collect::<Value>(), &written["current-context"]), (expected, &json!("capdock-demo")));
            add().await;
            assert_eq!(read(), written);
            contexts.remove(&demo).await.unwrap();
            assert_eq!(
                read()["clusters"],
                yaml::read_one(before).unwrap().get("clusters").cloned().unwrap_or(json!([]))
            );
        }
    }
}
