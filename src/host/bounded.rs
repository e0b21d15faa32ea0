//! Many calls side by side, but few at a time: each holds a connection, and a process may have only 256 open files.

use futures::stream::{self, Buffered, Collect, Iter, TryCollect};
use futures::{StreamExt, TryStreamExt};

const AT_ONCE: usize = 16;

type Queue<F> = Buffered<Iter<std::vec::IntoIter<F>>>;

/// The outcome of each call, in order.
pub(crate) fn join_all<F: Future>(calls: impl IntoIterator<Item = F>) -> Collect<Queue<F>, Vec<F::Output>> {
    queue(AT_ONCE, calls).collect()
}

/// The same, but it ends with the first error.
pub(crate) fn try_join_all<T, E, F>(calls: impl IntoIterator<Item = F>) -> TryCollect<Queue<F>, Vec<T>>
where
    F: Future<Output = Result<T, E>>,
{
    queue(AT_ONCE, calls).try_collect()
}

/// For calls that hold several connections each, and so need a bound of their own.
pub(crate) fn queue<F: Future>(at_once: usize, calls: impl IntoIterator<Item = F>) -> Queue<F> {
    stream::iter(Vec::from_iter(calls)).buffered(at_once)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn few_calls_are_open_at_once_and_their_outcomes_keep_their_order() {
        let (open, most) = (Cell::new(0), Cell::new(0));
        let calls = (0..300).map(async |number| {
            open.set(open.get() + 1);
            most.set(most.get().max(open.get()));
            tokio::task::yield_now().await;
            open.set(open.get() - 1);
            number
        });
        assert_eq!(join_all(calls).await, Vec::from_iter(0..300));
        assert_eq!(most.get(), AT_ONCE);
    }
}
