//! What the commands do: setting up, reaching and removing a home's management API and its daemon, and all that users
//! do to clusters through them. Nothing here prints.

mod choice;
mod client;
pub(crate) mod clusters;
pub(crate) mod daemon;
pub(crate) mod doctor;
mod embedded;
mod error;
mod external;
mod home;
pub(crate) mod in_cluster;
mod init;
mod install;
mod kubeconfigs;
pub(crate) mod logs;
pub(crate) mod moving;
mod ownership;
pub(crate) mod plan;
mod progress;
pub(crate) mod provider;
pub(crate) mod provider_names;
pub(crate) mod prune;
mod reading;
mod route;
mod secrets;
mod settings;
pub(crate) mod snapshot;
mod uninstall;
mod wait;

pub(crate) use choice::{ApiChoice, InitOptions};
pub(crate) use error::{Error, Result};
pub(crate) use home::Home;
pub(crate) use init::{Management, connect, connect_api, connect_or_init, init};
pub(crate) use install::NAMESPACE;
pub(crate) use progress::Progress;
pub(crate) use reading::Reading;
pub(crate) use settings::{ManagementApi, Settings};
pub(crate) use uninstall::{ClusterName, uninstall};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A short fingerprint, by which a later run tells whether something that it finds is what it would make.
fn digest(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_vec(value).unwrap_or_default();
    let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &json);
    hex::encode(&hash.as_ref()[..12])
}
