//! The controllers. None calls another: they meet only in API objects.

pub(crate) mod core;
pub(crate) mod infrastructure;
pub(crate) mod kubeadm;
