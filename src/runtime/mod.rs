//! The loop that every controller runs in. It knows Kubernetes, but no Cluster API kind.
//!
//! A [`Controller`] gets one object and a [`Pass`], through which it reads and writes. There are no watch
//! mappings to keep in step with the code: whatever a pass read wakes the object when it changes.

mod apply;
mod cache;
pub(crate) mod client_config;
mod controller;
mod cooldown;
mod driver;
mod entry;
mod error;
mod events;
mod failure;
#[cfg(test)]
pub(crate) mod fixture;
mod lease;
mod manager;
mod pass;
mod reader;
mod rest;
#[cfg(test)]
mod scaling_tests;
mod server;
mod status_fields;
mod store;
mod tasks;
mod traffic;
mod wake;

pub(crate) use cache::{Cache, Facet, GroupBy, Scope};
pub(crate) use controller::{Controller, Outcome};
pub(crate) use cooldown::cooldown;
pub(crate) use error::{Error, Result};
pub(crate) use lease::{Lease, Loss, Tenure};
pub(crate) use manager::{Manager, ObjectFilter, Rules};
pub(crate) use pass::Pass;
pub(crate) use reader::Reader;
pub(crate) use server::{Connection, accepted, serve_tls};
pub(crate) use tasks::Tasks;
pub(crate) use wake::{Waker, Wakers};
