//! What a daemon writes down once it serves, so that commands know that it does, and whether it still suits them.

use serde::{Deserialize, Serialize};

use super::configuration::Configuration;
use super::lock::Holder;
use crate::home::{Entry, Home};
use crate::host::{VERSION, digest};

/// Which running daemon a command leaves alone, given that it runs with the present [`Configuration`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Accept {
    /// Two copies of one release do not restart each other's daemon.
    ThisVersion,
    /// After a rebuild, `init` brings the new code to life.
    ThisBuild,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pid: u32,
    pub(crate) version: String,
    /// A digest of the executable's size and time.
    build: String,
    /// The digest of its [`Configuration`].
    configuration: String,
}

impl Record {
    /// What this process would write, if it were the daemon.
    pub(crate) fn of_this_process(configuration: &Configuration) -> Self {
        let executable = std::env::current_exe().and_then(std::fs::metadata).ok();
        Self {
            pid: std::process::id(),
            version: VERSION.to_owned(),
            build: digest(&executable.map(|file| (file.len(), file.modified().ok()))),
            configuration: configuration.digest(),
        }
    }

    /// `None` until `holder` serves.
    pub(crate) fn of(home: &Home, holder: Holder) -> Option<Self> {
        let record: Self = home.load(Entry::DaemonRecord).ok()??;
        holder.pid().is_none_or(|pid| pid == record.pid).then_some(record)
    }

    pub(crate) fn suits(&self, wanted: &Self, accept: Accept) -> bool {
        let code = match accept {
            Accept::ThisVersion => self.version == wanted.version,
            Accept::ThisBuild => self.build == wanted.build,
        };
        code && self.configuration == wanted.configuration
    }
}
