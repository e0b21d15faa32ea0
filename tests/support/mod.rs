//! The test kit. It drives the real binary and the real embedded API, and sees objects as JSON, as kubectl does.
//!
//! ```ignore
//! #[tokio::test]
//! async fn scaling_a_deployment_adds_a_machine() {
//!     let ns = Namespace::shared().await;
//!     let cluster = Cluster::in_memory("demo").workers(1);
//!     ns.create_running(&cluster).await;
//!
//!     ns.patch("MachineDeployment", &cluster.deployment(), json!({"spec": {"replicas": 2}})).await;
//!
//!     ns.wait_for_machines(&cluster, 3).await;
//!     ns.goes_quiet().await;
//! }
//! ```
//!
//! Tests share one [`Home`] and take a [`Namespace`] each. A test that kills the daemon, or needs flags for `init`,
//! takes a home of its own. With `CAPDOCK_TEST_HOME` set, the shared home is that directory, and outlives the tests.

// A panic is how a helper fails its test.
#![allow(clippy::panic, clippy::unwrap_used)]

pub mod addons;
mod bundle;
mod class;
mod cluster;
mod command;
pub mod extension;
mod history;
mod home;
mod host;
pub mod jobs;
mod kinds;
mod namespace;
mod object;
mod objects;
mod pods;
mod topology;

pub use bundle::Bundle;
pub use class::{Class, Part};
pub use cluster::Cluster;
pub use command::{Finished, assert_says, docker, finish};
pub use extension::Extension;
pub use history::{FAULT, History, with_fault};
pub use home::Home;
pub use host::{free_address, send_signal, slowdown};
pub use namespace::{Namespace, Outcome};
pub use object::{Object, exported};
pub use objects::Objects;
pub use serde_json::{Value, json};
