//! Machines and load balancers.

pub(crate) mod docker;
pub(crate) mod memory;
