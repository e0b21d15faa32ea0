//! The user's access to a cluster, and its context in their kubeconfig.

mod entries;
mod file;

use std::path::{Path, PathBuf};
use std::{env, io};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

use self::entries::{Access, Kubeconfig, Mark};
use super::input::text;
use super::view::View;
use super::{ClusterName, DEFAULT_NAMESPACE, Doing};
use crate::api::keys::annotation;
use crate::contract::secrets;
use crate::management::Home;

/// The home in the mark of a cluster that has moved.
const ANY_HOME: &str = "";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot read the kubeconfig {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write the kubeconfig {}: {source}\n{}, or point KUBECONFIG at another file.", path.display(), remedy(source))]
    Write { path: PathBuf, source: io::Error },
    #[error(
        "{} is not a valid kubeconfig, and was left untouched: {reason}\nCorrect it, or point KUBECONFIG at another file.",
        path.display()
    )]
    Malformed { path: PathBuf, reason: String },
    #[error("the kubeconfig is locked\nIf no kubectl, kind or capdock is writing it, remove {}.", lock.display())]
    Locked { lock: PathBuf },
    #[error("cluster {0} has no kubeconfig yet: its control plane is not up\n`capdock describe cluster {args}` says what it waits for.", args = .0.arguments())]
    NotUp(ClusterName),
    #[error("Secret {0}-kubeconfig is missing, or its key `value` holds no kubeconfig")]
    Secret(ClusterName),
}

fn remedy(failed_write: &io::Error) -> &'static str {
    if file::is_full_disk(failed_write) { "It is as it was. Free some space" } else { "Make it writable" }
}

/// `capdock-NAME`, or `capdock-NAMESPACE/NAME` outside the default namespace.
pub(crate) fn context_name(cluster: &ClusterName) -> String {
    match cluster.namespace.as_str() {
        DEFAULT_NAMESPACE => format!("capdock-{}", cluster.name),
        namespace => format!("capdock-{namespace}/{}", cluster.name),
    }
}

/// Reads the cluster's admin credentials, with an address that this host can dial.
///
/// They are withheld until the control plane is up: before that, its first machine may still be replaced.
pub(super) async fn access(client: &Client, view: &View) -> super::Result<Access> {
    let cluster = view.name();
    if !view.came_up() {
        return Err(Error::NotUp(cluster).into());
    }
    let name = secrets::kubeconfig_name(&cluster.name);
    let api = Api::<Secret>::namespaced(client.clone(), &cluster.namespace);
    let secret = api.get_opt(&name).await.doing(|| format!("read Secret {name}"))?;
    let access = secret
        .and_then(|secret| secret.data?.remove("value"))
        .and_then(|value| Kubeconfig::parse(&text::decode(&value.0).ok()?).ok()?.access())
        .ok_or(Error::Secret(cluster))?;
    Ok(match view.published(annotation::PUBLISHED_ENDPOINT) {
        Some(endpoint) => access.via(endpoint),
        None => access,
    })
}

/// A kubeconfig for this cluster alone.
pub(crate) async fn standalone(client: &Client, cluster: &ClusterName) -> super::Result<String> {
    let access = access(client, &View::load(client, cluster).await?).await?;
    let (mut config, context) = (Kubeconfig::default(), context_name(cluster));
    config.insert(&context, &access, None);
    config.switch_to(&context);
    Ok(config.to_yaml())
}

/// The files in which the user's kubectl looks for contexts.
pub(crate) struct Contexts {
    files: Vec<PathBuf>,
    home: String,
}

impl Contexts {
    /// The files of `$KUBECONFIG`, or else `~/.kube/config`.
    pub(crate) fn locate(home: &Home) -> Self {
        let mut files: Vec<_> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
            None => env::home_dir().map(|folder| folder.join(".kube/config")).into_iter().collect(),
        };
        // The daemon reads the home's own kubeconfig, so its current context must stay the management API.
        let management = home.kubeconfig_path().canonicalize().unwrap_or_else(|_| home.kubeconfig_path());
        files.retain(|file| file.canonicalize().as_ref().unwrap_or(file) != &management && !is_device(file));
        Self { files, home: home.path().display().to_string() }
    }

    /// Where kubectl puts what is new: the first file that exists, or else the last.
    fn target(&self) -> Option<&Path> {
        self.files.iter().find(|file| file.exists()).or(self.files.last()).map(PathBuf::as_path)
    }

    /// Fails now if [`Self::add`] would find a malformed file later.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.target().and_then(file::try_read).transpose().map(drop)
    }

    /// Adds the cluster's context and makes it the current one. Returns the file, if there is one to write to.
    pub(super) async fn add(&self, cluster: &ClusterName, access: &Access) -> Result<Option<PathBuf>, Error> {
        let Some(target) = self.target() else { return Ok(None) };
        let (context, mark) = (context_name(cluster), Mark::new(&self.home, cluster));
        file::edit(target, |config| {
            config.insert(&context, access, Some(&mark));
            config.switch_to(&context);
        })
        .await?;
        Ok(Some(target.to_owned()))
    }

    /// Adds the context of a cluster that is up, as [`Self::add`] does.
    pub(crate) async fn adopt(&self, client: &Client, view: &View) -> super::Result<Option<PathBuf>> {
        Ok(self.add(&view.name(), &access(client, view).await?).await?)
    }

    /// Removes what [`Self::add`] wrote for a cluster, and returns the names of the contexts.
    pub(crate) async fn remove(&self, cluster: &ClusterName) -> Result<Vec<String>, Error> {
        let ours = [self.home.as_str(), ANY_HOME].map(|home| Mark::new(home, cluster));
        self.remove_where(|mark| ours.contains(mark)).await
    }

    /// The contexts of clusters that have moved outlive the home that added them, and go with `down` in any home.
    pub(crate) async fn release(&self, clusters: &[ClusterName]) -> Result<(), Error> {
        let release = |mark: Mark| match clusters.iter().find(|cluster| mark == Mark::new(&mark.home, cluster)) {
            Some(cluster) => Mark::new(ANY_HOME, cluster),
            None => mark,
        };
        for path in &self.files {
            file::edit(path, |config| config.remark(release)).await?;
        }
        Ok(())
    }

    /// The same for every cluster of this home.
    pub(crate) async fn remove_all(&self) -> Result<Vec<String>, Error> {
        self.remove_where(|mark| mark.home == self.home).await
    }

    async fn remove_where(&self, doomed: impl Fn(&Mark) -> bool) -> Result<Vec<String>, Error> {
        // One file may name a context of another as the current one.
        let mut contexts = Vec::new();
        for path in &self.files {
            contexts.extend(file::read(path).await?.remove(&doomed));
        }
        for path in &self.files {
            file::edit(path, |config| {
                config.remove(&doomed);
                config.switch_away_from(&contexts);
            })
            .await?;
        }
        Ok(contexts)
    }
}

/// `KUBECONFIG=/dev/null` is how people ask for no kubeconfig.
fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

#[cfg(test)]
mod tests;
