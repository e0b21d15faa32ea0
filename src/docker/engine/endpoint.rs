//! Where the engine listens, by the rules of the `docker` command.

use std::{
    fmt, fs,
    net::IpAddr,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::EngineError;

const DEFAULT_ADDRESS: &str = "unix:///var/run/docker.sock";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Endpoint {
    pub(super) address: String,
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
        if let Some(address) = variable("DOCKER_HOST") {
            return Ok(Self { address, origin: Origin::Variable });
        }
        let folder = match variable("DOCKER_CONFIG") {
            Some(folder) => PathBuf::from(folder),
            None => PathBuf::from(variable("HOME").unwrap_or_default()).join(".docker"),
        };
        let context = variable("DOCKER_CONTEXT").or_else(|| text_in(&folder.join("config.json"), "/currentContext"));
        let Some(name) = context.filter(|name| !name.is_empty() && name != "default") else {
            return Ok(Self { address: DEFAULT_ADDRESS.into(), origin: Origin::Default });
        };
        match text_in(&context_file(&folder, &name), "/Endpoints/docker/Host") {
            Some(address) => Ok(Self { address, origin: Origin::Context(name) }),
            None => Err(EngineError::UnknownContext { name, folder }),
        }
    }

    pub(super) fn is_loopback_tcp(&self) -> bool {
        let Ok(uri) = self.address.parse::<http::Uri>() else { return false };
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        matches!(uri.scheme_str(), Some("tcp" | "http"))
            && (host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()))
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
fn context_file(folder: &Path, name: &str) -> PathBuf {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, name.as_bytes());
    folder.join("contexts/meta").join(hex::encode(digest)).join("meta.json")
}

fn text_in(json_file: &Path, pointer: &str) -> Option<String> {
    let document: Value = serde_json::from_slice(&fs::read(json_file).ok()?).ok()?;
    document.pointer(pointer)?.as_str().map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Locates the engine for a user whose current context is `rootless`.
    fn locate(variables: &[(&str, &str)]) -> Result<Endpoint, EngineError> {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join(".docker");
        let context = context_file(&folder, "rootless");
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
    fn only_tcp_addresses_on_this_machine_count_as_loopback() {
        let cases = [
            ("tcp://127.0.0.1:2375", true),
            ("tcp://localhost:2375", true),
            ("tcp://[::1]:2375", true),
            ("tcp://engine.example:2375", false),
            ("ssh://localhost", false),
        ];
        for (address, loopback) in cases {
            let endpoint = Endpoint { address: address.into(), origin: Origin::Variable };
            assert_eq!(endpoint.is_loopback_tcp(), loopback, "{address}");
        }
    }
}
