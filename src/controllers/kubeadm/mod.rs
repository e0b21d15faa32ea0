//! The kubeadm bootstrap and control-plane providers.

pub(crate) mod config;
pub(crate) mod control_plane;
