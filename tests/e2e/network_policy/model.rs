//! Who may reach whom, as the API's reference says. It shares nothing with the rules that the nodes make.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::support::*;

pub type Labels = BTreeMap<&'static str, &'static str>;

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub namespace: &'static str,
    pub namespace_labels: Labels,
    pub labels: Labels,
    /// The number of its TCP port `web`.
    pub web: u16,
    /// IPv4, then IPv6.
    pub addresses: Vec<IpAddr>,
}

pub struct Connection<'a> {
    pub from: &'a Pod,
    pub to: &'a Pod,
    /// An index into the pods' addresses.
    pub family: usize,
    pub protocol: &'static str,
    pub port: u16,
}

impl Connection<'_> {
    pub fn is_allowed(&self, policies: &[Value]) -> bool {
        self.from.name == self.to.name
            || (self.passes(policies, self.from, self.to, "Egress")
                && self.passes(policies, self.to, self.from, "Ingress"))
    }

    fn passes(&self, policies: &[Value], subject: &Pod, other: &Pod, direction: &str) -> bool {
        let (rules, peers) = if direction == "Ingress" { ("/spec/ingress", "/from") } else { ("/spec/egress", "/to") };
        let isolating: Vec<_> = (policies.iter())
            .filter(|policy| policy["metadata"]["namespace"] == subject.namespace)
            .filter(|policy| policy.items("/spec/policyTypes").contains(&direction.into()))
            .filter(|policy| selects(&policy["spec"]["podSelector"], &subject.labels))
            .collect();
        let any_or_none = |items: &[Value], test: &dyn Fn(&Value) -> bool| items.is_empty() || items.iter().any(test);
        isolating.is_empty()
            || isolating.iter().flat_map(|policy| policy.items(rules)).any(|rule| {
                any_or_none(rule.items(peers), &|peer| self.is_peer(peer, subject, other))
                    && any_or_none(rule.items("/ports"), &|port| self.is_port(port))
            })
    }

    fn is_peer(&self, peer: &Value, subject: &Pod, other: &Pod) -> bool {
        let holds =
            |range: &Value| range.as_str().unwrap().parse::<IpNet>().unwrap().contains(&other.addresses[self.family]);
        match (&peer["ipBlock"], &peer["namespaceSelector"]) {
            (Value::Null, Value::Null) => {
                other.namespace == subject.namespace && selects(&peer["podSelector"], &other.labels)
            }
            (Value::Null, namespaces) => {
                selects(namespaces, &other.namespace_labels) && selects(&peer["podSelector"], &other.labels)
            }
            (block, _) => holds(&block["cidr"]) && !block.items("/except").iter().any(holds),
        }
    }

    fn is_port(&self, port: &Value) -> bool {
        port["protocol"].as_str().unwrap_or("TCP") == self.protocol
            && match &port["port"] {
                Value::Null => true,
                Value::String(name) => name == "web" && self.protocol == "TCP" && self.port == self.to.web,
                first => (first.as_u64().unwrap()..=port["endPort"].as_u64().or(first.as_u64()).unwrap())
                    .contains(&self.port.into()),
            }
    }
}

fn selects(selector: &Value, labels: &Labels) -> bool {
    let mut exact = selector["matchLabels"].as_object().into_iter().flatten();
    exact.all(|(key, value)| labels.get(key.as_str()).is_some_and(|found| value == found))
        && selector.items("/matchExpressions").iter().all(|term| {
            let found = labels.get(term.text("/key"));
            let is_listed = found.is_some_and(|found| term.items("/values").contains(&(*found).into()));
            match term.text("/operator") {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "Exists" => found.is_some(),
                _ => found.is_none(),
            }
        })
}
