//! The commands that put one node on the pod network.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::json;

use super::policy;
use crate::backend::docker::node::CNI_CONFIG;
use crate::backend::{ApiAccess, Ranges};
use crate::docker::records::STATE_DIR;
use crate::render::shell::quote;

/// A node that has been given pod ranges.
pub(super) struct Peer {
    pub(super) name: String,
    pub(super) pods: Vec<IpNet>,
    pub(super) addresses: Vec<IpAddr>,
}

/// Prints the tool that the node lacks to enforce policies, if any. Its pods then start without them.
pub(super) fn install(own: &Peer, all: &[Peer], ranges: &Ranges, access: Option<&ApiAccess>) -> String {
    let plain = install_now_and_at_boot(own, all, ranges, None);
    let Some(enforcing) = access.map(|_| install_now_and_at_boot(own, all, ranges, access)) else { return plain };
    format!(
        "lacking=$(for tool in {}; do command -v $tool >/dev/null || {{ echo $tool; break; }}; done)\n\
         if [ -z \"$lacking\" ]; then\n{enforcing}\nelse\n{plain}\nfi >&2\necho \"$lacking\"",
        policy::TOOLS
    )
}

/// At a boot, the daemon may be down.
fn install_now_and_at_boot(own: &Peer, all: &[Peer], ranges: &Ranges, access: Option<&ApiAccess>) -> String {
    let script = format!("{STATE_DIR}/pod-network.sh");
    let unit = format!(
        "[Unit]\nDescription=capdock's pod network\n\n[Service]\nType=oneshot\nExecStart=/bin/sh {script}\n\n\
         [Install]\nWantedBy=multi-user.target"
    );
    [
        "set -eu".to_owned(),
        access.map(policy::install).unwrap_or_default(),
        write(&script, &quote(&setup(own, all, ranges, access.is_some()))),
        format!("sh {script}"),
        access.map_or_else(policy::remove, |_| policy::start()),
        write("/etc/systemd/system/capdock-pod-network.service", &quote(&unit)),
        "systemctl --quiet --no-reload enable capdock-pod-network.service".to_owned(),
    ]
    .join("\n")
}

/// Replaces a file in one step, if it differs. `word` is shell text.
pub(super) fn write(path: &str, word: &str) -> String {
    write_with_mode(path, word, 0o644)
}

pub(super) fn write_with_mode(path: &str, word: &str, mode: u32) -> String {
    // A new Node is not Ready until these are written, so they start few processes.
    let replace =
        format!("printf '%s\\n' \"$text\" | install -D -m {mode:o} /dev/stdin {path}.new\nmv {path}.new {path}");
    format!("text={word}\nif [ ! -f {path} ] || [ \"$(cat {path})\" != \"$text\" ]; then\n{replace}\nfi")
}

fn setup(own: &Peer, all: &[Peer], ranges: &Ranges, has_policies: bool) -> String {
    let mut lines = vec!["set -eu".to_owned()];
    for peer in all.iter().filter(|peer| peer.name != own.name) {
        for pods in &peer.pods {
            let via = peer.addresses.iter().find(|address| address.is_ipv4() == is_v4(pods));
            lines.extend(via.map(|via| format!("ip route replace {pods} via {via}")));
        }
    }
    lines.extend(own.pods.iter().map(|pods| firewall(pods, all, ranges)));
    // A node that is put back on its network gets an interface with the next number.
    lines.push("mtu=$(cat /sys/class/net/eth*/mtu | sort -n | head -n 1)\n[ -n \"$mtu\" ]".to_owned());
    // Last, because the Node is Ready as soon as this file exists.
    let config = quote(&cni_config(own, has_policies)).replace("\"@MTU@\"", r#"'"$mtu"'"#);
    lines.push(write(CNI_CONFIG, &config));
    lines.join("\n")
}

fn is_v4(range: &IpNet) -> bool {
    matches!(range, IpNet::V4(_))
}

fn firewall(own: &IpNet, all: &[Peer], ranges: &Ranges) -> String {
    let iptables = if is_v4(own) { "iptables" } else { "ip6tables" };
    let same_family = |range: &&IpNet| is_v4(range) == is_v4(own);
    let unlisted =
        all.iter().flat_map(|peer| &peer.pods).filter(|pods| !ranges.pods.iter().any(|range| range.contains(*pods)));
    let default_services = Ranges::DEFAULT_SERVICES.parse().ok().filter(|_| ranges.services.is_empty());

    let mut rules = vec!["*nat".to_owned(), ":CAPDOCK-PODS - [0:0]".to_owned()];
    rules.extend(
        ranges
            .pods
            .iter()
            .chain(unlisted)
            .filter(same_family)
            .map(|pods| format!("-A CAPDOCK-PODS -d {pods} -j RETURN")),
    );
    rules.push(format!("-A CAPDOCK-PODS -s {own} -j MASQUERADE\nCOMMIT\n*filter\n:CAPDOCK-PODS - [0:0]"));
    // A connection to a Service that kube-proxy has no rule for yet would be tracked as it is, and hang for 30 s.
    // Dropped, its first packet is sent again a second later, and meets the rule.
    rules.extend(ranges.services.iter().chain(&default_services).filter(same_family).map(|services| {
        format!("-A CAPDOCK-PODS -s {own} -d {services} -m conntrack ! --ctstate DNAT,ESTABLISHED -j DROP")
    }));
    rules.push("COMMIT".to_owned());

    let jump = |table, chain| {
        let rule = format!("{chain} -j CAPDOCK-PODS");
        format!("{iptables} -w -t {table} -C {rule} 2>/dev/null || {iptables} -w -t {table} -A {rule}")
    };
    let restore = format!("{iptables}-restore -w --noflush <<'END'\n{}\nEND", rules.join("\n"));
    [restore, jump("nat", "POSTROUTING"), jump("filter", "FORWARD")].join("\n")
}

fn cni_config(own: &Peer, has_policies: bool) -> String {
    let ranges: Vec<_> = own.pods.iter().map(|pods| json!([{"subnet": pods}])).collect();
    let routes: Vec<_> =
        own.pods.iter().map(|pods| json!({"dst": if is_v4(pods) { "0.0.0.0/0" } else { "::/0" }})).collect();
    // Leases are kept on a tmpfs: a node that restarts has lost its pods, and must not keep their addresses.
    let ipam = json!({"type": "host-local", "dataDir": "/run/cni-ipam-state", "ranges": ranges, "routes": routes});
    let mut plugins = vec![json!({"type": "ptp", "ipMasq": false, "mtu": "@MTU@", "ipam": ipam})];
    plugins.extend(has_policies.then(|| json!({"type": policy::PLUGIN})));
    plugins.push(json!({"type": "portmap", "capabilities": {"portMappings": true}}));
    json!({"cniVersion": "0.3.1", "name": "capdock", "plugins": plugins}).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed<T: std::str::FromStr<Err: std::fmt::Debug>>(list: &str) -> Vec<T> {
        list.split_whitespace().map(|item| item.parse().unwrap()).collect()
    }

    fn lines(ranges: &Ranges, containing: &str) -> Vec<String> {
        let peer =
            |name: &str, pods, addresses| Peer { name: name.into(), pods: parsed(pods), addresses: parsed(addresses) };
        let all = [
            peer("a", "10.244.0.0/24 fd10::/64", "172.30.0.2 fd00::2"),
            peer("b", "10.244.1.0/24 fd10:0:0:1::/64", "fd00::3 172.30.0.3"),
        ];
        setup(&all[0], &all, ranges, false)
            .lines()
            .filter(|line| line.contains(containing))
            .map(str::to_owned)
            .collect()
    }

    #[test]
    fn each_range_of_another_node_is_routed_to_its_address_of_that_family() {
        let expected =
            ["ip route replace 10.244.1.0/24 via 172.30.0.3", "ip route replace fd10:0:0:1::/64 via fd00::3"];
        assert_eq!(lines(&Ranges::default(), "ip route"), expected);
    }

    #[test]
    fn traffic_between_pods_is_not_masqueraded() {
        let ranges = Ranges { pods: parsed("10.244.0.0/16 fd10::/56"), services: Vec::new() };
        assert_eq!(
            lines(&ranges, "RETURN"),
            ["-A CAPDOCK-PODS -d 10.244.0.0/16 -j RETURN", "-A CAPDOCK-PODS -d fd10::/56 -j RETURN"]
        );
        assert_eq!(lines(&Ranges::default(), "RETURN").len(), 4, "with no range on the Cluster, each node's counts");
    }
}
