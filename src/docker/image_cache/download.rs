//! Layers, which each node reads from the store while they arrive there.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, stream};
use tokio::sync::watch;

use super::flights::{self, Flights, News};
use super::store::{Digest, Store};
use super::upstream::{self, Upstream};
use super::{Refusal, Repository};

const CHUNK_BYTES: u64 = 1 << 18;

#[derive(Clone)]
struct Arrival {
    file: Arc<File>,
    size: Option<u64>,
    written: u64,
}

type State = Result<Arrival, Refusal>;

#[derive(Clone, Default)]
pub(super) struct Downloads(Flights<State>);

impl Downloads {
    /// Its size, if that is known, and its content.
    pub(super) async fn blob(
        &self,
        store: &Store,
        upstream: &Arc<Upstream>,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<(Option<u64>, impl Stream<Item = io::Result<Bytes>> + use<>), Refusal> {
        let mut news = self.0.join(&digest.to_string(), |state| {
            let (store, upstream) = (store.clone(), upstream.clone());
            let (repository, digest) = (repository.clone(), digest.clone());
            async move {
                if let Err(refusal) = obtain(&store, &upstream, &repository, &digest, &state).await {
                    state.send_replace(Some(Err(refusal)));
                }
            }
        });
        let size = flights::first(&mut news).await??.size;
        Ok((size, stream::try_unfold((news, 0), next_chunk)))
    }
}

async fn obtain(
    store: &Store,
    upstream: &Upstream,
    repository: &Repository,
    digest: &Digest,
    state: &watch::Sender<Option<State>>,
) -> Result<(), Refusal> {
    if let Some(file) = store.open(digest) {
        let size = file.metadata()?.len();
        state.send_replace(Some(Ok(Arrival { file: Arc::new(file), size: Some(size), written: size })));
        return Ok(());
    }
    let (response, draft) = (upstream.blob(repository, digest).await?, store.draft()?);
    let (file, size) = (Arc::new(draft.reopen()?), response.content_length());
    let report = |written| drop(state.send_replace(Some(Ok(Arrival { file: file.clone(), size, written }))));
    report(0);
    store.add(draft, upstream::content(response), Some(digest), report).await?;
    Ok(())
}

async fn next_chunk((mut news, at): (News<State>, u64)) -> io::Result<Option<(Bytes, (News<State>, u64))>> {
    let has_more = |state: &Option<State>| !matches!(state, Some(Ok(arrival)) if arrival.written == at);
    // The news end with the download.
    let Some(state) = news.wait_for(has_more).await.ok().and_then(|state| state.clone()) else { return Ok(None) };
    let Arrival { file, written, .. } = state.map_err(io::Error::other)?;
    let mut chunk = vec![0; CHUNK_BYTES.min(written - at) as usize];
    let chunk = tokio::task::spawn_blocking(move || file.read_exact_at(&mut chunk, at).map(|()| chunk)).await??;
    let next = at + chunk.len() as u64;
    Ok(Some((chunk.into(), (news, next))))
}
