//! Creating many machines in few passes.

use super::may_grow;
use crate::api::keys::annotation;
use crate::object::{Kind, Object};
use crate::runtime::{Pass, Result};

/// After this many, other owners get their turn, and this one makes sure that it is still to grow.
const AT_A_STRETCH: usize = 10;

/// How many machines an owner that has `existing` makes in one pass. Each pass reads all of those, so a fixed number
/// would make the reads grow with the square of the size.
pub(crate) fn batch_size(existing: usize) -> usize {
    existing.max(AT_A_STRETCH)
}

/// Whether an owner that has `made` so many in this pass may make another.
pub(crate) async fn may_extend_batch<K: Kind>(pass: &Pass, owner: &K, cluster: &str, made: usize) -> Result<bool> {
    if made == 0 || !made.is_multiple_of(AT_A_STRETCH) {
        return Ok(true);
    }
    pass.give_way().await;
    // An annotation, such as the one that pauses, changes no generation.
    let holds_back = |owner: K| {
        [annotation::PAUSED, annotation::DISABLE_MACHINE_CREATE].iter().any(|key| owner.annotation(key).is_some())
    };
    Ok(!pass.get(owner.name()).await?.is_none_or(holds_back) && may_grow(pass, owner, cluster).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growing_to_any_size_reads_each_machine_at_most_twice() {
        for size in [30, 300, 3000] {
            let passes = std::iter::successors(Some(0), |&existing| Some(existing + batch_size(existing)));
            assert!(passes.take_while(|&existing| existing < size).sum::<usize>() <= 2 * size, "{size}");
        }
    }
}
