//! How the API describes itself.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::backend::memory::store::{Kind, api_version};

const VERBS: [&str; 8] = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];

pub(super) fn version(version: &str) -> Value {
    let mut numbers = version.trim_start_matches('v').split('.');
    let [major, minor] = [(); 2].map(|()| numbers.next().unwrap_or_default());
    json!({
        "major": major,
        "minor": minor,
        "gitVersion": version,
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "",
        "goVersion": "",
        "compiler": "",
        "platform": "linux/amd64",
    })
}

/// The document at a path, if it is one of discovery's.
pub(super) fn describe(path: &[&str]) -> Option<Value> {
    let groups: BTreeSet<_> = Kind::ALL.iter().map(|kind| kind.resource().group).collect();
    Some(match *path {
        [] => json!({"paths": ["/api", "/apis", "/healthz", "/livez", "/openapi/v3", "/readyz", "/version"]}),
        ["api"] => json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}),
        ["apis"] => {
            let named: Vec<_> = groups.into_iter().filter(|name| !name.is_empty()).map(group).collect();
            json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": named})
        }
        ["apis", name] if groups.contains(name) => group(name),
        ["api", "v1"] => resources(""),
        ["apis", name, "v1"] if groups.contains(name) => resources(name),
        ["openapi", "v3"] => {
            let link = |root: String| (root.clone(), json!({"serverRelativeURL": format!("/openapi/v3/{root}")}));
            json!({"paths": groups.into_iter().map(root).map(link).collect::<Map<_, _>>()})
        }
        ["openapi", "v3", "api", "v1"] => open_api(""),
        ["openapi", "v3", "apis", name, "v1"] if groups.contains(name) => open_api(name),
        _ => return None,
    })
}

fn root(group: &str) -> String {
    format!("{}/{}", if group.is_empty() { "api" } else { "apis" }, api_version(group))
}

fn group(name: &str) -> Value {
    let version = json!({"groupVersion": api_version(name), "version": "v1"});
    json!({"apiVersion": "v1", "kind": "APIGroup", "name": name, "versions": [version], "preferredVersion": version})
}

fn resources(group: &str) -> Value {
    let mut entries = Vec::new();
    for kind in Kind::in_group(group) {
        let (resource, name) = (kind.resource(), kind.name());
        let is_in_all = matches!(kind, Kind::Pod | Kind::Service) || group == "apps";
        entries.push(json!({
            "name": resource.plural,
            "categories": is_in_all.then_some("all").as_slice(),
            "singularName": name.to_lowercase(),
            "shortNames": resource.short_name.as_slice(),
            "kind": name,
            "namespaced": resource.namespaced,
            "verbs": VERBS,
        }));
        if resource.has_status {
            entries.push(json!({
                "name": format!("{}/status", resource.plural),
                "singularName": "",
                "kind": name,
                "namespaced": resource.namespaced,
                "verbs": ["get", "patch", "update"],
            }));
        }
        if kind == Kind::Pod {
            entries.push(json!({
                "name": "pods/eviction",
                "singularName": "",
                "group": "policy",
                "version": "v1",
                "kind": "Eviction",
                "namespaced": true,
                "verbs": ["create"],
            }));
        }
    }
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version(group), "resources": entries})
}

/// No schemas: only enough for kubectl to see that it can leave validation to the server.
fn open_api(group: &str) -> Value {
    let operation = |kind: Kind| {
        let patch = json!({
            "x-kubernetes-group-version-kind": {"group": group, "version": "v1", "kind": kind.name()},
            "parameters": [{"name": "fieldValidation", "in": "query", "schema": {"type": "string"}}],
            "requestBody": {"content": {"application/merge-patch+json": {}}},
        });
        (format!("/{}/{}/{{name}}", root(group), kind.resource().plural), json!({"patch": patch}))
    };
    let paths: Map<_, _> = Kind::in_group(group).map(operation).collect();
    json!({"openapi": "3.0.0", "info": {"title": "Kubernetes", "version": "unversioned"}, "paths": paths})
}
