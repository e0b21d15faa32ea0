//! Finding and removing what is left in Docker of clusters, machines and installations that are gone.
//!
//! An object is stored before anything is made for it. So Docker is read first, and whatever was there and has no
//! object afterwards is not merely early. Docker is then read again, since a move takes the claim before the objects.

mod homes;
mod judge;
pub(crate) mod lock;
mod owners;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use self::judge::Scope;
pub(crate) use self::lock::postpone;
use self::owners::Owners;
use crate::api::provider::Provider;
use crate::client::{self, Result};
use crate::docker::engine::Engine;
use crate::docker::inventory::{self, Item, Kind};
use crate::home::{Home, Reading, embedded};
use crate::host::{Progress, wait};
use crate::install;

/// A daemon needs a moment to notice that its home was wiped, and to stop its API.
const DAEMON_EXIT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "cannot tell what is left over, and removed nothing: {0}\n`capdock daemon start` starts an embedded API. \
         If the management cluster is gone, `capdock init` takes a new one, and `capdock uninstall --force` removes all."
    )]
    Blind(Box<client::Error>),
    #[error("a restore or another prune is under way in this home. Try again when it has ended")]
    Busy,
    #[error("the home {id} is not gone: {evidence}")]
    Alive { id: String, evidence: String },
}

#[derive(Debug)]
pub(crate) struct Survey {
    pub(crate) leftovers: Vec<Leftover>,
    pub(crate) strangers: Vec<Stranger>,
    /// What is left alone, though it may be a leftover of this home.
    doubts: BTreeSet<String>,
}

impl Survey {
    /// Whether this home or its directory may have more leftovers than are listed.
    pub(crate) fn is_doubtful(&self) -> bool {
        !self.doubts.is_empty() || self.strangers.iter().any(|stranger| stranger.was_here)
    }
}

/// The JSON of this type is part of the command line's promise.
#[derive(Debug, Serialize)]
pub(crate) struct Leftover {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    pub(crate) reason: String,
    pub(crate) removed: bool,
    #[serde(skip)]
    pub(crate) item: Item,
}

/// Another home, whose directory is gone. It may only be out of sight, so it is pruned only by name.
#[derive(Debug, PartialEq)]
pub(crate) struct Stranger {
    pub(crate) home: String,
    pub(crate) directory: PathBuf,
    /// The directory is this home's.
    was_here: bool,
    /// What of it still runs, such as "its management API".
    pub(crate) running: Option<String>,
}

/// What this home, and earlier installations in its directory, have left behind. It changes nothing.
pub(crate) async fn find(home: &Home, progress: &dyn Progress) -> Result<Survey> {
    Pruning { home, also: &[] }.find(progress).await
}

pub(crate) struct Pruning<'a> {
    pub(crate) home: &'a Home,
    /// The IDs of homes whose running clusters may go too: others that the user says are gone, or this one.
    pub(crate) also: &'a [String],
}

impl Pruning<'_> {
    pub(crate) async fn find(&self, progress: &dyn Progress) -> Result<Survey> {
        let _lock = lock::take(self.home).await?;
        let engine = Engine::connect().await?;
        let mut survey = self.survey(&engine).await?;
        if let Some(earlier) = survey.strangers.iter().find(|stranger| stranger.was_here) {
            let has_stopped = async || Ok::<_, client::Error>(!embedded::is_serving(&engine, &earlier.home).await?);
            if wait::until("the API of a wiped home to stop", DAEMON_EXIT, has_stopped).await.is_ok() {
                survey = self.survey(&engine).await?;
            }
        }
        survey.doubts.iter().for_each(|doubt| progress.note(doubt));
        Ok(survey)
    }

    pub(crate) async fn survey(&self, engine: &Engine) -> Result<Survey> {
        let before = inventory::take(engine).await?;
        let own = self.home.settings()?.map(|settings| settings.id);
        let (owners, knows_since) = match &own {
            Some(id) => self.owners(id, &before).await.map_err(|cause| Error::Blind(cause.into()))?,
            None => Default::default(),
        };
        let (gone, strangers) = homes::sort(self.home, own.as_deref(), self.also, &before)?;
        let scope = Scope { own: own.as_deref(), owners: &owners, knows_since, gone: &gone };

        let after = inventory::take(engine).await?;
        let still = scope.leftovers(&after);
        let leftovers = scope.leftovers(&before).into_iter().filter(|it| it.is_among(&still)).collect();
        Ok(Survey { leftovers, strangers, doubts: scope.doubts(&before) })
    }

    async fn owners(&self, id: &str, inventory: &[Item]) -> Result<(Owners, Option<Timestamp>)> {
        let client = Reading::of_home(self.home).await?.client;
        // A home without the Docker provider has neither its kinds nor any container.
        if judge::members_of(id, inventory).next().is_none() {
            return Ok(Default::default());
        }
        let since = install::installed_at(&client, Provider::Docker).await?;
        Ok((Owners::read(&client).await?, since.filter(|_| !self.also.iter().any(|named| named == id))))
    }
}

impl Leftover {
    fn new(item: &Item, reason: String) -> Self {
        Self { kind: item.kind, name: item.name.clone(), reason, removed: false, item: item.clone() }
    }

    pub(crate) fn is_among(&self, others: &[Self]) -> bool {
        others.iter().any(|other| other.kind == self.kind && other.item.id == self.item.id)
    }
}
