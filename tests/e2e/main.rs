//! Users' journeys on real containers with real kubeadm. `make e2e` provides the images and runs them one at a time.

// Helpers fail a test by panicking, just as the test itself does.
#![allow(clippy::panic, clippy::unwrap_used)]

#[path = "../support/mod.rs"]
pub mod support;

mod containers;
mod convergence;
mod kind_cluster;
mod tiny_image;
mod workload;

mod application;
mod certificates;
mod copies;
mod deletion;
mod failures;
mod faults;
mod host;
mod host_features;
mod kind;
mod kind_in_cluster;
mod lifecycle;
mod manual;
mod network_policy;
mod nodes;
mod one_node;
mod parallel;
mod quick_start;
mod released;
mod restarts;
mod self_hosted;
mod snapshot;
mod topology;
mod variants;
