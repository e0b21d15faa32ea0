//! Bootstrap data in Ignition's format, version 2.3.
//!
//! Ignition runs no commands: it writes files and units. So the commands become a script, which a unit runs once.

mod container_linux;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::recipe::{HostFile, Recipe, SENTINEL, without_nulls};
use crate::api::bootstrap::{DiskSetup, Encoding, Filesystem, Ntp, Partition, User};
use crate::pki::Sensitive;

// Infrastructure providers know these names.
const UNIT: &str = "kubeadm.service";
const SCRIPT: &str = "/etc/kubeadm.sh";
const DOCUMENTS: &str = "/etc/kubeadm.yml";

const WANTED_AT_BOOT: &str = "[Install]\nWantedBy=multi-user.target\n";

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Error {
    #[error("file {path} {problem}")]
    File { path: String, problem: &'static str },
    #[error("mounts[{0}] needs a filesystem's label or a device, and then a mount point")]
    Mount(usize),
    #[error("Ignition cannot size the partitions of {0} in percent: use layout, or storage.disks in additionalConfig")]
    DiskLayout(String),
    #[error("ignition.containerLinuxConfig.additionalConfig: {0}")]
    Additional(#[from] container_linux::Error),
}

pub(super) fn write(recipe: &Recipe<'_>) -> Result<Sensitive, Error> {
    let Recipe { spec, host, documents, .. } = recipe;
    let own =
        [HostFile::roots(SCRIPT, "0700", &script(recipe)), HostFile::roots(DOCUMENTS, "0600", documents.expose())];
    let settings: Vec<_> = login_files(&host.users).chain(ntp_file(&spec.ntp)).collect();
    let files = settings.iter().chain(&host.files).chain(&own).map(file).collect::<Result<Vec<_>, _>>()?;

    let mut units = vec![kubeadm_unit()];
    units.extend((spec.ntp.enabled == Some(true)).then(|| json!({"name": "ntpd.service", "enabled": true})));
    for (index, mount) in spec.mounts.iter().enumerate() {
        units.push(mount_unit(mount, &spec.disk_setup).ok_or(Error::Mount(index))?);
    }

    let mut config = json!({
        "ignition": {"version": "2.3.0"},
        "passwd": {"users": host.users.iter().map(user).collect::<Value>()},
        "storage": {
            "disks": spec.disk_setup.partitions.iter().map(disk).collect::<Result<Value, _>>()?,
            "filesystems": spec.disk_setup.filesystems.iter().map(filesystem).collect::<Value>(),
            "files": files,
        },
        "systemd": {"units": units},
    });
    let additional = &spec.ignition.container_linux_config;
    if let Some(text) = &additional.additional_config {
        merge(&mut config, container_linux::translate(text, additional.strict == Some(true))?);
    }
    Ok(Sensitive::new(config.to_string()))
}

/// Moving the documents away is what keeps the unit from running again at the next boot.
fn script(recipe: &Recipe<'_>) -> String {
    let ours = [
        recipe.kubeadm(DOCUMENTS),
        format!("mkdir -p /run/cluster-api && echo success > {SENTINEL}"),
        format!("mv {DOCUMENTS} /tmp/"),
    ];
    let commands = recipe.spec.pre_kubeadm_commands.iter().chain(&ours).chain(&recipe.spec.post_kubeadm_commands);
    commands.fold("#!/bin/bash\nset -e\n".to_owned(), |script, command| script + command + "\n")
}

fn kubeadm_unit() -> Value {
    let contents = format!(
        "[Unit]\nDescription=Bootstrap this node with kubeadm\nConditionPathExists={DOCUMENTS}\nAfter=network.target\n\
         [Service]\nType=oneshot\nExecStart=/bin/bash {SCRIPT}\n{WANTED_AT_BOOT}"
    );
    json!({"name": UNIT, "enabled": true, "contents": contents})
}

fn file(file: &HostFile) -> Result<Value, Error> {
    let refuse = |problem| Error::File { path: file.path.clone(), problem };
    let text = file.content.expose();
    let content = match file.encoding {
        None | Some(Encoding::Gzip) => text.as_bytes().to_vec(),
        Some(Encoding::Base64 | Encoding::GzipBase64) => {
            BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).map_err(|_| refuse("is not base64"))?
        }
    };
    let compression = matches!(file.encoding, Some(Encoding::Gzip | Encoding::GzipBase64)).then_some("gzip");
    let mode = u32::from_str_radix(file.permissions.as_deref().unwrap_or("644").trim_start_matches("0o"), 8);
    let mode =
        mode.ok().filter(|&mode| mode <= 0o7777).ok_or_else(|| refuse("needs octal permissions, such as 0644"))?;
    let mut accounts = file.owner.as_deref().unwrap_or_default().split(':').map(account);
    Ok(without_nulls(json!({
        "filesystem": "root",
        "path": file.path,
        "mode": mode,
        "user": accounts.next(),
        "group": accounts.next(),
        "append": file.append,
        "contents": without_nulls(json!({"source": data_url(&content), "compression": compression})),
    })))
}

fn account(name: &str) -> Value {
    match name.trim() {
        "" => Value::Null,
        name => name.parse::<u32>().map_or_else(|_| json!({"name": name}), |id| json!({"id": id})),
    }
}

fn data_url(content: &[u8]) -> String {
    format!("data:,{}", escape(content, b"-._~", "%"))
}

/// Writes each byte that is neither alphanumeric nor `plain` as `prefix` and two hexadecimal digits.
fn escape(bytes: &[u8], plain: &[u8], prefix: &str) -> String {
    let spell = |&byte: &u8| match byte.is_ascii_alphanumeric() || plain.contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("{prefix}{byte:02x}"),
    };
    bytes.iter().map(spell).collect()
}

fn user(user: &User) -> Value {
    let groups =
        user.groups.as_ref().map(|all| all.split(',').map(str::trim).filter(|it| !it.is_empty()).collect::<Value>());
    without_nulls(json!({
        "name": user.name,
        "gecos": user.gecos,
        "groups": groups,
        "homeDir": user.home_dir,
        "shell": user.shell,
        "passwordHash": user.passwd,
        "primaryGroup": user.primary_group,
        "sshAuthorizedKeys": user.ssh_authorized_keys,
    }))
}

/// What Ignition's users have no field for: `sudo`, and logging in by password.
fn login_files(users: &[User]) -> impl Iterator<Item = HostFile> {
    let sudoers = users.iter().filter_map(|User { name, sudo, .. }| {
        // sudo skips a file with a dot in its name.
        let path = format!("/etc/sudoers.d/{}", escape(name.as_bytes(), b"-", "_"));
        Some(HostFile::roots(&path, "0600", &format!("{name} {}\n", sudo.as_ref()?)))
    });
    let unlocked: Vec<_> =
        users.iter().filter(|it| it.lock_password == Some(false)).map(|it| it.name.as_str()).collect();
    let rule = format!("Match User {}\n  PasswordAuthentication yes\nMatch all\n", unlocked.join(","));
    sudoers.chain(
        (!unlocked.is_empty()).then(|| HostFile::roots("/etc/ssh/sshd_config.d/60-passwords.conf", "0600", &rule)),
    )
}

fn ntp_file(ntp: &Ntp) -> Option<HostFile> {
    let servers: String = ntp.servers.iter().map(|server| format!("server {server}\n")).collect();
    let text = format!(
        "{servers}restrict default limited kod nomodify notrap nopeer noquery\nrestrict 127.0.0.1\nrestrict ::1\n"
    );
    (ntp.enabled == Some(true) && !servers.is_empty()).then(|| HostFile::roots("/etc/ntp.conf", "0644", &text))
}

fn disk(disk: &Partition) -> Result<Value, Error> {
    if !disk.disk_layout.is_empty() {
        return Err(Error::DiskLayout(disk.device.clone()));
    }
    // A partition that says nothing takes the whole disk.
    let partitions = (disk.layout == Some(true)).then(|| json!([{}]));
    Ok(without_nulls(json!({"device": disk.device, "wipeTable": disk.overwrite, "partitions": partitions})))
}

fn filesystem(filesystem: &Filesystem) -> Value {
    let mount = json!({
        "device": filesystem.device,
        "format": filesystem.filesystem,
        "label": filesystem.label,
        "wipeFilesystem": filesystem.overwrite,
        "options": filesystem.extra_opts,
    });
    without_nulls(json!({"name": filesystem.label, "mount": without_nulls(mount)}))
}

/// From a filesystem's label or a device, a mount point, and any number of options.
fn mount_unit(mount: &[String], disks: &DiskSetup) -> Option<Value> {
    let [source, point, options @ ..] = mount else { return None };
    let labelled = disks.filesystems.iter().find(|filesystem| filesystem.label.as_ref() == Some(source));
    let device = labelled.map_or(source, |filesystem| &filesystem.device);
    // systemd accepts a mount unit under no other name.
    let steps = point.split('/').filter(|step| !step.is_empty()).map(|step| escape(step.as_bytes(), b":_.", r"\x"));
    let name = format!("{}.mount", steps.collect::<Vec<_>>().join("-"));
    let contents = format!("[Mount]\nWhat={device}\nWhere={point}\nOptions={}\n{WANTED_AT_BOOT}", options.join(","));
    Some(json!({"name": name, "enabled": true, "contents": contents}))
}

/// Lists grow and values are replaced. An entry that repeats a name, such as a unit with a drop-in, adds to the first.
fn merge(base: &mut Value, more: Value) {
    match (base, more) {
        (Value::Object(base), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(base), Value::Array(more)) => {
            for entry in more {
                let name = entry.get("name");
                match base.iter_mut().find(|earlier| name.is_some() && earlier.get("name") == name) {
                    Some(earlier) => merge(earlier, entry),
                    None => base.push(entry),
                }
            }
        }
        (base, more) => *base = more,
    }
}

#[cfg(test)]
mod tests;
