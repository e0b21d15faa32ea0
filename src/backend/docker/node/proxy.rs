//! A node's proxy variables.

use crate::api::feature::Feature;
use crate::api::host::HOST_NAME;
use crate::backend::{MachineSpec, NodeOptions, Proxy, Ranges};
use crate::docker::engine::Facts;
use crate::docker::network::Network;

/// `NAME=value` for each variable, in both cases, because programs differ in which they read.
pub(super) fn environment(proxy: &Proxy, bypassed: &[String]) -> Vec<String> {
    let users = proxy.bypassed.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let all: Vec<_> = users.chain(bypassed.iter().map(String::as_str)).collect();
    let proxy = Proxy { bypassed: all.join(","), ..proxy.clone() };
    let in_both_cases =
        |(name, value): (&str, _)| [format!("{name}={value}"), format!("{}={value}", name.to_lowercase())];
    proxy.variables().into_iter().flat_map(in_both_cases).collect()
}

/// What a node must reach without a proxy.
pub(super) fn bypassed(
    machine: &MachineSpec,
    options: &NodeOptions,
    (network, facts): (&Network, &Facts),
    name: &str,
) -> Vec<String> {
    let subnets = [&network.ipv4].into_iter().chain(&network.ipv6).map(|subnet| &subnet.range);
    let ranges = subnets.chain(machine.ranges.all()).map(ToString::to_string);
    let services = machine.ranges.services.is_empty().then_some(Ranges::DEFAULT_SERVICES);
    // The domain is how nodes find a registry, even a later one.
    let containers =
        [name.to_owned(), format!("{}-lb", machine.id.cluster), format!(".{}", facts.domain_of(&network.name))];
    let fixed = ["localhost", "127.0.0.1", "::1", ".svc", ".svc.cluster", ".svc.cluster.local", ".cluster.local"];
    let host = options.features.contains(&Feature::HostName).then_some(HOST_NAME);
    let others = services.into_iter().chain(fixed).chain(host).map(String::from);
    ranges.chain(containers).chain(others).chain(options.own_names.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(https: &str) -> Vec<String> {
        let proxy = Proxy { https: https.into(), bypassed: "corp, lab,".into(), ..Proxy::default() };
        environment(&proxy, &["172.30.0.0/24".to_owned(), ".svc".to_owned()])
    }

    #[test]
    fn a_proxy_is_passed_on_in_both_cases_and_the_cluster_bypasses_it() {
        let expected = [
            "HTTPS_PROXY=http://proxy:3128",
            "https_proxy=http://proxy:3128",
            "NO_PROXY=corp,lab,172.30.0.0/24,.svc",
            "no_proxy=corp,lab,172.30.0.0/24,.svc",
        ];
        assert_eq!(given("http://proxy:3128"), expected);
    }

    #[test]
    fn with_no_proxy_a_node_gets_no_variable() {
        assert!(given("").is_empty());
    }
}
