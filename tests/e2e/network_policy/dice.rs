//! Random labels and policies, from a seed.

use ipnet::IpNet;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::model::{Labels, Pod};
use crate::support::*;

const KEYS: [&str; 2] = ["tier", "team"];
const VALUES: [&str; 2] = ["x", "y"];

pub struct Dice(StdRng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed))
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.0).unwrap().clone()
    }

    fn up_to(&mut self, most: usize, mut item: impl FnMut(&mut Self) -> Value) -> Vec<Value> {
        // An empty list means all or nothing, which would hide the rest.
        let count = if self.0.random_ratio(1, 6) { 0 } else { self.0.random_range(1..=most) };
        (0..count).map(|_| item(self)).collect()
    }

    pub fn labels(&mut self) -> Labels {
        KEYS.into_iter().filter_map(|key| Some((key, self.pick(&[None, Some(VALUES[0]), Some(VALUES[1])])?))).collect()
    }

    /// As a merge patch, which also removes the labels that are not among them.
    pub fn patch(labels: &Labels) -> Value {
        json!({"metadata": {"labels": KEYS.map(|key| (key.to_owned(), json!(labels.get(key)))).into_iter().collect::<Value>()}})
    }

    fn selector(&mut self) -> Value {
        let (key, value) = (self.pick(&KEYS), self.pick(&VALUES));
        let term = |operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        let both =
            json!({"matchLabels": {KEYS[0]: value}, "matchExpressions": [{"key": KEYS[1], "operator": "Exists"}]});
        let (all, exact) = (json!({}), json!({"matchLabels": {key: value}}));
        self.pick(&[
            all.clone(),
            all,
            exact,
            both,
            term("In", &VALUES),
            term("NotIn", &[value]),
            term("DoesNotExist", &[]),
        ])
    }

    fn peer(&mut self, pods: &[Pod]) -> Value {
        let family = self.pick(&[0, 1]);
        let [one, another] = [(); 2].map(|()| IpNet::from(self.pick(pods).addresses[family]));
        let (of_node, anywhere) =
            (IpNet::new(one.addr(), [24, 64][family]).unwrap().trunc(), ["0.0.0.0/0", "::/0"][family]);
        let choices = [
            json!({"podSelector": self.selector()}),
            json!({"namespaceSelector": self.selector()}),
            json!({"namespaceSelector": self.selector(), "podSelector": self.selector()}),
            json!({"ipBlock": {"cidr": one}}),
            json!({"ipBlock": {"cidr": of_node, "except": [one]}}),
            json!({"ipBlock": {"cidr": anywhere, "except": [one, another]}}),
        ];
        self.pick(&choices)
    }

    fn port(&mut self) -> Value {
        let protocol = self.pick(&["TCP", "TCP", "UDP", "SCTP"]);
        let mut port = self.pick(&[
            json!({}),
            json!({"port": 8001}),
            json!({"port": "web"}),
            json!({"port": "absent"}),
            json!({"port": 7000, "endPort": 8000}),
            json!({"port": 8001, "endPort": 8002}),
        ]);
        port["protocol"] = protocol.into();
        port
    }

    pub fn policy(&mut self, name: &str, pods: &[Pod]) -> Value {
        let mut rules = |peers: &str| {
            self.up_to(
                3,
                |dice| json!({peers: dice.up_to(2, |dice| dice.peer(pods)), "ports": dice.up_to(2, Self::port)}),
            )
        };
        let (ingress, egress) = (rules("from"), rules("to"));
        let types = self.pick(&[json!(["Ingress"]), json!(["Egress"]), json!(["Ingress", "Egress"])]);
        let spec = json!({"podSelector": self.selector(), "policyTypes": types, "ingress": ingress, "egress": egress});
        json!({"kind": "NetworkPolicy", "metadata": {"name": name, "namespace": self.pick(pods).namespace}, "spec": spec})
    }
}
