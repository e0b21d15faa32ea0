//! Which homes are gone. An embedded API's labels name its home's directory, and that is the only trace of one.

use std::collections::BTreeMap;
use std::fs;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::time::Duration;

use super::{Error, Kind, Result, Stranger};
use crate::backend::docker::engine::Engine;
use crate::backend::docker::inventory::Item;
use crate::backend::docker::network::{self, Network};
use crate::management::{self, Home, embedded, wait};

const NETWORK_PREFIX: &str = "capdock-";
/// A daemon needs a moment to notice that its home was wiped.
const DAEMON_EXIT: Duration = Duration::from_secs(5);

/// The ID of the home whose own item this is. A network that the user named is no home's.
pub(super) fn home_of(item: &Item) -> Option<&str> {
    match item.kind {
        Kind::Network => item.label(network::FORMAT_LABEL).and(item.name.strip_prefix(NETWORK_PREFIX)),
        Kind::Container | Kind::Volume => item.label(embedded::ID_LABEL).or(item.registry_of()).or(item.snapshot_of()),
    }
}

/// The homes whose items are leftovers, each with the reason, and those that only seem to be gone.
///
/// A home's settings are stored before anything is made for it, so `inventory` must have been taken before this call.
pub(super) async fn sort(
    home: &Home,
    own: Option<&str>,
    named: &[String],
    engine: &Engine,
    inventory: &[Item],
) -> Result<(BTreeMap<String, String>, Vec<Stranger>)> {
    let traces = inventory.iter().filter_map(|item| Some((home_of(item)?, item.label(embedded::PATH_LABEL)?)));
    let mut directories: BTreeMap<_, _> = named.iter().map(|id| (id.as_str(), None)).collect();
    directories.extend(traces.map(|(id, directory)| (id, Some(Path::new(directory)))));

    let (mut gone, mut strangers) = (BTreeMap::new(), Vec::new());
    for (id, directory) in directories {
        let life = if Some(id) == own { Some("it is this one".into()) } else { life(id, directory, engine).await? };
        match (life, named.iter().any(|it| it == id), directory) {
            (Some(evidence), true, _) => return Err(Error::Alive { id: id.to_owned(), evidence }),
            (None, true, _) => drop(gone.insert(id.to_owned(), format!("the home {id} is gone"))),
            (None, false, Some(directory)) if directory == home.path() => {
                gone.insert(id.to_owned(), format!("it is of an earlier installation in {}", directory.display()));
            }
            (None, false, Some(directory)) => strangers.push(Stranger { home: id.into(), directory: directory.into() }),
            (Some(_), false, _) | (None, false, None) => {}
        }
    }
    Ok((gone, strangers))
}

/// What shows that a home still exists, if anything does.
async fn life(id: &str, directory: Option<&Path>, engine: &Engine) -> Result<Option<String>> {
    if let Some(directory) = directory {
        match Home::at(directory.to_owned()).settings() {
            Ok(Some(settings)) if settings.id == id => return Ok(Some(format!("it is in {}", directory.display()))),
            Ok(_) => {}
            Err(error) => return Ok(Some(error.to_string())),
        }
    }
    // CI jobs in containers share an engine, and may each have a home at one path. Their daemons show on the host.
    let network = Network::find(engine, &format!("{NETWORK_PREFIX}{id}")).await.map_err(management::Error::from)?;
    let Some(gateway) = network.map(|network| network.ipv4.gateway) else { return Ok(None) };
    let is_silent = async || Ok(!listens_on(&fs::read_to_string("/proc/net/tcp").unwrap_or_default(), gateway));
    let silence = wait::until("its daemon to exit", DAEMON_EXIT, is_silent).await;
    Ok(silence.err().map(|_| format!("its daemon listens on {gateway}")))
}

/// `sockets` is the kernel's table. Off Linux it is empty.
pub(super) fn listens_on(sockets: &str, address: IpAddr) -> bool {
    const LISTENING: &str = "0A";
    let listener = |line: &str| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let word = u32::from_str_radix(columns.get(1)?.split(':').next()?, 16).ok()?;
        (*columns.get(3)? == LISTENING).then(|| Ipv4Addr::from(word.to_ne_bytes()))
    };
    sockets.lines().filter_map(listener).any(|local| local == address)
}
