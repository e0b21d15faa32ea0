//! Cluster API on your own Docker, in one binary.
//!
//! Each module uses only those listed before it. `docs/internals/architecture.md` says why.

// What is public is promised.
#![warn(unreachable_pub)]

mod render;

mod pki;

mod host;

mod api;

mod object;

mod docker;

mod runtime;

mod contract;

mod webhooks;

mod workload;

mod extension;

mod backend;

mod topology;

mod controllers;

mod home;

mod install;

mod daemon;

mod setup;

mod client;

mod commands;

mod cli;

pub use cli::main;
