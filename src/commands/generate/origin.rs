//! Where a cluster's template comes from, and with it the files of its classes.

use std::fs;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use url::Url;

use super::{Configuration, Result};
use crate::api::naming;
use crate::client::Doing;
use crate::client::input::{self, Source};
use crate::client::template::{Error, Flavor};
use crate::render::variables;

const OWN_PROVIDER: &str = "docker";
const LATEST: &str = "latest";

pub(crate) enum Origin {
    BuiltIn(Flavor),
    /// A template in a provider's repository.
    Repository(PathBuf),
    /// A file, a folder, a URL or standard input.
    Own(PathBuf),
    ConfigMap(Source),
}

impl Origin {
    /// `provider` is `NAME` or `NAME:VERSION`. Only one that is asked for is looked up in the configuration.
    pub(crate) fn of_flavor(
        provider: Option<&str>,
        flavor: Option<&str>,
        configuration: &Configuration,
    ) -> Result<Self> {
        let (name, version) = provider.map_or((OWN_PROVIDER, ""), |it| it.split_once(':').unwrap_or((it, "")));
        let url = provider.and_then(|_| configuration.url_of(name));
        let url = url.map(|url| variables::substitute(url, |variable| configuration.value(variable))).transpose();
        let url =
            url.map_err(|cause| input::Error::Variables { name: format!("the URL of the provider {name}"), cause })?;
        if let Some(components) = url.as_deref().and_then(local_path) {
            let suffix = flavor.map(|flavor| format!("-{flavor}")).unwrap_or_default();
            return Ok(Self::Repository(release(&components, version).join(format!("cluster-template{suffix}.yaml"))));
        }
        if name != OWN_PROVIDER {
            return Err(Error::UnknownProvider(name.to_owned()).into());
        }
        let built_in = |name| Flavor::from_str(name, false).map_err(|_| Error::UnknownFlavor(name.to_owned()));
        Ok(Self::BuiltIn(flavor.map(built_in).transpose()?.unwrap_or_default()))
    }

    pub(crate) async fn of_config_map(client: &Client, namespace: &str, name: &str, key: &str) -> Result<Self> {
        let place = format!("the key {key} of ConfigMap {namespace}/{name}");
        let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
        let found = match naming::is_subdomain(name) {
            true => api.get_opt(name).await.doing(format!("read ConfigMap {name}"))?,
            false => None,
        };
        let text = found.and_then(|found| found.data?.remove(key));
        let absent = || input::Error::Unreadable { name: place.clone(), problem: "it does not exist".to_owned() };
        Ok(Self::ConfigMap(Source::new(&place, &text.ok_or_else(absent)?)))
    }

    pub(super) async fn templates(&self) -> Result<Vec<Source>> {
        Ok(match self {
            Self::BuiltIn(flavor) => vec![flavor.template()],
            Self::Repository(path) | Self::Own(path) => input::read(vec![path.clone()]).await?,
            Self::ConfigMap(source) => vec![source.clone()],
        })
    }

    /// The file that defines a class, if there is one.
    pub(super) async fn class(&self, name: &str) -> Result<Option<Source>> {
        let file = match self {
            Self::BuiltIn(flavor) => return Ok(flavor.class()),
            Self::Repository(path) | Self::Own(path) => input::beside(path, &format!("clusterclass-{name}.yaml")),
            Self::ConfigMap(_) => None,
        };
        match file.filter(|_| naming::is_subdomain(name)) {
            Some(file) => Ok(input::read_if_present(&file).await?),
            None => Ok(None),
        }
    }
}

fn local_path(url: &str) -> Option<PathBuf> {
    if url.starts_with('/') {
        Some(url.into())
    } else {
        Url::parse(url).ok().filter(|it| it.scheme() == "file")?.to_file_path().ok()
    }
}

/// A repository is laid out as `<provider>/<version>/<components file>`.
fn release(components: &Path, version: &str) -> PathBuf {
    let configured = components.parent().unwrap_or(components);
    let folder = if version.is_empty() { configured.to_owned() } else { configured.with_file_name(version) };
    let siblings = folder.parent().filter(|_| folder.ends_with(LATEST)).and_then(|parent| fs::read_dir(parent).ok());
    let releases = siblings.into_iter().flatten().flatten().filter_map(|entry| {
        let version = semver::Version::parse(entry.file_name().to_str()?.trim_start_matches('v')).ok()?;
        Some((version.pre.is_empty(), version, entry.path()))
    });
    releases.max().map_or(folder, |(.., newest)| newest)
}
