//! The script that sets a node up for its host.

use std::net::Ipv4Addr;

use serde::Serialize;

use crate::api::feature::Feature;
use crate::api::node_size::NodeSize;
use crate::api::registry_mirror::RegistryMirror;
use crate::backend::NodeOptions;
use crate::docker::containers::Container;
use crate::docker::engine::Facts;
use crate::docker::{image_cache, own_address};
use crate::render::shell::quote;

const CONTAINERD_FILES: [(&str, &str); 2] = [
    ("/usr/local/sbin/capdock-containerd", include_str!("containerd.sh")),
    (
        "/etc/systemd/system/containerd.service.d/10-capdock.conf",
        "[Service]\nExecStart=\nExecStart=/bin/sh /usr/local/sbin/capdock-containerd\n",
    ),
];
/// containerd's folder for each registry that has none of its own.
const ANY_REGISTRY: &str = "_default";

/// What all nodes of a cluster have alike.
#[derive(Serialize)]
pub(super) struct Setup {
    host: Option<Whereabouts>,
    has_ipv6: bool,
    ca_certificates: Vec<String>,
    /// The name of a registry's folder, and its `hosts.toml`.
    registries: Vec<(String, String)>,
}

/// Where a node finds its host, unless the engine has said so in `/etc/hosts`.
#[derive(Debug, PartialEq, Serialize)]
enum Whereabouts {
    Gateway,
    /// An engine in a virtual machine has a name server that knows. Failing that, the gateway.
    AskEngine,
    /// A rootless engine's gateway is in a network namespace of its own.
    At(Ipv4Addr),
}

impl Setup {
    pub(super) fn new(facts: &Facts, options: &NodeOptions) -> Self {
        let has = |feature| options.features.contains(&feature);
        Self {
            host: has(Feature::HostName).then(|| whereabouts(facts, own_address::outward)),
            has_ipv6: options.has_ipv6,
            ca_certificates: options.ca_certificates.clone(),
            registries: registries(has(Feature::HostImages), &options.registry_mirrors),
        }
    }

    /// capdock's own image needs none.
    pub(super) fn containerd_files(&self, node: &Container) -> Vec<(String, &'static str)> {
        let files = CONTAINERD_FILES.into_iter().filter(|_| !self.registries.is_empty() && !node.has_own_image());
        files.map(|(path, text)| (path.to_owned(), text)).collect()
    }

    /// It prints `address ...` for each of the host's, and `problem ...` for what it has to leave undone.
    pub(super) fn script(&self, node: &Container, size: NodeSize) -> String {
        let mut calls = Vec::new();
        if !size.is_unset() {
            let variables = [("cpus", text(size.cpus)), ("kibibytes", text(size.memory.map(|bytes| bytes.0 >> 10)))];
            calls.push(at_boot("size", &variables, include_str!("size.sh")));
        }
        calls.push(self.host.as_ref().map_or("forget_host_name".to_owned(), |host| {
            let variables = [
                ("given", text(if let Whereabouts::At(address) = host { Some(address) } else { None })),
                ("ask_engine", text((*host == Whereabouts::AskEngine).then_some(1))),
                ("versions", if self.has_ipv6 { "4 6" } else { "4" }.to_owned()),
            ];
            at_boot("host-name", &variables, include_str!("host-name.sh"))
        }));
        calls.push(call("trust", self.ca_certificates.iter().map(String::as_str)));
        calls.extend(self.containerd_files(node).iter().map(|(path, text)| call("containerd_file", [path, *text])));
        calls.push(call("registries", self.registries.iter().flat_map(|(name, text)| [name.as_str(), text])));
        // In braces, nothing runs unless all has arrived.
        format!("{}\n{{\n{}\nfinish\n}} </dev/null\n", include_str!("setup.sh"), calls.join("\n"))
    }
}

fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn call<'a>(function: &'a str, arguments: impl IntoIterator<Item = &'a str>) -> String {
    arguments.into_iter().fold(function.to_owned(), |line, argument| format!("{line} {}", quote(argument.trim_end())))
}

fn at_boot(name: &str, variables: &[(&str, String)], script: &str) -> String {
    let assignments: String = variables.iter().map(|(name, value)| format!("{name}={}\n", quote(value))).collect();
    call("at_boot", [name, &(assignments + script)])
}

fn whereabouts(facts: &Facts, own_address: impl FnOnce() -> Option<Ipv4Addr>) -> Whereabouts {
    match (facts.is_here, facts.rootless) {
        (false, _) => Whereabouts::AskEngine,
        (true, true) => own_address().map_or(Whereabouts::Gateway, Whereabouts::At),
        (true, false) => Whereabouts::Gateway,
    }
}

/// containerd tries the hosts in order, and then the registry itself.
fn registries(has_cache: bool, mirrors: &[RegistryMirror]) -> Vec<(String, String)> {
    let cache = has_cache.then(|| format!("http://127.0.0.1:{}", image_cache::PORT));
    let file = |mirror: Option<&String>| {
        let host = |url: &str| format!("[host.{}]\ncapabilities = [\"pull\", \"resolve\"]\n", serde_json::json!(url));
        cache.iter().chain(mirror).map(|url| host(url)).collect::<String>()
    };
    let mirrored = mirrors.iter().map(|mirror| (mirror.registry.clone(), file(Some(&mirror.url))));
    mirrored.chain(has_cache.then(|| (ANY_REGISTRY.to_owned(), file(None)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_comes_before_a_mirror_and_either_works_alone() {
        let mirrors = ["ghcr.io=https://m.example".parse().unwrap()];
        let cache = "[host.\"http://127.0.0.1:10290\"]\ncapabilities = [\"pull\", \"resolve\"]\n";
        let mirror = "[host.\"https://m.example\"]\ncapabilities = [\"pull\", \"resolve\"]\n";

        let both = [("ghcr.io".to_owned(), format!("{cache}{mirror}")), ("_default".to_owned(), cache.to_owned())];
        assert_eq!(registries(true, &mirrors), both);
        assert_eq!(registries(false, &mirrors), [("ghcr.io".to_owned(), mirror.to_owned())]);
        assert_eq!(registries(false, &[]), []);
    }

    #[test]
    fn the_gateway_is_the_host_only_for_a_rootful_engine_on_this_machine() {
        let own = Ipv4Addr::new(192, 0, 2, 7);
        let cases = [
            (true, false, Whereabouts::Gateway),
            (true, true, Whereabouts::At(own)),
            (false, false, Whereabouts::AskEngine),
            (false, true, Whereabouts::AskEngine),
        ];
        for (is_here, rootless, expected) in cases {
            assert_eq!(whereabouts(&Facts { is_here, rootless, ..Facts::default() }, || Some(own)), expected);
        }
    }
}
