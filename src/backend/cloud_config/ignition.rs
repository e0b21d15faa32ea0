//! Reads Ignition, versions 2 and 3, as the cloud-config that would do the same in a machine that has booted.

use serde::Deserialize;
use serde_json::Value;

use super::file::{from_base64, gunzip};
use super::{Action, CloudConfig, Command, Error, File, User};
use crate::render::shell::quote;

/// The unit in which Cluster API's bootstrap data runs kubeadm.
const KUBEADM_UNIT: &str = "kubeadm.service";
const UNIT_DIR: &str = "/etc/systemd/system";

/// What means nothing in a container, or would have to be fetched.
const SKIPPED: [&str; 10] = [
    "/ignition/config/append",
    "/ignition/config/merge",
    "/ignition/config/replace/source",
    "/kernelArguments/shouldExist",
    "/networkd/units",
    "/passwd/groups",
    "/storage/disks",
    "/storage/filesystems",
    "/storage/luks",
    "/storage/raid",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    path: String,
    mode: Option<u32>,
    user: Account,
    group: Account,
    contents: Resource,
    append: Option<Append>,
    target: String,
    hard: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Account {
    name: Option<String>,
    id: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource {
    source: Option<String>,
    compression: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Append {
    Version2(bool),
    Version3(Vec<Resource>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Unit {
    name: String,
    contents: Option<String>,
    dropins: Vec<Unit>,
    #[serde(alias = "enable")]
    enabled: Option<bool>,
    mask: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Login {
    name: String,
    gecos: Option<String>,
    home_dir: Option<String>,
    shell: Option<String>,
    primary_group: Option<String>,
    groups: Vec<String>,
    password_hash: Option<String>,
    ssh_authorized_keys: Vec<String>,
}

pub(super) fn parse(text: &str) -> Result<CloudConfig, Error> {
    let document: Value = serde_json::from_str(text).map_err(|error| Error::Json(error.to_string()))?;
    if document.pointer("/ignition/version").is_none() {
        return Err(Error::Json("it has no ignition.version".to_owned()));
    }
    let is_used = |path: &&str| {
        document.pointer(path).is_some_and(|value| !value.is_null() && *value != Value::Array(Vec::new()))
    };
    let mut skipped: Vec<_> = SKIPPED.into_iter().filter(is_used).map(dotted).collect();

    let mut actions = section(&document, "/passwd/users", |login: Login| Ok(vec![login.add()]))?;
    actions.extend(section(&document, "/storage/directories", |entry: Entry| Ok(vec![entry.make_directory()]))?);
    actions.extend(section(&document, "/storage/files", Entry::write)?);
    actions.extend(section(&document, "/storage/links", |entry: Entry| Ok(vec![entry.link()]))?);

    let (mounts, mut units): (Vec<_>, Vec<_>) = section(&document, "/systemd/units", Unit::checked)?
        .into_iter()
        .partition(|unit| unit.name.ends_with(".mount"));
    skipped.extend(mounts.into_iter().map(|unit| unit.name));
    // At a real boot the others would be under way by the time kubeadm runs.
    units.sort_by_key(|unit| unit.name == KUBEADM_UNIT);
    actions.extend(units.iter().flat_map(Unit::files));
    actions.extend((!units.is_empty()).then(|| run(&["systemctl", "daemon-reload"])));
    actions.extend(units.iter().filter_map(Unit::activate));
    Ok(CloudConfig { actions, skipped })
}

fn dotted(path: &str) -> String {
    path.trim_start_matches('/').replace('/', ".")
}

fn section<'a, E: Deserialize<'a>, T>(
    document: &'a Value,
    path: &str,
    read: impl Fn(E) -> Result<Vec<T>, String>,
) -> Result<Vec<T>, Error> {
    let entries = match document.pointer(path) {
        None | Some(Value::Null) => return Ok(Vec::new()),
        Some(entries) => entries.as_array().ok_or_else(|| Error::NotAList { module: dotted(path) })?,
    };
    let mut all = Vec::new();
    for (number, entry) in (1..).zip(entries) {
        // serde's own error would quote the value.
        let read = E::deserialize(entry).map_err(|_| "has a field of the wrong type".to_owned()).and_then(&read);
        all.extend(read.map_err(|problem| Error::Entry { module: dotted(path), number, problem })?);
    }
    Ok(all)
}

fn run(words: &[&str]) -> Action {
    Action::Run(Command::Argv(words.iter().map(|&word| word.to_owned()).collect()))
}

impl Account {
    fn name_or_id(&self) -> String {
        self.name.clone().filter(|name| !name.is_empty()).unwrap_or_else(|| self.id.unwrap_or(0).to_string())
    }
}

impl Entry {
    fn write(self) -> Result<Vec<Action>, String> {
        let parts: Vec<_> = match &self.append {
            None => vec![(&self.contents, false)],
            Some(Append::Version2(append)) => vec![(&self.contents, *append)],
            Some(Append::Version3(more)) => {
                let first = self.contents.source.is_some().then_some((&self.contents, false));
                first.into_iter().chain(more.iter().map(|part| (part, true))).collect()
            }
        };
        let write = |(part, append): (&Resource, bool)| {
            Ok(Action::Write(File {
                path: self.path.clone(),
                content: part.read().map_err(|problem| format!("({}) {problem}", self.path))?,
                owner: format!("{}:{}", self.user.name_or_id(), self.group.name_or_id()),
                mode: self.mode.unwrap_or(0o644) & 0o7777,
                append,
            }))
        };
        parts.into_iter().map(write).collect()
    }

    fn make_directory(&self) -> Action {
        let (mode, user, group) =
            (format!("{:o}", self.mode.unwrap_or(0o755)), self.user.name_or_id(), self.group.name_or_id());
        run(&["install", "-d", "-m", &mode, "-o", &user, "-g", &group, "--", &self.path])
    }

    fn link(&self) -> Action {
        let (options, target, path) = (if self.hard { "-fn" } else { "-fns" }, quote(&self.target), quote(&self.path));
        Action::Run(Command::Shell(format!("mkdir -p -- \"$(dirname -- {path})\" && ln {options} -- {target} {path}")))
    }
}

impl Resource {
    fn read(&self) -> Result<Vec<u8>, String> {
        let Some(source) = self.source.as_deref().filter(|source| !source.is_empty()) else { return Ok(Vec::new()) };
        let (kind, payload) = source
            .strip_prefix("data:")
            .and_then(|rest| rest.split_once(','))
            .ok_or("would have to be fetched. Give its content inline")?;
        let mut content = percent_decode(payload).ok_or("has a malformed data URL")?;
        if kind.ends_with(";base64") {
            content = from_base64(&String::from_utf8_lossy(&content))?;
        }
        match self.compression.as_deref().unwrap_or_default() {
            "" => Ok(content),
            "gzip" => gunzip(&content),
            other => Err(format!("has the unknown compression {other:?}")),
        }
    }
}

fn percent_decode(text: &str) -> Option<Vec<u8>> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (escape, rest) = piece.split_at_checked(2)?;
        bytes.extend(hex::decode(escape).ok()?);
        bytes.extend(rest.as_bytes());
    }
    Some(bytes)
}

impl Unit {
    fn checked(self) -> Result<Vec<Self>, String> {
        let is_a_file_name = |unit: &Self| !unit.name.is_empty() && !unit.name.contains('/');
        if is_a_file_name(&self) && self.dropins.iter().all(is_a_file_name) {
            Ok(vec![self])
        } else {
            Err("needs a name with no slash, and so do its dropins".to_owned())
        }
    }

    fn files(&self) -> Vec<Action> {
        let dropins = self.dropins.iter().map(|dropin| (format!("{}.d/{}", self.name, dropin.name), &dropin.contents));
        let write = |(name, contents): (String, &Option<String>)| {
            let content = contents.clone().filter(|text| !text.is_empty())?.into_bytes();
            let path = format!("{UNIT_DIR}/{name}");
            Some(Action::Write(File { path, content, owner: "0:0".to_owned(), mode: 0o644, append: false }))
        };
        [(self.name.clone(), &self.contents)].into_iter().chain(dropins).filter_map(write).collect()
    }

    fn activate(&self) -> Option<Action> {
        let name = quote(&self.name);
        let command = match self.enabled {
            _ if self.mask => format!("systemctl mask --now -- {name}"),
            // Not enabled, or a restart of the node would run a bootstrap that has failed once more.
            Some(true) if self.name == KUBEADM_UNIT => return Some(Action::Start(self.name.clone())),
            // A unit that comes with another distribution, such as ntpd, is not there to be enabled.
            Some(true) => format!("! systemctl cat -- {name} >/dev/null 2>&1 || systemctl enable --now -- {name}"),
            Some(false) => format!("! systemctl cat -- {name} >/dev/null 2>&1 || systemctl disable --now -- {name}"),
            None => return None,
        };
        Some(Action::Run(Command::Shell(command)))
    }
}

impl Login {
    fn add(self) -> Action {
        Action::AddUser(User {
            name: self.name,
            gecos: self.gecos,
            home: self.home_dir,
            shell: self.shell,
            primary_group: self.primary_group,
            groups: self.groups,
            password_hash: self.password_hash,
            ssh_keys: self.ssh_authorized_keys,
            ..User::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::tests::describe;
    use super::*;

    fn read(mut document: Value) -> Result<CloudConfig, Error> {
        document["ignition"] = json!({"version": "2.3.0", "config": {}});
        parse(&document.to_string())
    }

    #[test]
    fn files_come_from_data_urls_in_either_version() {
        let files = json!([
            {"path": "/a", "mode": 384, "user": {"name": "kim"}, "contents": {"source": "data:,a%20b%0A+"}},
            {"path": "/b", "append": true, "contents": {"source": "data:text/plain;charset=utf-8;base64,aGk%3D"}},
            {"path": "/c", "append": [{"source": "data:,more"}]},
        ]);

        let actions = read(json!({"storage": {"files": files}})).unwrap().actions;

        let outline = |action: &Action| {
            let Action::Write(File { content, owner, mode, append, .. }) = action else { panic!("not a file") };
            format!("{:?} {owner} {mode:o} {append}", String::from_utf8_lossy(content))
        };
        let expected = [r#""a b\n+" kim:0 600 false"#, r#""hi" 0:0 644 true"#, r#""more" 0:0 644 true"#];
        assert_eq!(actions.iter().map(outline).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn units_are_written_before_any_starts_and_kubeadm_starts_last() {
        let units = json!([
            {"name": "kubeadm.service", "enabled": true, "contents": "[Unit]"},
            {"name": "old.service", "mask": true, "dropins": [{"name": "10.conf", "contents": "[Unit]"}]},
            {"name": "var-lib-etcd.mount", "enabled": true, "contents": "[Mount]"},
        ]);

        let config = read(json!({"systemd": {"units": units}, "storage": {"disks": [{}], "raid": []}})).unwrap();

        let expected = [
            "write /etc/systemd/system/old.service.d/10.conf",
            "write /etc/systemd/system/kubeadm.service",
            "systemctl|daemon-reload",
            "systemctl mask --now -- old.service",
            "start kubeadm.service",
        ];
        assert_eq!(config.actions.into_iter().map(describe).collect::<Vec<_>>(), expected);
        assert_eq!(config.skipped, ["storage.disks", "var-lib-etcd.mount"]);
    }

    #[test]
    fn an_error_says_where_and_quotes_no_content() {
        let file = |contents| json!({"storage": {"files": [{"path": "/a", "contents": contents}]}});
        let cases = [
            (file(json!({"source": "https://kim:hunter2@localhost/a"})), "(/a) would have to be fetched"),
            (file(json!({"source": "data:,hunter2%é"})), "malformed data URL"),
            (file(json!("hunter2")), "entry 1 of storage.files"),
        ];
        for (document, expected) in cases {
            let message = read(document).err().unwrap().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
    }
}
