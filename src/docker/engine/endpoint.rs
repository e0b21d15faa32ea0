//! Where the engine listens, by the rules of the `docker` command. A machine without one may have Podman.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::EngineError;

const DEFAULT_SOCKET: &str = "/var/run/docker.sock";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Endpoint {
    pub(super) address: String,
    /// The folder with `ca.pem`, `cert.pem` and `key.pem`, if a TCP address is to be dialled with TLS.
    pub(super) certificates: Option<PathBuf>,
    origin: Origin,
}

#[derive(Clone, Debug, PartialEq)]
enum Origin {
    Variable,
    Context(String),
    Default,
}

impl Endpoint {
    /// The first of `DOCKER_HOST`, `DOCKER_CONTEXT`, the current context and the default socket.
    pub(super) fn locate(environment: impl Fn(&str) -> Option<String>) -> Result<Self, EngineError> {
        let variable = |name| environment(name).filter(|value| !value.is_empty());
        let folder = match variable("DOCKER_CONFIG") {
            Some(folder) => PathBuf::from(folder),
            None => PathBuf::from(variable("HOME").unwrap_or_default()).join(".docker"),
        };
        if let Some(address) = variable("DOCKER_HOST") {
            let wants_tls = variable("DOCKER_TLS_VERIFY").or_else(|| variable("DOCKER_TLS")).is_some()
                || address.starts_with("https://");
            let certificates = wants_tls.then(|| variable("DOCKER_CERT_PATH").map_or(folder, PathBuf::from));
            return Ok(Self { address, certificates, origin: Origin::Variable });
        }
        let context = variable("DOCKER_CONTEXT").or_else(|| text_in(&folder.join("config.json"), "/currentContext"));
        let Some(name) = context.filter(|name| !name.is_empty() && name != "default") else {
            let programs = variable("PATH").unwrap_or_default();
            return Ok(Self::on_this_machine(Path::new(DEFAULT_SOCKET), &programs, variable("XDG_RUNTIME_DIR")));
        };
        let Some(address) = text_in(&of_context(&folder, "meta", &name).join("meta.json"), "/Endpoints/docker/Host")
        else {
            return Err(EngineError::UnknownContext { name, folder });
        };
        let certificates = Some(of_context(&folder, "tls", &name).join("docker"));
        let certificates = certificates.filter(|folder| folder.is_dir() || address.starts_with("https://"));
        Ok(Self { address, certificates, origin: Origin::Context(name) })
    }

    /// A Docker that has merely stopped is not passed over, or a home would be set up anew on the other engine.
    fn on_this_machine(dockers: &Path, programs: &str, runtime_folder: Option<String>) -> Self {
        let has = |program| std::env::split_paths(programs).any(|folder| folder.join(program).exists());
        let socket = if dockers.exists() || has("docker") || !has("podman") {
            dockers.to_owned()
        } else {
            let folder = runtime_folder.filter(|_| !rustix::process::geteuid().is_root());
            Path::new(folder.as_deref().unwrap_or("/run")).join("podman/podman.sock")
        };
        Self { address: format!("unix://{}", socket.display()), certificates: None, origin: Origin::Default }
    }

    /// The engine's host, if the address names one.
    pub(super) fn host(&self) -> Option<String> {
        Some(url::Url::parse(&self.address).ok()?.host_str()?.to_owned()).filter(|host| !host.is_empty())
    }

    /// The command that starts the engine.
    pub(crate) fn starter(&self) -> &'static str {
        match (self.address.contains("podman"), self.address.contains("/run/user/")) {
            (true, _) if !cfg!(target_os = "linux") => "podman machine start",
            (false, _) if !cfg!(target_os = "linux") => "docker desktop start",
            (true, true) => "systemctl --user enable --now podman.socket",
            (true, false) => "sudo systemctl enable --now podman.socket",
            (false, true) => "systemctl --user start docker",
            (false, false) => "sudo systemctl start docker",
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Origin::Variable => write!(f, "{} (from DOCKER_HOST)", self.address),
            Origin::Context(name) => write!(f, "{} (from the context {name:?})", self.address),
            Origin::Default => f.write_str(&self.address),
        }
    }
}

/// Docker files a context under the SHA-256 of its name.
fn of_context(folder: &Path, part: &str, name: &str) -> PathBuf {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, name.as_bytes());
    folder.join("contexts").join(part).join(hex::encode(digest))
}

fn text_in(json_file: &Path, pointer: &str) -> Option<String> {
    let document: Value = serde_json::from_slice(&fs::read(json_file).ok()?).ok()?;
    document.pointer(pointer)?.as_str().map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULT_ADDRESS: &str = "unix:///var/run/docker.sock";

    /// Locates the engine for a user whose current context is `rootless`.
    fn locate(variables: &[(&str, &str)]) -> Result<Endpoint, EngineError> {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join(".docker");
        let context = of_context(&folder, "meta", "rootless").join("meta.json");
        fs::create_dir_all(context.parent().unwrap()).unwrap();
        fs::write(context, r#"{"Endpoints": {"docker": {"Host": "unix:///run/user/1/docker.sock"}}}"#).unwrap();
        fs::write(folder.join("config.json"), r#"{"currentContext": "rootless"}"#).unwrap();
        Endpoint::locate(|name| match name {
            "HOME" => Some(home.path().display().to_string()),
            _ => variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string()),
        })
    }

    #[test]
    fn variables_win_over_the_current_context_and_that_over_the_default_socket() {
        let cases: [(&[_], _); 5] = [
            (&[("DOCKER_HOST", "unix:///a.sock"), ("DOCKER_CONTEXT", "rootless")], "unix:///a.sock"),
            (&[("DOCKER_CONTEXT", "default")], DEFAULT_ADDRESS),
            (&[("DOCKER_HOST", "")], "unix:///run/user/1/docker.sock"),
            (&[], "unix:///run/user/1/docker.sock"),
            (&[("DOCKER_CONFIG", "/nonexistent")], DEFAULT_ADDRESS),
        ];
        for (variables, address) in cases {
            assert_eq!(locate(variables).unwrap().address, address, "{variables:?}");
        }
    }

    #[test]
    fn an_unknown_context_is_an_error_and_not_the_default_socket() {
        let error = locate(&[("DOCKER_CONTEXT", "gone")]).unwrap_err();
        assert!(matches!(error, EngineError::UnknownContext { name, .. } if name == "gone"));
    }

    #[test]
    fn tls_is_used_only_where_a_variable_or_the_scheme_asks_for_it() {
        let (host, path) = (("DOCKER_HOST", "tcp://docker:2376"), ("DOCKER_CERT_PATH", "/certs"));
        let certificates = |variables: &[_]| locate(variables).unwrap().certificates;

        assert_eq!(certificates(&[host, path]), None);
        assert_eq!(certificates(&[host, path, ("DOCKER_TLS_VERIFY", "1")]), Some("/certs".into()));
        assert_eq!(certificates(&[("DOCKER_HOST", "https://docker:2376"), path]), Some("/certs".into()));
        assert!(certificates(&[host, ("DOCKER_TLS_VERIFY", "1")]).unwrap().ends_with(".docker"));
    }

    #[test]
    fn podman_is_taken_only_where_there_is_no_trace_of_docker() {
        let cases: [(&[_], _); 4] =
            [(&["podman"], true), (&["podman", "docker"], false), (&["podman", "docker.sock"], false), (&[], false)];
        for (files, is_podman) in cases {
            let folder = tempfile::tempdir().unwrap();
            files.iter().for_each(|file| fs::write(folder.path().join(file), "").unwrap());
            let (socket, programs) = (folder.path().join("docker.sock"), folder.path().to_str().unwrap());
            let address = Endpoint::on_this_machine(&socket, programs, None).address;
            assert_eq!(address.ends_with("/podman.sock"), is_podman, "{files:?}");
        }
    }
}
