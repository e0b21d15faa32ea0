//! Brings what an engine elsewhere has published on its 127.0.0.1 to the same ports here.
//!
//! It is a process of its own, so that kubeconfigs work while the daemon is down, as they do with a local engine.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::pin::pin;
use std::time::Duration;

use bollard::query_parameters::EventsOptionsBuilder;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::docker::containers::Containers;
use crate::docker::engine::Engine;
use crate::docker::relay::Relay;
use crate::docker::{self, label, ownership};
use crate::home::error::OnFile;
use crate::home::{Entry, Home, Result};
use crate::host::lock::Target;
use crate::host::{FileLock, wait};
use crate::runtime::accepted;

/// No event tells that a port here has become free.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(10);
const HOME_CHECK: Duration = Duration::from_millis(500);
const RECONNECT_AFTER: Duration = Duration::from_secs(1);

pub(crate) fn is_running(home: &Home) -> Result<bool> {
    let path = home.entry(Entry::ForwarderLock);
    Ok(path.exists() && FileLock::try_take(Target::File(&path)).on_file("lock", &path)?.is_none())
}

/// Ends the forwarder, and waits until it is gone.
pub(crate) async fn stop(home: &Home) -> Result<()> {
    let Ok(lock) = std::fs::File::open(home.entry(Entry::ForwarderLock)) else { return Ok(()) };
    home.remove(Entry::ForwarderLock)?;
    wait::until("the forwarder to exit", wait::PATIENCE, async || Ok(lock.try_lock().is_ok())).await
}

/// Runs until its lock is removed, alone or with the home.
pub(crate) async fn run(home: &Home) -> Result<()> {
    super::serve::detach(home)?;
    let (engine, id) = (Engine::connect().await?, home.require_settings()?.id);
    let relay = Relay::outward(&engine, &id);
    let link = relay.link().await?;
    let (calls, outgoing) = unbounded();
    let mut ports = Ports { engine: &engine, home_id: &id, calls, listeners: BTreeMap::new() };
    ports.update().await?;

    let path = home.entry(Entry::ForwarderLock);
    // A command that asks whether one runs holds the lock for an instant.
    let taken = tokio::time::timeout(HOME_CHECK, FileLock::take(Target::File(&path), || ())).await;
    let Ok(lock) = taken else { return Ok(()) };
    let _lock = lock.on_file("lock", &path)?;
    let held_file = home.open(Entry::ForwarderLock)?;
    let is_held = || path.metadata().and_then(|found| Ok(found.ino() == held_file.metadata()?.ino())).unwrap_or(false);
    let unwanted = async {
        while is_held() {
            tokio::time::sleep(HOME_CHECK).await;
        }
    };
    tokio::select! {
        () = unwanted => {}
        never = relay.carry(link, outgoing, drop) => match never {},
        never = ports.follow() => match never {},
    }
    // A home that has moved starts another forwarder, which needs the relay.
    if held_file.metadata().is_ok_and(|lock| lock.nlink() == 0) {
        relay.remove().await?;
    }
    Ok(())
}

struct Ports<'a> {
    engine: &'a Engine,
    home_id: &'a str,
    calls: UnboundedSender<(SocketAddr, TcpStream)>,
    /// `None` while another program has the port.
    listeners: BTreeMap<SocketAddr, Option<AbortOnDropHandle<()>>>,
}

impl Ports<'_> {
    async fn follow(&mut self) -> Infallible {
        // A claim is a volume, and its creation hands a cluster to this home or to another.
        let filters = HashMap::from([("type", vec!["container", "volume"]), ("event", vec!["create", "start", "die"])]);
        loop {
            let since = (jiff::Timestamp::now() - LOOK_AGAIN_AFTER).as_second().to_string();
            let options = EventsOptionsBuilder::new().since(&since).filters(&filters).build();
            let mut events = pin!(self.engine.docker().events(Some(options)).ready_chunks(1000));
            let mut pause = LOOK_AGAIN_AFTER;
            while self.update().await.is_ok() {
                pause = match tokio::time::timeout(pause, events.next()).await {
                    // The list may lag behind an event, so another look soon follows.
                    Ok(Some(events)) if events.iter().all(Result::is_ok) => HOME_CHECK,
                    Ok(_) => break,
                    Err(_) => LOOK_AGAIN_AFTER,
                };
            }
            tokio::time::sleep(RECONNECT_AFTER).await;
        }
    }

    async fn update(&mut self) -> Result<(), docker::Error> {
        let published = self.published().await?;
        self.listeners.retain(|address, _| published.contains(address));
        for address in published {
            if self.listeners.get(&address).is_some_and(Option::is_some) {
                continue;
            }
            let bound = TcpListener::bind(address).await;
            if let (Err(error), false) = (&bound, self.listeners.contains_key(&address)) {
                tracing::warn!("cannot forward {address} to the engine's: {error}");
            }
            let forward = |listener| {
                let calls = accepted(listener).map(move |stream| Ok((address, stream))).forward(self.calls.clone());
                AbortOnDropHandle::new(tokio::spawn(async move { drop(calls.await) }))
            };
            self.listeners.insert(address, bound.ok().map(forward));
        }
        Ok(())
    }

    /// The relay's own port is left out: commands tell by it whether the engine's ports arrive by themselves.
    async fn published(&self) -> Result<BTreeSet<SocketAddr>, docker::Error> {
        let containers = Containers::new(self.engine);
        let mut all = containers.all().await?;
        all.retain(|it| it.is_active() && !it.published.is_empty() && it.label(label::RELAY_FORMAT).is_none());
        let (members, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.label(label::CLUSTER_ID).is_some());
        let helpers = others
            .into_iter()
            .filter(|it| it.label(label::API_HOME).or(it.label(label::CREATED_BY)) == Some(self.home_id));
        let ours = ownership::owned(&containers, self.home_id, members).await?.into_iter().chain(helpers);
        Ok(ours.flat_map(|it| it.published).map(|(_, address)| address).filter(|it| it.ip().is_loopback()).collect())
    }
}
