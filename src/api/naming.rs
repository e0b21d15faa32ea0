//! The names of Machines and of the parts of a topology, and the syntax of names in general.

use rand::seq::IndexedRandom;
use serde_json::json;

use super::core::{ClassNaming, MachineNamingSpec};
use crate::render::template;

/// The longest label value, and the longest host name.
pub(crate) const MAX_LABEL_LENGTH: usize = 63;
const MAX_SUBDOMAIN_LENGTH: usize = 253;
const SUFFIX_LENGTH: usize = 5;
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// A container has its Machine's name if that starts with the Cluster's, and only this much of a name is never cut.
pub(crate) const MAX_DOCKER_CLUSTER_NAME_LENGTH: usize = MAX_LABEL_LENGTH - SUFFIX_LENGTH;

/// The name of a Machine's container, which is also its host's.
pub(crate) fn container_name(cluster: &str, machine: &str) -> String {
    if machine.starts_with(cluster) { machine.to_owned() } else { format!("{cluster}-{machine}") }
}

/// What makes a Machine, by name.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Owner<'a> {
    MachineSet(&'a str),
    ControlPlane(&'a str),
}

/// What a class names. A worker comes with its name in the topology.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Part<'a> {
    /// The infrastructure or the control plane.
    Cluster,
    Deployment(&'a str),
    Pool(&'a str),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum InvalidName {
    #[error(transparent)]
    Template(#[from] template::Error),
    #[error("the template gives {0:?}, but a name has only lower-case letters, digits, and '-' or '.' between them")]
    Syntax(String),
}

/// Five characters that spell no word.
pub(crate) fn random_suffix() -> String {
    let mut rng = rand::rng();
    (0..SUFFIX_LENGTH).filter_map(|_| ALPHABET.choose(&mut rng)).map(|&letter| char::from(letter)).collect()
}

/// Looks the same, but one seed always gives one suffix.
pub(crate) fn seeded_suffix(seed: &str) -> String {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, seed.as_bytes());
    let letters = digest.as_ref().iter().filter_map(|&byte| ALPHABET.get(usize::from(byte) % ALPHABET.len()));
    letters.take(SUFFIX_LENGTH).map(|&letter| char::from(letter)).collect()
}

/// A new Machine's name. One that would be too long for a label is cut, and still ends in `random`.
pub(crate) fn machine_name(
    naming: &MachineNamingSpec,
    owner: Owner<'_>,
    cluster: &str,
    random: &str,
) -> Result<String, InvalidName> {
    let (key, owner) = match owner {
        Owner::MachineSet(name) => ("machineSet", name),
        Owner::ControlPlane(name) => ("kubeadmControlPlane", name),
    };
    let name = match &naming.template {
        Some(text) => {
            template::render(text, &json!({"cluster": {"name": cluster}, key: {"name": owner}, "random": random}))?
        }
        None => format!("{owner}-{random}"),
    };
    fitted(name, random)
}

/// The name of a new part of a topology, cut in the same way.
pub(crate) fn part_name(
    naming: &ClassNaming,
    part: Part<'_>,
    cluster: &str,
    random: &str,
) -> Result<String, InvalidName> {
    let worker = match part {
        Part::Cluster => None,
        Part::Deployment(name) => Some(("machineDeployment", name)),
        Part::Pool(name) => Some(("machinePool", name)),
    };
    let (mut data, mut stem) = (json!({"cluster": {"name": cluster}, "random": random}), cluster.to_owned());
    if let Some((key, name)) = worker {
        json_patch::merge(&mut data, &json!({key: {"topologyName": name}}));
        stem = format!("{stem}-{name}");
    }
    let name = match &naming.template {
        Some(text) => template::render_strict(text, &data)?,
        None => format!("{stem}-{random}"),
    };
    fitted(name, random)
}

fn fitted(mut name: String, random: &str) -> Result<String, InvalidName> {
    if name.len() > MAX_LABEL_LENGTH {
        name.truncate(name.floor_char_boundary(MAX_LABEL_LENGTH - SUFFIX_LENGTH));
        name.push_str(random);
    }
    if is_subdomain(&name) { Ok(name) } else { Err(InvalidName::Syntax(name)) }
}

/// Whether `text` may name an object.
pub(crate) fn is_subdomain(text: &str) -> bool {
    let is_label = |label: &str| is_word(label, "-") && !label.contains(|c: char| c.is_ascii_uppercase());
    text.len() <= MAX_SUBDOMAIN_LENGTH && text.split('.').all(is_label)
}

/// Whether `text` may be one part of a domain name.
pub(crate) fn is_dns_label(text: &str) -> bool {
    text.len() <= MAX_LABEL_LENGTH && !text.contains('.') && is_subdomain(text)
}

pub(super) fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= MAX_LABEL_LENGTH && is_word(text, "-_."))
}

/// Whether `text` may be the key of a label or a taint.
pub(super) fn is_qualified(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_subdomain) && !name.is_empty() && is_label_value(name)
}

/// Letters and digits, with `joiners` only between them.
fn is_word(text: &str, joiners: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain) && text.ends_with(plain) && text.chars().all(|c| plain(c) || joiners.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(template: Option<&str>, owner: Owner<'_>) -> Result<String, InvalidName> {
        machine_name(&MachineNamingSpec { template: template.map(str::to_owned) }, owner, "dev", "bcdfg")
    }

    #[test]
    fn a_machine_is_named_after_its_owner_unless_a_template_says_otherwise() {
        let template = "{{ .cluster.name }}.{{ .kubeadmControlPlane.name }}-{{ .random }}";
        assert_eq!(name(None, Owner::MachineSet("set")).unwrap(), "set-bcdfg");
        assert_eq!(name(Some(template), Owner::ControlPlane("cp")).unwrap(), "dev.cp-bcdfg");
        assert!(name(Some(template), Owner::MachineSet("set")).is_err());
    }

    #[test]
    fn a_long_name_is_cut_and_keeps_its_random_end() {
        assert_eq!(name(None, Owner::MachineSet(&"a".repeat(70))).unwrap(), "a".repeat(58) + "bcdfg");
        assert!(name(Some(&"€".repeat(40)), Owner::MachineSet("set")).is_err());
    }

    #[test]
    fn a_key_is_a_name_with_at_most_one_lower_case_prefix() {
        for key in ["a", "A_b.c-1", "example.com/Team"] {
            assert!(is_qualified(key), "{key}");
        }
        for key in ["", "a b", "-a", "/a", "a/", "Example.com/a", "a..b/c", "a/b/c", &"a".repeat(64)] {
            assert!(!is_qualified(key), "{key}");
        }
    }
}
