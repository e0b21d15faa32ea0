//! `capdock prune`: removing the leftovers that the user has confirmed.

use std::collections::BTreeSet;

use crate::client::leftovers::lock;
use crate::client::leftovers::{Leftover, Pruning};
use crate::client::{Error, Result};
use crate::docker::engine::Engine;
use crate::docker::inventory::Kind;
use crate::docker::snapshot;
use crate::host::bounded::join_all;

impl Pruning<'_> {
    /// Removes those that are still leftovers, and marks them. Gives the errors of those that Docker would not remove.
    pub(crate) async fn remove(&self, confirmed: &mut [Leftover]) -> Result<Vec<Error>> {
        let _lock = lock::take(self.home).await?;
        let engine = Engine::connect().await?;
        // The user may have taken any time to confirm.
        let current = self.survey(&engine).await?.leftovers;
        let mut failures = Vec::new();
        for kind in [Kind::Container, Kind::Volume, Kind::Network] {
            let doomed = confirmed.iter_mut().filter(|it| it.kind == kind && it.is_among(&current));
            let removals = doomed.map(async |it| it.item.remove(&engine).await.map(|()| it.removed = true));
            failures.extend(join_all(removals).await.into_iter().filter_map(|outcome| Some(outcome.err()?.into())));
            // A claim must outlast its containers, or they would fall to the home that created them.
            if !failures.is_empty() {
                return Ok(failures);
            }
        }
        // A snapshot's images go with its volume.
        let homes: BTreeSet<_> =
            confirmed.iter().filter(|it| it.removed).filter_map(|it| it.item.snapshot_of()).collect();
        for home in homes {
            failures.extend(snapshot::remove_snapshots(&engine, home).await.err().map(Error::from));
        }
        Ok(failures)
    }
}
