//! The processes that see to it that the clusters of `capdock with` go, whatever becomes of that command.
//!
//! Each has a folder in the home, its ticket, and holds a lock in there while it lives.

use std::fs;
use std::path::{Path, PathBuf};

use super::background;
use crate::home::error::OnFile;
use crate::home::{Entry, Home, Result};
use crate::host::FileLock;
use crate::host::file::if_present;
use crate::host::lock::Target;

/// The folder in a ticket that its keeper locks. It is made last, so a ticket that has it is whole.
pub(crate) const POST: &str = "keeper";

pub(crate) fn tickets(home: &Home) -> Result<Vec<PathBuf>> {
    let all = home.entry(Entry::Throwaways);
    let entries = if_present(fs::read_dir(&all)).on_file("read", &all)?.into_iter().flatten().flatten();
    Ok(entries.map(|entry| entry.path()).filter(|ticket| ticket.join(POST).is_dir()).collect())
}

pub(crate) fn is_kept(ticket: &Path) -> bool {
    FileLock::try_take(Target::Folder(&ticket.join(POST))).is_ok_and(|lock| lock.is_none())
}

pub(crate) fn spawn(home: &Home, ticket: &Path) -> Result<tokio::process::Child> {
    background::spawn(home, &["keep".as_ref(), ticket.as_os_str()])
}

/// Replaces those that were killed, as by a reboot.
pub(crate) fn revive(home: &Home) -> Result<()> {
    tickets(home)?.iter().filter(|ticket| !is_kept(ticket)).try_for_each(|ticket| spawn(home, ticket).map(drop))
}
