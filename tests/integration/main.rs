//! The real binary against the real embedded API, with in-memory machines.

// Helpers fail a test by panicking, just as the test itself does.
#![allow(clippy::panic, clippy::unwrap_used)]

#[path = "../support/mod.rs"]
pub mod support;

mod addons;
mod admission;
mod certificates;
mod class_lifecycle;
mod cli;
mod cli_topology;
mod clusterctl;
mod control_plane;
mod deletion;
mod deployments;
mod drain;
mod extension;
mod from_kind;
mod generate;
mod habits;
mod health_check;
mod homes;
mod host;
mod identity;
mod in_memory;
mod in_place;
mod infrastructure;
mod initialisation;
mod input;
mod isolation;
mod kubeconfig;
mod logs;
mod management;
mod moving;
mod outages;
mod parallel;
mod pools;
mod power;
mod providers;
mod prune;
mod restore;
mod settings;
mod snapshot;
mod starvation;
mod throwaway;
mod timeouts;
mod topology;
mod v1beta1_status;
mod webhooks;
