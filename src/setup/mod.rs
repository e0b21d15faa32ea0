//! Bringing a home to the point where an apply succeeds, and starting and stopping its daemon.

pub(crate) mod background;
mod choice;
mod foreground;
pub(crate) mod in_cluster;
pub(crate) mod init;
pub(crate) mod keepers;
pub(crate) mod placement;
pub(crate) mod providers;
pub(crate) mod service;
pub(crate) mod status;

pub(crate) use self::choice::{ApiChoice, InitOptions};
pub(crate) use self::foreground::run;
pub(crate) use self::init::{connect, connect_api, connect_or_init, init};
