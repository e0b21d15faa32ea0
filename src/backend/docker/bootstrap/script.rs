//! Translates cloud-config into one shell script, which `runner.sh` runs.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{kubeadm, patches};
use crate::backend::cloud_config::{Action, Command, File, User};
use crate::render::redact::redact;
use crate::render::shell::quote;

const MAX_STEP_CHARS: usize = 300;

const PRELUDE: &str = r#"set -eu
dir=$1
step() {
  { cat "$dir/current"; printf '+ %s\n' "$1"; } >>"$dir/output"
  : >"$dir/current"
  printf '%s\n' "$1" >"$dir/step"
}
"#;

/// The first action that fails ends the script, with that action's exit code.
pub(super) fn translate(actions: &[Action], rootless: bool) -> String {
    let mut script = PRELUDE.to_owned();
    for action in actions {
        let (step, commands) = match action {
            Action::Write(file) => (format!("writing {}", file.path), write(file, rootless)),
            Action::AddUser(user) => (format!("adding the user {}", user.name), add(user)),
            Action::Run(Command::Shell(line)) => (format!("`{}`", line.trim()), format!("sh -c -- {}", quote(line))),
            // In a subshell and through `exec`, so that `exit` or `cd` cannot act on the script itself.
            Action::Run(Command::Argv(words)) => (format!("`{}`", words.join(" ")), format!("(exec {})", join(words))),
            Action::Start(unit) => (format!("the unit {unit}"), start(unit)),
        };
        script += &format!("step {}\n{commands}\n", quote(&one_line(&redact(&step))));
    }
    script
}

fn join(words: &[impl AsRef<str>]) -> String {
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

fn one_line(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(MAX_STEP_CHARS) {
        Some((end, _)) => format!("{}...", line.split_at(end).0),
        None => line,
    }
}

/// The unit is systemd's child, so a timeout does not reach it and its output goes to the journal.
fn start(unit: &str) -> String {
    format!(
        "unit={}\ntrap 'systemctl --no-block stop -- \"$unit\"' TERM\ncode=0\n\
         systemctl start -- \"$unit\" 2>/dev/null || code=$?\n\
         journalctl --sync || true\njournalctl --quiet --no-pager --output=cat --unit=\"$unit\" || true\n\
         [ $code = 0 ] || exit $code",
        quote(unit)
    )
}

fn write(file: &File, rootless: bool) -> String {
    let adapted = kubeadm::adapt(&file.path, &file.content, rootless);
    let content = BASE64_STANDARD.encode(adapted.as_ref().map_or(file.content.as_slice(), |it| it.content.as_bytes()));
    let patches = adapted.filter(|it| it.needs_patches).map(|_| patches::script() + "\n").unwrap_or_default();
    let redirect = if file.append { ">>" } else { ">" };
    // chown clears a setuid bit, so chmod comes last. Until then only root can read a new file.
    format!(
        "{patches}path={path}\nmkdir -p -- \"$(dirname -- \"$path\")\"\n\
         (umask 077; base64 -d {redirect}\"$path\") <<'END-OF-FILE'\n{content}\nEND-OF-FILE\n\
         chown -- {owner} \"$path\"\nchmod {mode:o} -- \"$path\"",
        path = quote(&file.path),
        owner = quote(&file.owner),
        mode = file.mode,
    )
}

fn add(user: &User) -> String {
    let mut lines = vec![format!("user={}", quote(&user.name))];
    let groups = user.primary_group.iter().chain(&user.groups);
    lines.extend(groups.map(|group| format!("groupadd --force -- {}", quote(group))));

    let password =
        user.password_hash.as_ref().map(|hash| if user.lock_password { format!("!{hash}") } else { hash.clone() });
    let options = [
        ("--comment", user.gecos.clone()),
        ("--home-dir", user.home.clone()),
        ("--shell", user.shell.clone()),
        ("--gid", user.primary_group.clone()),
        ("--groups", (!user.groups.is_empty()).then(|| user.groups.join(","))),
        ("--password", password),
        ("--expiredate", user.inactive.then(|| "1".to_owned())),
    ];
    let options: Vec<_> = options.into_iter().filter_map(|(flag, value)| Some(format!("{flag}={}", value?))).collect();
    // Like cloud-init, this leaves an existing user's account as it is, and still grants what follows.
    lines.push(format!("id -- \"$user\" >/dev/null 2>&1 || useradd --create-home {} -- \"$user\"", join(&options)));

    if !user.sudo_rules.is_empty() {
        let rules: Vec<_> = user.sudo_rules.iter().map(|rule| format!("{} {rule}", user.name)).collect();
        lines.push("mkdir -p /etc/sudoers.d".to_owned());
        lines.push(format!("(umask 337; printf '%s\\n' {} >>/etc/sudoers.d/90-cloud-init-users)", join(&rules)));
    }
    if !user.ssh_keys.is_empty() {
        lines.push(r#"ssh=$(getent passwd -- "$user" | cut -d: -f6)/.ssh"#.to_owned());
        let keys = join(&user.ssh_keys);
        lines.push(format!(r#"(umask 077; mkdir -p "$ssh"; printf '%s\n' {keys} >>"$ssh/authorized_keys")"#));
        lines.push(r#"chown -R -- "$user:" "$ssh""#.to_owned());
    }
    lines.join("\n")
}
