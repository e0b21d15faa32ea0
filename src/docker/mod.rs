//! The Docker engine: containers, images, networks, and the labels and claims that say whose they are.
//!
//! The daemon's backend and the commands both stand on it. It knows no controller.

pub(crate) mod boot;
pub(crate) mod config;
pub(crate) mod containers;
pub(crate) mod engine;
pub(crate) mod error;
pub(crate) mod exec;
mod files;
pub(crate) mod handover;
pub(crate) mod image;
pub(crate) mod image_cache;
pub(crate) mod inotify;
pub(crate) mod inventory;
pub(crate) mod label;
pub(crate) mod load;
pub(crate) mod network;
pub(crate) mod own_address;
pub(crate) mod ownership;
mod podman;
pub(crate) mod power;
pub(crate) mod records;
pub(crate) mod registry;
pub(crate) mod relay;
pub(crate) mod snapshot;
pub(crate) mod storage;
mod volumes;

pub(crate) use self::containers::{IpFamily, Removal};
pub(crate) use self::error::Error;
pub(crate) use self::ownership::{owned_containers, remove_owned};
