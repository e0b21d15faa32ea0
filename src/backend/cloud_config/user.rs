//! An entry of `users`.

use serde_json::Value;

use super::{field, scalar};

#[derive(Default)]
pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) gecos: Option<String>,
    pub(crate) home: Option<String>,
    pub(crate) shell: Option<String>,
    pub(crate) primary_group: Option<String>,
    pub(crate) groups: Vec<String>,
    pub(crate) password_hash: Option<String>,
    pub(crate) lock_password: bool,
    pub(crate) inactive: bool,
    pub(crate) sudo_rules: Vec<String>,
    pub(crate) ssh_keys: Vec<String>,
}

impl User {
    /// `None` for `default`, which names a distribution's cloud user. A node image has none.
    pub(super) fn read(entry: Value) -> Result<Option<Self>, String> {
        let user = match &entry {
            Value::String(name) if name == "default" => return Ok(None),
            Value::String(name) => Self { name: name.clone(), lock_password: true, ..Self::default() },
            _ => Self {
                name: field(&entry, "name")?.unwrap_or_default(),
                gecos: field(&entry, "gecos")?,
                home: field(&entry, "homedir")?,
                shell: field(&entry, "shell")?,
                primary_group: field(&entry, "primary_group")?,
                groups: texts(&entry, "groups")
                    .iter()
                    .flat_map(|groups| groups.split(','))
                    .map(|group| group.trim().to_owned())
                    .filter(|group| !group.is_empty())
                    .collect(),
                password_hash: field(&entry, "passwd")?.or(field(&entry, "hashed_passwd")?),
                lock_password: field(&entry, "lock_passwd")?.unwrap_or(true),
                inactive: entry.get("inactive") == Some(&Value::Bool(true)),
                sudo_rules: texts(&entry, "sudo")
                    .into_iter()
                    .filter(|rule| !rule.eq_ignore_ascii_case("false"))
                    .collect(),
                ssh_keys: texts(&entry, "ssh_authorized_keys"),
            },
        };
        if user.name.is_empty() {
            return Err("has no name".into());
        }
        Ok(Some(user))
    }
}

/// A field that holds one text or a list of them.
fn texts(entry: &Value, name: &str) -> Vec<String> {
    match entry.get(name).cloned() {
        Some(Value::Array(items)) => items.into_iter().filter_map(scalar).collect(),
        other => other.and_then(scalar).into_iter().collect(),
    }
}
