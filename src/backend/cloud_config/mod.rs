//! Reads cloud-config, or Ignition, into the list of things that a machine does at its first boot.

mod file;
#[cfg(test)]
mod fuzz;
mod ignition;
mod user;

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use regex::{NoExpand, Regex};
use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_saphyr::options::DuplicateKeyPolicy;

pub(crate) use file::File;
pub(crate) use user::User;

use super::BootstrapData;
use crate::render;

/// It holds keys and tokens, so it has no `Debug`.
pub(crate) struct CloudConfig {
    /// In the order in which they run: `bootcmd`, `users`, then `write_files` and `runcmd` as the document has them.
    pub(crate) actions: Vec<Action>,
    /// The modules that were left out, because they mean nothing in a container.
    pub(crate) skipped: Vec<String>,
}

pub(crate) enum Action {
    Write(File),
    AddUser(User),
    Run(Command),
    /// Starts a systemd unit once, and waits until it has done its work.
    Start(String),
}

#[derive(PartialEq, Eq)]
pub(crate) enum Command {
    Shell(String),
    Argv(Vec<String>),
}

/// No variant quotes a file's content or a command.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the bootstrap data has the format {0:?}, and capdock runs only cloud-config and ignition")]
    Format(String),
    #[error("the bootstrap data is not UTF-8 text")]
    NotText,
    #[error("the bootstrap data is not a YAML mapping: {0}")]
    Yaml(String),
    #[error("the bootstrap data is not Ignition's JSON: {0}")]
    Json(String),
    #[error("{module} in the bootstrap data must be a list")]
    NotAList { module: String },
    #[error("entry {number} of {module} in the bootstrap data {problem}")]
    Entry { module: String, number: usize, problem: String },
}

impl CloudConfig {
    pub(crate) fn parse(data: &BootstrapData, host_name: &str) -> Result<Self, Error> {
        let text = str::from_utf8(&data.value).map_err(|_| Error::NotText)?;
        match data.format.as_str() {
            "cloud-config" => Self::from_yaml(text, host_name),
            "ignition" => ignition::parse(text),
            other => Err(Error::Format(other.to_owned())),
        }
    }

    fn from_yaml(text: &str, host_name: &str) -> Result<Self, Error> {
        let options = serde_saphyr::options! {
            duplicate_keys: DuplicateKeyPolicy::PassThrough,
            legacy_octal_numbers: true,
            strict_booleans: true,
            ignore_binary_tag_for_string: true,
            with_snippet: false,
        };
        let Modules(mut modules) = serde_saphyr::from_str_with_options(&fill_in_host_name(text, host_name), options)
            .map_err(|error| Error::Yaml(crate::render::yaml::explain(&error)))?;
        // Users come before files, so that a file can belong to one.
        modules.sort_by_key(|(module, _)| match module.as_str() {
            "bootcmd" => 0,
            "users" => 1,
            _ => 2,
        });

        let mut config = Self { actions: Vec::new(), skipped: Vec::new() };
        for (module, entries) in modules.into_iter().filter(|(_, entries)| !entries.is_null()) {
            let read: fn(Value) -> Result<Option<Action>, String> = match module.as_str() {
                "bootcmd" | "runcmd" => |entry| Command::read(entry).map(|command| Some(Action::Run(command))),
                "write_files" => |entry| File::read(entry).map(|file| Some(Action::Write(file))),
                "users" => |entry| User::read(entry).map(|user| user.map(Action::AddUser)),
                _ => {
                    config.skipped.push(module);
                    continue;
                }
            };
            let Value::Array(entries) = entries else { return Err(Error::NotAList { module }) };
            for (number, entry) in (1..).zip(entries) {
                let action = read(entry).map_err(|problem| Error::Entry { module: module.clone(), number, problem })?;
                config.actions.extend(action);
            }
        }
        Ok(config)
    }
}

/// Evaluates the Jinja variables that give the host name. Any other `{{ }}` may be meant for another reader.
fn fill_in_host_name<'a>(text: &'a str, host_name: &str) -> Cow<'a, str> {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| render::regex(r"(?i)\A##\s*template:\s*jinja"));
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        let name = "(local[_-])?hostname";
        // Inside a quoted YAML scalar, a quote is escaped or doubled.
        let quote = r#"(\\?"|''?)"#;
        render::regex(&format!(
            r"\{{\{{\s*((ds\.meta_data|v1)(\.{name}|\[{quote}{name}{quote}\])|local_hostname)\s*\}}\}}"
        ))
    });
    if HEADER.is_match(text) { VARIABLE.replace_all(text, NoExpand(host_name)) } else { Cow::Borrowed(text) }
}

impl Command {
    fn read(entry: Value) -> Result<Self, String> {
        let command = match entry {
            Value::Array(words) if !words.is_empty() => {
                words.into_iter().map(scalar).collect::<Option<_>>().map(Self::Argv)
            }
            line => scalar(line).map(Self::Shell),
        };
        command.ok_or_else(|| "must be a command line or a list of arguments".to_owned())
    }
}

/// YAML reads `true` and `60` as other types, but in a command they are words.
fn scalar(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// One optional field of an entry. serde's own error would quote the value.
fn field<T: DeserializeOwned>(entry: &Value, name: &str) -> Result<Option<T>, String> {
    let value = entry.get(name).unwrap_or(&Value::Null);
    Option::deserialize(value).map_err(|_| format!("has the wrong type of value for {name}"))
}

/// The top-level keys in order, repeated ones included.
struct Modules(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Modules {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Modules {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping of cloud-config modules")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(module) = map.next_entry()? {
            self.0.push(module);
        }
        Ok(self)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn parse(text: &str) -> Result<CloudConfig, Error> {
        CloudConfig::parse(&BootstrapData { format: "cloud-config".into(), value: text.into() }, "node-1")
    }

    pub(super) fn describe(action: Action) -> String {
        match action {
            Action::Write(File { path, .. }) => format!("write {path}"),
            Action::AddUser(User { name, .. }) => format!("add {name}"),
            Action::Run(Command::Shell(line)) => line,
            Action::Run(Command::Argv(words)) => words.join("|"),
            Action::Start(unit) => format!("start {unit}"),
        }
    }

    fn outline(text: &str) -> Vec<String> {
        parse(text).unwrap().actions.into_iter().map(describe).collect()
    }

    #[test]
    fn boot_commands_and_users_come_first_and_repeated_keys_keep_their_order() {
        let text = "write_files: [{path: /a}]\nruncmd: [one, true]\nusers: [default, {name: kim}]\n\
                    write_files: [{path: /b}]\nbootcmd: [early]\nruncmd: [[sleep, 1]]\n";
        assert_eq!(outline(text), ["early", "add kim", "write /a", "one", "true", "write /b", "sleep|1"]);
    }

    #[test]
    fn only_the_host_name_variables_are_evaluated() {
        let text = r#"## template: jinja
#cloud-config
runcmd:
- {{ ds.meta_data.local_hostname }}
- a {{ds.meta_data.hostname}} {{ v1.local_hostname }} {{ local_hostname }}
- "{{ ds.meta_data[\"local-hostname\"] }}"
- docker inspect -f '{{ .Id }}' {{ ds.meta_data.region }}
"#;
        let untouched = "docker inspect -f '{{ .Id }}' {{ ds.meta_data.region }}";
        assert_eq!(outline(text), ["node-1", "a node-1 node-1 node-1", "node-1", untouched]);
        assert_eq!(outline("runcmd: ['{{ local_hostname }}']"), ["{{ local_hostname }}"], "not a template");
    }

    #[test]
    fn modules_that_mean_nothing_in_a_container_are_named() {
        assert_eq!(parse("ntp: {enabled: true}\nmounts: [[a, b]]\nruncmd:\n").unwrap().skipped, ["ntp", "mounts"]);
    }

    #[test]
    fn an_error_says_where_and_quotes_no_content() {
        let cases = [
            ("runcmd: hunter2", "runcmd in the bootstrap data must be a list"),
            ("runcmd: [a, {echo: hunter2}]", "entry 2 of runcmd"),
            ("write_files: [{path: /a, append: hunter2}]", "wrong type of value for append"),
            ("write_files: [{path: /a, encoding: base64, content: hunter2!}]", "is not base64"),
            ("runcmd: [\"hunter2]\nx: y", "not a YAML mapping"),
        ];
        for (text, expected) in cases {
            let message = parse(text).err().unwrap().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
    }
}
