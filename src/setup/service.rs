//! A user service that starts a home's daemon at each login, under systemd or launchd.
//!
//! It only runs `daemon start`, until that succeeds. So it waits for the engine, and it never fights a command that
//! stops or replaces the daemon.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::home::error::OnFile;
use crate::home::{Error, Home, Result};
use crate::host::Progress;
use crate::host::file::{self, if_present};

/// What chooses the engine, or changes what the daemon does. A service gets nothing of the shell's.
const VARIABLES: [&str; 11] = [
    "CAPDOCK_LOG",
    "CAPDOCK_OFFLINE",
    "DOCKER_CERT_PATH",
    "DOCKER_CONFIG",
    "DOCKER_CONTEXT",
    "DOCKER_HOST",
    "DOCKER_TLS",
    "DOCKER_TLS_VERIFY",
    "PATH",
    "TMPDIR",
    "XDG_CACHE_HOME",
];

#[derive(Clone, Copy)]
enum Manager {
    Systemd,
    Launchd,
}

impl Manager {
    const HERE: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };

    fn is_running(self) -> bool {
        matches!(self, Self::Launchd) || Path::new("/run/systemd/system").is_dir()
    }

    /// The service's file, and the link to it that `systemctl enable` would make. That command needs a session.
    fn paths(self, home_id: &str) -> Result<(PathBuf, Option<PathBuf>)> {
        let folder = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        let user = folder("HOME").ok_or(Error::NoHome);
        Ok(match self {
            Self::Launchd => (user?.join(format!("Library/LaunchAgents/capdock.{home_id}.plist")), None),
            Self::Systemd => {
                let units = folder("XDG_CONFIG_HOME").map_or_else(|| user.map(|it| it.join(".config")), Ok)?;
                let (units, name) = (units.join("systemd/user"), format!("capdock-{home_id}.service"));
                (units.join(&name), Some(units.join("default.target.wants").join(name)))
            }
        })
    }

    fn definition(self, home_id: &str, program: &str, environment: &[(&str, String)]) -> String {
        match self {
            Self::Systemd => unit(program, environment),
            Self::Launchd => property_list(home_id, program, environment),
        }
    }
}

/// Installs the service, or brings it up to date, and starts the daemon. Returns the service's file.
pub(crate) async fn enable(home: &Home, progress: &dyn Progress) -> Result<PathBuf> {
    if !Manager::HERE.is_running() {
        return Err(Error::NoServiceManager);
    }
    let id = super::connect(home, progress).await?.settings.id;
    let program = own_path().map_err(|source| Error::Process { doing: "find capdock's own path", source })?;
    let inherited = VARIABLES.into_iter().filter_map(|name| Some((name, env::var(name).ok()?)));
    let environment: Vec<_> = inherited.chain([("CAPDOCK_HOME", home.path().display().to_string())]).collect();
    let definition = Manager::HERE.definition(&id, &program.display().to_string(), &environment);

    let (path, link) = Manager::HERE.paths(&id)?;
    let folder = file::folder_of(link.as_ref().unwrap_or(&path));
    fs::create_dir_all(folder).on_file("create", folder)?;
    file::replace(&path, definition.as_bytes()).on_file("write", &path)?;
    if let Some(link) = link.filter(|link| !link.exists()) {
        std::os::unix::fs::symlink(&path, &link).on_file("create", &link)?;
    }
    Ok(path)
}

/// By a link on the PATH if there is one, since a package manager removes what that leads to with each upgrade.
fn own_path() -> io::Result<PathBuf> {
    let real = env::current_exe()?.canonicalize()?;
    let folders = env::var_os("PATH").unwrap_or_default();
    let mut links = env::split_paths(&folders).filter(|it| it.is_absolute()).map(|folder| folder.join("capdock"));
    Ok(links.find(|link| link.canonicalize().is_ok_and(|target| target == real)).unwrap_or(real))
}

/// Removes the service, and says whether there was one. The daemon runs on.
pub(crate) fn disable(home_id: &str) -> Result<bool> {
    let Ok((path, link)) = Manager::HERE.paths(home_id) else { return Ok(false) };
    if let Some(link) = link {
        if_present(fs::remove_file(&link)).on_file("remove", &link)?;
    }
    Ok(if_present(fs::remove_file(&path)).on_file("remove", &path)?.is_some())
}

/// Whether the user is to be told of the service. Each home says yes only once.
pub(crate) async fn offer(home: &Home, progress: &dyn Progress) -> Result<bool> {
    let _lock = home.lock(progress).await?;
    let mut settings = home.require_settings()?;
    let is_possible = Manager::HERE.is_running() && settings.in_cluster.is_none();
    let is_missing = || Manager::HERE.paths(&settings.id).is_ok_and(|(path, _)| !path.exists());
    if settings.service_was_offered || !is_possible || !is_missing() {
        return Ok(false);
    }
    settings.service_was_offered = true;
    home.store_settings(&settings).map(|()| true)
}

fn unit(program: &str, environment: &[(&str, String)]) -> String {
    let quote = |text: &str| {
        format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('%', "%%"))
    };
    let variable = |(name, value): &(&str, String)| format!("Environment={}\n", quote(&format!("{name}={value}")));
    format!(
        "[Unit]\nDescription=capdock's daemon\nStartLimitIntervalSec=0\n\n\
         [Service]\nType=oneshot\nRemainAfterExit=yes\nRestart=on-failure\nRestartSec=5\n\
         ExecCondition=/bin/sh -c 'test -e \"$$CAPDOCK_HOME/settings.json\"'\n\
         ExecStart={} daemon start\n{}\n\
         [Install]\nWantedBy=default.target\n",
        quote(program),
        environment.iter().map(variable).collect::<String>()
    )
}

fn property_list(home_id: &str, program: &str, environment: &[(&str, String)]) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let variable = |(name, value): &(&str, String)| format!("<key>{name}</key>{}", string(value));
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key><string>capdock.{home_id}</string>
  <key>ProgramArguments</key><array>{}</array>
  <key>EnvironmentVariables</key><dict>{}</dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>AbandonProcessGroup</key><true/>
</dict>
</plist>
"#,
        [program, "daemon", "start"].map(string).concat(),
        environment.iter().map(variable).collect::<String>()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_text_in_either_definition() {
        let environment = [("CAPDOCK_HOME", "/a \"b\" 100%h\\<&\nExecStop=c".to_owned())];
        let [unit, list] =
            [Manager::Systemd, Manager::Launchd].map(|it| it.definition("0a", "/my bin/%u", &environment));

        assert!(unit.contains("\nExecStart=\"/my bin/%%u\" daemon start\n"), "{unit}");
        assert!(unit.contains(r#"Environment="CAPDOCK_HOME=/a \"b\" 100%%h\\<&\nExecStop=c""#), "{unit}");
        assert!(list.contains("<string>/a \"b\" 100%h\\&lt;&amp;\nExecStop=c</string>"), "{list}");
    }
}
