//! A server that is asked for a registry's images before the registry is.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Url;

use super::naming;

const DOCKER_HUB: &str = "docker.io";

/// Written `[REGISTRY=]URL`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct RegistryMirror {
    /// As the names of images have it.
    pub(crate) registry: String,
    /// With no `/` at its end.
    pub(crate) url: String,
}

impl FromStr for RegistryMirror {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (registry, url) = text.split_once('=').filter(|(it, _)| !it.contains('/')).unwrap_or((DOCKER_HUB, text));
        let registry =
            if ["index.docker.io", "registry-1.docker.io"].contains(&registry) { DOCKER_HUB } else { registry };
        let host = registry.split_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(registry, |it| it.0);
        if !naming::is_subdomain(host) || !(registry.contains(['.', ':']) || registry == "localhost") {
            return Err(format!("{registry:?} is no registry's name, such as docker.io or ghcr.io"));
        }
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.filter(|url| url.query().is_none() && url.fragment().is_none());
        let url = url.ok_or("expected [REGISTRY=]URL, such as ghcr.io=https://mirror.example")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("a mirror's URL cannot hold credentials".into());
        }
        Ok(Self { registry: registry.to_owned(), url: url.as_str().trim_end_matches('/').to_owned() })
    }
}

impl fmt::Display for RegistryMirror {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.registry, self.url)
    }
}

impl TryFrom<String> for RegistryMirror {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<RegistryMirror> for String {
    fn from(mirror: RegistryMirror) -> Self {
        mirror.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_is_docker_hubs_unless_it_says_otherwise() {
        let cases = [
            ("https://mirror.example/", Ok("docker.io=https://mirror.example")),
            ("index.docker.io=http://cache:5000", Ok("docker.io=http://cache:5000")),
            ("a.example:8443=https://m.example/a=b", Ok("a.example:8443=https://m.example/a=b")),
            ("https://m.example/\"]\n[a", Ok("docker.io=https://m.example/%22][a")),
            ("mirror.example", Err("expected")),
            ("https://m.example/?a=b", Err("expected")),
            ("..=https://m.example", Err("no registry's name")),
            ("quay=https://m.example", Err("no registry's name")),
            ("https://user:pw@m.example", Err("credentials")),
        ];
        for (text, expected) in cases {
            match (text.parse::<RegistryMirror>(), expected) {
                (Err(error), Err(reason)) => assert!(error.contains(reason), "{error}"),
                (found, _) => assert_eq!(found.unwrap().to_string(), expected.unwrap()),
            }
        }
    }
}
