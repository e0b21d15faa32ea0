//! A namespace's objects as facts that two runs can share.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::support::{Object, Value, json};

static GENERATED_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(demo|-cp|-md|-0|worker)((?:-[b-df-hj-np-tv-z0-9]{5,6})+)\b").unwrap());

/// Fields that must be there in every run, but hold a time, a port, an ID, a hash or a key.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let fields = r"[Tt]ime$|Date$|timestamp$|lastUpdated$|observedGeneration$|expiry$|remediation-for$|\.uid$";
    let values =
        r"[Ee]ndpoint|\.address$|\.token$|caCertHashes|template-hash$|status\.selector$|^\.data\.|nodeInfo.*ID$";
    let identity = r"capdock/identity$|status\.clusterID$";
    Regex::new(&format!("{fields}|{values}|{identity}")).unwrap()
});

/// Each fact, and of how many objects it holds.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct State(BTreeMap<String, usize>);

impl State {
    pub fn of(objects: &[Value], namespace: &str) -> Self {
        let mut state = Self::default();
        for object in objects {
            let metadata = &object["metadata"];
            let kept = ["labels", "annotations", "finalizers", "ownerReferences", "deletionTimestamp"];
            let mut facts = Vec::new();
            for (part, value) in kept.map(|key| (key, &metadata[key])) {
                flatten(&format!(".{part}"), value, &mut facts);
            }
            for part in ["type", "data", "spec", "status"] {
                flatten(&format!(".{part}"), &object[part], &mut facts);
            }
            for fact in facts {
                let fact = format!("{}/{} {fact}", object.kind(), object.name()).replace(namespace, "<namespace>");
                *state.0.entry(without_random_suffixes(&fact)).or_default() += 1;
            }
        }
        state
    }

    /// The facts on which the two differ, one a line.
    pub fn differences(&self, clean: &Self) -> String {
        let count = |state: &Self, fact| state.0.get(fact).copied().unwrap_or(0);
        let mut facts: Vec<&String> = self.0.keys().chain(clean.0.keys()).collect();
        facts.sort_unstable();
        facts.dedup();
        facts.retain(|&fact| count(self, fact) != count(clean, fact));
        let line = |fact| format!("{} instead of {}: {fact}\n", count(self, fact), count(clean, fact));
        facts.into_iter().map(line).collect()
    }
}

fn flatten(path: &str, value: &Value, facts: &mut Vec<String>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => fields.iter().for_each(|(key, field)| flatten(&format!("{path}.{key}"), field, facts)),
        Value::Array(items) if path.ends_with(".conditions") => {
            for condition in items {
                let verdict = json!([condition["status"], condition["reason"]]);
                facts.push(format!("{path}[{}] = {verdict}", condition.text("/type")));
            }
        }
        Value::Array(items) => items.iter().for_each(|item| flatten(&format!("{path}[]"), item, facts)),
        _ if VARYING.is_match(path) => facts.push(format!("{path} = *")),
        _ => facts.push(format!("{path} = {value}")),
    }
}

/// `demo-md-x7k2p-q9w4z` becomes `demo-md-*-*`.
pub fn without_random_suffixes(text: &str) -> String {
    let mask = |found: &Captures| format!("{}{}", &found[1], "-*".repeat(found[2].matches('-').count()));
    GENERATED_NAME.replace_all(text, mask).into_owned()
}
