//! Which homes are gone. An embedded API's labels name its home's directory, and that is the only trace of one.
//!
//! A directory that is missing may have been renamed, or be another container's. So it alone condemns nothing that runs.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Error, Result, Stranger, judge};
use crate::client::ClusterName;
use crate::docker::inventory::{Item, Kind};
use crate::docker::label;
use crate::home::{self, Home, embedded};

const NETWORK_PREFIX: &str = "capdock-";

/// The ID of the home whose own item this is. A network that the user named is no home's.
pub(super) fn home_of(item: &Item) -> Option<&str> {
    match item.kind {
        Kind::Network => item.label(label::NETWORK_FORMAT).and(item.name.strip_prefix(NETWORK_PREFIX)),
        Kind::Container | Kind::Volume => item.label(label::API_HOME).or(item.helper_of()).or(item.snapshot_of()),
    }
}

/// The other homes whose items are leftovers, each with the reason, and those that only seem to be gone.
///
/// A home's settings are stored before anything is made for it, so `inventory` must have been taken before this call.
pub(super) fn sort(
    home: &Home,
    own: Option<&str>,
    named: &[String],
    inventory: &[Item],
) -> Result<(BTreeMap<String, String>, Vec<Stranger>)> {
    // The containers' labels win: those of a home that has moved are made anew, and its volume is not.
    let traces = inventory.iter().rev().filter_map(|item| Some((home_of(item)?, item.label(label::API_HOME_PATH)?)));
    let mut directories: BTreeMap<_, _> = named.iter().map(|id| (id.as_str(), None)).collect();
    directories.extend(traces.map(|(id, directory)| (id, Some(Path::new(directory)))));

    let (mut gone, mut strangers) = (BTreeMap::new(), Vec::new());
    for (id, directory) in directories.into_iter().filter(|&(id, _)| Some(id) != own) {
        match (directory.and_then(|directory| life(id, directory)), named.iter().any(|it| it == id), directory) {
            (Some(evidence), true, _) => return Err(Error::Alive { id: id.to_owned(), evidence }.into()),
            (None, true, _) => drop(gone.insert(id.to_owned(), format!("the home {id} is gone"))),
            (None, false, Some(directory)) => {
                let (was_here, running) = (home.is_at(directory), running(id, inventory));
                if was_here && running.is_none() {
                    gone.insert(id.to_owned(), format!("it is of an earlier installation in {}", directory.display()));
                } else {
                    strangers.push(Stranger { home: id.into(), directory: directory.into(), was_here, running });
                }
            }
            (Some(_), false, _) | (None, false, None) => {}
        }
    }
    Ok((gone, strangers))
}

/// What shows that a home is still in its directory, if anything does.
fn life(id: &str, directory: &Path) -> Option<String> {
    match Home::at(directory.to_owned()).settings() {
        Ok(Some(settings)) if settings.id == id => Some(format!("it is in {}", directory.display())),
        Ok(_) | Err(home::Error::FolderInUse { .. }) => None,
        Err(error) => Some(error.to_string()),
    }
}

/// What of a home runs. Its API counts, since in-memory clusters have no other container.
fn running(id: &str, inventory: &[Item]) -> Option<String> {
    let members = judge::members_of(id, inventory).filter(|item| item.is_running);
    let clusters: Vec<_> = members.filter_map(|item| item.membership()).map(|it| judge::cluster_of(&it)).collect();
    if clusters.is_empty() {
        let api = embedded::api_server(id);
        inventory.iter().any(|item| item.is_running && item.name == api).then(|| "its management API".to_owned())
    } else {
        Some(format!("its clusters {}", ClusterName::join(&clusters)))
    }
}
