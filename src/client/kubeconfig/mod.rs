//! The user's access to a cluster, and its context in their kubeconfig.

mod access;
mod as_kind;
mod entries;
mod file;
mod history;
mod mark;

use std::path::{Path, PathBuf};
use std::{fmt, io};

use futures::future::join_all;
use kube::Client;

use self::access::Access;
use self::entries::Kubeconfig;
use self::mark::{MANAGEMENT_API, Mark};
use super::view::{Backend, View};
use super::{ClusterName, DEFAULT_NAMESPACE};
use crate::home::{Home, ManagementApi, kubeconfigs};
use crate::workload::Unreachable;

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
    #[error(transparent)]
    Unusable(Unreachable),
}

fn remedy(failed_write: &io::Error) -> &'static str {
    if file::is_full_disk(failed_write) { "It is as it was. Free some space" } else { "Make it writable" }
}

/// `capdock-NAME`, or `capdock-NAMESPACE/NAME` outside the default namespace.
fn context_name(cluster: &ClusterName) -> String {
    match cluster.namespace.as_str() {
        _ if *cluster == MANAGEMENT_API => "capdock-management".to_owned(),
        DEFAULT_NAMESPACE => format!("capdock-{}", cluster.name),
        namespace => format!("capdock-{namespace}/{}", cluster.name),
    }
}

/// A kubeconfig for this cluster alone.
pub(crate) async fn standalone(client: &Client, cluster: &ClusterName) -> super::Result<String> {
    let access = Access::of(client, &View::load(client, cluster).await?).await?;
    let (mut config, context) = (Kubeconfig::default(), context_name(cluster));
    config.insert(&context, &access, None);
    config.switch_to(&context);
    Ok(config.to_yaml())
}

/// A client of the cluster's own API.
pub(crate) async fn connect(client: &Client, cluster: &ClusterName) -> super::Result<Client> {
    let address = access::address(client, &View::load(client, cluster).await?).await?;
    Ok(address.client().await.map_err(Error::Unusable)?)
}

/// A context that has been written.
#[derive(Debug, PartialEq)]
pub(crate) struct Added {
    pub(crate) file: PathBuf,
    pub(crate) context: String,
    pub(crate) is_current: bool,
    /// The usual name, if that belongs to something else.
    taken: Option<String>,
}

impl fmt::Display for Added {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = if self.is_current { "kubectl's current context is now" } else { "Its kubectl context is" };
        write!(f, "{subject} {}, in {}.", self.context, self.file.display())?;
        self.taken
            .iter()
            .try_for_each(|taken| write!(f, "\nThe entries called {taken} are not this cluster's, and stay."))
    }
}

/// The files in which the user's kubectl looks for contexts.
#[derive(Clone)]
pub(crate) struct Contexts {
    files: Vec<PathBuf>,
    home: PathBuf,
    /// Whether a cluster's new context leaves the current one as it is.
    keeps_current: bool,
}

impl Contexts {
    /// The files of `$KUBECONFIG`, or else `~/.kube/config`.
    pub(crate) fn locate(home: &Home) -> Self {
        let mut files = kubeconfigs::of_user();
        // The daemon reads the home's own kubeconfig, so its current context must stay the management API.
        let management = home.kubeconfig_path().canonicalize().unwrap_or_else(|_| home.kubeconfig_path());
        files.retain(|file| file.canonicalize().as_ref().unwrap_or(file) != &management && !is_device(file));
        Self { files, home: home.path().to_owned(), keeps_current: false }
    }

    /// For a cluster that the user's kubeconfig is to know nothing of.
    pub(crate) fn none(home: &Home) -> Self {
        Self { files: Vec::new(), home: home.path().to_owned(), keeps_current: false }
    }

    pub(crate) fn keeping_current(self, keeps_current: bool) -> Self {
        Self { keeps_current, ..self }
    }

    /// The context that kubectl would use now.
    pub(crate) async fn current(&self) -> Option<String> {
        self.readable().await.iter().map(Kubeconfig::current).find(|name| !name.is_empty()).map(str::to_owned)
    }

    async fn readable(&self) -> Vec<Kubeconfig> {
        join_all(self.files.iter().map(|path| file::read(path))).await.into_iter().flatten().collect()
    }

    /// Where kubectl puts what is new: the first file that exists, or else the last.
    fn target(&self) -> Option<&Path> {
        self.files.iter().find(|file| file.exists()).or(self.files.last()).map(PathBuf::as_path)
    }

    /// Fails now if [`Self::add`] would find a malformed file later.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.target().and_then(file::try_read).transpose().map(drop)
    }

    /// Adds the cluster's context. `None` if there is no file to write to.
    ///
    /// Where its name belongs to something else it gets a number, after a character that no cluster's name has.
    async fn add(&self, cluster: &ClusterName, access: &Access) -> Result<Option<Added>, Error> {
        self.add_as(cluster, access, None).await
    }

    /// The same, and also under the name that kind would give it, if that is free.
    async fn add_as(
        &self,
        cluster: &ClusterName,
        access: &Access,
        kinds: Option<String>,
    ) -> Result<Option<Added>, Error> {
        let Some(target) = self.target() else { return Ok(None) };
        // An entry would hide its namesakes in the other files. kubectl could not use one that cannot be read.
        let mut others = Vec::new();
        for path in self.files.iter().filter(|path| *path != target) {
            others.extend(file::read(path).await.ok().map(|mut config| {
                self.reclaim(&mut config, cluster, access);
                config
            }));
        }
        let (usual, mark) = (context_name(cluster), Mark::new(&self.home, cluster));
        let is_ours = |mark: &Mark| mark.is_for(cluster) && mark.is_of(&self.home);
        let (context, is_current) = file::edit(target, |config| {
            self.reclaim(config, cluster, access);
            let earlier = config.clusters_where(|mark, _| is_ours(mark));
            let mut names = earlier.into_iter().chain([usual.clone()]).chain((2..).map(|at| format!("{usual}_{at}")));
            let is_free = |name: &String| !others.iter().chain([&*config]).any(|it| it.has_foreign(name, is_ours));
            let name = names.find(is_free).unwrap_or_default();
            let kinds = kinds.clone().filter(is_free);
            config.insert(&name, &access.or_as_good(config.access_named(&name)), Some(&mark));
            kinds.inspect(|kinds| config.repeat_as_kind(&name, kinds, &mark));
            if !self.keeps_current {
                config.enter(&name);
            }
            let is_current = config.current() == name;
            (name, is_current)
        })
        .await?;
        let taken = Some(usual).filter(|usual| *usual != context);
        Ok(Some(Added { file: target.to_owned(), context, is_current, taken }))
    }

    /// Sees to it that kubectl has a context for the home's management API, and returns its name.
    ///
    /// It never becomes the current one. `None` if there is no file to write to.
    pub(crate) async fn adopt_management(&self, home: &Home) -> super::Result<Option<String>> {
        let malformed = |reason| Error::Malformed { path: home.kubeconfig_path(), reason };
        let access = Kubeconfig::parse(&home.read_kubeconfig()?).map_err(malformed)?.access();
        let access = access.ok_or_else(|| malformed("it has no context".to_owned()))?;
        if let ManagementApi::External { context } = home.require_settings()?.api
            && self.readable().await.iter().any(|config| config.server_of(&context) == Some(access.server()))
        {
            return Ok(Some(context));
        }
        let added = self.clone().keeping_current(true).add(&MANAGEMENT_API, &access).await?;
        Ok(added.map(|added| added.context))
    }

    /// Adds the context of a cluster that is up, as [`Self::add`] does.
    pub(crate) async fn adopt(&self, client: &Client, view: &View) -> super::Result<Option<Added>> {
        let access = Access::of(client, view).await?.lasting(client, view).await?;
        let has_containers = view.infrastructure.as_ref().is_some_and(|it| matches!(it.backend(), Backend::Docker(_)));
        Ok(self.add_as(&view.name(), &access, has_containers.then(|| as_kind::name(&view.name()))).await?)
    }

    /// Makes this home's the entries that a move or a renamed home has left of this very cluster.
    fn reclaim(&self, config: &mut Kubeconfig, cluster: &ClusterName, access: &Access) {
        let is_stray = |mark: &Mark| mark.is_for(cluster) && mark.is_homeless();
        let names = config.clusters_where(|mark, entry| is_stray(mark) && access.is_for(entry));
        config.remark(|mark, name| {
            (is_stray(&mark) && names.iter().any(|it| it == name)).then(|| Mark::new(&self.home, cluster))
        });
    }

    /// Does so before a cluster goes, while its Secret can tell its entries from those of a namesake.
    ///
    /// Whatever fails here leaves the entries alone, and is no reason to keep the cluster.
    pub(crate) async fn reclaim_for_removal(&self, client: &Client, view: &View) {
        let Ok(access) = Access::of(client, view).await else { return };
        for path in &self.files {
            let _ = file::edit(path, |config| self.reclaim(config, &view.name(), &access)).await;
        }
    }

    /// Removes what [`Self::add`] wrote for a cluster, and returns the names of the contexts.
    pub(crate) async fn remove(&self, cluster: &ClusterName) -> Result<Vec<String>, Error> {
        self.remove_where(|mark| mark.is_for(cluster) && mark.is_of(&self.home)).await
    }

    /// Removes the contexts of every cluster of this home, and of its management API.
    pub(crate) async fn remove_all(&self) -> Result<Vec<String>, Error> {
        self.remove_where(|mark| mark.is_of(&self.home)).await
    }

    /// Removes the contexts of this home's other clusters.
    pub(crate) async fn remove_all_but(&self, kept: &[ClusterName]) -> Result<Vec<String>, Error> {
        let kept = [kept, &[MANAGEMENT_API]].concat();
        self.remove_where(|mark| mark.is_of(&self.home) && !kept.iter().any(|cluster| mark.is_for(cluster))).await
    }

    /// The contexts of clusters that have moved outlive the home that added them, and go with `down` in their new one.
    pub(crate) async fn release(&self, clusters: &[ClusterName]) -> Result<(), Error> {
        let release = |mark: Mark, _: &str| clusters.iter().any(|it| mark.is_for(it)).then(|| mark.released());
        for path in &self.files {
            file::edit(path, |config| config.remark(release)).await?;
        }
        Ok(())
    }

    async fn remove_where(&self, doomed: impl Fn(&Mark) -> bool) -> Result<Vec<String>, Error> {
        // One file may name a context of another as the current one.
        let (mut contexts, mut remains) = (Vec::new(), Vec::new());
        for path in &self.files {
            let mut config = file::read(path).await?;
            contexts.extend(config.remove(&doomed));
            remains.push(config);
        }
        for path in &self.files {
            file::edit(path, |config| {
                let before = config.current().to_owned();
                config.remove(&doomed);
                // The user may have deleted the earlier context meanwhile.
                let exists = remains.iter().chain([&*config]).any(|it| it.has_context(config.current()));
                if contexts.contains(&before) && !exists {
                    config.switch_to("");
                }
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
